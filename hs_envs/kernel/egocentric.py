"""The egocentric observation: rays to the walls, the agent itself, its goal and its neighbours."""

import math
from typing import Any, NamedTuple

import numpy as np

from hs_envs.common.jit import device_function, inline_always, kernel
from hs_envs.common.typing import Array, Struct
from hs_envs.kernel.geometry import is_occluded, is_wall_open
from hs_envs.kernel.layout import BLOCK, LANE_COUNT, LEAVE, REACH, X, Y
from hs_envs.kernel.simd import prefetch
from hs_envs.kernel.targets import find_nearest_door, find_tracked_entity

DISTANCE_SCALE = 16.0  # room units; every observed distance is divided by it
DEFAULT_RAY_LENGTH = 32.0
MAX_RAYS = 256
OWN_FEATURE_COUNT, GOAL_FEATURE_COUNT, NEIGHBOUR_FEATURE_COUNT = 6, 5, 10
_ZERO, _ONE = np.float32(0), np.float32(1)
_MIN_SQUARED_CROSS = np.float32(1e-18)  # so that a wall of no apparent width stops no ray


class EgocentricArguments(NamedTuple):
    """The argument struct of `write_egocentric_observations`.

    Attributes:
        model: Shape (1,), of dtype `MODEL`.
        rooms: The compiled room bank.
        wall_ends: Shape (rooms, walls), of dtype `WALL_ENDS`, padded with zeros.
        position: As in `ExtendedState`, as are the fields up to `held`.
        velocity: See `position`.
        tick: See `position`.
        act_every: See `position`.
        action_delay: See `position`.
        room_index: See `position`.
        open_doors: See `position`.
        exited: See `position`.
        held: See `position`.
        world_indices: The world of each row of `output`.
        observer: The index of the observing entity.
        ray_directions: Shape (rays, 2), float32 unit vectors.
        neighbour_count: The number of entities that are described.
        sight_radius: In room units. Infinity means that walls hide no entity either.
        output: Shape (rows, features), float32.
    """

    model: Array
    rooms: Array
    wall_ends: Array
    position: Array
    velocity: Array
    tick: Array
    act_every: Array
    action_delay: Array
    room_index: Array
    open_doors: Array
    exited: Array
    held: Array
    world_indices: Array
    observer: int
    ray_directions: Array
    neighbour_count: int
    sight_radius: float
    output: Array


@device_function
def _normalize_walls(scratch: Struct, wall_count: int, count: int) -> None:
    """Make each wall's ends relative to the observer, and divide them by their cross product."""
    for index in range(wall_count):
        for lane in range(count):
            x, y = scratch.x[lane], scratch.y[lane]
            start_x, start_y = scratch.start_x[index, lane] - x, scratch.start_y[index, lane] - y
            end_x, end_y = scratch.end_x[index, lane] - x, scratch.end_y[index, lane] - y
            cross = start_x * end_y - start_y * end_x
            scale = cross / (cross * cross + _MIN_SQUARED_CROSS)
            scratch.start_x[index, lane] = start_x * scale
            scratch.start_y[index, lane] = start_y * scale
            scratch.end_x[index, lane], scratch.end_y[index, lane] = end_x * scale, end_y * scale


@device_function
def _cast_line(scratch: Struct, wall_count: int, dx: float, dy: float, count: int) -> None:
    """Update the inverse distances to the nearest walls along (dx, dy) and, negated, against it.

    The direction is a combination of the vectors to a wall's two ends. Its line meets the wall if
    both coefficients have the same sign, and their sum is then the inverse of the distance.
    """
    for index in range(wall_count):
        for lane in range(count):
            u = scratch.start_x[index, lane] * dy - scratch.start_y[index, lane] * dx
            v = scratch.end_y[index, lane] * dx - scratch.end_x[index, lane] * dy
            inverse = u + v if u * v >= _ZERO else _ZERO
            # A plain maximum would become a masked store, which is slow on AMD's CPUs.
            scratch.forward[lane] += max(inverse - scratch.forward[lane], _ZERO)
            scratch.backward[lane] += min(inverse - scratch.backward[lane], _ZERO)


@inline_always
def _write_rays(
    model: Struct, scratch: Struct, arguments: EgocentricArguments, first: int, count: int
) -> None:
    position = arguments.position
    observer = arguments.observer
    wall_count = arguments.wall_ends.shape[1]
    for lane in range(count):
        world = np.uint64(arguments.world_indices[first + lane])  # spares tests of its sign
        room_index = np.uint64(arguments.room_index[world])
        prefetch(arguments.rooms[room_index].box)  # the doors follow it
        scratch.x[lane] = position[observer, X, world]
        scratch.y[lane] = position[observer, Y, world]
        for index in range(wall_count):  # the same count in every room, so it is never mispredicted
            wall = arguments.wall_ends[room_index, index]
            scratch.start_x[index, lane], scratch.start_y[index, lane] = wall.start_x, wall.start_y
            scratch.end_x[index, lane], scratch.end_y[index, lane] = wall.end_x, wall.end_y
        for index in range(model.panel_count):
            if is_wall_open(arguments.open_doors[world], index):
                scratch.end_x[index, lane] = scratch.start_x[index, lane]
                scratch.end_y[index, lane] = scratch.start_y[index, lane]
    _normalize_walls(scratch, wall_count, count)
    ray_length = arguments.sight_radius if arguments.sight_radius < math.inf else DEFAULT_RAY_LENGTH
    min_inverse, scale = np.float32(1 / ray_length), np.float32(1 / DISTANCE_SCALE)
    directions, output = arguments.ray_directions, arguments.output[first : first + count]
    opposite = 0 if len(directions) % 2 else len(directions) // 2
    for ray in range(opposite or len(directions)):
        for lane in range(count):
            scratch.forward[lane], scratch.backward[lane] = min_inverse, -min_inverse
        _cast_line(scratch, wall_count, directions[ray, X], directions[ray, Y], count)
        for lane in range(count):
            scratch.forward[lane] = scale / scratch.forward[lane]
            scratch.backward[lane] = -scale / scratch.backward[lane]
        for lane in range(count):
            output[lane, ray + opposite] = scratch.backward[lane]
            output[lane, ray] = scratch.forward[lane]


@inline_always
def _measure_entities(
    model: Struct, room: Struct, scratch: Struct, arguments: EgocentricArguments, world: Any
) -> None:
    """Fill `scratch.squared_distance`, with infinity for the observer and for hidden entities."""
    position = arguments.position
    observer = arguments.observer
    sight_radius = arguments.sight_radius
    x, y = position[observer, X, world], position[observer, Y, world]
    for index in range(model.entity_count):
        dx, dy = position[index, X, world] - x, position[index, Y, world] - y
        squared = dx * dx + dy * dy
        is_hidden = index == observer or squared > sight_radius * sight_radius
        if not is_hidden and sight_radius < math.inf:
            is_hidden = is_occluded(room, arguments.open_doors[world], x, y, dx, dy)
        scratch.squared_distance[index] = math.inf if is_hidden else squared


@inline_always
def _write_goal(
    model: Struct, room: Struct, scratch: Struct, arguments: EgocentricArguments, world: Any,
    tracked: int, output: Array,
) -> None:  # fmt: skip
    """Write the direction and distance of the goal and, if that is a door, its outward normal."""
    position, observer = arguments.position, arguments.observer
    entity = model.entities[observer]
    x = position[observer, X, world]
    y = position[observer, Y, world]
    goal_x, goal_y, normal_x, normal_y = x, y, 0.0, 0.0
    if (entity.goal == LEAVE or entity.goal == BLOCK) and room.door_count:
        # The door of a hidden leaver would reveal where that leaver is.
        leaver = tracked if scratch.squared_distance[tracked] < math.inf else observer
        from_x, from_y = position[leaver, X, world], position[leaver, Y, world]
        door = room.doors[find_nearest_door(room, from_x, from_y, model.entities[tracked].radius)]
        goal_x, goal_y, normal_x, normal_y = door.x, door.y, door.normal_x, door.normal_y
    elif entity.goal == REACH:
        goal_x, goal_y = room.targets[observer, X], room.targets[observer, Y]
    elif entity.target >= 0 and scratch.squared_distance[entity.target] < math.inf:
        goal_x, goal_y = position[entity.target, X, world], position[entity.target, Y, world]
    dx, dy = goal_x - x, goal_y - y
    distance = math.sqrt(dx * dx + dy * dy)
    inverse = 1 / max(distance, 1e-9)
    output[0], output[1], output[2] = dx * inverse, dy * inverse, distance * (1 / DISTANCE_SCALE)
    output[3], output[4] = normal_x, normal_y


@inline_always
def _write_neighbours(
    model: Struct, scratch: Struct, arguments: EgocentricArguments, world: Any, tracked: int,
    output: Array,
) -> None:  # fmt: skip
    """Describe the visible entities, nearest first. Unused slots keep their zeros."""
    position, velocity, observer = arguments.position, arguments.velocity, arguments.observer
    x, y, own = position[observer, X, world], position[observer, Y, world], model.entities[observer]
    inverse_max_speed = 1 / model.max_speed
    for slot in range(min(arguments.neighbour_count, model.entity_count - 1)):
        nearest, smallest = -1, math.inf
        for index in range(model.entity_count):
            if scratch.squared_distance[index] < smallest:
                nearest, smallest = index, scratch.squared_distance[index]
        if nearest < 0:
            break
        scratch.squared_distance[nearest] = math.inf
        other, column = model.entities[nearest], slot * NEIGHBOUR_FEATURE_COUNT
        output[column] = _ONE
        output[column + 1] = (position[nearest, X, world] - x) * (1 / DISTANCE_SCALE)
        output[column + 2] = (position[nearest, Y, world] - y) * (1 / DISTANCE_SCALE)
        output[column + 3] = velocity[nearest, X, world] * inverse_max_speed
        output[column + 4] = velocity[nearest, Y, world] * inverse_max_speed
        output[column + 5] = other.radius * (1 / DISTANCE_SCALE)
        output[column + 6] = other.agent_index >= 0
        output[column + 7] = other.side == own.side
        output[column + 8] = nearest == (own.target if own.target >= 0 else tracked)
        output[column + 9] = nearest == arguments.held[observer, world]


@kernel
def write_egocentric_observations(
    start: int, stop: int, scratch_array: Array, arguments: EgocentricArguments
) -> int:
    """Fill rows `start` to `stop` of `arguments.output`, which must hold zeros."""
    model, scratch, observer = arguments.model[0], scratch_array[0], arguments.observer
    ray_count, velocity = len(arguments.ray_directions), arguments.velocity
    inverse_max_speed, inverse_max_ticks = 1 / model.max_speed, 1 / model.max_ticks
    for first in range(start, stop, LANE_COUNT):
        last = min(first + LANE_COUNT, stop)
        _write_rays(model, scratch, arguments, first, last - first)
        for row in range(first, last):
            world, own = np.uint64(arguments.world_indices[row]), arguments.output[row, ray_count:]
            room = arguments.rooms[arguments.room_index[world]]
            own[0] = velocity[observer, X, world] * inverse_max_speed
            own[1] = velocity[observer, Y, world] * inverse_max_speed
            own[2] = model.entities[observer].radius * (1 / DISTANCE_SCALE)
            own[3] = arguments.held[observer, world] >= 0
            own[4] = (model.max_ticks - arguments.tick[world]) * inverse_max_ticks
            own[5] = arguments.action_delay[world] / arguments.act_every[world]
            tracked = find_tracked_entity(model, observer, arguments.exited[world])
            goal = own[OWN_FEATURE_COUNT:]
            _measure_entities(model, room, scratch, arguments, world)
            _write_goal(model, room, scratch, arguments, world, tracked, goal)
            _write_neighbours(model, scratch, arguments, world, tracked, goal[GOAL_FEATURE_COUNT:])
    return 0
