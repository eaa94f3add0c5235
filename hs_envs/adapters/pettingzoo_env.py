"""The PettingZoo environments, in which the caller controls every agent without a policy."""

from collections.abc import Mapping
from typing import Any

from gymnasium.spaces import Space
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec_wrapper
from pettingzoo.utils.wrappers import OrderEnforcingWrapper

from hs_envs.adapters.conventions import Info, SeedingMixin, validate_keywords
from hs_envs.adapters.registration import find_caller_agent
from hs_envs.adapters.single_world import SingleWorld
from hs_envs.adapters.spaces import make_action_space, make_observation_space, make_state_space
from hs_envs.adapters.viewer import Viewer
from hs_envs.common.errors import InputError
from hs_envs.common.validation import make_value_error
from hs_envs.policies.actions import validate_action, validate_pushes
from hs_envs.policies.pool import PoolSource
from hs_envs.policies.protocols import Observations
from hs_envs.scenarios.loading import ScenarioSource
from hs_envs.scenarios.scenario import FPS
from hs_envs.simulation.loading import load_scenario
from hs_envs.simulation.worlds import Worlds

type ByAgent[T] = dict[str, T]


class HeiderSimmelParallelEnv(SeedingMixin, ParallelEnv[str, Observations, Any]):
    """A PettingZoo environment with each agent's actions and observations as in `HeiderSimmelEnv`.

    Args:
        scenario: A `Scenario`, a built-in name or a TOML file.
        policies: A policy or a pool for each role or agent that the caller does not control. Those
            agents are not among `possible_agents`.
        max_ticks: Replaces the scenario's episode length.
        max_cycles: PettingZoo's name for `max_ticks`.
        render_mode: `"human"`, `"rgb_array"` or None.
        **options: `rooms`, `starts`, `observation` and its settings, `continuous`, `act_every` and
            `engine`, as for `Worlds`.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012
        "name": "heider_simmel_v0",
        "render_modes": ["human", "rgb_array"],
        "render_fps": FPS,
        "is_parallelizable": True,
    }

    def __init__(
        self,
        scenario: ScenarioSource = "leave_block",
        *,
        policies: Mapping[str, PoolSource] | None = None,
        max_ticks: int | None = None,
        max_cycles: int | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        scenario = load_scenario(scenario, max_ticks if max_cycles is None else max_cycles)
        find_caller_agent(scenario)
        validate_keywords(options, "policies")
        self.worlds = worlds = Worlds(scenario, policies=policies, **options)
        if not worlds.agents:
            raise InputError("policies covers every agent, so none is left for the caller.")
        self._world = SingleWorld(worlds)
        self.max_cycles = scenario.max_ticks
        self.possible_agents = names = list(worlds.agents)
        self.agents: list[str] = []
        self.observation_spaces = {agent: make_observation_space(worlds) for agent in names}
        self.action_spaces = {agent: make_action_space(worlds) for agent in names}
        self.state_space = make_state_space(worlds.scenario)
        self.render_mode = render_mode
        self._viewer = Viewer(worlds, render_mode, self.metadata["render_modes"])
        self._indexed_agents = list(enumerate(names))

    def observation_space(self, agent: str) -> Space[Any]:
        """Look up an observation space.

        Args:
            agent: One of `possible_agents`.

        Returns:
            The same space object at every call.
        """
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        """Look up an action space.

        Args:
            agent: One of `possible_agents`.

        Returns:
            The same space object at every call.
        """
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: Info | None = None
    ) -> tuple[ByAgent[Observations], ByAgent[Info]]:
        """Start an episode.

        Args:
            seed: Fixes this episode and the following ones.
            options: May hold `positions` and `velocities`, each of shape (entities, 2), and
                `room_index`.

        Returns:
            The observation and the info of each agent. With `rooms`, an info holds `room_index`.
        """
        self._world.reset(self.resolve_seed(seed), options)
        self._record_seed(seed)
        self.agents = self.possible_agents.copy()
        if self.render_mode == "human":
            self.render()
        arrays = self._world.observations
        observations = {agent: arrays[index].copy() for index, agent in self._indexed_agents}
        return observations, {agent: self._world.get_info() for agent in self.agents}

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[ByAgent[Observations], ByAgent[float], ByAgent[bool], ByAgent[bool], ByAgent[Info]]:
        """Advance by one tick.

        Args:
            actions: An action for each agent, by name.

        Returns:
            Observations, rewards, termination flags, truncation flags and infos, each by agent.
        """
        world, names = self._world, self.worlds.agents
        try:
            ordered = [actions[agent] for agent in names]
        except (LookupError, TypeError):
            ordered = []
        if not ordered or len(actions) != len(ordered):
            if self.worlds.simulator.is_started and not self.agents and not actions:
                return {}, {}, {}, {}, {}  # SuperSuit's black_death_v3 steps once after the end
            world.require_running()
            raise make_value_error("actions", f"a dict with the keys {', '.join(names)}", actions)
        terminated, truncated = world.step(ordered)
        self.agents = [] if terminated or truncated else self.agents
        if self.render_mode == "human":
            self.render()
        observations, rewards, terminations, truncations = {}, {}, {}, {}
        infos: ByAgent[Info] = {}
        for index, agent in self._indexed_agents:
            observations[agent] = world.observations[index].copy()
            rewards[agent] = world.rewards[index]
            terminations[agent], truncations[agent] = terminated, truncated
            infos[agent] = world.get_info()
        return observations, rewards, terminations, truncations, infos

    def set_policies(self, policies: Mapping[str, PoolSource]) -> None:
        """Replace fixed policies, from the next episode on.

        Args:
            policies: A policy or a pool for some of the roles or agents that already have one.
        """
        self.worlds.set_policies(policies)

    def state(self) -> Observations:
        """Get the global state, for a centralised critic.

        Returns:
            A state observation with the entities in the scenario's order.
        """
        state: Observations = self.worlds.global_states[0]
        return state

    def render(self) -> Any:
        """Draw the world.

        Returns:
            An image of shape (480, 640, 3) if `render_mode` is `"rgb_array"`, otherwise None.
        """
        return self._viewer.render()

    def close(self) -> None:
        """Close the window, if one is open."""
        self._viewer.close()


class _ValidatingAecEnv(parallel_to_aec_wrapper[str, Observations, Any]):
    """Rejects an invalid action on that agent's turn, instead of after the last agent's."""

    def __getattr__(self, name: str) -> Any:
        """Forward public attributes such as `np_random`, as PettingZoo's other wrappers do."""
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if not (self.terminations[agent] or self.truncations[agent]):
            if (worlds := self.env.worlds).continuous:
                action = validate_pushes(action, (), "action")
            else:
                action = validate_action(action, worlds.simulator.action_count)
        elif action is not None:
            raise make_value_error(f"The action of {agent}", "None after the episode's end", action)
        super().step(action)


def parallel_env(
    scenario: ScenarioSource = "leave_block", **options: Any
) -> HeiderSimmelParallelEnv:
    """Make a PettingZoo environment in which all agents act simultaneously.

    Args:
        scenario: A `Scenario`, a built-in name or a TOML file.
        **options: The keywords of `HeiderSimmelParallelEnv`.

    Returns:
        An environment with PettingZoo's parallel API.
    """
    return HeiderSimmelParallelEnv(scenario, **options)


def env(scenario: ScenarioSource = "leave_block", **options: Any) -> AECEnv[str, Observations, Any]:
    """Make a PettingZoo environment in which the agents choose in turn before each tick.

    Args:
        scenario: A `Scenario`, a built-in name or a TOML file.
        **options: The keywords of `HeiderSimmelParallelEnv`.

    Returns:
        An environment with PettingZoo's agent-environment cycle (AEC) API.
    """
    return OrderEnforcingWrapper(_ValidatingAecEnv(parallel_env(scenario, **options)))
