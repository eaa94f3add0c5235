"""Owns the model and the state of a batch, and advances them. It calls no policies."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from gymnasium.error import ResetNeeded

from hs_envs.backends.cpu import Device
from hs_envs.common.jit import get_python_function
from hs_envs.common.typing import Array, BoolArray
from hs_envs.compiler.model import compile_model, count_actions, needs_extended_kernel
from hs_envs.compiler.room_bank import compile_rooms
from hs_envs.kernel import layout
from hs_envs.kernel.forces import get_action_direction
from hs_envs.kernel.headings import UPRIGHT
from hs_envs.kernel.layout import ExtendedState, StepArguments, WorldState, allocate_state
from hs_envs.kernel.observation import ENTITY_FEATURE_COUNT, get_observed_entity
from hs_envs.kernel.rng import fill_agent_seeds
from hs_envs.kernel.step import has_invalid_action
from hs_envs.policies.actions import make_deferred_action_error
from hs_envs.policies.egocentric_settings import EgocentricSettings
from hs_envs.rendering.camera import Camera
from hs_envs.scenarios.entity import Batch
from hs_envs.scenarios.scenario import Scenario
from hs_envs.simulation.custom_rewards import evaluate_custom_rewards, has_custom_reward
from hs_envs.simulation.dynamics import get_step_kernel
from hs_envs.simulation.egocentric_sensor import EgocentricSensor
from hs_envs.simulation.placement import make_placement_error

type SensorSettings = tuple[int, int, int] | EgocentricSettings
"""The shape of a pixel observation, or the settings of an egocentric one."""

_ACTION_DIRECTIONS = np.zeros((layout.INTERACTIVE_ACTION_COUNT, 2))
_ACTION_DIRECTIONS[: layout.STOP_ACTION] = [
    get_python_function(get_action_direction)(action) for action in range(layout.STOP_ACTION)
]


class Simulator:
    """The arrays of a batch of worlds, on one device.

    Args:
        scenario: The scenario.
        world_count: The batch size.
        agents: The names of all agents, in the order of the agent axis.
        device: The device that holds the arrays.
        engine: `"native"` or `"box2d"`.
        with_navigation: Whether scripted controllers may be used.

    Attributes:
        state: The mutable state.
        is_extended: Whether the scenario needs the extended variant of the kernel.
        rooms: The `rooms` argument of the step kernel.
        action_count: The number of discrete actions.
        teams: Each team's indices on the agent axis, and the factor on the sum of their rewards.
        actions: Shape (agents, worlds). The actions of the next tick, and afterwards of the last.
        rewards: Shape (agents, worlds). The rewards of the last tick.
        observations: Shape (observed agents, worlds, features). The current state observations.
        reuses_observations: Whether `observations` is overwritten in place, and not replaced.
        is_started: Whether the worlds have been reset.
    """

    def __init__(
        self, scenario: Scenario, world_count: int, agents: Sequence[str], device: Device,
        engine: str, with_navigation: bool,
    ) -> None:  # fmt: skip
        self.scenario, self.world_count, self.agents = scenario, world_count, tuple(agents)
        self.device, self._engine, self._with_navigation = device, engine, with_navigation
        self.entity_indices = [scenario.names.index(agent) for agent in agents]
        self.custom_goal_agents = [
            index
            for index, agent in enumerate(agents)
            if has_custom_reward(scenario.get_entity(agent))
        ]
        self.teams: list[tuple[list[int], float]] = []
        for team in scenario.teams:
            members = [self.agents.index(name) for name in scenario.get_members(team)]
            self.teams.append((members, 1 / len(members) if team.reward == "mean" else 1.0))
        self.is_extended, self.action_count = (
            needs_extended_kernel(scenario),
            count_actions(scenario),
        )
        xp, shape = device.xp, (len(agents), world_count)
        self.state: WorldState = allocate_state(
            len(scenario.entities), len(scenario.links), *shape, xp, self.is_extended
        )
        if self.is_extended:
            self.extended_state.heading[:] = UPRIGHT
        self.actions: Array = xp.zeros(shape, np.int64)
        self.rewards: Array = xp.zeros(shape, np.float32)
        self.is_started = self.reuses_observations = False
        self._compile_scenario()
        self.set_controllers([layout.EXTERNAL_CONTROLLER] * len(agents), len(agents))

    def _compile_scenario(self) -> None:
        """Create the attributes that are too large or impossible to pickle."""
        self.model = compile_model(self.scenario, self.agents, self._with_navigation)
        self._bank = compile_rooms(self.scenario) if self.is_extended else None
        self.rooms: Any = self._bank.array if self._bank else 0
        self.kernel = get_step_kernel(self.device, self._bank.array if self._bank else None)
        make_error = partial(make_placement_error, self.scenario)
        self.device.defer_errors(self.kernel, layout.PLACEMENT_FAILED, make_error)
        self.device.defer_errors(has_invalid_action, 1, make_deferred_action_error)
        self._scratch_dtype = self.device.get_scratch_dtype(self.scenario)
        self._sensors: dict[SensorSettings, Camera | EgocentricSensor] = {}
        self._box2d = None
        if self._engine == "box2d":
            from hs_envs.backends.box2d import Box2DEngine

            self._box2d = Box2DEngine(self.scenario)

    def __getstate__(self) -> dict[str, Any]:
        compiled: tuple[str, ...] = (
            "model",
            "rooms",
            "kernel",
            "_bank",
            "_scratch_dtype",
            "_sensors",
            "_box2d",
        )
        compiled += ("extended_state", "_all_worlds")
        return {name: value for name, value in vars(self).items() if name not in compiled}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        # Ray and joblib unpickle arrays as read-only shared memory, and the kernel does not check.
        copy_array = partial(self.device.xp.array, order="C")
        self.state = type(self.state)(*map(copy_array, self.state))
        self.actions, self.rewards = copy_array(self.actions), copy_array(self.rewards)
        self._compile_scenario()
        self.set_controllers(self._controller_types, len(self.observations))

    def set_controllers(self, controller_types: list[int], observed_count: int) -> None:
        """Set each agent's controller type, and how many leading agents get state observations."""
        self._controller_types = controller_types
        self.model["agents"]["controller_type"][0, : len(self.agents)] = controller_types
        self.device.invalidate_constant(self.model)
        if self._bank and max(controller_types, default=0) >= layout.SCRIPTED_CONTROLLER:
            self._bank.build_navigation()
            self.device.invalidate_constant(self.rooms)
        shape = (observed_count, self.world_count, self.scenario.observation_size)
        self.observations: Array = self.device.xp.empty(shape, np.float32)
        if self.is_started:
            self.update_observations()

    @cached_property
    def extended_state(self) -> ExtendedState:
        """A view of `state` with every field of the extended variant, some being constant."""
        if self.is_extended:
            return cast(ExtendedState, self.state)
        sizes = len(self.scenario.entities), 0, 0, self.world_count
        constants: ExtendedState = allocate_state(*sizes, self.device.xp, True)
        constants.heading[:] = UPRIGHT
        return constants._replace(**self.state._asdict())

    @cached_property
    def _all_worlds(self) -> Array:
        return self.device.xp.arange(self.world_count)  # type: ignore[no-any-return]

    def require_started(self) -> None:
        """Raise `ResetNeeded` unless the worlds have been reset."""
        if not self.is_started:
            raise ResetNeeded("Call reset() first: no episode has started.")

    def run_phases(self, phases: int, done: BoolArray) -> bool:
        """Run the step kernel, and return whether an episode may have ended. `done` is (2, n)."""
        if phases & layout.OBSERVE and not self.reuses_observations:
            self.observations = self.device.xp.empty(self.observations.shape, np.float32)
        arguments = StepArguments(
            self.model, self.state, self.actions, self.rewards, done, self.observations, phases,
            self.rooms,
        )  # fmt: skip
        status = self.device.run(
            self.kernel, self.world_count, self._scratch_dtype, arguments,
            cost=1 if phases & layout.INTEGRATE else 0.25,
        )  # fmt: skip
        if status >= layout.PLACEMENT_FAILED:
            self.is_started = False
            raise make_placement_error(self.scenario, status)
        return status == layout.EPISODE_ENDED or self.device.is_asynchronous

    def run_tick(self, done: BoolArray, later_phases: int) -> bool:
        """Run a tick and then `later_phases`, fill `done`, and return whether an episode ended."""
        phases, state = layout.FULL_TICK, self.state
        if self.custom_goal_agents:
            is_active, is_acting = state.has_ended == 0, (state.has_ended | state.action_delay) == 0
        if self._box2d:
            self.run_phases(layout.APPLY_ACTIONS, done)
            self._box2d.integrate(self.extended_state)
            phases = layout.COMPUTE_REWARDS
        any_ended = self.run_phases(phases | later_phases, done)
        if self.custom_goal_agents:
            self._add_custom_rewards(done, is_active, is_acting)
            any_ended = bool(done.any())
        for members, factor in self.teams:
            self.rewards[members] = factor * self.rewards[members].sum(axis=0)
        return any_ended

    def _add_custom_rewards(self, done: BoolArray, is_active: Array, is_acting: Array) -> None:
        for agent in self.custom_goal_agents:
            batch = self._make_batch(agent, is_acting)
            result = evaluate_custom_rewards(self.scenario.entities[batch.own], batch)
            rewards, terminated = map(self.device.xp.asarray, result)
            self.rewards[agent] = np.where(is_active, rewards, 0)
            done[0] |= terminated & is_active
        done[1] &= ~done[0]
        self.state.has_ended[:] |= done[0]

    def _make_batch(self, agent: int, is_acting: Array) -> Batch:
        """Copy the tick's results to host memory, with worlds on the first axis."""

        def copy_to_host(array: Array) -> Array:
            return self.device.to_host(np.moveaxis(array, -1, 0).copy())

        scenario, state, index = self.scenario, self.extended_state, self.entity_indices[agent]
        positions, shape = copy_to_host(state.position), (self.world_count, len(scenario.entities))
        actions, pushes = np.full(shape, -1), np.zeros((*shape, 2))
        actions[:, self.entity_indices] = copy_to_host(np.where(is_acting, self.actions, -1))
        pushes[:, self.entity_indices] = copy_to_host(self.compute_pushes() * is_acting)
        return Batch(
            positions=positions,
            velocities=copy_to_host(state.velocity),
            ticks=copy_to_host(state.tick),
            own=index,
            target=scenario.find_target(index),
            actions=actions,
            pushes=pushes,
            rewards=copy_to_host(self.rewards[agent]),
            room_indices=copy_to_host(state.room_index),
            regions={region.name: region.contains(positions) for region in scenario.regions},
            held=copy_to_host(state.held),
            open_doors=self.device.to_host(self.unpack_open_doors()),
        )

    def compute_pushes(self) -> Array:
        """Return the last actions as vectors, of shape (agents, 2, worlds)."""
        directions = self.device.xp.asarray(_ACTION_DIRECTIONS)[self.actions].swapaxes(1, 2)
        is_continuous = (self.actions == layout.CONTINUOUS_ACTION)[:, None]
        return np.where(is_continuous, self.state.push, directions)

    def unpack_open_doors(self) -> BoolArray:
        """Return whether each of the scenario's doors is open, with shape (worlds, doors)."""
        bits = self.device.xp.arange(len(self.scenario.doors))
        return self.extended_state.open_doors[:, None] >> bits & 1 == 1  # type: ignore[no-any-return]

    def update_observations(self) -> None:
        """Recompute `observations` from the state."""
        self.run_phases(layout.OBSERVE, self.device.xp.empty((2, 0), bool))

    def compute_state_observations(self, agent_count: int) -> Array:
        """Return new state observations of the leading agents, whether or not they are kept."""
        if agent_count <= len(kept := self.observations):
            return kept[:agent_count].copy()
        self.observations = self.device.xp.empty((agent_count, *kept.shape[1:]), np.float32)
        self.update_observations()
        observations, self.observations = self.observations, kept
        return observations  # type: ignore[no-any-return]

    def compute_global_states(self) -> Array:
        """Return the first agent's state observations, with the entities in their own order."""
        scenario, size = self.scenario, ENTITY_FEATURE_COUNT
        entity_count, columns = len(scenario.entities), np.arange(scenario.observation_size)
        get_entity = get_python_function(get_observed_entity)
        slots = np.argsort(
            [get_entity(slot, self.entity_indices[0]) for slot in range(entity_count)]
        )
        columns[: size * entity_count] = (size * slots[:, None] + np.arange(size)).ravel()
        states: Array = self.compute_state_observations(1)[0].take(
            self.device.xp.asarray(columns), 1
        )
        if scenario.has_items:  # whether anyone holds each entity
            entities = self.device.xp.arange(entity_count)
            states[:, -entity_count:] = (self.extended_state.held[..., None] == entities).any(
                axis=0
            )
        return states

    def compute_agent_seeds(self, agent: int) -> Array:
        """Return the seed of the agent with this index in each world's current episode."""
        seeds: Array = self.device.xp.empty(self.world_count, np.uint64)
        keys, entity = self.state.episode_key, self.entity_indices[agent]
        self.device.run(fill_agent_seeds, len(seeds), None, keys, entity, seeds, cost=0)
        return seeds

    def sense(
        self, agents: Sequence[int], settings: SensorSettings, worlds: Array | None = None
    ) -> Array:
        """Return pixel or egocentric observations (agents, worlds, ...), by default of all."""
        xp, worlds = self.device.xp, self._all_worlds if worlds is None else worlds
        output: Array
        if isinstance(settings, EgocentricSettings):
            output = xp.zeros((len(agents), len(worlds), settings.size), np.float32)
        else:
            output = xp.empty((len(agents), len(worlds), *settings), np.uint8)
        if (sensor := self._sensors.get(settings)) is None:
            sensor = self._sensors[settings] = self._make_sensor(settings)
        for index, agent in enumerate(agents):
            sensor.observe(self.extended_state, worlds, self.entity_indices[agent], output[index])
        return output  # type: ignore[no-any-return]

    def _make_sensor(self, settings: SensorSettings) -> Camera | EgocentricSensor:
        if isinstance(settings, EgocentricSettings):
            rooms = self._bank or compile_rooms(self.scenario)
            return EgocentricSensor(settings, self.model, rooms, self.device)
        return Camera(self.scenario, settings, self.device)
