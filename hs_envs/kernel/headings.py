"""Kinematic headings, which follow the direction of motion and have no effect on it."""

import math

from hs_envs.common.jit import device_function
from hs_envs.common.typing import Struct
from hs_envs.kernel.layout import ExtendedState, X, Y

UPRIGHT = math.pi / 2  # the heading of an entity that has no turn rate
_MIN_SPEED = 1e-6  # below this, the direction of motion is rounding error


@device_function
def reset_headings(model: Struct, state: ExtendedState, world: int) -> None:
    """Point each entity along its velocity, or at rest along its `start_heading` if it has one."""
    for index in range(model.entity_count):
        entity, heading = model.entities[index], UPRIGHT
        vx, vy = state.velocity[index, X, world], state.velocity[index, Y, world]
        if entity.max_turn >= 0 and abs(vx) + abs(vy) > _MIN_SPEED:
            heading = math.atan2(vy, vx)
        elif entity.max_turn >= 0 and not math.isnan(entity.start_heading):
            heading = math.atan2(math.sin(entity.start_heading), math.cos(entity.start_heading))
        state.heading[index, world] = heading


@device_function
def turn_headings(
    model: Struct, scratch: Struct, state: ExtendedState, first: int, last: int
) -> None:
    """Turn each heading toward the velocity by at most `max_turn`, and keep it within ±π."""
    for index in range(model.entity_count):
        disc, max_turn = scratch.discs[index], model.entities[index].max_turn
        for lane in range(last - first if max_turn > 0 else 0):
            vx, vy, heading = disc.vx[lane], disc.vy[lane], state.heading[index, first + lane]
            if scratch.is_active[lane] and abs(vx) + abs(vy) > _MIN_SPEED:
                difference = (math.atan2(vy, vx) - heading + math.pi) % math.tau - math.pi
                heading += min(max(difference, -max_turn), max_turn)
                state.heading[index, first + lane] = (heading + math.pi) % math.tau - math.pi
