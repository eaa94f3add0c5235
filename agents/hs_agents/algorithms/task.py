"""Presents several `Worlds` to A2C as one flat batch of agents for each role."""

from collections.abc import Sequence

import numpy as np

from hs_agents.algorithms.effort import EffortMeter
from hs_envs.common.typing import Array
from hs_envs.simulation.worlds import Worlds


class AgentBatch:
    """All agents of one role in all worlds, concatenated along the first axis.

    Attributes:
        indices: For each agent of the role, its index in `world_groups` and in `agents`.
        observations: Shape (batch, ...).
        acting: Shape (batch,). Whether the next action takes effect.
        rewards: Shape (batch,). From the last step.
        dones: Shape (batch,). Whether the last step terminated or truncated the episode.
    """

    observations: Array
    acting: Array
    rewards: Array
    dones: Array

    def __init__(self, world_groups: Sequence[Worlds], role: str) -> None:
        self._world_groups = world_groups
        self.indices = [
            (group_index, agent_index)
            for group_index, worlds in enumerate(world_groups)
            for agent_index, agent in enumerate(worlds.agents)
            if worlds.scenario.get_entity(agent).role == role
        ]

    def gather_per_agent(self, arrays: Sequence[Array]) -> Array:
        """Return this batch's rows, given an array (agents, worlds, ...) for each `Worlds`."""
        return _concatenate_rows([arrays[group][agent] for group, agent in self.indices])

    def gather_per_world(self, arrays: Sequence[Array]) -> Array:
        """Return this batch's rows, given an array (worlds,) for each `Worlds`."""
        return _concatenate_rows([arrays[group] for group, _ in self.indices])

    @property
    def state_observations(self) -> Array:
        """Shape (batch, features), even if `observations` holds images."""
        return self.gather_per_agent([worlds.state_observations for worlds in self._world_groups])


class Task:
    """Steps `Worlds` with same-step autoreset, and keeps an `AgentBatch` for each of `roles`.

    `effort_cost` times each action's effort is subtracted from the agent's reward.
    """

    def __init__(
        self,
        world_groups: Sequence[Worlds],
        roles: Sequence[str],
        seed: int,
        effort_cost: float = 0.0,
    ) -> None:
        self._world_groups, self._effort_cost = world_groups, effort_cost
        self._effort_meters = [EffortMeter(worlds) for worlds in world_groups if effort_cost]
        self.batches = [AgentBatch(world_groups, role) for role in roles]
        self._actions = [
            w.device.xp.empty((len(w.agents), w.num_worlds), np.int64) for w in world_groups
        ]
        self.reset_worlds(seed)

    def reset_worlds(self, seed: int) -> None:
        """Start new episodes, which depend only on `seed`."""
        groups = enumerate(self._world_groups)
        self._update_observations([worlds.reset(seed + index) for index, worlds in groups])

    def _update_observations(self, observations: Sequence[Array]) -> None:
        acting = [worlds.acting for worlds in self._world_groups]
        for batch in self.batches:
            batch.observations = batch.gather_per_agent(observations)
            batch.acting = batch.gather_per_world(acting)

    def step(self, actions: Sequence[Array]) -> None:
        """Apply an array of actions for each of `batches`, and update their fields."""
        for batch, batch_actions in zip(self.batches, actions, strict=True):
            offset = 0
            for group_index, agent_index in batch.indices:
                row = self._actions[group_index][agent_index]
                row[:], offset = batch_actions[offset : offset + len(row)], offset + len(row)
        efforts = list(map(EffortMeter.measure, self._effort_meters, self._actions))
        steps = list(map(Worlds.step, self._world_groups, self._actions))
        self._update_observations([step.observations for step in steps])
        rewards, dones = [s.rewards for s in steps], [s.terminated | s.truncated for s in steps]
        for group_rewards, group_efforts in zip(rewards, efforts, strict=False):
            group_rewards -= self._effort_cost * group_efforts
        for batch in self.batches:
            batch.rewards = batch.gather_per_agent(rewards)
            batch.dones = batch.gather_per_world(dones)


def _concatenate_rows(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)  # avoids a copy
