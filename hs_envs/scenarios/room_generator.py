"""Generates rooms that vary in size, outline, partitions and doors."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from hs_envs.common.errors import InputError
from hs_envs.common.typing import FloatArray
from hs_envs.common.validation import (
    make_value_error,
    validate_coordinates,
    validate_float,
    validate_int,
)
from hs_envs.scenarios.geometry import compute_segment_distance
from hs_envs.scenarios.reachability import (
    compute_wall_gaps,
    find_enclosed_positions,
    sample_free_positions,
)
from hs_envs.scenarios.room import Room
from hs_envs.scenarios.room_banks import MAX_ROOMS

_MAX_ATTEMPTS = 1000  # for one room
_PARTITION_ATTEMPTS = 20
# Lengths are in disc radii.
_DOOR_WIDTHS = (3.0, 4.0)
_MIN_PASSAGE = 3.5
_MAX_BLOCKABLE_WIDTH = 6.0  # a disc in the middle of a narrower door leaves gaps of less than 2


def generate_rooms(
    count: int = 100,
    seed: int = 0,
    *,
    size: tuple[float, float] = (14, 26),
    partitions: tuple[int, int] = (0, 2),
    doors: tuple[int, int] = (1, 2),
    radius: float = 1.0,
) -> list[Room]:
    """Generate distinct rooms, centred on the origin.

    Every room is checked to be escapable, so that a disc can get out from any position, and to be
    blockable, so that one disc can seal any one of its doors.

    Args:
        count: The number of rooms. A larger count extends the list that a smaller one gives.
        seed: The random seed.
        size: The range of the width and of the height, as multiples of `radius`, from 12 to 100.
        partitions: The range of the number of inner walls, from 0 to 8.
        doors: The range of the number of doors, from 1 to 4. Smaller numbers are more frequent.
        radius: The radius of the largest disc that is to pass, in room units. It scales the room.

    Returns:
        The rooms, which `rooms=` accepts.

    Raises:
        InputError: If an argument is out of range, or the partitions and doors don't fit the size.
    """
    count, seed = validate_int("count", count, 1, MAX_ROOMS), validate_int("seed", seed, 0)
    radius = validate_float("radius", radius, 0.1, 100)
    size = _validate_range("size", size, 12, 100)
    partitions = _validate_range("partitions", partitions, 0, 8, is_integer=True)
    doors = _validate_range("doors", doors, 1, 4, is_integer=True)
    rooms: dict[Room, None] = {}
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        for _ in range(_MAX_ATTEMPTS):
            room = _sample_room(rng, size, partitions, doors, radius)
            if room and room not in rooms and is_escapable_and_blockable(room, radius):
                rooms[room] = None
                break
        else:
            raise InputError(
                f"partitions={partitions} and doors={doors} do not fit in a room of size={size}."
            )
    return list(rooms)


def is_escapable_and_blockable(room: Room, radius: float = 1.0) -> bool:
    """Return whether a disc can exit from every position, and another can seal any one door."""
    points = sample_free_positions(room, radius, room.extent)
    is_blockable = all(math.dist(*door) < _MAX_BLOCKABLE_WIDTH * radius for door in room.doors)
    return (
        is_blockable and len(points) > 0 and not find_enclosed_positions(room, radius, points).any()
    )


def _validate_range(
    name: str, value: object, minimum: int, maximum: int, is_integer: bool = False
) -> tuple[int, int]:
    kind = "integers" if is_integer else "numbers"
    expected = f"a range (low, high) of {kind} in [{minimum}, {maximum}]"
    low, high = np.resize(validate_coordinates(name, value, [(), (2,)], expected), 2).tolist()
    if not minimum <= low <= high <= maximum or (is_integer and (low % 1 or high % 1)):
        raise make_value_error(name, expected, value)
    return (int(low), int(high)) if is_integer else (low, high)


def _sample_room(
    rng: Generator, size: tuple[float, float], partitions: tuple[int, int], doors: tuple[int, int],
    radius: float,
) -> Room | None:  # fmt: skip
    """Return a room, or None if its doors or partitions did not fit."""
    corners = _OUTLINES[rng.integers(len(_OUTLINES))](rng)  # fills the square from -1 to 1
    corners = corners * rng.choice([-1, 1], 2)
    corners = np.round(corners[:, :: rng.choice([-1, 1])] * rng.uniform(*size, 2) / 2, 1)
    edges = np.stack([corners, np.roll(corners, -1, axis=0)], axis=1)
    lengths = np.linalg.norm(edges[:, 1] - edges[:, 0], axis=1)
    door_count = int(rng.integers(doors[0], doors[1] + 1, 2).min())
    (long_edges,) = np.nonzero(lengths > _DOOR_WIDTHS[1] + 1)
    if len(long_edges) < door_count or lengths.min() < 2:
        return None
    chosen = rng.choice(long_edges, door_count, replace=False)
    openings = np.array([_sample_door(rng, edges[index]) for index in chosen])
    for index, opening in zip(chosen, openings, strict=True):
        distant = np.delete(edges, np.arange(index - 1, index + 2) % len(edges), axis=0)
        if compute_wall_gaps(np.broadcast_to(opening, distant.shape), distant).min() < _MIN_PASSAGE:
            return None
    outline, walls = Room(corners.tolist()), edges
    for _ in range(rng.integers(partitions[0], partitions[1] + 1)):
        candidates = (
            _sample_partition(rng, outline, walls, openings) for _ in range(_PARTITION_ATTEMPTS)
        )
        if (partition := next((c for c in candidates if c is not None), None)) is None:
            return None
        walls = np.concat([walls, partition[None]])
    arrays = corners, openings, walls[len(edges) :]
    # Adding 0 turns -0.0 into 0.0.
    return Room(*((np.round(array * radius, 6) + 0.0).tolist() for array in arrays))


def _sample_door(rng: Generator, edge: FloatArray) -> FloatArray:
    length, width = math.dist(*edge), rng.uniform(*_DOOR_WIDTHS)
    offset = rng.uniform(0.5, length - width - 0.5)
    return edge[0] + np.outer([offset, offset + width], edge[1] - edge[0]) / length  # type: ignore[no-any-return]


def _sample_partition(
    rng: Generator, outline: Room, walls: FloatArray, doors: FloatArray
) -> FloatArray | None:
    """Return a wall that stands free or on the outline, or None if it would narrow a passage."""
    left, bottom, right, top = outline.extent
    length = rng.uniform(0.2, 0.5) * min(right - left, top - bottom)
    others = walls
    if rng.random() < 0.3:
        start, angle = rng.uniform((left, bottom), (right, top)), rng.integers(8) * math.pi / 4
        direction = np.array([math.cos(angle), math.sin(angle)])
    else:
        index = rng.integers(len(outline.corners))
        span = walls[index, 1] - walls[index, 0]
        start, others = walls[index, 0] + rng.random() * span, np.delete(walls, index, axis=0)
        direction = outline.winding * np.array([-span[1], span[0]]) / math.hypot(*span)
    partition = np.array([start, start + length * direction])
    others = np.concat([others, doors])
    gaps = compute_wall_gaps(np.broadcast_to(partition, others.shape), others)
    gaps = np.append(gaps, compute_segment_distance(partition[1], walls[:, 0], walls[:, 1]))
    return partition if gaps.min() >= _MIN_PASSAGE and outline.contains(partition[1]) else None


def _sample_rectangle(rng: Generator) -> FloatArray:
    return np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)], np.float64)


def _sample_l_shape(rng: Generator) -> FloatArray:
    x, y = rng.uniform(-0.1, 0.5, 2)
    return np.array([(-1, -1), (1, -1), (1, y), (x, y), (x, 1), (-1, 1)])


def _sample_t_shape(rng: Generator) -> FloatArray:
    (left, right), y = rng.uniform(0.35, 0.6, 2) * (-1, 1), rng.uniform(-0.1, 0.5)
    return np.array(
        [(-1, -1), (1, -1), (1, y), (right, y), (right, 1), (left, 1), (left, y), (-1, y)]
    )


def _sample_u_shape(rng: Generator) -> FloatArray:
    (left, right), y = rng.uniform(0.15, 0.35, 2) * (-1, 1), rng.uniform(0.2, 0.6)
    return np.array(
        [(-1, -1), (1, -1), (1, 1), (right, 1), (right, y), (left, y), (left, 1), (-1, 1)]
    )


def _sample_polygon(rng: Generator) -> FloatArray:
    count = rng.integers(5, 9)
    angles = (np.arange(count) + rng.uniform(-0.25, 0.25, count) + rng.random()) * math.tau / count
    corners = np.column_stack([np.cos(angles), np.sin(angles)])
    return 2 * (corners - corners.min(axis=0)) / np.ptp(corners, axis=0) - 1  # type: ignore[no-any-return]


_OUTLINES: tuple[Callable[[Generator], FloatArray], ...] = (
    _sample_rectangle, _sample_l_shape, _sample_t_shape, _sample_u_shape, _sample_polygon,
)  # fmt: skip
