"""Tracks which member of a pool controls one agent in each world, and calls it."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from hs_envs.backends.cpu import Device
from hs_envs.common.typing import Array, BoolArray, SeedArray
from hs_envs.kernel.layout import ACTION_COUNT, CONTINUOUS_ACTION, SCRIPTED_ACTION
from hs_envs.policies.actions import validate_policy_output
from hs_envs.policies.builtin import ScriptedPolicy, SeededPolicy
from hs_envs.policies.pool import Pool, is_stateful
from hs_envs.policies.protocols import (
    Capabilities,
    Policy,
    StatefulPolicy,
    get_policy_name,
    read_capabilities,
)
from hs_envs.scenarios.scenario import Scenario


class PolicyAssignment:
    """The policies of one agent across a batch of worlds.

    Attributes:
        pool: The pool from which new episodes sample.
        pool_indices: Shape (worlds,). Each world's index in the pool that it sampled from.
        policies: The pool's members, and then any replaced policies with an unfinished episode.
    """

    def __init__(self, pool: Pool, world_count: int, device: Device, action_count: int) -> None:
        self.pool, self._device, self._action_count = pool, device, action_count
        self._deferred_scripts: list[Policy] = []
        self.pool_indices: Array = device.xp.zeros(world_count, np.int64)
        self._policy_indices = self.pool_indices.copy()
        self._has_stale_indices = False  # whether `pool_indices` may refer to a replaced pool
        self._set_policies(list(pool.members))

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        # Unpickled arrays may be read-only shared memory.
        self.pool_indices = self._device.xp.array(self.pool_indices)
        self._policy_indices = self._device.xp.array(self._policy_indices)

    def _set_policies(self, policies: list[Policy]) -> None:
        self.policies = policies
        self._capabilities = list(map(read_capabilities, policies))
        self._stateful_indices = [i for i, policy in enumerate(policies) if is_stateful(policy)]

    @property
    def is_constant(self) -> bool:
        """Whether a reset needs no call of `reset_worlds`."""
        return len(self.policies) == 1 and not (self._stateful_indices or self._has_stale_indices)

    def defer_scripts(self, scenario: Scenario, agent: str) -> bool:
        """Leave this agent's scripted policies to the step kernel, and return whether it has any.

        A script needs each world's room, which a state observation does not identify.
        """
        self._deferred_scripts = [
            policy
            for policy in self.policies
            if type(policy) is ScriptedPolicy and policy.controls_agent(scenario, agent)
        ]
        return bool(self._deferred_scripts)

    def replace_pool(self, pool: Pool, seeds: SeedArray) -> None:
        """Sample from `pool` from each world's next episode on."""
        xp, previous, policies = self._device.xp, self.policies, list(pool.members)
        index_by_id = {id(policy): index for index, policy in enumerate(policies)}
        new_indices = np.zeros(len(previous), np.int64)
        for index in np.unique(self._policy_indices).tolist():
            new_indices[index] = index_by_id.get(id(previous[index]), len(policies))
            if new_indices[index] == len(policies):
                policies.append(previous[index])
        self.pool, self._has_stale_indices = pool, True
        self._policy_indices = xp.asarray(new_indices)[self._policy_indices]
        self._set_policies(policies)
        for index in self._stateful_indices:
            if not any(policies[index] is policy for policy in previous):
                self._reset_policy(index, seeds, xp.ones(len(seeds), bool))

    def reset_worlds(self, seeds: SeedArray, mask: BoolArray) -> None:
        """Sample a policy for each world in `mask`, and notify the stateful policies."""
        sampled = self.pool.sample_indices(seeds[mask], self._device)
        self.pool_indices[mask] = self._policy_indices[mask] = sampled
        if (
            self._has_stale_indices
            and self._policy_indices.max() < len(self.pool.members)
            and (self.pool_indices == self._policy_indices).all()
        ):
            self._set_policies(list(self.pool.members))
            self._has_stale_indices = False
        for index in self._stateful_indices:
            self._reset_policy(index, seeds, mask)

    def _reset_policy(self, index: int, seeds: SeedArray, mask: Array) -> None:
        arguments = (self._to_policy_device(index, array.copy()) for array in (seeds, mask))
        cast(StatefulPolicy, self.policies[index]).reset(*arguments)

    def _to_policy_device(self, index: int, array: Array) -> Array:
        return array if self._capabilities[index].accepts_cuda else self._device.to_host(array)

    def act(
        self, get_observations: Callable[[Capabilities], Array], seeds: SeedArray,
        ticks: Array, actions: Array, pushes: Array,
    ) -> None:  # fmt: skip
        """Fill `actions` (worlds,), and `pushes` (2, worlds) where a policy is continuous.

        `get_observations` returns all worlds' observations of the kind that a policy declares.
        """
        device = self._device
        policy: Any = self.policies[0]
        if self._action_count > ACTION_COUNT:
            pushes[:] = 0  # a discrete action may then equal `CONTINUOUS_ACTION`
        is_single = len(self.policies) == 1 and not self._deferred_scripts
        if is_single and isinstance(policy, SeededPolicy) and not policy.continuous:
            observations = get_observations(self._capabilities[0])
            policy.act(observations, seeds, ticks, actions, device)
            return
        for index in np.flatnonzero(np.bincount(self._policy_indices)).tolist():
            policy, worlds = self.policies[index], np.flatnonzero(self._policy_indices == index)
            if any(policy is script for script in self._deferred_scripts):
                actions[worlds] = SCRIPTED_ACTION
                continue
            observations = get_observations(self._capabilities[index])
            if isinstance(policy, SeededPolicy):
                chosen = policy.allocate_actions(len(worlds), device)
                policy.act(observations[worlds], seeds[worlds], ticks[worlds], chosen, device)
            else:
                # A stateful policy needs each world in the same row at every call.
                needs_all = index in self._stateful_indices
                batch = observations.copy() if needs_all else observations[worlds]
                output = policy(self._to_policy_device(index, batch))
                chosen = validate_policy_output(
                    output, len(batch), get_policy_name(policy), device, self._action_count
                )
                chosen = chosen[worlds] if needs_all else chosen
            if chosen.ndim == 2:
                actions[worlds], pushes[:, worlds] = CONTINUOUS_ACTION, chosen.T
            else:
                actions[worlds] = chosen
