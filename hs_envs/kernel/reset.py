"""Samples the initial state of an episode."""

import math
from typing import Any

import numpy as np

from hs_envs.common.jit import device_function, inline_always
from hs_envs.common.typing import Array, Struct
from hs_envs.kernel.contest import is_contested
from hs_envs.kernel.geometry import compute_offset, intersects_ray, is_in_region, load_line
from hs_envs.kernel.headings import reset_headings
from hs_envs.kernel.layout import (
    KEEP_POSITIONS,
    KEEP_ROOM,
    KEEP_VELOCITIES,
    PLACEMENT_FAILED,
    AnyState,
    ExtendedState,
    X,
    Y,
)
from hs_envs.kernel.rng import sample_uniform, splitmix64
from hs_envs.kernel.variants import IS_EXTENDED

_ATTEMPTS_PER_ENTITY = 64
_EPSILON = 1e-9


@inline_always
def _is_valid_position(
    model: Struct, room: Struct, position: Array, world: int, entity: int
) -> bool:
    """Return whether the entity overlaps no wall or earlier entity, and is inside if required."""
    x, y = position[entity, X, world], position[entity, Y, world]
    is_clear, radius = True, model.entities[entity].radius
    for other in range(entity):
        dx, dy = x - position[other, X, world], y - position[other, Y, world]
        is_clear &= dx * dx + dy * dy > (radius + model.entities[other].radius) ** 2 - _EPSILON
    for wall in range(room.wall_count):
        dx, dy = compute_offset(room.walls[wall], x, y)
        is_clear &= dx * dx + dy * dy > radius * radius - _EPSILON
    if IS_EXTENDED and model.entities[entity].start_region >= 0:
        is_clear &= is_in_region(model.regions[model.entities[entity].start_region], x, y)
    is_inside = False
    for edge in range(room.edge_count):
        is_inside ^= intersects_ray(load_line(room.edges[edge]), x, y)
    return is_clear and (is_inside or not model.entities[entity].starts_inside)


@inline_always
def _interpolate_inset(low: float, high: float, margin: float, fraction: float) -> float:
    margin = min(margin, (high - low) / 2)
    return low + margin + fraction * ((high - margin) - (low + margin))


@inline_always
def _sample_positions(
    model: Struct, room: Struct, scratch: Struct, position: Array, world: int, key: Any
) -> Any:
    """Place entities in turn by rejection sampling, and start over when one does not fit.

    Returns:
        The largest number of entities that were placed at once, plus 1 if that start was accepted.
    """
    entity: Any = np.int64(0)  # for a literal, Numba would compile the callees a second time
    rejection_count = max_placed = entity
    for attempt in range(model.max_placement_attempts):
        box = model.entities[entity].start_box
        u, v = sample_uniform(key, 2 * attempt), sample_uniform(key, 2 * attempt + 1)
        position[entity, X, world] = box.left + u * (box.right - box.left)
        position[entity, Y, world] = box.bottom + v * (box.top - box.bottom)
        if IS_EXTENDED and model.entities[entity].has_default_start:
            box, margin = room.outline_box, model.entities[entity].radius + 1
            position[entity, X, world] = _interpolate_inset(box.left, box.right, margin, u)
            position[entity, Y, world] = _interpolate_inset(box.bottom, box.top, margin, v)
        if IS_EXTENDED and model.entities[entity].has_scaled_start:
            source, box = model.reference_box, room.outline_box
            scale_x = (box.right - box.left) / (source.right - source.left)
            scale_y = (box.top - box.bottom) / (source.top - source.bottom)
            shift_x, shift_y = (
                box.left - source.left * scale_x,
                box.bottom - source.bottom * scale_y,
            )
            position[entity, X, world] = position[entity, X, world] * scale_x + shift_x
            position[entity, Y, world] = position[entity, Y, world] * scale_y + shift_y
        if _is_valid_position(model, room, position, world, entity):
            entity, rejection_count, max_placed = entity + 1, 0, max(max_placed, entity + 1)
            if entity < model.entity_count:
                continue
            if (
                IS_EXTENDED
                and model.has_contested_starts
                and not is_contested(model, room, scratch, position, world)
            ):
                entity = 0
                continue
            max_placed += 1
            break
        if rejection_count < _ATTEMPTS_PER_ENTITY:
            rejection_count += 1
        else:
            entity = rejection_count = 0
    return max_placed


@inline_always
def _sample_velocities(
    model: Struct, room: Struct, position: Array, velocity: Array, world: int, key: Any
) -> None:
    for index in range(model.entity_count):
        entity = model.entities[index]
        speed_range = entity.max_start_speed - entity.min_start_speed
        speed = entity.min_start_speed + sample_uniform(key, 2 * index) * speed_range
        if entity.starts_toward_door:
            door, x, y = room.doors[0], position[index, X, world], position[index, Y, world]
            angle = math.atan2(door.y - y, door.x - x)
        elif math.isnan(entity.start_heading):
            angle = 2 * math.pi * sample_uniform(key, 2 * index + 1)
        else:
            angle = entity.start_heading
        velocity[index, X, world] = speed * math.cos(angle)
        velocity[index, Y, world] = speed * math.sin(angle)


@inline_always
def _reset_extended_state(model: Struct, state: ExtendedState, world: int) -> None:
    state.exited[world], state.open_doors[world] = 0, model.initial_open_doors
    for door in range(model.panel_count):
        region = model.panels[door].switch_region
        for index in range(model.entity_count if region >= 0 else 0):
            x, y = state.position[index, X, world], state.position[index, Y, world]
            if is_in_region(model.regions[region], x, y):
                state.open_doors[world] |= 1 << door
    for index in range(model.entity_count):
        state.held[index, world], state.grip_length[index, world] = -1, 0.0
    for index in range(model.link_count):
        state.link_energy_error[index, world] = 0.0
    if model.has_headings:
        reset_headings(model, state, world)


@device_function
def reset_inactive_lanes(
    model: Struct,
    rooms: Array,
    scratch: Struct,
    state: AnyState,
    phases: int,
    first: int,
    last: int,
) -> int:
    """Start the next episode in each world of the block whose `scratch.is_active` is 0.

    Returns:
        0, or `PLACEMENT_FAILED` plus the index of an entity that did not fit, or plus the entity
        count if no start was contested.
    """
    position, queue_length = state.position, 0
    for lane in range(last - first):  # branchless, because a branch would be mispredicted
        scratch.queue[queue_length] = lane
        queue_length += 1 - scratch.is_active[lane]
    for queue_index in range(queue_length):
        world = first + scratch.queue[queue_index]
        state.episode_index[world] += 1
        episode_key = np.int64(splitmix64(state.stream_key[world], state.episode_index[world]))
        state.episode_key[world] = episode_key
        state.tick[world] = state.action_delay[world] = state.has_ended[world] = 0
        key = splitmix64(episode_key, 0)
        if IS_EXTENDED and not phases & KEEP_ROOM:
            state.room_index[world] = int(sample_uniform(splitmix64(key, 2), 0) * model.room_count)
        room = rooms[state.room_index[world]] if IS_EXTENDED else model
        if not phases & KEEP_POSITIONS:
            placed_count = _sample_positions(
                model, room, scratch, position, world, splitmix64(key, 0)
            )
            if placed_count <= model.entity_count:
                return PLACEMENT_FAILED + int(placed_count)
        if not phases & KEEP_VELOCITIES:
            _sample_velocities(model, room, position, state.velocity, world, splitmix64(key, 1))
        for index in range(model.link_count):
            link = model.links[index]
            dx = position[link.first, X, world] - position[link.second, X, world]
            dy = position[link.first, Y, world] - position[link.second, Y, world]
            state.link_length[index, world] = link.length or math.sqrt(dx * dx + dy * dy)
        if IS_EXTENDED:
            _reset_extended_state(model, state, world)
    return 0
