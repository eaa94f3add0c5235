"""The batched environment. Every other interface is an adapter over it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from hs_envs.backends.cpu import MAX_THREADS, Device
from hs_envs.common.errors import InputError, make_unknown_name_error
from hs_envs.common.typing import BoolArray, Float32Array, FloatArray, IndexArray
from hs_envs.common.validation import make_value_error, validate_bool, validate_choice, validate_int
from hs_envs.compiler.model import needs_extended_kernel
from hs_envs.kernel import layout
from hs_envs.policies.actions import validate_actions, validate_pushes
from hs_envs.policies.egocentric_settings import EgocentricSettings
from hs_envs.policies.pool import PoolSource, load_agent_pools
from hs_envs.policies.protocols import ImageSize, Observations
from hs_envs.rendering.camera import get_image_shape
from hs_envs.scenarios.loading import RoomsSource, ScenarioSource
from hs_envs.scenarios.scenario import MAX_TICKS
from hs_envs.simulation.initial_state import (
    derive_stream_keys,
    validate_positions,
    validate_room_indices,
    validate_velocities,
)
from hs_envs.simulation.loading import load_scenario
from hs_envs.simulation.placement import validate_placement
from hs_envs.simulation.policy_runner import PolicyRunner
from hs_envs.simulation.simulator import SensorSettings, Simulator
from hs_envs.simulation.state import State

MAX_WORLDS = 50_000_000
MAX_BYTES = 2**34  # of state and observations


class StepResult(NamedTuple):
    """The result of `Worlds.step`.

    Attributes:
        observations: Shape (agents, worlds, features), or (agents, worlds, height, width, 3).
        rewards: Shape (agents, worlds).
        terminated: Shape (worlds,). Whether a goal ended the episode on this tick.
        truncated: Shape (worlds,). Whether the episode reached `max_ticks` on this tick.
    """

    observations: Observations
    rewards: Float32Array
    terminated: BoolArray
    truncated: BoolArray


class Worlds:
    """A batch of independent copies of one scenario, which are stepped together.

    Args:
        scenario: A `Scenario`, a built-in name or a TOML file.
        num_worlds: The batch size.
        policies: A policy, or a pool as a list of (policy, weight), for each role or agent that
            the caller does not control.
        rooms: Rooms that replace the scenario's, of which each episode draws one: `"train"`,
            `"test"`, or a list of `Room` objects or files.
        starts: `"random"`, or `"contested"` for only those starts that favour neither side. The
            default is the scenario's.
        observation: `"state"`, `"egocentric"` or `"pixels"`.
        image_size: For pixels, a side length or (height, width).
        ray_count: For egocentric observations, the number of rays to the walls. The default is 16.
        neighbour_count: For those, the number of nearest entities described. The default is 3.
        sight_radius: For those, how far the agent sees, in room units. Walls then hide entities
            too. By default, rays reach 32 units and no entity is hidden.
        continuous: Whether the caller's actions are pushes (x, y) of length up to 1.
        act_every: The action interval in ticks, for all worlds or for each. The default is the
            scenario's.
        engine: `"native"`, or `"box2d"` to integrate the motion with pybox2d.
        autoreset: With `"next_step"`, the step after an episode's end resets the world. With
            `"same_step"`, the ending step does, and sets `final_observations`. With `"disabled"`,
            the world does not move until `reset` is called.
        first_world: The index of the first world, so that a shard reproduces part of a batch.
        threads: The thread count, which does not affect results. The default is one for every
            8,192 worlds, up to the core count.
        device: `"cpu"`, or `"cuda"`, on which all returned arrays are CuPy arrays.

    Attributes:
        agents: The names of the caller's agents, in the order of the agent axis.
        all_agents: `agents`, followed by the agents that have policies.
        final_observations: With `"same_step"`, the observations of the episodes that the last step
            ended, of shape (agents, ended worlds, ...). None if it ended none. On a GPU, where
            counting them would synchronise, it has all worlds' observations from before the reset.
        sensor: The shape of the caller's images, its egocentric settings, or None for the state.
        observation_shape: The shape of one agent's observation in one world.
        simulator: The component that owns the arrays, for adapters.
        policy_runner: The component that calls the policies, for adapters.
    """

    def __init__(
        self,
        scenario: ScenarioSource,
        num_worlds: int = 1,
        *,
        policies: Mapping[str, PoolSource] | None = None,
        rooms: RoomsSource | None = None,
        starts: str | None = None,
        observation: str = "state",
        image_size: ImageSize = 64,
        ray_count: int | None = None,
        neighbour_count: int | None = None,
        sight_radius: float | None = None,
        continuous: bool = False,
        act_every: int | Sequence[int] | IndexArray | None = None,
        engine: str = "native",
        autoreset: AutoresetMode | str = "next_step",
        first_world: int = 0,
        threads: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.scenario = scenario = load_scenario(scenario, rooms=rooms, starts=starts)
        self.first_world = validate_int("first_world", first_world, 0, 2**62)
        self.autoreset = _parse_autoreset_mode(autoreset)
        self.engine = validate_choice("engine", engine, ("native", "box2d"))
        self.device = _load_device(device, threads)
        if self.engine == "box2d" and self.device.name != "cpu":
            raise make_value_error("device", "'cpu' for the engine box2d", device)
        self.continuous = validate_bool("continuous", continuous)
        self.sensor = sensor = parse_sensor(
            observation, image_size,
            ray_count=ray_count, neighbour_count=neighbour_count, sight_radius=sight_radius,
        )  # fmt: skip
        self.image_shape = sensor if isinstance(sensor, tuple) else None
        size = sensor.size if isinstance(sensor, EgocentricSettings) else scenario.observation_size
        self.observation_shape: tuple[int, ...] = self.image_shape or (size,)
        counts = len(scenario.entities), len(scenario.links), len(scenario.agents)
        world_bytes = sum(
            array.nbytes
            for array in layout.allocate_state(*counts, 1, np, needs_extended_kernel(scenario))
        )
        world_bytes += counts[2] * math.prod(self.image_shape or (4, size))
        max_worlds = min(MAX_WORLDS, MAX_BYTES // world_bytes)
        self.num_worlds = count = validate_int("num_worlds", num_worlds, 1, max_worlds)
        act_every = scenario.act_every if act_every is None else act_every
        _validate_act_every(act_every, count)
        validate_placement(scenario)
        pools = load_agent_pools(scenario, {} if policies is None else policies)
        self.agents = tuple(agent for agent in scenario.agents if agent not in pools)
        self.all_agents = (*self.agents, *pools)
        self.simulator = Simulator(
            scenario, count, self.all_agents, self.device, self.engine, bool(pools)
        )
        self.simulator.state.act_every[:] = self.device.xp.asarray(act_every)
        self.policy_runner = PolicyRunner(self.simulator, pools, sensor is None)
        self.simulator.actions[: len(self.agents)] = layout.CONTINUOUS_ACTION * self.continuous
        self.final_observations: Observations | None = None

    def set_policies(self, policies: Mapping[str, PoolSource]) -> None:
        """Replace policies or pools. Each world finishes its episode with its current policy.

        Args:
            policies: A policy or a pool for some of the roles or agents that already have one.
        """
        pools = load_agent_pools(self.scenario, policies)
        for agent in pools.keys() & self.agents:
            raise InputError(f"The caller controls {agent}, so it has no policy to replace.")
        self.policy_runner.replace_pools(pools)

    def reset(
        self,
        seed: int | Sequence[int | None] | None = None,
        *,
        positions: ArrayLike | None = None,
        velocities: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        room_index: ArrayLike | None = None,
    ) -> Observations:
        """Start new episodes.

        Args:
            seed: Restarts the random streams. In a list with a seed for each world, each makes its
                world equal to the first world of that seed. None continues the streams.
            positions: Shape (entities, 2) or (worlds, entities, 2), in room units. The default is
                random.
            velocities: Shaped as `positions`, in room units per second. The default is random.
            mask: Shape (worlds,). Flags the worlds to reset. The default is all.
            room_index: The room of these episodes, for all worlds or for each. The default is
                random. With several rooms, `positions` needs it.

        Returns:
            The observations of all worlds, shaped as those of `step`.
        """
        simulator, state = self.simulator, self.simulator.state
        count, xp = self.num_worlds, self.device.xp
        selected = xp.ones(count, bool) if mask is None else xp.array(mask)
        if mask is not None:
            simulator.require_started()
            if selected.shape != (count,) or selected.dtype != bool:
                raise make_value_error("The reset mask", f"{count} booleans, one per world", mask)
        room_indices = None
        if room_index is not None:
            room_indices = validate_room_indices(self.scenario, room_index, count)
        if positions is not None:
            positions = validate_positions(self.scenario, positions, count, room_indices)
        if velocities is not None:
            velocities = validate_velocities(self.scenario, velocities, count)
        if seed is not None or not simulator.is_started:
            self._seed_worlds(seed, selected)
        keep_flags = 0
        if room_indices is not None:
            xp.copyto(simulator.extended_state.room_index, xp.asarray(room_indices), where=selected)
            keep_flags |= layout.KEEP_ROOM
        for vectors, field, flag in (
            (positions, state.position, layout.KEEP_POSITIONS),
            (velocities, state.velocity, layout.KEEP_VELOCITIES),
        ):
            if vectors is not None:
                xp.copyto(field, xp.asarray(vectors).transpose(1, 2, 0), where=selected)
                keep_flags |= flag
        simulator.is_started = True
        self.policy_runner.reset_worlds(selected, keep_flags)
        self.device.raise_deferred_error(wait=True)
        return self._get_observations()

    def _seed_worlds(self, seed: Any, mask: BoolArray) -> None:
        xp, state = self.device.xp, self.simulator.state
        keys = derive_stream_keys(seed, self.first_world, self.num_worlds)
        if np.ndim(seed) and self.simulator.is_started:
            mask = mask & xp.array([item is not None for item in seed])
        xp.copyto(state.stream_key, xp.asarray(keys.view(np.int64)), where=mask)
        state.episode_index[mask] = -1

    def step(self, actions: ArrayLike | None = None) -> StepResult:
        """Advance every world by one tick.

        Args:
            actions: Shape (agents, worlds), of integers in [0, 8], or up to 12 with items or manual
                doors. If `continuous`, shape (agents, worlds, 2). It may be omitted if all agents
                have policies.

        Returns:
            The observations, rewards, termination flags and truncation flags.

        Raises:
            InputError: If `actions` is invalid. The worlds are then unchanged. If `actions` is in
                GPU memory, a later call may raise this instead, after the worlds have moved.
            ResetNeeded: If `reset` has not been called.
        """
        if self.agents or actions is not None:
            self.set_actions(actions, slice(len(self.agents)))
        return self.advance()

    def set_actions(self, actions: Any, agents: int | slice) -> None:
        """Validate and store actions for `advance`. This is the first half of `step`.

        Args:
            actions: As for `step`, but without the agent axis if `agents` is an integer.
            agents: An index or a slice of the agent axis.
        """
        self.simulator.require_started()
        stored = self.simulator.actions[agents]
        if self.continuous:
            pushes = validate_pushes(actions, stored.shape, "actions", self.device)
            self.simulator.state.push[agents] = pushes.swapaxes(-1, -2)
        else:
            stored[:] = validate_actions(
                actions, stored.shape, "actions", self.device, self.simulator.action_count
            )

    def advance(self) -> StepResult:
        """Run one tick with the stored actions. This is the second half of `step`.

        Returns:
            The same result as `step`.
        """
        self.simulator.require_started()
        self.device.raise_deferred_error()
        runner, done = self.policy_runner, self.device.xp.empty((2, self.num_worlds), bool)
        if self.autoreset is not AutoresetMode.NEXT_STEP:
            any_ended = runner.run_tick(done, layout.OBSERVE)
            if self.autoreset is AutoresetMode.SAME_STEP:
                self.final_observations = None
                if any_ended:
                    is_dense = self.device.is_asynchronous
                    ended_indices = None if is_dense else np.flatnonzero(done[0] | done[1])
                    self.final_observations = self._get_observations(ended_indices)
                    runner.reset_worlds(done)
        elif runner.varying_agents or self.simulator.custom_goal_agents:
            previously_ended = self.ended
            runner.run_tick(done, 0)
            runner.reset_worlds(previously_ended)
        else:
            runner.run_tick(done, layout.RESET_PREVIOUSLY_ENDED | layout.OBSERVE)
        rewards = self.simulator.rewards[: len(self.agents)].copy()
        return StepResult(self._get_observations(), rewards, done[0], done[1])

    def _get_observations(self, worlds: IndexArray | None = None) -> Observations:
        if self.sensor:
            return self.simulator.sense(range(len(self.agents)), self.sensor, worlds)
        observations = self.simulator.observations[: len(self.agents)]
        if worlds is not None:
            return observations.take(worlds, 1)
        return observations.copy() if self.simulator.reuses_observations else observations

    def get_state(self) -> State:
        """Take a snapshot.

        Returns:
            A copy of the state of all worlds, in host memory.
        """
        self.simulator.require_started()
        self.device.raise_deferred_error(wait=True)
        arrays = (self.device.to_host(array.copy()) for array in self.simulator.state)
        return State(self.scenario, type(self.simulator.state)(*arrays))

    def set_state(self, state: State) -> Observations:
        """Restore a snapshot. Built-in policies continue exactly; stateful ones are reset.

        Args:
            state: A snapshot of `num_worlds` worlds, or of one world, which is copied to all.

        Returns:
            The observations, shaped as those of `step`.
        """
        if not isinstance(state, State) or state.scenario != self.scenario:
            raise make_value_error("state", "from get_state() in the same scenario", state)
        if len(state) not in (1, self.num_worlds):
            raise make_value_error("len(state)", f"1 or {self.num_worlds}", len(state))
        for field, values in zip(self.simulator.state, state.arrays, strict=True):
            field[:] = self.device.xp.asarray(values)
        # The discrete action 9 applies the stored push, which must be zero for it to coast.
        self.simulator.state.push[len(self.agents) if self.continuous else 0 :] = 0
        self.simulator.is_started = True
        self.policy_runner.reset_policies(self.device.xp.ones(self.num_worlds, bool))
        self.simulator.update_observations()
        return self._get_observations()

    @property
    def positions(self) -> FloatArray:
        """Shape (worlds, entities, 2), in room units."""
        self.simulator.require_started()
        return self.simulator.state.position.transpose(2, 0, 1).copy()

    @property
    def velocities(self) -> FloatArray:
        """Shape (worlds, entities, 2), in room units per second."""
        self.simulator.require_started()
        return self.simulator.state.velocity.transpose(2, 0, 1).copy()

    @property
    def headings(self) -> FloatArray:
        """Shape (worlds, entities), in radians from +x. Without a turn rate, a heading is π/2."""
        self.simulator.require_started()
        return self.simulator.extended_state.heading.T.copy()

    @property
    def held(self) -> IndexArray:
        """Shape (worlds, entities). The index of the entity that each one holds, or -1."""
        return self.simulator.extended_state.held.T.copy()

    @property
    def open_doors(self) -> BoolArray:
        """Shape (worlds, doors). Whether each of the scenario's `doors` is open."""
        return self.simulator.unpack_open_doors()

    @property
    def room_indices(self) -> IndexArray:
        """Shape (worlds,). Each episode's room, as an index into `scenario.room_bank`."""
        if not self.simulator.is_extended:
            return self.device.xp.zeros(self.num_worlds, np.int64)  # type: ignore[no-any-return]
        return self.simulator.extended_state.room_index.copy()

    @property
    def state_observations(self) -> Float32Array:
        """Shape (agents, worlds, features), even if the caller's observations are others."""
        self.simulator.require_started()
        return self.simulator.compute_state_observations(len(self.agents))

    @property
    def global_states(self) -> Float32Array:
        """Shape (worlds, features). A state observation with entities in the scenario's order."""
        self.simulator.require_started()
        return self.simulator.compute_global_states()

    @property
    def last_actions(self) -> IndexArray:
        """Shape (all agents, worlds). The last tick's actions; 9 is a continuous push."""
        return self.simulator.actions

    @property
    def last_rewards(self) -> Float32Array:
        """Shape (all agents, worlds). The last tick's rewards."""
        return self.simulator.rewards

    @property
    def last_pushes(self) -> FloatArray:
        """Shape (all agents, worlds, 2). The last actions as vectors; a stop is (0, 0)."""
        return self.simulator.compute_pushes().swapaxes(1, 2)

    @property
    def policy_ids(self) -> dict[str, IndexArray]:
        """For each agent that has a pool, the index in it of each world's current policy."""
        assignments = self.policy_runner.assignments.items()
        return {self.all_agents[agent]: value.pool_indices.copy() for agent, value in assignments}

    @property
    def ticks(self) -> IndexArray:
        """Shape (worlds,). The length of each episode so far."""
        return self.simulator.state.tick.copy()

    @property
    def act_every(self) -> IndexArray:
        """Shape (worlds,). The action interval in ticks."""
        return self.simulator.state.act_every.copy()

    @property
    def ended(self) -> BoolArray:
        """Shape (worlds,). Whether the episode has ended and the world has not been reset."""
        return self.simulator.state.has_ended.astype(bool)

    @property
    def acting(self) -> BoolArray:
        """Shape (worlds,). Whether the next step's actions will take effect."""
        return (self.simulator.state.action_delay | self.simulator.state.has_ended) == 0  # type: ignore[no-any-return]


def _load_device(name: str, threads: int | None) -> Device:
    if threads is not None:
        threads = validate_int("threads", threads, 1, MAX_THREADS)
    if validate_choice("device", name, ("cpu", "cuda")) == "cpu":
        return Device(threads)
    from hs_envs.backends.cuda import CudaDevice

    return CudaDevice()


def parse_sensor(observation: str, image_size: ImageSize, **options: Any) -> SensorSettings | None:
    """Return the images' shape or the egocentric settings, or None for state observations."""
    kind = validate_choice("observation", observation, ("state", "egocentric", "pixels"))
    options = {name: value for name, value in options.items() if value is not None}
    if kind == "egocentric":
        return EgocentricSettings(**options)
    for name, value in options.items():
        raise make_value_error(name, "omitted unless observation is egocentric", value)
    return get_image_shape(image_size) if kind == "pixels" else None


def _validate_act_every(act_every: Any, world_count: int) -> None:
    if np.shape(act_every) not in ((), (world_count,)):
        expected = f"one integer, or {world_count}: one per world"
        raise make_value_error("act_every", expected, act_every)
    for value in np.unique(act_every).tolist() if np.ndim(act_every) else [act_every]:
        validate_int("act_every", value, 1, MAX_TICKS)


def _parse_autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    """Accept the enum, its value (`"SameStep"`) or its name (`"same_step"`)."""
    key = str(mode.value if isinstance(mode, AutoresetMode) else mode)
    for choice in AutoresetMode:
        if choice.value.lower() == key.lower().replace("_", "").replace("-", ""):
            return choice
    raise make_unknown_name_error("autoreset mode", mode, (m.name.lower() for m in AutoresetMode))
