"""The Gymnasium environments, in which the caller controls one agent and `opponent` the others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from hs_envs.adapters.conventions import Info, SeedingMixin, get_start_options, validate_keywords
from hs_envs.adapters.registration import find_caller_agent
from hs_envs.adapters.single_world import SingleWorld
from hs_envs.adapters.spaces import make_action_space, make_observation_space
from hs_envs.adapters.viewer import Viewer
from hs_envs.common.errors import InputError
from hs_envs.kernel.step import write_opponent_actions
from hs_envs.policies.pool import PoolSource
from hs_envs.policies.protocols import Observations
from hs_envs.scenarios.loading import ScenarioSource
from hs_envs.scenarios.scenario import FPS, Scenario
from hs_envs.simulation.loading import load_scenario
from hs_envs.simulation.worlds import Worlds

type Opponent = PoolSource | Mapping[str, PoolSource]


def assign_opponents(
    scenario: Scenario, agent: str | None, opponent: Opponent
) -> dict[str, PoolSource]:
    """Return the policy source of every agent other than the caller's `agent`."""
    caller_agent = find_caller_agent(scenario, agent)
    others = [other for other in scenario.agents if other != caller_agent]
    if not isinstance(opponent, Mapping):
        if not others and opponent not in ("scripted", "random"):
            raise InputError(f"{scenario.name} has no other agent for opponent to control.")
        return dict.fromkeys(others, opponent)
    for key in opponent:
        if scenario.find_agents(key) == (caller_agent,):
            raise InputError(f"opponent has a policy for {key!r}, which the caller controls.")
    roles = {other: scenario.get_entity(other).role for other in others}
    return {name: opponent.get(name, opponent.get(roles[name], "scripted")) for name in others}


def _get_opponent_ids(worlds: Worlds) -> Any:
    """Return shape (worlds,), or (worlds, opponents) if there are several."""
    ids = list(worlds.policy_ids.values())
    return ids[0] if len(ids) == 1 else np.stack(ids, axis=1)


def _get_opponent_actions(worlds: Worlds, has_stepped: Any) -> Any:
    """Return actions shaped as the ids, with -1 or (0, 0) where `has_stepped` is false."""
    if worlds.continuous:
        actions = np.where(has_stepped[:, None], worlds.last_pushes[1:], 0).astype(np.float32)
    else:
        actions = np.where(has_stepped, worlds.last_actions[1:], -1)
    return actions[0] if len(actions) == 1 else actions.swapaxes(0, 1)


def _make_vector_info(ids: Any, actions: Any, mask: Any) -> Info:
    return {
        "opponent_id": ids,
        "_opponent_id": mask.copy(),
        "opponent_action": actions,
        "_opponent_action": mask.copy(),
    }


def _make_room_info(room_indices: Any, mask: Any) -> Info:
    return {"room_index": room_indices, "_room_index": mask.copy()}


class _GymnasiumMixin(SeedingMixin):
    """The members that the single environment and the vector environment share."""

    worlds: Worlds
    _spec: EnvSpec | None = None

    @property
    def spec(self) -> EnvSpec | None:
        """The spec, with `max_episode_steps` set for wrappers although there is no `TimeLimit`."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and replace(spec, max_episode_steps=self.worlds.scenario.max_ticks)

    def set_opponent(self, opponent: Opponent) -> None:
        """Replace the opponent, from each world's next episode on.

        Args:
            opponent: A policy, a pool, or a mapping from roles to either.
        """
        worlds = self.worlds
        worlds.set_policies(assign_opponents(worlds.scenario, worlds.agents[0], opponent))


class HeiderSimmelEnv(_GymnasiumMixin, gym.Env[Observations, Any]):
    """The environment that `gym.make` returns.

    Action k < 8 pushes toward k × 45°, counter-clockwise from +x, and action 8 stops. The
    observation holds the agent's scaled x, y, vx and vy, the same for each other entity, the
    fraction of the episode that remains, and the fraction of `act_every` until the next action
    takes effect. The info holds `opponent_id`, an index into the pool, and `opponent_action`.
    With `rooms` it also holds `room_index`.

    Args:
        scenario: A `Scenario`, a built-in name or a TOML file.
        agent: The role or name of the agent that the caller controls. The default is the first.
        opponent: A policy or a pool for all other agents, or a mapping from roles to either.
        max_ticks: Replaces the scenario's episode length.
        render_mode: `"human"`, `"rgb_array"` or None.
        **options: `rooms`, `starts`, `observation` and its settings, `continuous`, `act_every` and
            `engine`, as for `Worlds`.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": FPS}  # noqa: RUF012

    def __init__(
        self,
        scenario: ScenarioSource = "leave_block",
        agent: str | None = None,
        *,
        opponent: Opponent = "scripted",
        max_ticks: int | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        scenario = load_scenario(scenario, max_ticks)
        policies = assign_opponents(scenario, agent, opponent)
        validate_keywords(options, "agent", "opponent")
        self.worlds = Worlds(scenario, policies=policies, **options)
        self._world, self._has_bank = (
            SingleWorld(self.worlds),
            self.worlds.scenario.rooms is not None,
        )
        self.action_space = make_action_space(self.worlds)
        self.observation_space = make_observation_space(self.worlds)
        self.render_mode = render_mode
        self._viewer = Viewer(self.worlds, render_mode, self.metadata["render_modes"])

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observations, Info]:
        """Start an episode.

        Args:
            seed: Fixes this episode and the following ones, including the opponent's actions.
            options: May hold `positions` and `velocities`, each of shape (entities, 2), and
                `room_index`.

        Returns:
            The observation and the info.
        """
        self._world.reset(self.resolve_seed(seed), options)
        self._record_seed(seed)
        if self.render_mode == "human":
            self.render()
        info = self._get_opponent_info(has_stepped=False)
        if self._has_bank:
            info |= self._world.get_info()
        return self._world.observations[0].copy(), info

    def step(self, action: Any) -> tuple[Observations, float, bool, bool, Info]:
        """Advance by one tick.

        Args:
            action: An integer in [0, 8], or a push (x, y) if `continuous`.

        Returns:
            The observation, the reward, terminated, truncated and the info.
        """
        world = self._world
        terminated, truncated = world.step((action,))
        if self.render_mode == "human":
            self.render()
        observation, info = world.observations[0].copy(), self._get_opponent_info(True)
        if self._has_bank:
            info |= world.get_info()
        return observation, world.rewards[0], terminated, truncated, info

    def _get_opponent_info(self, has_stepped: bool) -> Info:
        worlds, assignments = self.worlds, self.worlds.policy_runner.assignments
        if len(assignments) == 1 and not worlds.continuous:
            action = self._world.actions[1] if has_stepped else -1
            return {"opponent_id": assignments[1].pool_indices.item(), "opponent_action": action}
        if not assignments:
            return {}
        if has_stepped and not worlds.continuous:
            return {
                "opponent_id": np.array([a.pool_indices.item() for a in assignments.values()]),
                "opponent_action": worlds.last_actions[1:, 0].copy(),
            }
        ids = _get_opponent_ids(worlds)
        (action,) = _get_opponent_actions(worlds, np.array([has_stepped]))
        return {"opponent_id": ids[0] if ids.ndim > 1 else ids.item(), "opponent_action": action}

    def render(self) -> Any:
        """Draw the world.

        Returns:
            An image of shape (480, 640, 3) if `render_mode` is `"rgb_array"`, otherwise None.
        """
        return self._viewer.render()

    def close(self) -> None:
        """Close the window, if one is open."""
        self._viewer.close()


class HeiderSimmelVectorEnv(_GymnasiumMixin, VectorEnv[Observations, Any, Any]):
    """The natively batched `HeiderSimmelEnv` that `gym.make_vec` returns.

    Args:
        num_envs: The batch size.
        scenario: A `Scenario`, a built-in name or a TOML file.
        agent: The role or name of the agent that the caller controls. The default is the first.
        opponent: A policy or a pool for all other agents, or a mapping from roles to either.
        max_ticks: Replaces the scenario's episode length.
        max_episode_steps: Gymnasium's name for `max_ticks`.
        autoreset_mode: `"NextStep"`, `"SameStep"` or `"Disabled"`. With `"SameStep"`, the infos of
            a world that has just ended describe its next episode, as its observation does, and
            `final_obs` and `final_info` describe the episode that ended.
        render_mode: `"rgb_array"` or None.
        **options: `rooms`, `starts`, `observation` and its settings, `continuous`, `act_every`,
            `engine`, `threads` and `device`, as for `Worlds`.
    """

    metadata = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": FPS,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        num_envs: int = 1,
        scenario: ScenarioSource = "leave_block",
        agent: str | None = None,
        *,
        opponent: Opponent = "scripted",
        max_ticks: int | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        if max_episode_steps not in (None, -1):  # in Gymnasium, -1 means no additional limit
            max_ticks = max_episode_steps
        scenario = load_scenario(scenario, max_ticks)
        policies = assign_opponents(scenario, agent, opponent)
        validate_keywords(options, "device", "agent", "opponent", "autoreset_mode")
        self.worlds = Worlds(
            scenario, num_envs, policies=policies, autoreset=autoreset_mode, **options
        )
        self.num_envs, self.autoreset_mode = self.worlds.num_worlds, self.worlds.autoreset
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.single_action_space = make_action_space(self.worlds)
        self.single_observation_space = make_observation_space(self.worlds)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.render_mode = render_mode
        self._viewer = Viewer(self.worlds, render_mode, self.metadata["render_modes"])
        self._full_mask = self.worlds.device.xp.ones(self.num_envs, bool)
        self._has_bank = self.worlds.scenario.rooms is not None

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Observations, Info]:
        """Start new episodes.

        Args:
            seed: One seed for the batch, or a list with a seed for each world.
            options: May hold `positions`, `velocities`, `room_index` and `reset_mask`. See
                `Worlds.reset`.

        Returns:
            The observations, of shape (worlds, ...), and the infos.
        """
        mask: Any = (options or {}).get("reset_mask")
        is_first = not self.worlds.simulator.is_started
        if is_first and np.shape(mask) == (self.num_envs,) and np.all(mask):
            mask = None  # Gymnasium accepts a full mask at the first reset
        starts = get_start_options(options, "reset_mask")
        observations = self.worlds.reset(self.resolve_seed(seed), mask=mask, **starts)
        self._record_seed(seed)
        mask = self._full_mask if mask is None else self.worlds.device.xp.array(mask)
        infos = self._get_opponent_infos(mask)
        if self._has_bank:
            infos |= _make_room_info(self.worlds.room_indices, mask)
        return observations[0], infos

    def step(self, actions: ArrayLike) -> tuple[Observations, Any, Any, Any, Info]:
        """Advance every world by one tick.

        Args:
            actions: Shape (worlds,), of integers in [0, 8], or (worlds, 2) if `continuous`.

        Returns:
            The observations, rewards, termination flags, truncation flags and infos.
        """
        worlds = self.worlds
        if worlds.autoreset is AutoresetMode.DISABLED and worlds.ended.any():
            raise ResetNeeded("Some episodes have ended; reset them with options['reset_mask'].")
        worlds.set_actions(actions, 0)
        is_same_step = worlds.autoreset is AutoresetMode.SAME_STEP
        has_final_info = is_same_step and len(worlds.all_agents) > 1
        final_rooms = worlds.room_indices if is_same_step and self._has_bank else None
        final_ids: Any = _get_opponent_ids(worlds) if has_final_info else None
        observations, rewards, terminated, truncated = worlds.advance()
        infos = self._get_opponent_infos(self._full_mask)
        if self._has_bank:
            infos |= _make_room_info(worlds.room_indices, self._full_mask)
        if worlds.final_observations is not None:
            ended = terminated | truncated
            if worlds.device.name == "cpu":
                final_obs = np.empty(self.num_envs, object)  # None where an episode continues
                final_obs[ended] = np.fromiter(worlds.final_observations[0], object)
            else:  # CuPy has no object arrays
                final_obs = worlds.final_observations[0]
            final_info = {}
            if has_final_info:
                final_actions = _get_opponent_actions(worlds, ended)
                final_ids[~ended] = final_actions[~ended] = 0
                final_info = _make_vector_info(final_ids, final_actions, ended)
            if final_rooms is not None:
                final_info |= _make_room_info(final_rooms * ended, ended)
            infos |= {"final_obs": final_obs, "_final_obs": ended}
            infos |= {"final_info": final_info, "_final_info": ended.copy()}
        return observations[0], rewards[0], terminated, truncated, infos

    def _get_opponent_infos(self, mask: Any) -> Info:
        worlds, count = self.worlds, self.num_envs
        assignments, ticks = worlds.policy_runner.assignments, worlds.simulator.state.tick
        if not assignments:
            return {}
        if len(assignments) > 1 or worlds.continuous:
            actions = _get_opponent_actions(worlds, ticks > 0)
            return _make_vector_info(_get_opponent_ids(worlds), actions, mask)
        actions = worlds.device.xp.empty(count, np.int64)
        worlds.device.run(
            write_opponent_actions, count, None, ticks, worlds.last_actions, actions, cost=0
        )
        return _make_vector_info(assignments[1].pool_indices.copy(), actions, mask)

    def render(self) -> Any:
        """Draw every world.

        Returns:
            A tuple of images of shape (480, 640, 3), or None if `render_mode` is None.
        """
        return self._viewer.render_all() if self.render_mode else self._viewer.render()
