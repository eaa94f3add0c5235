"""Path finding around walls for the scripted policies, from a map or a visibility graph."""

import math

from hs_envs.common.jit import device_function
from hs_envs.common.typing import Array, Struct
from hs_envs.kernel.geometry import get_cell_index, intersects_path, load_line
from hs_envs.kernel.layout import GRID_SIZE
from hs_envs.kernel.variants import IS_EXTENDED
from hs_envs.kernel.visibility_graph import FIRST_LEG_WEIGHT, find_next_waypoint, is_path_blocked

CLEARANCE = 0.9  # in radii; below 1, because a disc slides around a wall's end


@device_function
def mark_blocked_lanes(model: Struct, plan: Struct, radius: float, count: int) -> None:
    """Set `plan.is_blocked` where a fixed wall lies between the agent and its destination."""
    plan.is_blocked[:count].fill(0)
    for index in range(model.panel_count, model.wall_count):
        line = load_line(model.walls[index])
        for lane in range(count):
            x, y = plan.own.x[lane], plan.own.y[lane]
            dx, dy = plan.x[lane] - x, plan.y[lane] - y
            plan.is_blocked[lane] |= intersects_path(line, x, y, dx, dy, CLEARANCE * radius)


@device_function
def mark_blocked_in_banks(
    rooms: Array, scratch: Struct, radius: float, needs_waypoints: bool, count: int
) -> None:
    """Act as `mark_blocked_lanes` in each lane's own room, or only in those with waypoints."""
    plan = scratch.plan
    for lane in range(count):
        room, x, y = rooms[scratch.room_index[lane]], plan.own.x[lane], plan.own.y[lane]
        dx, dy = plan.x[lane] - x, plan.y[lane] - y
        is_skipped = needs_waypoints and room.waypoint_count == 0
        plan.is_blocked[lane] = not is_skipped and is_path_blocked(
            room, x, y, dx, dy, CLEARANCE * radius
        )


@device_function
def route_around_walls(
    model: Struct, rooms: Array, scratch: Struct, radius: float, count: int
) -> None:
    """Replace each blocked destination with the first waypoint of the shortest path to it."""
    plan = scratch.plan
    mark_blocked_lanes(model, plan, radius, count)
    if IS_EXTENDED and model.room_count > 1:
        mark_blocked_in_banks(rooms, scratch, radius, True, count)
    for lane in range(count):
        if not plan.is_blocked[lane]:
            continue
        x, y = plan.own.x[lane], plan.own.y[lane]
        if IS_EXTENDED:
            room = rooms[scratch.room_index[lane]]
            grid = room.graph
            best = find_next_waypoint(room, scratch, x, y, plan.x[lane], plan.y[lane])
        else:
            grid, best, shortest = model.navigation_map, -1, math.inf
            source = get_cell_index(grid, GRID_SIZE, x, y)
            target = get_cell_index(grid, GRID_SIZE, plan.x[lane], plan.y[lane])
            for waypoint in range(model.waypoint_count):
                first_leg = FIRST_LEG_WEIGHT * grid.direct_distance[source, waypoint]
                length = first_leg + grid.path_distance[target, waypoint]
                best = waypoint if length < shortest else best
                shortest = min(length, shortest)
        if best >= 0:
            dx, dy = grid.x[best] - x, grid.y[best] - y
            # Aim at least one unit ahead, so that the agent does not stop at the waypoint.
            scale = max(1 / math.sqrt(dx * dx + dy * dy + 1e-12), 1.0)
            plan.x[lane], plan.y[lane] = x + scale * dx, y + scale * dy
