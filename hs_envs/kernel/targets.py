"""Selects the door and the entity that a goal refers to in one world."""

import math

from hs_envs.common.jit import force_inline
from hs_envs.common.typing import Struct
from hs_envs.kernel.layout import BLOCK

_NARROW_DOOR_PENALTY = 1e15  # exceeds any squared distance


@force_inline
def find_nearest_door(room: Struct, x: float, y: float, radius: float) -> int:
    """Return the index of the nearest door, preferring those that a disc of `radius` can pass."""
    nearest, smallest = 0, math.inf
    for index in range(room.door_count):
        door = room.doors[index]
        score = (x - door.x) ** 2 + (y - door.y) ** 2
        score += _NARROW_DOOR_PENALTY * (door.width <= 2 * radius)
        nearest = index if score < smallest else nearest
        smallest = min(score, smallest)
    return nearest


@force_inline
def find_tracked_entity(model: Struct, index: int, exited: int) -> int:
    """Return an entity's `tracked`. A blocker of everyone turns to the first that is not out."""
    entity = model.entities[index]
    if exited and entity.goal == BLOCK and entity.target < 0:
        for other in range(model.entity_count):
            if model.entities[other].ends_episode and not exited >> other & 1:
                return other
    return entity.tracked  # type: ignore[no-any-return]
