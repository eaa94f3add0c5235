"""Cross-play, which evaluates every combination of the policies for each role."""

import logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hs_envs.clips.base import deduplicate_names
from hs_envs.common import plugins
from hs_envs.common.errors import InputError, make_unknown_name_error
from hs_envs.common.typing import FloatArray
from hs_envs.common.validation import as_tuple, validate_choice, validate_int
from hs_envs.policies.loading import PolicySource
from hs_envs.policies.pool import Pool, load_pool
from hs_envs.policies.protocols import get_policy_name
from hs_envs.scenarios.loading import ScenarioSource
from hs_envs.scenarios.scenario import Scenario
from hs_envs.simulation.loading import load_scenario
from hs_envs.simulation.recording import record

_Z_95 = 1.959964  # the normal quantile of a two-sided 95% interval


class Suite(NamedTuple):
    """An evaluation protocol. It is frozen at release, so that published results are comparable."""

    episodes: int
    seed: int
    opponents: Mapping[str, tuple[str, ...]]


def _list_v0_opponents(role: str) -> tuple[str, ...]:
    suffixes = ("-easy", "-medium", "-alt1", "-alt2", "-alt3", "")
    return ("random", "scripted", *(f"{role}{suffix}-v0" for suffix in suffixes))


SUITES = {
    "v0": Suite(4000, 1944, {role: _list_v0_opponents(role) for role in ("leaver", "blocker")})
}


def cross_play(
    policies: Mapping[str, PolicySource | Sequence[PolicySource]] | None = None,
    scenario: ScenarioSource = "leave_block",
    *,
    suite: str = "v0",
    episodes: int | None = None,
    seed: int | None = None,
    progress_callback: Callable[[float], object] = lambda fraction: None,
) -> pd.DataFrame:
    """Evaluate each assignment of one policy to each role, all from the same initial states.

    Args:
        policies: By role, a policy or a list of them. In `leave_block`, an omitted role gets the
            suite's opponents. In other scenarios it gets `random` and `scripted`.
        scenario: A name, a file or a `Scenario`.
        suite: The name of the evaluation protocol.
        episodes: The number of episodes for each assignment. The default is the suite's.
        seed: The seed of the episodes. The default is the suite's.
        progress_callback: Called with the completed fraction, from 0 to 1.

    Returns:
        A row for each assignment, with a column for each role, the score, the bounds `low` and
        `high` of its 95% confidence interval, and `episodes`. The score is `escape_rate` if only an
        exit can end an episode, and otherwise `reward`, the first role's mean return.
    """
    scenario, protocol = load_scenario(scenario), SUITES[validate_choice("suite", suite, SUITES)]
    episodes = validate_int("episodes", protocol.episodes if episodes is None else episodes, 2)
    seed = protocol.seed if seed is None else seed
    roles, sources = scenario.roles, _add_defaults(scenario, policies or {}, protocol)
    pools = {role: _load_named_pools(scenario, role, as_tuple(sources[role])) for role in roles}
    assignments = [dict(zip(roles, names, strict=True)) for names in product(*pools.values())]
    rows = []
    for names in assignments:
        assigned = {role: pools[role][name] for role, name in names.items()}
        results = run_episodes(scenario, assigned, episodes, seed)
        rows.append(names | _compute_score(results, roles[0]) | {"episodes": episodes})
        progress_callback(len(rows) / len(assignments))
    return pd.DataFrame(rows)


def _add_defaults(scenario: Scenario, policies: Mapping[str, Any], suite: Suite) -> dict[str, Any]:
    """Return `policies` with defaults for the omitted roles."""
    if not scenario.agents:
        raise InputError(f"The scenario {scenario.name} has no agents to evaluate.")
    for role in policies.keys() - scenario.roles:
        raise make_unknown_name_error(f"role of {scenario.name}", role, scenario.roles)
    for role in {*scenario.roles} & {"escape_rate", "reward", "low", "high", "episodes"}:
        raise InputError(f"A role can't be named {role}, which is a column of the table.")
    defaults = suite.opponents if scenario == load_scenario("leave_block") else {}
    sources = {}
    for role in scenario.roles:
        has_script = isinstance(scenario.get_entity(scenario.find_agents(role)[0]).goal, str)
        baselines = ("random", "scripted") if has_script else ("random",)
        sources[role] = policies.get(role) or defaults.get(role, baselines)
        if sources[role] is baselines:
            message = "The suite is for leave_block, so %s is controlled by %s."
            logging.getLogger(__name__).info(message, role, " and ".join(baselines))
    return sources


def _load_named_pools(scenario: Scenario, role: str, sources: Sequence[Any]) -> dict[str, Pool]:
    pools = [load_pool(source, scenario, scenario.find_agents(role)[0]) for source in sources]
    names = deduplicate_names(list(map(_get_row_name, sources, pools)))
    return dict(zip(names, pools, strict=True))


def _get_row_name(source: Any, pool: Pool) -> str:
    """Return a file or `module:name` as it was given, and a zoo agent's versioned name."""
    is_text = isinstance(source, str | os.PathLike)
    if is_text and source not in plugins.get_entry_points("policies").names:
        return str(source)
    return "+".join(map(get_policy_name, pool.members))


class EpisodeResults(NamedTuple):
    """The outcomes of episodes, as arrays of shape (episodes,).

    Attributes:
        returns: By role, the undiscounted return, averaged over the role's agents.
        escaped: 1 for an escape and otherwise 0, or None if the scenario has no escape rate.
    """

    returns: dict[str, FloatArray]
    escaped: FloatArray | None


def run_episodes(
    scenario: Scenario, policies: Mapping[str, PolicySource | Pool], count: int, seed: int
) -> EpisodeResults:
    """Run `count` episodes with the given policy for each role."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):  # a user's model may sample from torch's global RNG
            stack.enter_context(torch.random.fork_rng(devices=[]))
            torch.manual_seed(seed)
        clips = record(scenario, count, seed, policies=policies)
    assert clips.rewards is not None
    totals = np.bincount(clips.entity_index_per_sample, clips.rewards).reshape(count, -1)
    returns = {
        role: totals[:, [scenario.names.index(a) for a in scenario.find_agents(role)]].mean(axis=1)
        for role in scenario.roles
    }
    escaped = clips.facts["escaped"].to_numpy(float) if "escaped" in clips.facts else None
    return EpisodeResults(returns, escaped)


def _compute_score(results: EpisodeResults, role: str) -> dict[str, float]:
    from scipy.stats import binomtest  # slow to import

    if results.escaped is None:
        mean, low, high = compute_mean_interval(results.returns[role])
        return {"reward": mean, "low": low, "high": high}
    test = binomtest(int(results.escaped.sum()), len(results.escaped))
    low, high = test.proportion_ci(method="wilson")
    return {"escape_rate": test.statistic, "low": low, "high": high}


def compute_mean_interval(values: FloatArray) -> tuple[float, float, float]:
    """Return the mean, and the bounds of its 95% confidence interval by normal approximation."""
    mean, margin = float(values.mean()), _Z_95 * float(values.std(ddof=1) / np.sqrt(len(values)))
    return mean, mean - margin, mean + margin
