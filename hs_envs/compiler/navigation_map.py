"""Builds the navigation map: shortest paths on a visibility graph of waypoints at walls' ends."""

import math
from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np

from hs_envs.common.typing import FloatArray
from hs_envs.kernel.layout import GRID_SIZE, MAX_WAYPOINTS
from hs_envs.kernel.navigation import CLEARANCE
from hs_envs.scenarios.geometry import compute_orientation, compute_segment_distance
from hs_envs.scenarios.room import Room

MAP_MARGIN = 3.0  # room units by which the map extends beyond the walls
_WAYPOINT_OFFSETS = (1.7, 1.3, 1.02)  # radii from a wall's end; the largest that fits is used


def is_convex_and_empty(room: Room) -> bool:
    """Return whether no wall blocks any straight path between two points inside the room."""
    corners = np.array(room.corners)
    turns = compute_orientation(np.roll(corners, -1, 0), np.roll(corners, 1, 0), corners)
    return not room.extra_walls and bool((turns * room.winding).min() > -1e-9)


@lru_cache(16)
def build_navigation_map(room: Room) -> dict[str, Any]:
    """Return the fields of `NAVIGATION_MAP`, with a last axis as long as the waypoint count."""
    points = find_waypoints(room, 1.0)[:MAX_WAYPOINTS]
    low, high = np.reshape(room.extent, (2, 2)) + np.array([[-MAP_MARGIN], [MAP_MARGIN]])
    fractions = (np.arange(GRID_SIZE) + 0.5) / GRID_SIZE
    cells = low + np.stack(np.meshgrid(fractions, fractions), -1).reshape(-1, 2) * (high - low)
    direct = _compute_direct_distances(room, cells, points)
    graph = _compute_direct_distances(room, points, points)
    for via in range(len(points)):  # Floyd–Warshall
        graph = np.minimum(graph, graph[:, via, None] + graph[via])
    shortest = np.full_like(direct, np.inf)
    for via in range(len(points)):
        np.minimum(shortest, direct[:, via, None] + graph[via], out=shortest)
    per_x, per_y = GRID_SIZE / (high - low)
    grid = {"left": low[0], "bottom": low[1], "cells_per_x": per_x, "cells_per_y": per_y}
    x, y = points.T
    return grid | {"x": x, "y": y, "direct_distance": direct, "path_distance": shortest}


def find_waypoints(room: Room, radius: float) -> FloatArray:
    """Return points (n, 2) around each wall end and reflex corner, at which a disc fits."""
    wall_angles, corners, offsets = defaultdict(list), [], []
    for wall in room.walls[::-1]:
        for (x, y), (far_x, far_y) in wall, wall[::-1]:
            wall_angles[x, y].append(math.atan2(far_y - y, far_x - x))
    for corner, angles in wall_angles.items():
        angles.sort()
        for start, end in zip(angles, [*angles[1:], angles[0] + math.tau], strict=True):
            turn = end - start - math.pi
            count = math.ceil(turn / (math.pi / 2) - 1e-6)
            for index in range(count):
                angle = start + math.pi / 2 + turn * (index + 0.5) / count
                divisor = math.cos(turn / count / 2)
                corners.append(corner)
                offsets.append((math.cos(angle) / divisor, math.sin(angle) / divisor))
    distances = radius * np.array(_WAYPOINT_OFFSETS)[:, None]
    candidates = np.reshape(corners, (-1, 1, 2)) + distances * np.reshape(offsets, (-1, 1, 2))
    fits = room.compute_wall_distance(candidates) >= radius
    return candidates[np.arange(len(fits)), fits.argmax(axis=1)][fits.any(axis=1)]  # type: ignore[no-any-return]


def _compute_direct_distances(room: Room, sources: FloatArray, points: FloatArray) -> FloatArray:
    """Return straight distances of shape (sources, points), or infinity where a wall intervenes."""
    sources = sources[:, None]
    # A cell's centre may be closer to a wall than any disc's centre can be.
    clearance = np.minimum(CLEARANCE, room.compute_wall_distance(sources) - 1e-9)
    is_blocked = np.zeros((len(sources), len(points)), bool)
    is_left = {}
    for end in {end for wall in room.walls for end in wall}:
        is_blocked |= compute_segment_distance(end, sources, points) < clearance
        is_left[end] = compute_orientation(end, sources, points) > 0
    for start, end in room.walls:
        sides = compute_orientation(sources, start, end) * compute_orientation(points, start, end)
        is_blocked |= (sides < 0) & (is_left[start] != is_left[end])
    return np.where(is_blocked, np.inf, np.linalg.norm(points - sources, axis=-1))
