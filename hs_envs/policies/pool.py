"""Weighted pools of policies, from which one is sampled for each episode."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from hs_envs.backends.cpu import Device
from hs_envs.common.typing import Array, SeedArray
from hs_envs.common.validation import make_value_error, validate_float
from hs_envs.compiler.model import count_actions
from hs_envs.kernel.rng import fill_uniform
from hs_envs.policies.builtin import ScriptedPolicy, SeededPolicy
from hs_envs.policies.loading import PolicySource, load_policy
from hs_envs.policies.protocols import Policy, RestrictedPolicy, read_capabilities
from hs_envs.policies.sb3_model import ModelPolicy
from hs_envs.scenarios.scenario import Scenario

type PoolSource = PolicySource | Pool | Sequence[PolicySource | tuple[PolicySource, float]]
"""A policy, or a list of policies or of (policy, weight) pairs."""

_SAMPLING_COUNTER = 2**40  # a counter in the agent's random stream that no tick reaches


@dataclass(frozen=True)
class Pool:
    """Policies and their unnormalised sampling weights."""

    members: tuple[Policy, ...]
    weights: tuple[float, ...]

    def sample_indices(self, seeds: SeedArray, device: Device) -> Array:
        """Return an index into `members` for each seed."""
        xp, count = device.xp, len(seeds)
        uniform = xp.empty(count)
        counters = xp.full(count, _SAMPLING_COUNTER)
        device.run(fill_uniform, count, None, seeds, counters, uniform, cost=0)
        cumulative = np.cumsum(self.weights)
        return xp.searchsorted(xp.asarray(cumulative / cumulative[-1]), uniform, "right")  # type: ignore[no-any-return]


def load_pool(source: PoolSource, scenario: Scenario, agent: str) -> Pool:
    """Load a pool, and validate that each member can control the agent with this name."""
    if isinstance(source, Pool):  # recreate a scripted policy that is bound to another agent
        sources: list[Any] = [
            "scripted" if type(m) is ScriptedPolicy and not m.controls_agent(scenario, agent) else m
            for m in source.members
        ]
        source = list(zip(sources, source.weights, strict=True))
    entries: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    pairs = [entry if isinstance(entry, list | tuple) else (entry, 1) for entry in entries]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise make_value_error("A pool", "a list of policies or (policy, weight) pairs", source)
    weights = tuple(validate_float("A policy's weight", weight, 0, 1e300) for _, weight in pairs)
    if not any(weights):
        raise make_value_error("A pool's weights", "more than 0 for some policy", weights)
    members = tuple(load_policy(member, scenario, agent) for member, _ in pairs)
    for member in members:
        capabilities = read_capabilities(member)
        if isinstance(member, SeededPolicy):
            size = (
                capabilities.egocentric.size
                if capabilities.egocentric
                else scenario.observation_size
            )
            member.validate_observation_shape((size,))
        if isinstance(member, ModelPolicy) and member.action_count > count_actions(scenario):
            expected = f"at most {count_actions(scenario)} in {scenario.name}"
            raise make_value_error(
                f"The action count of {member.name}", expected, member.action_count
            )
        if capabilities.is_restricted:
            cast(RestrictedPolicy, member).validate_agent(scenario, agent)
    return Pool(members, weights)


def load_agent_pools(scenario: Scenario, sources: Mapping[str, PoolSource]) -> dict[str, Pool]:
    """Return a pool for each agent that `sources` covers, by its name or else by its role."""
    if not isinstance(sources, Mapping):
        raise make_value_error("policies", "a mapping from roles or agents to policies", sources)
    source_by_agent = {
        agent: sources[key]
        for key in sorted(sources, key=lambda key: key in scenario.agents)
        for agent in scenario.find_agents(key)
    }
    used_ids: set[int] = set()

    def copy_if_shared(policy: Policy) -> Policy:
        policy = deepcopy(policy) if is_stateful(policy) and id(policy) in used_ids else policy
        used_ids.add(id(policy))
        return policy

    pools = {}
    for agent in filter(source_by_agent.__contains__, scenario.agents):
        pool = load_pool(source_by_agent[agent], scenario, agent)
        pools[agent] = Pool(tuple(map(copy_if_shared, pool.members)), pool.weights)
    return pools


def is_stateful(policy: Policy) -> bool:
    """Return whether a policy keeps state for each world, so that agents must not share it."""
    return not isinstance(policy, SeededPolicy) and read_capabilities(policy).has_reset
