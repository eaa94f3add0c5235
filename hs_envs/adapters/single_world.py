"""Steps a batch of one world with Python scalars, since allocating arrays is slower than a tick."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded

from hs_envs.adapters.conventions import get_start_options
from hs_envs.kernel.layout import FULL_TICK, OBSERVE, SCRATCH, StepArguments
from hs_envs.policies.actions import validate_action, validate_pushes
from hs_envs.policies.protocols import Observations
from hs_envs.simulation.worlds import Worlds


class SingleWorld:
    """Steps `Worlds` of size 1 in place.

    Attributes:
        observations: The observation of each of the caller's agents, valid until the next step.
        actions: The last action of each agent, as a memory view of Python integers.
        rewards: The last reward of each agent, as a memory view of Python floats.
    """

    def __init__(self, worlds: Worlds) -> None:
        self.worlds, self._has_ended = worlds, worlds.simulator.state.has_ended.data
        worlds.simulator.reuses_observations = True
        self._done, self._scratch = np.zeros((2, 1), bool), np.empty(1, SCRATCH)
        self._done_flags, self._reset_mask = self._done.reshape(-1).data, np.ones((2, 1), bool)
        self.actions: Any = worlds.last_actions.reshape(-1).data
        self.rewards: Any = worlds.last_rewards.reshape(-1).data
        self._kernel = worlds.simulator.kernel
        self._action_count = worlds.simulator.action_count
        has_bank = worlds.scenario.rooms is not None
        self._room_index = worlds.simulator.extended_state.room_index.data if has_bank else None
        self._bind_arrays()

    def __reduce__(self) -> tuple[Any, ...]:
        return SingleWorld, (self.worlds,)

    def _bind_arrays(self) -> None:
        """Refresh the views. A change of controllers replaces the simulator's observations."""
        worlds, simulator = self.worlds, self.worlds.simulator
        needs_python = (
            worlds.policy_runner.python_agents or simulator.custom_goal_agents or simulator.teams
        )
        self._is_compiled = worlds.engine == "native" and not (needs_python or worlds.sensor)
        self._bound_observations = observations = simulator.observations
        self._arguments = StepArguments(
            simulator.model, simulator.state, simulator.actions, simulator.rewards, self._done,
            observations, FULL_TICK | OBSERVE, simulator.rooms,
        )  # fmt: skip
        self.observations: list[Observations] = list(observations[:, 0])

    def _update_observations(self) -> None:
        worlds = self.worlds
        if worlds.simulator.observations is not self._bound_observations:
            self._bind_arrays()
        if worlds.sensor:
            observations = worlds.simulator.sense(range(len(worlds.agents)), worlds.sensor)
            self.observations = list(observations[:, 0])

    def reset(self, seed: int | None, options: Mapping[str, Any] | None) -> None:
        """Start an episode, with Gymnasium's arguments."""
        if seed is None and not options and self.worlds.simulator.is_started:
            self.worlds.policy_runner.reset_worlds(self._reset_mask)
        else:
            self.worlds.reset(seed, **get_start_options(options))
        self._update_observations()

    def get_info(self) -> dict[str, Any]:
        """Return the entries of an info that describe the episode: with `rooms`, `room_index`."""
        return {"room_index": self._room_index[0]} if self._room_index else {}

    def require_running(self) -> None:
        """Raise `ResetNeeded` unless an episode is in progress."""
        self.worlds.simulator.require_started()
        if self._has_ended[0]:
            raise ResetNeeded("The episode has ended; call reset() to start another.")

    def step(self, actions: Iterable[Any]) -> tuple[bool, bool]:
        """Take an action for each of the caller's agents, and return terminated and truncated."""
        worlds = self.worlds
        if self._has_ended[0] or not worlds.simulator.is_started:
            self.require_running()
        for agent, action in enumerate(actions):
            if worlds.continuous:
                worlds.simulator.state.push[agent, :, 0] = validate_pushes(action, (), "action")
            elif type(action) is int and 0 <= action < self._action_count:  # spares a call
                self.actions[agent] = action
            else:
                self.actions[agent] = validate_action(action, self._action_count)
        if self._is_compiled and worlds.simulator.observations is self._bound_observations:
            has_ended = bool(self._kernel(0, 1, self._scratch, self._arguments))
        else:
            has_ended = worlds.policy_runner.run_tick(self._done, OBSERVE)
            self._update_observations()
        if not has_ended:
            return False, False
        return bool(self._done_flags[0]), bool(self._done_flags[1])
