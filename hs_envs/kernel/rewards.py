"""The rewards and termination conditions of the built-in goals."""

import math

from hs_envs.common.jit import device_function, inline_always
from hs_envs.common.typing import Array, Struct
from hs_envs.kernel.geometry import (
    compute_offset,
    intersects_ray,
    is_in_interior_cell,
    is_in_region,
    is_occluded,
    load_line,
)
from hs_envs.kernel.layout import (
    BLOCK,
    CHASE,
    FLEE,
    FOLLOW,
    HELP,
    LEAVE,
    REACH,
    WANDER,
    X,
    Y,
)
from hs_envs.kernel.variants import IS_EXTENDED

CATCH_GAP = 0.5  # between the discs' edges
MAX_FOLLOW_GAP = 4.0
FULL_WANDER_SPEED = 0.25  # as a fraction of the entity's maximum speed


@inline_always
def _touches_outline(room: Struct, x: float, y: float, radius: float) -> bool:
    touches = False
    for index in range(room.edge_count):
        dx, dy = compute_offset(room.edges[index], x, y)
        touches |= dx * dx + dy * dy < radius * radius - 1e-9
    return touches


@inline_always
def _mark_inside_by_lane(
    rooms: Array, scratch: Struct, disc: Struct, radius: float, count: int
) -> None:
    """Set `scratch.is_inside` where the disc's centre is inside, and maybe where only a part is."""
    for lane in range(count):
        room, x, y = rooms[scratch.room_index[lane]], disc.x[lane], disc.y[lane]
        is_inside = (room.interior.reach < radius) & is_in_interior_cell(room, x, y)
        for edge in range(0 if is_inside else room.edge_count):
            is_inside ^= intersects_ray(load_line(room.edges[edge]), x, y)
        scratch.is_inside[lane] = is_inside or room.door_count == 0


@inline_always
def _reward_exit(
    model: Struct, rooms: Array, scratch: Struct, index: int, rewards: Array, first: int, count: int
) -> None:
    """Reward the agents where entity `index` is first wholly outside, and end those episodes."""
    disc = scratch.discs[index]
    scratch.is_inside[:count].fill(0)
    for edge in range(model.edge_count):
        line = load_line(model.edges[edge])
        for lane in range(count if model.edges[edge].direction_y else 0):
            scratch.is_inside[lane] ^= intersects_ray(line, disc.x[lane], disc.y[lane])
    if IS_EXTENDED and model.room_count > 1:
        _mark_inside_by_lane(rooms, scratch, disc, model.entities[index].radius, count)
    for lane in range(count):
        if scratch.is_inside[lane] or not scratch.is_active[lane]:
            continue
        room = rooms[scratch.room_index[lane]] if IS_EXTENDED else model
        if not _touches_outline(room, disc.x[lane], disc.y[lane], model.entities[index].radius):
            is_last = True
            if IS_EXTENDED:
                if scratch.exited[lane] >> index & 1:
                    continue
                scratch.exited[lane] |= 1 << index
                is_last = not model.ends_when_all or scratch.exited[lane] == model.ending_entities
            scratch.is_terminated[lane] |= is_last
            for agent in range(model.agent_count):
                entity = model.entities[model.agents[agent].entity_index]
                if entity.goal == BLOCK and (entity.target == index or entity.target < 0):
                    earlier = rewards[agent, first + lane] if model.ends_when_all else 0.0
                    rewards[agent, first + lane] = (
                        earlier - 1
                    )  # there, simultaneous exits all count
                elif entity.goal == LEAVE and model.agents[agent].entity_index == index:
                    rewards[agent, first + lane] = 1.0


@device_function
def _reward_individual_goal(
    model: Struct, rooms: Array, scratch: Struct, index: int, rewards: Array
) -> None:
    """Reward entity `index` for the goal chase, flee, follow, wander or reach."""
    entity, own = model.entities[index], scratch.discs[index]
    goal, other, tick_reward = (
        entity.goal,
        scratch.discs[max(entity.target, 0)],
        1 / model.max_ticks,
    )
    radii = entity.radius + model.entities[max(entity.target, 0)].radius
    for lane in range(len(rewards)):
        if not scratch.is_active[lane]:
            continue
        x, y = own.x[lane], own.y[lane]
        dx, dy = other.x[lane] - x, other.y[lane] - y
        room = rooms[scratch.room_index[lane]] if IS_EXTENDED else model
        if IS_EXTENDED and entity.target_region >= 0:
            if is_in_region(model.regions[entity.target_region], x, y):
                rewards[lane], scratch.is_terminated[lane] = 1.0, 1
            continue
        if IS_EXTENDED and goal == REACH:
            dx, dy = room.targets[index, X] - x, room.targets[index, Y] - y
        elif goal == REACH:
            dx, dy = entity.target_x - x, entity.target_y - y
        distance = math.sqrt(dx * dx + dy * dy)
        if goal == WANDER:
            speed = math.sqrt(own.vx[lane] ** 2 + own.vy[lane] ** 2)
            rewards[lane] = tick_reward * min(speed / (FULL_WANDER_SPEED * entity.max_speed), 1.0)
        elif goal == FOLLOW:
            rewards[lane] = tick_reward * (radii + CATCH_GAP < distance <= radii + MAX_FOLLOW_GAP)
        elif distance <= (entity.radius if goal == REACH else radii + CATCH_GAP):
            open_doors = scratch.open_doors[lane] if IS_EXTENDED else 0
            if not is_occluded(room, open_doors, x, y, dx, dy):
                rewards[lane], scratch.is_terminated[lane] = -1.0 if goal == FLEE else 1.0, 1


@device_function
def compute_rewards(
    model: Struct, rooms: Array, scratch: Struct, rewards: Array, first: int, last: int
) -> None:
    """Fill `scratch.is_terminated`, and worlds `first` to `last` of `rewards` (agents, worlds)."""
    for agent in range(model.agent_count):
        rewards[agent, first:last].fill(0.0)
    scratch.is_terminated[: last - first].fill(0)
    for index in range(model.entity_count):
        entity = model.entities[index]
        if entity.ends_episode and (model.door_count or model.room_count > 1):
            _reward_exit(model, rooms, scratch, index, rewards, first, last - first)
        if CHASE <= entity.goal <= REACH:
            _reward_individual_goal(
                model, rooms, scratch, index, rewards[entity.agent_index, first:last]
            )
    for index in range(model.entity_count):
        entity = model.entities[index]
        if entity.goal == HELP:
            helped_agent = model.entities[entity.target].agent_index
            for world in range(first, last):
                rewards[entity.agent_index, world] = rewards[helped_agent, world]
