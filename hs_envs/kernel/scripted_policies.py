"""The scripted policies. Each selects a destination, and then the action that steers toward it."""

import math
from typing import Any

import numpy as np

from hs_envs.common.jit import device_function, force_inline, inline_always, kernel
from hs_envs.common.typing import Array, Struct
from hs_envs.kernel.forces import get_action_direction
from hs_envs.kernel.interactions import find_door_in_reach
from hs_envs.kernel.layout import (
    BLOCK,
    CHASE,
    DOOR_ACTION,
    FLEE,
    HELP,
    LANE_COUNT,
    LEAVE,
    REACH,
    STOP_ACTION,
    WANDER,
    X,
    Y,
)
from hs_envs.kernel.navigation import mark_blocked_in_banks, mark_blocked_lanes, route_around_walls
from hs_envs.kernel.observation import ENTITY_FEATURE_COUNT, get_observed_entity
from hs_envs.kernel.rng import sample_uniform
from hs_envs.kernel.targets import find_nearest_door, find_tracked_entity
from hs_envs.kernel.variants import IS_EXTENDED
from hs_envs.scenarios.scenario import FPS, TICK

_OCTANT_SLOPE = math.tan(math.pi / 8)
_EPSILON = 1e-12
_CRUISE_SPEED, _WANDER_SPEED = 0.6, 0.4  # as fractions of the entity's maximum speed
# From rest, a stop is nearer than any push to a target speed below 0.55 pushes. A script whose
# speed is below `_MIN_SPEED_IN_PUSHES` therefore targets a multiple of its maximum speed instead.
_MIN_SPEED_IN_PUSHES, _SATURATED_SPEED = 0.6, 3.0
_FOLLOW_GAP = 2.0  # between the discs' edges
_DEPARTURE_SPEED = 0.25  # of a leaver that is out, as a fraction of its maximum speed
# In radii of the entity that is blocked.
_MAX_GUARDED_WIDTH, _PRESS_DEPTH, _PRESS_RANGE = 3.25, 1.2, 8.0
_FLEE_LOOKAHEAD = 5.0  # room units
_WANDER_INTERVAL = 16  # ticks between new destinations
_SUBTLETY_INTERVAL = 3  # ticks; about the 170 ms of Gao et al. (2009)


@force_inline
def _select_action(target_vx: float, target_vy: float, vx: float, vy: float, push: float) -> int:
    """Return the action that brings the velocity closest to the target velocity."""
    dx, dy = target_vx - vx, target_vy - vy
    octant = (
        0 if abs(dy) <= _OCTANT_SLOPE * abs(dx) else 2 if abs(dx) <= _OCTANT_SLOPE * abs(dy) else 1
    )
    octant = 4 - octant if dx < 0 else octant
    action = (8 - octant) & 7 if dy < 0 else octant
    x, y = get_action_direction(action)
    dx, dy = dx - push * x, dy - push * y
    stop_error = target_vx * target_vx + target_vy * target_vy
    return STOP_ACTION if stop_error < dx * dx + dy * dy else action


@device_function
def _quantize_disc(model: Struct, disc: Struct, output: Struct, count: int) -> None:
    """Round as an observation does, so that a script acts alike inside and outside the kernel."""
    position_scale, max_speed = model.position_scale, model.max_speed
    inverse_scale, inverse_max_speed = 1 / position_scale, 1 / max_speed
    for lane in range(count):
        output.x[lane] = np.float32(disc.x[lane] * inverse_scale) * position_scale
        output.y[lane] = np.float32(disc.y[lane] * inverse_scale) * position_scale
        output.vx[lane] = np.float32(disc.vx[lane] * inverse_max_speed) * max_speed
        output.vy[lane] = np.float32(disc.vy[lane] * inverse_max_speed) * max_speed


@device_function
def _select_nearest_door(
    model: Struct, rooms: Array, scratch: Struct, disc: Struct, radius: float, count: int
) -> None:
    plan = scratch.plan
    if IS_EXTENDED:
        for lane in range(count):
            room = rooms[scratch.room_index[lane]]
            door = room.doors[find_nearest_door(room, disc.x[lane], disc.y[lane], radius)]
            plan.door_x[lane], plan.door_y[lane] = door.x, door.y
            plan.normal_x[lane], plan.normal_y[lane] = door.normal_x, door.normal_y
            plan.should_press[lane] = (
                not door.is_in_corner or door.width > _MAX_GUARDED_WIDTH * radius
            )
        return
    for index in range(model.door_count):
        door = model.doors[index]
        x, y, normal_x, normal_y = door.x, door.y, door.normal_x, door.normal_y
        for lane in range(count):
            distance = (disc.x[lane] - x) ** 2 + (disc.y[lane] - y) ** 2
            if index == 0 or distance < plan.best_score[lane]:
                plan.best_score[lane], plan.door_x[lane], plan.door_y[lane] = distance, x, y
                plan.normal_x[lane], plan.normal_y[lane] = normal_x, normal_y


@device_function
def _plan_leave(plan: Struct, radius: float, count: int) -> None:
    """Aim at the door's centre and, once aligned with it, at a point beyond it."""
    for lane in range(count):
        normal_x, normal_y = plan.normal_x[lane], plan.normal_y[lane]
        x, y = plan.door_x[lane] - plan.own.x[lane], plan.door_y[lane] - plan.own.y[lane]
        offset = max(2 * radius - 2.5 * abs(x * normal_y - y * normal_x), 0.0)
        plan.x[lane] = plan.door_x[lane] + offset * normal_x
        plan.y[lane] = plan.door_y[lane] + offset * normal_y


@device_function
def _plan_block(plan: Struct, radius: float, count: int) -> None:
    """Aim at the tracked entity's path to the door, nearer the door the farther away it is."""
    own, other = plan.own, plan.tracked
    for lane in range(count):
        normal_x, normal_y = plan.normal_x[lane], plan.normal_y[lane]
        x, y = other.x[lane] + TICK * other.vx[lane], other.y[lane] + TICK * other.vy[lane]
        path_x = plan.door_x[lane] - radius * normal_x - x
        path_y = plan.door_y[lane] - radius * normal_y - y
        # Guard the far side of the door, where being pushed does not clear the path.
        shift = min(max(path_x * normal_y - path_y * normal_x, -radius), radius)
        path_x, path_y = path_x + shift * normal_y, path_y - shift * normal_x
        squared = (x - own.x[lane]) ** 2 + (y - own.y[lane]) ** 2
        fraction = min(math.sqrt(squared / (path_x * path_x + path_y * path_y + _EPSILON)), 1.0)
        plan.x[lane], plan.y[lane] = x + fraction * path_x, y + fraction * path_y


@inline_always
def _plan_press(plan: Struct, radius: float, count: int) -> None:
    """Push back along the tracked entity's path, where no corner braces a blocker in the door."""
    own, other = plan.own, plan.tracked
    for lane in range(count):
        remaining = (plan.door_x[lane] - other.x[lane]) ** 2 + (
            plan.door_y[lane] - other.y[lane]
        ) ** 2
        if plan.should_press[lane] and remaining < (_PRESS_RANGE * radius) ** 2:
            x, y = (
                other.x[lane] + TICK / 2 * other.vx[lane],
                other.y[lane] + TICK / 2 * other.vy[lane],
            )
            path_x, path_y = plan.door_x[lane] - x, plan.door_y[lane] - y
            ahead = (
                math.sqrt((x - own.x[lane]) ** 2 + (y - own.y[lane]) ** 2) - _PRESS_DEPTH * radius
            )
            length = math.sqrt(path_x * path_x + path_y * path_y + _EPSILON)
            fraction = min(max(ahead, 0.0) / length, 1.0)
            plan.x[lane], plan.y[lane] = x + fraction * path_x, y + fraction * path_y


@device_function
def _plan_approach(plan: Struct, distance: float, lead_time: float, count: int) -> None:
    """Aim `distance` short of where the tracked entity will be in `lead_time` seconds."""
    own, other = plan.own, plan.tracked
    for lane in range(count):
        x = other.x[lane] + lead_time * other.vx[lane] - own.x[lane]
        y = other.y[lane] + lead_time * other.vy[lane] - own.y[lane]
        fraction = 1 - distance / math.sqrt(x * x + y * y + _EPSILON)
        plan.x[lane], plan.y[lane] = own.x[lane] + fraction * x, own.y[lane] + fraction * y


@inline_always
def _plan_flee(model: Struct, rooms: Array, scratch: Struct, radius: float, count: int) -> None:
    """Aim in the unblocked direction that gains most distance, with a bias to going straight."""
    plan = scratch.plan
    own, other = plan.own, plan.tracked
    plan.best_score[:count].fill(-math.inf)
    for action in range(STOP_ACTION):
        dx, dy = get_action_direction(action)
        for lane in range(count):
            plan.x[lane] = own.x[lane] + _FLEE_LOOKAHEAD * dx
            plan.y[lane] = own.y[lane] + _FLEE_LOOKAHEAD * dy
        mark_blocked_lanes(model, plan, radius, count)
        if IS_EXTENDED and model.room_count > 1:
            mark_blocked_in_banks(rooms, scratch, radius, False, count)
        for lane in range(count):
            x, y = plan.x[lane], plan.y[lane]
            score = math.sqrt((x - other.x[lane]) ** 2 + (y - other.y[lane]) ** 2)
            score += 0.15 * (dx * own.vx[lane] + dy * own.vy[lane]) - 100 * plan.is_blocked[lane]
            if score > plan.best_score[lane]:
                plan.best_score[lane], plan.best_x[lane], plan.best_y[lane] = score, x, y
    for lane in range(count):
        plan.x[lane], plan.y[lane] = plan.best_x[lane], plan.best_y[lane]


@inline_always
def _plan_wander(model: Struct, rooms: Array, scratch: Struct, ticks: Array) -> None:
    plan = scratch.plan
    for lane in range(len(ticks)):
        box = rooms[scratch.room_index[lane]].box if IS_EXTENDED else model.box
        seed, counter = plan.seed[lane], 2 * (ticks[lane] // _WANDER_INTERVAL)
        plan.x[lane] = box.left + sample_uniform(seed, counter) * (box.right - box.left)
        plan.y[lane] = box.bottom + sample_uniform(seed, counter + 1) * (box.top - box.bottom)


@inline_always
def _add_heading_noise(subtlety: float, plan: Struct, ticks: Array) -> None:
    for lane in range(len(ticks)):
        counter = ticks[lane] // _SUBTLETY_INTERVAL
        angle = subtlety * (2 * sample_uniform(plan.seed[lane], counter) - 1)
        x, y = plan.x[lane] - plan.own.x[lane], plan.y[lane] - plan.own.y[lane]
        plan.x[lane] = plan.own.x[lane] + x * math.cos(angle) - y * math.sin(angle)
        plan.y[lane] = plan.own.y[lane] + x * math.sin(angle) + y * math.cos(angle)


@device_function
def _steer_to_destination(plan: Struct, speed: float, push: float, actions: Array) -> None:
    own = plan.own
    for lane in range(len(actions)):
        x, y = plan.x[lane] - own.x[lane], plan.y[lane] - own.y[lane]
        rate = min(speed / math.sqrt(x * x + y * y + _EPSILON), FPS)
        actions[lane] = _select_action(x * rate, y * rate, own.vx[lane], own.vy[lane], push)


@inline_always
def _track_remaining_leavers(model: Struct, scratch: Struct, index: int, count: int) -> None:
    tracked = scratch.plan.tracked
    for lane in range(count):
        if scratch.exited[lane]:
            disc = scratch.discs[find_tracked_entity(model, index, scratch.exited[lane])]
            tracked.x[lane], tracked.y[lane] = disc.x[lane], disc.y[lane]
            tracked.vx[lane], tracked.vy[lane] = disc.vx[lane], disc.vy[lane]


@inline_always
def _override_actions(
    model: Struct, rooms: Array, scratch: Struct, index: int, actions: Array
) -> None:
    """Open a closed door that is in reach and, once out, clear the way for other leavers."""
    entity, plan, own = model.entities[index], scratch.plan, scratch.plan.own
    for lane in range(len(actions)):
        if entity.goal == LEAVE and scratch.exited[lane] >> index & 1:
            push = min(model.push, entity.max_speed)
            speed = _DEPARTURE_SPEED * entity.max_speed + push / 2
            vx, vy = speed * plan.normal_x[lane], speed * plan.normal_y[lane]
            actions[lane] = _select_action(vx, vy, own.vx[lane], own.vy[lane], push)
        elif entity.goal != BLOCK:
            room = rooms[scratch.room_index[lane]]
            door = find_door_in_reach(model, room, index, own.x[lane], own.y[lane])
            if door >= 0 and not scratch.open_doors[lane] >> door & 1:
                actions[lane] = DOOR_ACTION


@device_function
def select_scripted_actions(
    model: Struct, rooms: Array, scratch: Struct, index: int, ticks: Array, actions: Array
) -> None:
    """Fill one block's `actions` for entity `index`. Random scripts use `scratch.plan.seed`."""
    entity, plan, count = model.entities[index], scratch.plan, len(actions)
    goal, speed = entity.goal, _CRUISE_SPEED * entity.max_speed
    radius, tracked_radius = entity.radius, model.entities[entity.tracked].radius
    _quantize_disc(model, scratch.discs[index], plan.own, count)
    if entity.tracked != index:
        _quantize_disc(model, scratch.discs[entity.tracked], plan.tracked, count)
    if IS_EXTENDED and model.ends_when_all and goal == BLOCK:
        _track_remaining_leavers(model, scratch, index, count)
    if goal == LEAVE:
        _select_nearest_door(model, rooms, scratch, plan.own, radius, count)
        _plan_leave(plan, radius, count)
    elif goal == BLOCK and model.door_count:
        _select_nearest_door(model, rooms, scratch, plan.tracked, tracked_radius, count)
        _plan_block(plan, radius, count)
        if IS_EXTENDED:
            _plan_press(plan, tracked_radius, count)
        speed = math.inf
    elif goal == CHASE:
        _plan_approach(plan, 0.0, 0.0, count)
    elif goal == FLEE:
        _plan_flee(model, rooms, scratch, radius, count)
    elif goal == WANDER:
        _plan_wander(model, rooms, scratch, ticks)
        speed = _WANDER_SPEED * entity.max_speed
    elif IS_EXTENDED and goal == REACH:
        for lane in range(count):
            targets = rooms[scratch.room_index[lane]].targets
            plan.x[lane], plan.y[lane] = targets[index, X], targets[index, Y]
    elif goal == REACH:
        plan.x[:count].fill(entity.target_x)
        plan.y[:count].fill(entity.target_y)
    elif goal == HELP and entity.tracked != entity.target:  # intercept the target's adversary
        _plan_approach(plan, 0.0, 2 * TICK, count)
        speed = entity.max_speed
    else:
        _plan_approach(plan, radius + tracked_radius + _FOLLOW_GAP, TICK, count)
    if model.waypoint_count and goal != FLEE:
        route_around_walls(model, rooms, scratch, radius, count)
    if entity.subtlety:
        _add_heading_noise(entity.subtlety, plan, ticks)
    if speed < _MIN_SPEED_IN_PUSHES * model.push:
        speed = _SATURATED_SPEED * entity.max_speed
    _steer_to_destination(plan, speed, min(model.push, entity.max_speed), actions)
    if IS_EXTENDED and model.panel_count + model.ends_when_all:
        _override_actions(model, rooms, scratch, index, actions)


@kernel
def fill_scripted_actions(
    start: int, stop: int, scratch_array: Array, model_array: Array, bank: Any, entity: int,
    observations: Array, seeds: Array, ticks: Array, actions: Array,
) -> int:  # fmt: skip
    """Fill `actions` (worlds,) from one entity's `observations` (worlds, features).

    `bank` holds the scenario's only room, and only the extended variant reads it.
    """
    model, scratch, rooms = model_array[0], scratch_array[0], bank if IS_EXTENDED else model_array
    for first in range(start, stop, LANE_COUNT):
        last = min(first + LANE_COUNT, stop)
        for slot in range(model.entity_count):
            disc = scratch.discs[get_observed_entity(slot, entity)]
            for lane in range(last - first):
                features = observations[first + lane, ENTITY_FEATURE_COUNT * slot :]
                disc.x[lane] = features[0] * model.position_scale
                disc.y[lane] = features[1] * model.position_scale
                disc.vx[lane] = features[2] * model.max_speed
                disc.vy[lane] = features[3] * model.max_speed
        for lane in range(last - first):
            scratch.plan.seed[lane] = seeds[first + lane]
            if IS_EXTENDED:
                scratch.room_index[lane] = scratch.exited[lane] = scratch.open_doors[lane] = 0
                for door in range(model.panel_count):
                    column = ENTITY_FEATURE_COUNT * model.entity_count + 2 + door
                    scratch.open_doors[lane] |= int(observations[first + lane, column]) << door
        select_scripted_actions(
            model, rooms, scratch, entity, ticks[first:last], actions[first:last]
        )
    return 0
