"""Records episodes as `Clips`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hs_envs.clips.base import CHUNK_SAMPLES, NO_ACTION, validate_sample_count
from hs_envs.clips.dataset import Clips
from hs_envs.common import ragged
from hs_envs.common.jit import kernel
from hs_envs.common.typing import Array, Float32Array
from hs_envs.common.validation import validate_int
from hs_envs.kernel.layout import CONTINUOUS_ACTION, X, Y
from hs_envs.policies.observing import set_default_observation
from hs_envs.policies.pool import Pool, PoolSource, load_agent_pools
from hs_envs.policies.protocols import ImageSize, get_policy_name
from hs_envs.scenarios.loading import RoomsSource, ScenarioSource
from hs_envs.scenarios.scenario import FPS, Scenario
from hs_envs.simulation.event_log import EventLog, encode_event_rows
from hs_envs.simulation.loading import load_scenario
from hs_envs.simulation.replay import describe_recording
from hs_envs.simulation.worlds import Worlds, parse_sensor

_BATCH_SAMPLES = 250_000  # few enough to stay in the CPU cache
_MIN_BATCH_SIZE = 64


def record(
    scenario: ScenarioSource,
    n: int = 1,
    seed: int = 0,
    *,
    policies: Mapping[str, PoolSource] | None = None,
    act_every: int | None = None,
    max_ticks: int | None = None,
    engine: str = "native",
    first_world: int = 0,
    rooms: RoomsSource | None = None,
    starts: str | None = None,
    observation: str = "state",
    image_size: ImageSize = 64,
    ray_count: int | None = None,
    neighbour_count: int | None = None,
    sight_radius: float | None = None,
) -> Clips:
    """Record the first episode of each of `n` worlds.

    Args:
        scenario: A `Scenario`, a built-in name or a TOML file.
        n: The number of clips.
        seed: With built-in policies, clip i depends only on `seed` and `first_world + i`.
        policies: A policy or a pool by role or agent. The default for each agent is `"scripted"`.
        act_every: Replaces the scenario's action interval, in ticks.
        max_ticks: Replaces the scenario's episode length.
        engine: `"native"` or `"box2d"`.
        first_world: The index of the first world.
        rooms: Rooms of which each episode draws one: `"train"`, `"test"`, or rooms or files.
        starts: `"random"` or `"contested"`. The default is the scenario's.
        observation: `"state"`, `"egocentric"` or `"pixels"`: what `Clips.to_transitions` returns,
            and what a plain callable in `policies` gets unless it declares an `observation`.
        image_size: As for `Worlds`.
        ray_count: As for `Worlds`.
        neighbour_count: As for `Worlds`.
        sight_radius: As for `Worlds`.

    Returns:
        Clips at 20 frames per second, with actions, rewards, events and a row of `facts` for each.
    """
    scenario = load_scenario(scenario, max_ticks, rooms=rooms, starts=starts)
    sensor = parse_sensor(
        observation, image_size,
        ray_count=ray_count, neighbour_count=neighbour_count, sight_radius=sight_radius,
    )  # fmt: skip
    n, seed = validate_int("n", n, 1), validate_int("seed", seed, 0, 2**63 - 1)
    max_samples = _count_max_samples(scenario)
    validate_sample_count(n * max_samples)
    pools = load_agent_pools(scenario, {} if policies is None else policies)
    pools |= load_agent_pools(scenario, {a: "scripted" for a in scenario.agents if a not in pools})
    if sensor:
        pools = {name: set_default_observation(pool, sensor) for name, pool in pools.items()}
    buffer = _TrajectoryBuffer(n * max_samples, scenario.has_headings)
    batch_size, batches = max(_BATCH_SAMPLES // max_samples, _MIN_BATCH_SIZE), []
    for first in range(0, n, batch_size):
        worlds = Worlds(
            scenario, min(batch_size, n - first), policies=pools, act_every=act_every,
            engine=engine, autoreset="disabled", first_world=first_world + first,
        )  # fmt: skip
        batches.append(_record_batch(worlds, seed, buffer, first))
    frame_counts, terminated, policy_ids, room_indices, events = map(
        np.concat, zip(*batches, strict=True)
    )

    indices = first_world + np.arange(n)
    names = pc.binary_join_element_wise(scenario.name, pa.array(indices).cast(pa.string()), "-")
    ids_by_agent = dict(zip(worlds.all_agents, policy_ids.T, strict=True))
    facts = {"clip": names, **_get_constant_facts(worlds)}
    facts |= {"policies": _join_policy_names(scenario, ids_by_agent, pools), "seed": seed}
    facts |= {"world": indices, "terminated": terminated}
    goals = {entity.goal_name for entity in scenario.entities}
    has_doors = any(room.doors for room in scenario.room_bank)
    has_rewards = any(entity.reward for entity in scenario.entities)  # which may end an episode
    if has_doors and not has_rewards and goals <= {"none", "leave", "block", "help"}:
        facts["escaped"] = terminated
    facts |= describe_recording(scenario, sensor)
    geometry: dict[str, Any] = {"room": scenario.room}
    if scenario.rooms is not None:
        facts["room_index"] = room_indices
        geometry = {"rooms": np.array(scenario.room_bank, object)[room_indices]}
    frames = ragged.compute_local_indices(frame_counts)
    return Clips(
        facts=pa.table({name: _to_column(values, n) for name, values in facts.items()}).to_pandas(),
        n_frames=frame_counts,
        n_entities=np.full(n, len(scenario.entities)),
        entities=np.tile(np.array(scenario.names, object), n),
        frames=frames,
        times=frames / FPS,
        **buffer.get_arrays(),
        radii=np.tile([entity.radius for entity in scenario.entities], n),
        encoded_events=encode_event_rows(scenario, events),
        fps=FPS,
        scale=scenario.max_speed / 2,  # not estimated, so that all recordings share it
        **geometry,
    )


def _to_column(values: Any, row_count: int) -> Any:
    """Broadcast a scalar. Strings use the Arrow type that pandas keeps, which avoids a copy."""
    if isinstance(values, str):
        return pa.repeat(pa.scalar(values, pa.large_string()), row_count)
    return values if np.iterable(values) else np.full(row_count, values)


def record_chunks(
    scenario: ScenarioSource, n: int, seed: int = 0, max_ticks: int | None = None, **options: Any
) -> Iterator[Clips]:
    """Yield the clips of `record` in chunks. Together they must still fit in one `Clips`."""
    rooms, starts = options.pop("rooms", None), options.pop("starts", None)
    scenario = load_scenario(scenario, max_ticks, rooms=rooms, starts=starts)
    options["policies"] = load_agent_pools(scenario, options.get("policies") or {})
    size = count_clips_per_chunk(scenario)
    validate_sample_count(validate_int("n", n, 1) * _count_max_samples(scenario))
    for first in range(0, n, size):
        yield record(scenario, min(size, n - first), seed, first_world=first, **options)


def count_clips_per_chunk(scenario: Scenario) -> int:
    """Return the number of full-length clips that make about `CHUNK_SAMPLES` samples."""
    return max(CHUNK_SAMPLES // _count_max_samples(scenario), 1)


def _count_max_samples(scenario: Scenario) -> int:
    return (scenario.max_ticks + 1) * len(scenario.entities)


class _TrajectoryBuffer:
    """Space for `capacity` samples. Pages that are never written use no memory."""

    def __init__(self, capacity: int, has_headings: bool) -> None:
        self.length = 0
        self.positions = np.empty((capacity, 2))
        self.actions, self.rewards = np.empty(capacity, np.int8), np.empty(capacity, np.float32)
        self.velocities = np.empty((capacity, 2), np.float32)
        self.pushes: Float32Array | None = None
        self.headings = np.empty(capacity, np.float32) if has_headings else None

    def get_arrays(self) -> dict[str, Any]:
        arrays: dict[str, Array]
        arrays = {"positions": self.positions, "actions": self.actions, "rewards": self.rewards}
        arrays["velocities"] = self.velocities
        arrays |= {} if self.pushes is None else {"pushes": self.pushes}
        arrays |= {} if self.headings is None else {"headings": self.headings}
        return {name: array[: self.length] for name, array in arrays.items()}


def _record_batch(
    worlds: Worlds, seed: int, buffer: _TrajectoryBuffer, first_clip: int
) -> tuple[Array, ...]:
    """Append one episode per world to `buffer`.

    Returns:
        The episodes' frame counts, termination flags, policy ids, room indices and event rows.
    """
    count, scenario, state = worlds.num_worlds, worlds.scenario, worlds.simulator.state
    entities = np.array(worlds.simulator.entity_indices, np.int64)
    shape = (scenario.max_ticks + 1, len(scenario.entities), count)
    positions = np.empty((shape[0], *state.position.shape))
    velocities = np.empty(positions.shape, np.float32)
    actions, rewards = np.full(shape, NO_ACTION, np.int8), np.zeros(shape, np.float32)
    pushes, terminated = None, np.zeros(count, bool)
    headings = np.empty(shape, np.float32) if scenario.has_headings else None
    log = EventLog(worlds)

    def store_frame(frame: int) -> None:
        positions[frame], velocities[frame] = state.position, state.velocity
        if headings is not None:
            headings[frame] = worlds.simulator.extended_state.heading
        log.append_frame()

    worlds.reset(seed)
    store_frame(0)
    for tick in range(scenario.max_ticks):
        is_acting = worlds.acting
        terminated |= worlds.step().terminated
        store_frame(tick + 1)
        actions[tick, entities] = np.where(is_acting, worlds.last_actions, NO_ACTION)
        rewards[tick, entities] = worlds.last_rewards
        if actions[tick].max() >= CONTINUOUS_ACTION and _has_pushes(worlds, actions[tick]):
            pushes = np.zeros((*shape, 2), np.float32) if pushes is None else pushes
            is_continuous = actions[tick, entities] == CONTINUOUS_ACTION
            pushes[tick, entities] = worlds.last_pushes * is_continuous[..., None]
        if worlds.ended.all():
            break
    frame_counts = worlds.ticks + 1
    samples = slice(buffer.length, buffer.length + int(frame_counts.sum()) * shape[1])
    buffer.length = samples.stop
    outputs = buffer.positions[samples], buffer.actions[samples], buffer.rewards[samples]
    inputs = positions, velocities, actions, rewards
    _transpose_to_samples(*inputs, frame_counts, *outputs, buffer.velocities[samples])

    def to_sample_order(array: Array) -> Array:
        ticks = ragged.compute_local_indices(frame_counts)
        return array[ticks, :, ragged.compute_segment_ids(frame_counts)]

    if pushes is not None:
        if buffer.pushes is None:
            buffer.pushes = np.zeros(buffer.positions.shape, np.float32)
        buffer.pushes[samples] = to_sample_order(pushes).reshape(-1, 2)
    if headings is not None and buffer.headings is not None:
        headings[:, [entity.turn_rate is None for entity in scenario.entities]] = np.nan
        buffer.headings[samples] = to_sample_order(headings).ravel()
    policy_ids = np.array([*worlds.policy_ids.values()], np.int64).reshape(-1, count).T
    events = log.get_rows(terminated)
    events[:, 0] += first_clip
    return frame_counts, terminated, policy_ids, worlds.room_indices, events


def _has_pushes(worlds: Worlds, actions: Array) -> bool:
    """Return whether an action is continuous. With interactions, a discrete one has that code."""
    is_continuous = not worlds.scenario.has_interactions or worlds.simulator.state.push.any()
    return bool(is_continuous and (actions == CONTINUOUS_ACTION).any())


@kernel
def _transpose_to_samples(
    positions: Array, velocities: Array, actions: Array, rewards: Array, frame_counts: Array,
    positions_out: Array, actions_out: Array, rewards_out: Array, velocities_out: Array,
) -> None:  # fmt: skip
    """Copy arrays of shape (ticks, entities, ..., worlds) to the sample order of `Clips`."""
    sample = 0
    for world in range(len(frame_counts)):
        for tick in range(frame_counts[world]):
            for entity in range(actions.shape[1]):
                positions_out[sample, X] = positions[tick, entity, X, world]
                positions_out[sample, Y] = positions[tick, entity, Y, world]
                velocities_out[sample, X] = velocities[tick, entity, X, world]
                velocities_out[sample, Y] = velocities[tick, entity, Y, world]
                actions_out[sample] = actions[tick, entity, world]
                rewards_out[sample] = rewards[tick, entity, world]
                sample += 1


def _join_policy_names(
    scenario: Scenario, ids: Mapping[str, Any], pools: Mapping[str, Pool]
) -> Any:
    """Return the entities' comma-separated policy names: one string, or one for each clip."""
    joined: Any = ""
    for name in scenario.names:
        members = pools[name].members if name in pools else ()
        names = [f",{get_policy_name(policy)}" for policy in members] or [",none"]
        joined = joined + (np.array(names, object)[ids[name]] if len(names) > 1 else names[0])
    return joined[1:] if isinstance(joined, str) else [names[1:] for names in joined]


def _get_constant_facts(worlds: Worlds) -> dict[str, Any]:
    scenario, act_every = worlds.scenario, int(worlds.act_every[0])
    agent_count = len(scenario.agents)
    has_objects = agent_count < len(scenario.entities)
    return {
        "class": "oo" if not agent_count else "ho" if has_objects else "hh",
        "scenario": scenario.name,
        "roles": ",".join(entity.role for entity in scenario.entities),
        "goals": ",".join(entity.goal_name for entity in scenario.entities),
        "animacy": 1 / act_every if agent_count else np.nan,
        "act_every": act_every,
        "shapes": ",".join(entity.shape for entity in scenario.entities),
        "engine": worlds.engine,
    }
