"""Validates the seeds, rooms, positions and velocities that a caller passes to `reset`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hs_envs.common.errors import InputError, add_error_context
from hs_envs.common.typing import BoolArray, FloatArray, IndexArray, SeedArray
from hs_envs.common.validation import make_value_error, validate_int
from hs_envs.kernel.rng import splitmix64
from hs_envs.scenarios.geometry import compute_segment_distance
from hs_envs.scenarios.room import Room
from hs_envs.scenarios.scenario import Scenario

MAX_START_DISTANCE = 4  # times the room's position scale
_EPSILON = 1e-9


def derive_stream_keys(seed: Any, first_world: int, world_count: int) -> SeedArray:
    """Return each world's RNG key from one seed, or a seed per world. None uses OS entropy."""
    if np.ndim(seed) == 0:
        return splitmix64(_hash_seed(seed), first_world + np.arange(world_count))  # type: ignore[no-any-return]
    if len(seed) != world_count:
        raise make_value_error("len(seed)", f"{world_count}, one per world", len(seed))
    return splitmix64(np.concat([_hash_seed(item) for item in seed]), np.zeros(1, np.int64))  # type: ignore[no-any-return]


def _hash_seed(seed: object) -> SeedArray:
    entropy = None if seed is None else validate_int("seed", seed, 0)
    return np.random.SeedSequence(entropy).generate_state(1, np.uint64).astype(np.uint64)


def validate_room_indices(scenario: Scenario, value: ArrayLike, world_count: int) -> IndexArray:
    """Return indices into the room bank, of shape (worlds,), from one index or one per world."""
    room_count = len(scenario.room_bank)
    try:
        indices = np.asarray(value)
    except ValueError:  # ragged
        indices = np.array(np.nan)
    is_valid = indices.shape in ((), (world_count,)) and indices.dtype.kind in "iu"
    if not is_valid or indices.min() < 0 or indices.max() >= room_count:
        expected = f"an integer in [0, {room_count - 1}], or {world_count} of them"
        raise make_value_error("room_index", expected, value)
    return np.broadcast_to(indices, world_count).astype(np.int64)


def validate_positions(
    scenario: Scenario, value: ArrayLike, world_count: int, room_indices: IndexArray | None
) -> FloatArray:
    """Return positions of shape (1 or worlds, entities, 2). No disc may overlap a wall or disc."""
    positions, rooms = (
        _validate_vectors("positions", scenario, value, world_count),
        scenario.room_bank,
    )
    if len(rooms) == 1:
        _validate_clearance(scenario, rooms[0], positions)
    elif room_indices is None:
        raise InputError(
            "With rooms=, positions also needs room_index, to say which room they are in."
        )
    else:
        for index in np.unique(room_indices).tolist():
            selected = positions if len(positions) == 1 else positions[room_indices == index]
            with add_error_context(f"rooms[{index}]"):
                _validate_clearance(scenario, rooms[index], selected)
    return positions


def _is_switch_occupied(scenario: Scenario, switch: str | None, positions: FloatArray) -> BoolArray:
    """Flag the worlds in which an entity is in the region named `switch`, if there is one."""
    if switch is None:
        return np.zeros(len(positions), bool)
    return np.asarray(scenario.get_region(switch).contains(positions).any(axis=1))


def _validate_clearance(scenario: Scenario, room: Room, positions: FloatArray) -> None:
    limit = MAX_START_DISTANCE * room.position_scale
    for index, (name, entity) in enumerate(zip(scenario.names, scenario.entities, strict=True)):
        centres, clearance = positions[:, index], entity.radius - _EPSILON
        violations = {
            f"lies beyond ±{limit:g}": np.abs(centres).max(axis=-1) > limit,
            "overlaps a wall": room.compute_wall_distance(centres) < clearance,
        }
        for number, door in enumerate(scenario.doors):
            if not door.starts_open or door.switch is not None:
                distance = compute_segment_distance(centres, *door.get_segment(room))
                violations[f"overlaps the closed doors[{number}]"] = (distance < clearance) & (
                    ~_is_switch_occupied(scenario, door.switch, positions)
                )
        for other in range(index):
            distance = np.linalg.norm(centres - positions[:, other], axis=-1)
            overlaps = distance < clearance + scenario.entities[other].radius
            violations[f"overlaps {scenario.names[other]}"] = overlaps
        for description, is_violated in violations.items():
            if is_violated.any():
                x, y = centres[is_violated.argmax()]
                raise InputError(
                    f"In positions, {name}, a disc of radius {entity.radius:g} at ({x:g}, {y:g}),"
                    f" {description}."
                )


def validate_velocities(scenario: Scenario, value: ArrayLike, world_count: int) -> FloatArray:
    """Return velocities of shape (1 or worlds, entities, 2), within `max_start_speed`."""
    velocities = _validate_vectors("velocities", scenario, value, world_count)
    if (speed := np.hypot(*velocities.T).max()) > scenario.max_start_speed:
        expected = f"at most {scenario.max_start_speed:g} in speed"
        raise make_value_error("velocities", expected, speed)
    return velocities


def _validate_vectors(name: str, scenario: Scenario, value: Any, world_count: int) -> FloatArray:
    shape = (len(scenario.entities), 2)
    try:
        vectors = np.array(value, np.float64)
    except (TypeError, ValueError):
        vectors = np.array(np.nan)
    if vectors.shape not in (shape, (world_count, *shape)) or not np.isfinite(vectors).all():
        shapes = f"{shape}" if world_count == 1 else f"{shape} or {(world_count, *shape)}"
        raise make_value_error(name, f"finite numbers of shape {shapes}", value)
    return vectors.reshape(-1, *shape)
