"""Shortest paths in any room of a bank, through waypoints at the walls' ends.

A navigation map takes 3 MB, which is too much for each of many rooms. A visibility graph stores
only a bit for each cell and waypoint, and the path lengths between waypoints.
"""

import math

from hs_envs.common.jit import device_function, force_inline, kernel
from hs_envs.common.typing import Array, Struct
from hs_envs.kernel.geometry import (
    compute_offset,
    get_cell_index,
    intersects_path,
    is_in_interior_cell,
    load_line,
)
from hs_envs.kernel.layout import ROOM_GRID_SIZE

FIRST_LEG_WEIGHT = 0.97  # of two equally long paths, prefer the one with the longer first leg


@device_function
def is_path_blocked(room: Struct, x: float, y: float, dx: float, dy: float, margin: float) -> bool:
    """Return whether a move by (dx, dy) crosses a fixed wall, extended by `margin`."""
    stays_inside = is_in_interior_cell(room, x, y) & is_in_interior_cell(room, x + dx, y + dy)
    is_exact = room.interior.reach < margin  # so a disc's centre is truly inside
    end, is_blocked = room.inner_wall_end if stays_inside & is_exact else room.wall_count, False
    for index in range(room.panel_count, end):
        is_blocked |= intersects_path(load_line(room.walls[index]), x, y, dx, dy, margin)
    return is_blocked


@device_function
def _compute_visible_waypoints(room: Struct, x: float, y: float) -> int:
    """Return a bit mask of the waypoints to which a disc at (x, y) can move straight."""
    graph, clearance, mask = room.graph, room.graph.clearance, 0
    for index in range(room.panel_count, room.wall_count):
        # A cell's centre may be closer to a wall than any disc's centre can be.
        dx, dy = compute_offset(room.walls[index], x, y)
        clearance = min(clearance, math.sqrt(dx * dx + dy * dy) - 1e-9)
    for waypoint in range(room.waypoint_count):
        dx, dy = graph.x[waypoint] - x, graph.y[waypoint] - y
        if not is_path_blocked(room, x, y, dx, dy, clearance):
            mask |= 1 << waypoint
    return mask


@force_inline
def _get_visible_waypoints(room: Struct, x: float, y: float) -> int:
    if room.graph.has_grid:
        return room.graph.visible[get_cell_index(room.graph, ROOM_GRID_SIZE, x, y)]  # type: ignore[no-any-return]
    return _compute_visible_waypoints(room, x, y)


@device_function
def _search_graph(
    room: Struct, scratch: Struct, x: float, y: float, end_x: float, end_y: float, from_end: int
) -> tuple[int, int, float]:
    """Return the first and last waypoint and the length of the best path via those in a mask."""
    graph, last_waypoints, last_legs = room.graph, scratch.last_waypoints, scratch.last_legs
    from_start, last_count = _get_visible_waypoints(room, x, y), 0
    for waypoint in range(room.waypoint_count):  # branchless, as a branch would be mispredicted
        last_waypoints[last_count] = waypoint
        last_count += from_end >> waypoint & 1
    for index in range(last_count):
        dx, dy = graph.x[last_waypoints[index]] - end_x, graph.y[last_waypoints[index]] - end_y
        last_legs[index] = math.sqrt(dx * dx + dy * dy)
    best_first, best_last, best_score, best_length = -1, -1, math.inf, math.inf
    for waypoint in range(room.waypoint_count):
        if from_start >> waypoint & 1:
            dx, dy = graph.x[waypoint] - x, graph.y[waypoint] - y
            first_leg, remainder, last = math.sqrt(dx * dx + dy * dy), math.inf, -1
            for index in range(last_count):
                length = graph.path_length[waypoint, last_waypoints[index]] + last_legs[index]
                last = last_waypoints[index] if length < remainder else last
                remainder = min(remainder, length)
            score = FIRST_LEG_WEIGHT * first_leg + remainder
            if score < best_score:
                best_first, best_last = waypoint, last
                best_score, best_length = score, first_leg + remainder
    return best_first, best_last, best_length


@device_function
def find_next_waypoint(
    room: Struct, scratch: Struct, x: float, y: float, end_x: float, end_y: float
) -> int:
    """Return the first waypoint of the shortest path via any, or -1 if there is none.

    The end is not quite at its cell's centre. An agent would stay at a last waypoint that sees only
    that centre, so such waypoints are ruled out, unless there is no other.
    """
    graph, from_end, fallback = room.graph, _get_visible_waypoints(room, end_x, end_y), -1
    while True:
        first, last, _ = _search_graph(room, scratch, x, y, end_x, end_y, from_end)
        if first < 0:
            return fallback
        last_x, last_y = graph.x[last], graph.y[last]
        if not is_path_blocked(
            room, last_x, last_y, end_x - last_x, end_y - last_y, graph.clearance
        ):
            return first
        from_end ^= 1 << last
        fallback = first if fallback < 0 else fallback


@device_function
def compute_path_length(
    room: Struct, scratch: Struct, x: float, y: float, end_x: float, end_y: float
) -> float:
    """Return the distance between two points, around any fixed walls between them."""
    dx, dy = end_x - x, end_y - y
    if room.waypoint_count and is_path_blocked(room, x, y, dx, dy, 0.0):
        from_end = _get_visible_waypoints(room, end_x, end_y)
        return _search_graph(room, scratch, x, y, end_x, end_y, from_end)[2]
    return math.sqrt(dx * dx + dy * dy)


@kernel
def build_visibility_graphs(rooms: Array) -> None:
    """Fill each room's `graph.visible` and `graph.path_length` from its waypoints."""
    for index in range(len(rooms)):
        room = rooms[index]
        graph, count = room.graph, room.waypoint_count
        for cell in range(ROOM_GRID_SIZE**2 if graph.has_grid and count else 0):
            x = graph.left + (cell % ROOM_GRID_SIZE + 0.5) / graph.cells_per_x
            y = graph.bottom + (cell // ROOM_GRID_SIZE + 0.5) / graph.cells_per_y
            graph.visible[cell] = _compute_visible_waypoints(room, x, y)
        lengths = graph.path_length
        for start in range(count):
            mask = _compute_visible_waypoints(room, graph.x[start], graph.y[start])
            for end in range(count):
                dx, dy = graph.x[end] - graph.x[start], graph.y[end] - graph.y[start]
                lengths[start, end] = math.sqrt(dx * dx + dy * dy) if mask >> end & 1 else math.inf
        for via in range(count):  # Floyd–Warshall
            for start in range(count):
                for end in range(count):
                    detour = lengths[start, via] + lengths[via, end]
                    lengths[start, end] = min(lengths[start, end], detour)
