"""Decides whether a start is contested, so that neither side's lead settles the game."""

import math

from hs_envs.common.jit import device_function
from hs_envs.common.typing import Array, Struct
from hs_envs.kernel.layout import BLOCK, CHASE, X, Y
from hs_envs.kernel.visibility_graph import compute_path_length

MAX_LEAD = 0.5  # the largest difference of the two sides' path lengths to the door
MIN_CHASE_GAP, MAX_CHASE_GAP = 4.0, 8.0  # between a chaser and its target


@device_function
def _is_race_close(
    model: Struct, room: Struct, scratch: Struct, position: Array, world: int
) -> bool:
    """Return whether a blocker is as near as the leading leaver to the door of that leaver."""
    leaver_distance, blocker_distance, door_x, door_y = math.inf, math.inf, 0.0, 0.0
    for index in range(model.entity_count):
        entity, x, y = model.entities[index], position[index, X, world], position[index, Y, world]
        for door_index in range(room.door_count if entity.is_blocked else 0):
            door = room.doors[door_index]
            if door.width > 2 * entity.radius:
                distance = compute_path_length(room, scratch, x, y, door.x, door.y)
                if distance < leaver_distance:
                    leaver_distance, door_x, door_y = distance, door.x, door.y
    for index in range(model.entity_count):
        if model.entities[index].goal == BLOCK:
            x, y = position[index, X, world], position[index, Y, world]
            distance = compute_path_length(room, scratch, x, y, door_x, door_y)
            blocker_distance = min(blocker_distance, distance)
    return abs(blocker_distance - leaver_distance) <= MAX_LEAD


@device_function
def is_contested(model: Struct, room: Struct, scratch: Struct, position: Array, world: int) -> bool:
    """Return whether the race to the door is close, and the nearest chaser is fairly near."""
    has_blocker, has_chaser, smallest_gap = False, False, math.inf
    for index in range(model.entity_count):
        entity = model.entities[index]
        has_blocker |= entity.goal == BLOCK
        if entity.goal == CHASE:
            x, y = position[index, X, world], position[index, Y, world]
            end_x, end_y = position[entity.target, X, world], position[entity.target, Y, world]
            gap = compute_path_length(room, scratch, x, y, end_x, end_y)
            gap -= entity.radius + model.entities[entity.target].radius
            has_chaser, smallest_gap = True, min(smallest_gap, gap)
    if has_chaser and not MIN_CHASE_GAP <= smallest_gap <= MAX_CHASE_GAP:
        return False
    return not has_blocker or _is_race_close(model, room, scratch, position, world)
