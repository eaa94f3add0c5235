"""Decides exactly from which positions a disc can get out of a room.

Two walls that are closer than the disc's diameter form one barrier. A disc is enclosed if and only
if some cycle of such walls winds around its centre.
"""

import numpy as np

from hs_envs.common.typing import BoolArray, FloatArray
from hs_envs.scenarios.geometry import (
    Box,
    compute_orientation,
    compute_ray_crossings,
    find_nearest_points,
)
from hs_envs.scenarios.room import Room

_SAMPLES_PER_SIDE = 24


def sample_grid(box: Box) -> FloatArray:
    """Return the points (n, 2) of a regular grid over `box`, including its edges."""
    axes = (np.unique(np.linspace(box[axis], box[axis + 2], _SAMPLES_PER_SIDE)) for axis in (0, 1))
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)


def sample_free_positions(room: Room, radius: float, box: Box) -> FloatArray:
    """Return the points (n, 2) of a grid over `box` at which a disc fits inside the outline."""
    points = sample_grid(box)
    points = points[room.contains(points)]
    return points[room.compute_wall_distance(points) >= radius]


def find_enclosed_positions(room: Room, radius: float, points: FloatArray) -> BoolArray:
    """Flag the `points` (n, 2) from which a disc of `radius` can't get past the walls."""
    walls = np.reshape(room.walls, (-1, 2, 2))
    first, second = np.triu_indices(len(walls), 1)
    near_first, near_second = _find_closest_points(walls[first], walls[second])
    is_barrier = np.linalg.norm(near_first - near_second, axis=1) <= 2 * radius
    # A barrier is a path from one wall's start, across the gap, to the other wall's start.
    paths = np.stack([walls[first, 0], near_first, near_second, walls[second, 0]])[:, is_barrier]
    crossings = compute_ray_crossings(points, paths[:-1, :, None], paths[1:, :, None])
    # Union-find, with the parity of the ray crossings on a path from each wall to its root.
    roots, parities = np.arange(len(walls)), np.zeros((len(walls), len(points)), bool)
    is_enclosed = np.zeros(len(points), bool)
    barriers = first[is_barrier], second[is_barrier], np.logical_xor.reduce(crossings)
    for a, b, barrier_parity in zip(*barriers, strict=True):
        parity = parities[a] ^ parities[b] ^ barrier_parity
        if roots[a] == roots[b]:
            is_enclosed |= parity
        else:
            members = roots == roots[b]
            parities[members] ^= parity
            roots[members] = roots[a]
    return is_enclosed


def compute_wall_gaps(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the distance between segments. Both arguments are (n, 2, 2)."""
    return np.linalg.norm(np.subtract(*_find_closest_points(first, second)), axis=1)


def _find_closest_points(first: FloatArray, second: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the closest point (n, 2) on each segment of each pair. Arguments are (n, 2, 2)."""
    first_ends, second_ends = first.swapaxes(0, 1), second.swapaxes(0, 1)
    # Segments that cross are closest at their intersection, and others at an end of one of them.
    start_side, end_side = compute_orientation(first_ends, *second_ends)
    fraction = np.clip(
        start_side / np.where(start_side == end_side, 1, start_side - end_side), 0, 1
    )
    crossing = first_ends[0] + fraction[:, None] * (first_ends[1] - first_ends[0])
    on_first = np.stack([*first_ends, *find_nearest_points(second_ends, *first_ends), crossing])
    on_second = find_nearest_points(on_first, *second_ends)
    best = np.linalg.norm(on_first - on_second, axis=-1).argmin(axis=0), np.arange(len(first))
    return on_first[best], on_second[best]
