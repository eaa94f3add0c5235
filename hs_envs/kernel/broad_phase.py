"""Vectorised integration of a block of worlds, and the broad phase of collision detection.

On most ticks discs only move freely or bounce off the room's bounding box, which has a closed form.
A lane in which a disc may touch another disc or an obstacle (a door, or a wall inside the box) goes
to the narrow phase, `integrate_with_contacts`.
"""

from hs_envs.common.jit import device_function, force_inline, inline_always
from hs_envs.common.typing import Array, Struct
from hs_envs.kernel.collision import CONTACT_MARGIN, integrate_with_contacts
from hs_envs.kernel.variants import IS_EXTENDED

_EPSILON = 1e-9

type _Obstacle = tuple[float, float, float, float, float, float, float, float]


@force_inline
def _integrate_axis(
    start: float, speed: float, low: float, high: float, restitution: float, duration: float
) -> tuple[float, float, float, float, float]:
    """Return the final position and speed, the path's extremes and its deviation bound."""
    unobstructed = start + speed * duration
    clamped = min(max(unobstructed, low), high)
    overshoot = unobstructed - clamped
    end = clamped - restitution * overshoot
    final_speed = -restitution * speed if overshoot * speed > 0 else speed
    deviation = (1 + restitution) * min(abs(overshoot), abs(clamped - start))
    return end, final_speed, min(start, min(clamped, end)), max(start, max(clamped, end)), deviation


@force_inline
def _load_obstacle(obstacle: Struct, radius: float) -> _Obstacle:
    """Return the obstacle's box for a disc of `radius`, and its line as a normal and an offset."""
    box, segment, growth = obstacle.box, obstacle.segment, radius - 1
    normal_x, normal_y = -segment.direction_y, segment.direction_x
    return (
        box.left - growth, box.bottom - growth, box.right + growth, box.top + growth,
        normal_x, normal_y, segment.x * normal_x + segment.y * normal_y, radius + CONTACT_MARGIN,
    )  # fmt: skip


@force_inline
def _is_near_obstacle(
    obstacle: _Obstacle, is_oblique: bool, scratch: Struct, disc: Struct, lane: int
) -> bool:
    """Return whether the path of the disc that was integrated last may touch the obstacle."""
    left, bottom, right, top, normal_x, normal_y, offset, margin = obstacle
    is_near: bool = (scratch.min_x[lane] < right) & (scratch.max_x[lane] > left)
    is_near &= (scratch.min_y[lane] < top) & (scratch.max_y[lane] > bottom)
    if is_oblique:  # most of its bounding box is empty
        start = disc.x[lane] * normal_x + disc.y[lane] * normal_y - offset
        end = disc.end_x[lane] * normal_x + disc.end_y[lane] * normal_y - offset
        is_near &= max(min(start, end), -max(start, end)) < margin + disc.deviation_bound[lane]
    return is_near  # type: ignore[no-any-return]


@device_function
def _integrate_disc(
    model: Struct, scratch: Struct, disc: Struct, radius: float, count: int, duration: float
) -> None:
    box, restitution = model.box, model.restitution
    left, bottom, right, top = box.left, box.bottom, box.right, box.top
    for lane in range(count):
        if IS_EXTENDED:
            left, bottom = scratch.left[lane] + (radius - 1), scratch.bottom[lane] + (radius - 1)
            right, top = scratch.right[lane] - (radius - 1), scratch.top[lane] - (radius - 1)
        x, vx, min_x, max_x, deviation_x = _integrate_axis(
            disc.x[lane], disc.vx[lane], left, right, restitution, duration
        )
        y, vy, min_y, max_y, deviation_y = _integrate_axis(
            disc.y[lane], disc.vy[lane], bottom, top, restitution, duration
        )
        disc.end_x[lane], disc.end_y[lane], disc.end_vx[lane], disc.end_vy[lane] = x, y, vx, vy
        disc.deviation_bound[lane] = deviation_x + deviation_y
        scratch.min_x[lane], scratch.max_x[lane] = min_x, max_x
        scratch.min_y[lane], scratch.max_y[lane] = min_y, max_y
        outside = max(max(left - min_x, max_x - right), max(bottom - min_y, max_y - top))
        scratch.needs_narrow_phase[lane] |= outside > _EPSILON
    for index in range(model.obstacle_count):  # 0 if the lanes are in different rooms
        obstacle = _load_obstacle(model.obstacles[index], radius)
        is_oblique = model.obstacles[index].is_oblique != 0
        for lane in range(count):
            is_near = _is_near_obstacle(obstacle, is_oblique, scratch, disc, lane)
            scratch.needs_narrow_phase[lane] |= is_near


@device_function
def _mark_obstacles_by_lane(
    rooms: Array, scratch: Struct, disc: Struct, radius: float, count: int
) -> None:
    for lane in range(count):
        room, is_near = rooms[scratch.room_index[lane]], False
        inset = min(
            scratch.min_x[lane] - scratch.left[lane], scratch.right[lane] - scratch.max_x[lane]
        )
        inset = min(
            inset,
            scratch.min_y[lane] - scratch.bottom[lane],
            scratch.top[lane] - scratch.max_y[lane],
        )
        # A gap in the bounding box only matters to a disc that touches the box.
        for index in range(
            room.obstacle_count - room.gap_count * (inset > radius - 1 + CONTACT_MARGIN)
        ):
            obstacle = _load_obstacle(room.obstacles[index], radius)
            is_oblique = room.obstacles[index].is_oblique != 0
            is_near |= _is_near_obstacle(obstacle, is_oblique, scratch, disc, lane)
        scratch.needs_narrow_phase[lane] |= is_near


@device_function
def _mark_close_pairs(scratch: Struct, a: Struct, b: Struct, radii: float, count: int) -> None:
    for lane in range(count):
        x, y = a.x[lane] - b.x[lane], a.y[lane] - b.y[lane]
        dx, dy = a.end_x[lane] - b.end_x[lane] - x, a.end_y[lane] - b.end_y[lane] - y
        nearest = min(max(-(x * dx + y * dy) / (dx * dx + dy * dy + 1e-300), 0.0), 1.0)
        x, y = x + nearest * dx, y + nearest * dy
        threshold = radii + CONTACT_MARGIN + a.deviation_bound[lane] + b.deviation_bound[lane]
        scratch.needs_narrow_phase[lane] |= x * x + y * y < threshold * threshold


@inline_always
def integrate_block(
    model: Struct, rooms: Array, scratch: Struct, count: int, duration: float
) -> None:
    """Advance the active ones among the first `count` lanes by `duration` seconds."""
    discs, position, velocity = scratch.discs, scratch.position, scratch.velocity
    for lane in range(count):
        scratch.needs_narrow_phase[lane] = 0
    for i in range(model.entity_count):
        radius = model.entities[i].radius
        _integrate_disc(model, scratch, discs[i], radius, count, duration)
        if IS_EXTENDED and model.room_count > 1:
            _mark_obstacles_by_lane(rooms, scratch, discs[i], radius, count)
        for j in range(i):
            _mark_close_pairs(scratch, discs[i], discs[j], radius + model.entities[j].radius, count)

    queue_length = 0
    for lane in range(count):  # branchless, because a branch would be mispredicted
        scratch.queue[queue_length] = lane
        queue_length += scratch.needs_narrow_phase[lane] & scratch.is_active[lane]
    for index in range(queue_length):
        lane = scratch.queue[index]
        for i in range(model.entity_count):
            disc = discs[i]
            position[2 * i], position[2 * i + 1] = disc.x[lane], disc.y[lane]
            velocity[2 * i], velocity[2 * i + 1] = disc.vx[lane], disc.vy[lane]
        room = rooms[scratch.room_index[lane]] if IS_EXTENDED else model
        integrate_with_contacts(model, room, scratch, lane, duration)
        for i in range(model.entity_count):
            disc = discs[i]
            disc.end_x[lane], disc.end_y[lane] = position[2 * i], position[2 * i + 1]
            disc.end_vx[lane], disc.end_vy[lane] = velocity[2 * i], velocity[2 * i + 1]

    for i in range(model.entity_count):
        disc = discs[i]
        for lane in range(count):
            disc.x[lane], disc.y[lane] = disc.end_x[lane], disc.end_y[lane]
            disc.vx[lane], disc.vy[lane] = disc.end_vx[lane], disc.end_vy[lane]
