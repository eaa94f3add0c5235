"""The stimulus sampling protocol of Shu et al. (2019).

Clips last 1 to 1.5 s. The object pairs' start speeds are scaled until their mean speed equals that
of two agents. The classes are `hh` (two agents), `ho` (an agent and an object) and `oo` (objects).
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hs_envs.clips.dataset import Clips
from hs_envs.common.errors import InputError
from hs_envs.policies.pool import PoolSource
from hs_envs.scenarios.scenario import Scenario
from hs_envs.simulation.loading import load_scenario
from hs_envs.simulation.recording import record

ROLES = ("leaver", "blocker", "object-blocker")
OBJECT_PAIRS = ("collision", "rod", "spring", "rope")
MIN_TICKS = 20
_MAX_EPISODES_PER_CLIP = 200

type Policies = Mapping[str, PoolSource]
type Sampler = Callable[[float], Clips]
"""Returns one condition's clips, given a factor on its start speeds. It is deterministic."""


def get_conditions(agents: Policies) -> dict[str, tuple[str, Policies]]:
    """Return the scenario and policies of `hh`, `ho` and each object pair.

    Args:
        agents: A policy, or a pool of policies, for each of `ROLES`.
    """
    return {
        "hh": ("leave_block", {"leaver": agents["leaver"], "blocker": agents["blocker"]}),
        "ho": ("block_object", {"blocker": agents["object-blocker"]}),
        **{name: (name, {}) for name in OBJECT_PAIRS},
    }


def sample_conditions(
    samplers: Mapping[str, Sampler],
    reference: str,
    matched_groups: Iterable[Sequence[str]],
    iteration_count: int = 3,
) -> dict[str, Clips]:
    """Sample every condition, and match the mean speed of some to that of a reference.

    Args:
        samplers: By condition name.
        reference: The condition whose mean speed is the target.
        matched_groups: Groups of condition names. Each group shares one factor on its start speeds,
            chosen so that the mean of its conditions' mean speeds equals the target.
        iteration_count: As in `find_speed_factor`.

    Returns:
        The clips of each condition, in the order of `samplers`.
    """

    def compute_group_speed(group: Sequence[str], factor: float) -> float:
        return float(np.mean([compute_mean_speed(samplers[name](factor)) for name in group]))

    clips = {reference: samplers[reference](1.0)}
    speed = compute_mean_speed(clips[reference])
    for group in matched_groups:
        factor = find_speed_factor(speed, partial(compute_group_speed, group), iteration_count)
        clips |= {name: samplers[name](factor) for name in group}
    return {name: clips[name] if name in clips else samplers[name](1.0) for name in samplers}


def sample_classes(
    agents: Policies,
    clips_per_class: int,
    seed: int | Sequence[int],
    act_every: int = 1,
    match_each_pair: bool = False,
) -> Clips:
    """Sample equally many clips of the classes `hh`, `ho` and `oo`, in that order.

    Args:
        agents: A policy, or a pool of policies, for each of `ROLES`.
        clips_per_class: The four object pairs get a quarter of this each.
        seed: The entropy from which each condition's seed is derived.
        act_every: The agents' action interval, in ticks.
        match_each_pair: Match the speed of each object pair, instead of the class as a whole.
    """
    conditions = get_conditions(agents)
    seeds = np.random.SeedSequence(seed).generate_state(len(conditions)).tolist()

    samplers: dict[str, Sampler] = {}
    for index, (name, (scenario, policies)) in enumerate(conditions.items()):
        count = clips_per_class if policies else clips_per_class // len(OBJECT_PAIRS)
        interval = act_every if policies else 1
        samplers[name] = partial(
            _sample_episodes, scenario, policies, interval, count, seeds[index]
        )
    if not match_each_pair:
        pair_samplers = [samplers.pop(name) for name in OBJECT_PAIRS]
        samplers["oo"] = lambda factor: Clips.concat(sample(factor) for sample in pair_samplers)
    groups = [[name] for name in samplers if name not in ("hh", "ho")]
    return Clips.concat(sample_conditions(samplers, "hh", groups).values())


def _sample_episodes(
    name: str, policies: Policies, act_every: int, count: int, seed: int, speed_factor: float
) -> Clips:
    """Return the first `count` episodes of a scenario that last at least `MIN_TICKS`."""
    scenario, batch_size = scale_start_speeds(load_scenario(name), speed_factor), 4 * count
    batches: list[Clips] = []
    for offset in range(0, _MAX_EPISODES_PER_CLIP * count, batch_size):
        clips = record(
            scenario, batch_size, seed, policies=policies, act_every=act_every, first_world=offset
        )
        batches.append(clips[clips.n_frames > MIN_TICKS])
        if sum(map(len, batches)) >= count:
            return Clips.concat(batches)[:count]
    raise InputError(
        f"With these agents, fewer than 1 in {_MAX_EPISODES_PER_CLIP} episodes of {name} last"
        f" {MIN_TICKS} ticks."
    )


def compute_mean_speed(clips: Clips) -> float:
    """Return the mean speed in units per second, with equal weight for each clip."""
    step_lengths = np.linalg.norm(np.diff(clips.padded(), axis=1), axis=-1)
    return float(np.nanmean(step_lengths, axis=(1, 2)).mean() * clips.fps)


def scale_start_speeds(scenario: Scenario, factor: float) -> Scenario:
    """Return a copy of `scenario` whose start speeds are multiplied by `factor`."""
    entities = tuple(
        replace(entity, start_speed=tuple(factor * np.array(scenario.get_start_speeds(entity))))
        for entity in scenario.entities
    )
    return replace(scenario, entities=entities)


def find_speed_factor(
    target_speed: float, compute_speed: Callable[[float], float], iteration_count: int
) -> float:
    """Solve `compute_speed(factor) == target_speed` by `iteration_count` fixed-point iterations."""
    factor = 1.0
    for _ in range(iteration_count):
        factor *= target_speed / compute_speed(factor)
    return factor
