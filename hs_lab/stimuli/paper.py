"""The stimuli of Shu et al. (2019), Experiment 1."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from hs_envs import Clips
from hs_envs.common.errors import make_unknown_name_error
from hs_envs.simulation.paper_protocol import OBJECT_PAIRS, ROLES, get_conditions, sample_conditions
from hs_lab.stimuli.condition import Condition
from hs_lab.stimuli.design import DEFAULT_OBSERVERS, Design
from hs_lab.stimuli.generation import SPEED_ITERATION_COUNT, validate_counts
from hs_lab.stimuli.sources import RolloutSource
from hs_lab.stimuli.stimulus_set import ClipGroup, StimulusSet

# The number in each name is the animacy in percent.
ACT_EVERY_BY_CONDITION = {"hh_7": 15, "hh_10": 10, "hh_20": 5, "hh_50": 2, "hh_100": 1}
DEFAULT_AGENTS = {role: f"{role}-smooth-v0" for role in ROLES}


def make_paper_design(
    agents: Mapping[str, Any] = DEFAULT_AGENTS,
    seed: int = 0,
    observers: tuple[str, ...] = DEFAULT_OBSERVERS,
) -> Design:
    """Return the design of the paper's ten conditions, without its speed matching.

    Args:
        agents: Policies that replace the zoo's smooth `leaver`, `blocker` or `object-blocker`.
        seed: The design's random seed.
        observers: The observers whose scores are added to the manifest.

    Returns:
        A design of 850 clips in two sets.
    """
    for role in agents.keys() - ROLES:
        raise make_unknown_name_error("role", role, ROLES)
    definitions = get_conditions({**DEFAULT_AGENTS, **agents})
    make_condition = partial(Condition, seconds=(1, 1.5), colours=("red", "green"))
    scenario, policies = definitions.pop("hh")
    conditions = [
        make_condition(
            name, scenario=scenario, policies=policies, count=100, changes={"act_every": k}
        )
        for name, k in ACT_EVERY_BY_CONDITION.items()
    ]
    conditions += [
        make_condition(name, scenario=scenario, policies=policies, count=150 if policies else 50)
        for name, (scenario, policies) in definitions.items()
    ]
    return Design(tuple(conditions), seed, sets=2, observers=observers)


def paper_set(
    agents: Mapping[str, Any] = DEFAULT_AGENTS,
    seed: int = 0,
    observers: tuple[str, ...] = DEFAULT_OBSERVERS,
    count: int | None = None,
) -> StimulusSet:
    """Generate the paper's stimulus set.

    Args:
        agents: Policies that replace the zoo's smooth `leaver`, `blocker` or `object-blocker`.
        seed: The random seed.
        observers: The observers whose scores are added to the manifest.
        count: The number of clips in each condition. None for the paper's counts, 850 in total.

    Returns:
        The stimuli. The object pairs together have the mean speed of two agents at full animacy.
    """
    design = make_paper_design(agents, seed, observers)
    sources = {
        condition.name: RolloutSource(replace(condition, count=count or condition.count), seed)
        for condition in design.conditions
    }
    validate_counts({name: source.count for name, source in sources.items()}, design.sets)
    samplers = {name: partial(_sample_source, source) for name, source in sources.items()}
    clips = sample_conditions(samplers, "hh_100", [OBJECT_PAIRS], SPEED_ITERATION_COUNT)
    groups = [ClipGroup(s.condition, clips[name], s.episode_seed) for name, s in sources.items()]
    return StimulusSet.from_groups(groups, design)


def _sample_source(source: RolloutSource, speed_factor: float) -> Clips:
    return source.scale_start_speeds(speed_factor).take_clips(source.count)
