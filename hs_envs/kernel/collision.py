"""The narrow phase: event-driven integration of one world."""

import math

from hs_envs.common.jit import device_function, force_inline, inline_always
from hs_envs.common.typing import Struct
from hs_envs.kernel.contact_solver import TOLERANCE, project_velocities
from hs_envs.kernel.geometry import compute_offset, is_wall_open
from hs_envs.kernel.variants import IS_EXTENDED

CONTACT_MARGIN = 1e-6  # contacts with a smaller gap are resolved simultaneously
_MIN_IMPACT_SPEED = 10 * TOLERANCE
_MIN_PENETRATION = 1e-11  # in squared distance; a shallower tangential path is no impact


@force_inline
def _compute_time_to_circle(x: float, y: float, vx: float, vy: float, radius: float) -> float:
    """Return the time until a point at (x, y) from a circle's centre hits it, or infinity."""
    closing = -(x * vx + y * vy)
    clearance = x * x + y * y - radius * radius
    speed_squared = vx * vx + vy * vy
    discriminant = closing * closing - speed_squared * clearance
    if (closing <= _MIN_IMPACT_SPEED * radius) | (discriminant <= _MIN_PENETRATION * speed_squared):
        return math.inf
    return max(clearance / (closing + math.sqrt(discriminant)), 0.0)


@force_inline
def _compute_time_to_wall(
    wall: Struct, x: float, y: float, vx: float, vy: float, radius: float, max_time: float
) -> float:
    dx, dy, tangent_x, tangent_y = x - wall.x, y - wall.y, wall.direction_x, wall.direction_y
    across = dy * tangent_x - dx * tangent_y
    closing = (vx * tangent_y - vy * tangent_x) * math.copysign(1.0, across)
    gap = abs(across) - radius
    if gap > max(closing, 0.0) * max_time:
        return math.inf
    time = gap / closing if gap > 0 else 0.0
    along = (dx + vx * time) * tangent_x + (dy + vy * time) * tangent_y
    if 0 <= along <= wall.length:
        # Testing the wall's ends as well would report impacts that are only rounding errors.
        return time if closing > _MIN_IMPACT_SPEED else math.inf
    end = 0.0 if along < 0 else wall.length
    end_time = _compute_time_to_circle(dx - end * tangent_x, dy - end * tangent_y, vx, vy, radius)
    if IS_EXTENDED and end_time == math.inf and closing > _MIN_IMPACT_SPEED:
        # A disc that slides on from an almost collinear wall grazes the end, and would sink in.
        entry_time: float = time + (end - along) / (vx * tangent_x + vy * tangent_y)
        if entry_time >= time and abs(gap - closing * entry_time) < CONTACT_MARGIN:
            return entry_time
    return end_time


@inline_always
def _find_candidate_contacts(
    model: Struct, room: Struct, scratch: Struct, lane: int, duration: float
) -> int:
    """List and count the pairs that can touch in `duration`, even if one disc gets all energy."""
    p, v = scratch.position, scratch.velocity
    energy = 0.0
    for i in range(model.entity_count):
        squared_speed = v[2 * i] * v[2 * i] + v[2 * i + 1] * v[2 * i + 1]
        energy += squared_speed * model.entities[i].mass if IS_EXTENDED else squared_speed
    max_travel = math.sqrt(energy) * duration + CONTACT_MARGIN  # of a disc of mass 1
    count = 0
    for i in range(model.entity_count):
        x, y = p[2 * i], p[2 * i + 1]
        radius = model.entities[i].radius if IS_EXTENDED else 1.0
        weight = scratch.inverse_root_mass[2 * i] if IS_EXTENDED else 1.0
        for j in range(i):
            dx, dy = x - p[2 * j], y - p[2 * j + 1]
            scratch.contacts[count].first, scratch.contacts[count].second = i, j
            other_radius = model.entities[j].radius if IS_EXTENDED else 1.0
            other_weight = scratch.inverse_root_mass[2 * j] if IS_EXTENDED else 1.0
            pair_travel = math.sqrt(weight * weight + other_weight * other_weight) * max_travel
            count += dx * dx + dy * dy < (radius + other_radius + pair_travel) ** 2
        for wall in range(room.wall_count):
            if IS_EXTENDED and is_wall_open(scratch.open_doors[lane], wall):
                continue
            dx, dy = compute_offset(room.walls[wall], x, y)
            scratch.contacts[count].first, scratch.contacts[count].second = i, ~wall
            count += dx * dx + dy * dy < (radius + weight * max_travel) ** 2
    return count


@inline_always
def _compute_time_of_impact(
    model: Struct, room: Struct, scratch: Struct, contact_count: int, max_time: float
) -> float:
    """Return the time until the earliest impact, capped at `max_time`."""
    p, v = scratch.position, scratch.velocity
    for index in range(contact_count):
        i, j = scratch.contacts[index].first, scratch.contacts[index].second
        x, y, vx, vy = p[2 * i], p[2 * i + 1], v[2 * i], v[2 * i + 1]
        radius = model.entities[i].radius if IS_EXTENDED else 1.0
        if j >= 0:
            radius += model.entities[j].radius if IS_EXTENDED else 1.0
            dx, dy = x - p[2 * j], y - p[2 * j + 1]
            time = _compute_time_to_circle(dx, dy, vx - v[2 * j], vy - v[2 * j + 1], radius)
        else:
            time = _compute_time_to_wall(room.walls[~j], x, y, vx, vy, radius, max_time)
        max_time = min(max_time, time)
    return max_time


@inline_always
def _update_constraints(
    model: Struct,
    room: Struct,
    scratch: Struct,
    contact_count: int,
    is_jammed: bool,
    duration: float,
) -> None:
    """Set each contact's normal and minimum separation speed."""
    p = scratch.position
    for index in range(contact_count):
        contact = scratch.contacts[index]
        x, y, j = p[2 * contact.first], p[2 * contact.first + 1], contact.second
        dx, dy = (
            (x - p[2 * j], y - p[2 * j + 1]) if j >= 0 else compute_offset(room.walls[~j], x, y)
        )
        distance = math.sqrt(dx * dx + dy * dy)
        contact.normal_x, contact.normal_y = dx / distance, dy / distance
        if IS_EXTENDED:
            other_radius = model.entities[j].radius if j >= 0 else 0.0
            gap = distance - (model.entities[contact.first].radius + other_radius)
        else:
            gap = distance - (2.0 if j >= 0 else 1.0)
        if is_jammed:
            contact.min_separation_speed = -max(gap, 0.0) / duration
        else:
            contact.min_separation_speed = 0.0 if gap < CONTACT_MARGIN else -math.inf


@device_function
def integrate_with_contacts(
    model: Struct, room: Struct, scratch: Struct, lane: int, duration: float
) -> None:
    """Advance `scratch.position` and `scratch.velocity` by `duration` seconds.

    After `model.max_impacts` impacts the discs count as jammed. The remaining time then uses a
    single inelastic projection, in which no gap can become negative.
    """
    p, v, projected = scratch.position, scratch.velocity, scratch.projected_velocity
    size = 2 * model.entity_count
    contact_count = _find_candidate_contacts(model, room, scratch, lane, duration)
    impact_count, max_impacts = 0, model.max_impacts
    while True:
        time = duration
        if impact_count <= max_impacts:
            time = _compute_time_of_impact(model, room, scratch, contact_count, duration)
        for k in range(size):
            p[k] += v[k] * time
        if time == duration:
            return
        duration -= time
        is_jammed = impact_count == max_impacts
        _update_constraints(model, room, scratch, contact_count, is_jammed, duration)
        project_velocities(scratch, contact_count, size)
        restitution = 0.0 if is_jammed else model.restitution
        for k in range(size):
            v[k] = projected[k] + restitution * (projected[k] - v[k])
        impact_count += 1
