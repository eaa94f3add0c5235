"""Grabbing and releasing entities, and opening and closing doors."""

import math

from hs_envs.common.jit import device_function, inline_always
from hs_envs.common.typing import Array, Struct
from hs_envs.kernel.geometry import compute_offset, is_in_region, is_occluded
from hs_envs.kernel.layout import (
    DOOR_ACTION,
    GRAB_ACTION,
    RELEASE_ACTION,
    ExtendedState,
)

MAX_REACH = 1.0  # the widest gap between an agent and an entity or door that it can act on


@device_function
def find_door_in_reach(model: Struct, room: Struct, entity: int, x: float, y: float) -> int:
    """Return the index of the nearest manual door that an entity at (x, y) can reach, or -1."""
    nearest, limit = -1, model.entities[entity].radius + MAX_REACH
    for index in range(room.panel_count):
        dx, dy = compute_offset(room.walls[index], x, y)
        distance = math.sqrt(dx * dx + dy * dy)
        if model.panels[index].is_manual and distance <= limit:
            nearest, limit = index, distance
    return nearest


@device_function
def _is_doorway_clear(model: Struct, room: Struct, scratch: Struct, door: int, lane: int) -> bool:
    for index in range(model.entity_count):
        disc = scratch.discs[index]
        dx, dy = compute_offset(room.walls[door], disc.x[lane], disc.y[lane])
        if math.sqrt(dx * dx + dy * dy) < model.entities[index].radius:
            return False
    return True


@inline_always
def _find_item_in_reach(
    model: Struct, room: Struct, scratch: Struct, holder: int, lane: int
) -> tuple[int, float]:
    """Return the nearest grabbable entity with no wall before it and its distance, or -1 and 0."""
    x, y = scratch.discs[holder].x[lane], scratch.discs[holder].y[lane]
    nearest, nearest_distance, smallest_gap = -1, 0.0, MAX_REACH
    for index in range(model.entity_count):
        if model.entities[index].is_grabbable and index != holder:
            dx, dy = scratch.discs[index].x[lane] - x, scratch.discs[index].y[lane] - y
            distance = math.sqrt(dx * dx + dy * dy)
            gap = distance - model.entities[holder].radius - model.entities[index].radius
            if gap <= smallest_gap and not is_occluded(
                room, scratch.open_doors[lane], x, y, dx, dy
            ):
                nearest, nearest_distance, smallest_gap = index, distance, gap
    return nearest, nearest_distance


@inline_always
def _should_be_open(model: Struct, scratch: Struct, panel: Struct, lane: int, tick: int) -> bool:
    """Return the state that an automatic door's switch or cycle calls for."""
    if panel.switch_region < 0:
        return (tick + panel.phase) % panel.period < panel.open_ticks  # type: ignore[no-any-return]
    is_occupied = False
    for index in range(model.entity_count):
        disc = scratch.discs[index]
        is_occupied |= is_in_region(model.regions[panel.switch_region], disc.x[lane], disc.y[lane])
    return is_occupied


@device_function
def apply_interactions(
    model: Struct, rooms: Array, scratch: Struct, state: ExtendedState, actions: Array,
    first: int, last: int,
) -> None:  # fmt: skip
    """Apply the actions on items and doors, and move the automatic doors."""
    for lane in range(last - first):
        if not scratch.is_active[lane]:
            continue
        world, room, toggled = first + lane, rooms[scratch.room_index[lane]], 0
        for agent in range(model.agent_count if state.action_delay[world] == 0 else 0):
            action, entity = actions[agent, world], model.agents[agent].entity_index
            if action == RELEASE_ACTION:
                state.held[entity, world] = -1
            elif action == GRAB_ACTION and state.held[entity, world] < 0:
                item, distance = _find_item_in_reach(model, room, scratch, entity, lane)
                state.held[entity, world], state.grip_length[entity, world] = item, distance
            elif action == DOOR_ACTION:
                disc = scratch.discs[entity]
                door = find_door_in_reach(model, room, entity, disc.x[lane], disc.y[lane])
                toggled |= 1 << door if door >= 0 else 0
        open_doors = scratch.open_doors[lane]
        for door in range(room.panel_count):
            panel, is_open = model.panels[door], open_doors >> door & 1 != 0
            if panel.is_manual:
                moves = toggled >> door & 1 != 0
            else:
                moves = _should_be_open(model, scratch, panel, lane, state.tick[world]) != is_open
            if moves and (not is_open or _is_doorway_clear(model, room, scratch, door, lane)):
                open_doors ^= 1 << door
        scratch.open_doors[lane] = state.open_doors[world] = open_doors
