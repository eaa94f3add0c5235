"""The motion of two discs over any interval, which the simulator's fixed tick cannot supply.

Points and vectors are complex numbers, in disc radii. Estimated states may overlap slightly.
"""

import math

import numpy as np

from hs_envs.common.jit import device_function, force_inline
from hs_envs.common.typing import Array
from hs_envs.scenarios.room import Room

type PairState = tuple[complex, complex, complex, complex]
"""The two positions, and then the two velocities."""

WALL = np.dtype([("start", complex), ("direction", complex), ("length", float)])
_MAX_CONTACT_COUNT = 10  # in one call. Only discs that are pressed against a wall reach it.
_MIN_CLOSING_SPEED = 1e-3


def build_walls(room: Room) -> Array:
    """Return the room's walls as an array of `WALL`."""
    starts, ends = np.reshape(room.walls, (-1, 2, 2)).swapaxes(0, 1) @ np.array([1, 1j])
    walls = np.empty(len(starts), WALL)
    walls["start"], walls["length"] = starts, np.abs(ends - starts)
    walls["direction"] = (ends - starts) / walls["length"]
    return walls


@force_inline
def compute_dot(a: complex, b: complex) -> float:
    """Return the inner product of two vectors."""
    return a.real * b.real + a.imag * b.imag


@force_inline
def _find_circle_impact(offset: complex, velocity: complex, radius: float) -> float:
    """Return the time at which a point at `offset` from a circle's centre enters it, or inf."""
    closing, squared_speed = -compute_dot(offset, velocity), compute_dot(velocity, velocity)
    discriminant = closing * closing - squared_speed * (compute_dot(offset, offset) - radius**2)
    if closing < _MIN_CLOSING_SPEED or discriminant < 0:
        return math.inf
    return max((closing - math.sqrt(discriminant)) / squared_speed, 0.0)


@device_function
def _find_wall_impact(
    walls: Array, position: complex, velocity: complex, duration: float
) -> tuple[float, complex]:
    """Return the time and the normal of a disc's first impact. The time is at most `duration`."""
    normal = 0j
    for index in range(len(walls)):
        wall = walls[index]
        rotation = wall.direction.conjugate()
        point, motion = (position - wall.start) * rotation, velocity * rotation
        side = 1.0 if point.imag > 0 else -1.0
        gap, closing = side * point.imag - 1, -side * motion.imag
        if gap > max(closing * duration, 0.0):
            continue
        time = max(gap, 0.0) / max(closing, _MIN_CLOSING_SPEED)
        coordinate = point.real + time * motion.real
        if 0 <= coordinate <= wall.length:
            if closing > _MIN_CLOSING_SPEED and time < duration:
                duration, normal = time, side * 1j * wall.direction
        else:
            offset = point - (0.0 if coordinate < 0 else wall.length)
            time = _find_circle_impact(offset, motion, 1.0)
            if time < duration:
                duration, normal = time, (offset + time * motion) * wall.direction
    return duration, normal


@force_inline
def _project_onto(vector: complex, normal: complex) -> complex:
    return normal * (compute_dot(vector, normal) / compute_dot(normal, normal))


@device_function
def advance_pair(walls: Array, state: PairState, duration: float, restitution: float) -> PairState:
    """Return the state of two discs of equal mass after they coast and collide for `duration`."""
    p0, p1, v0, v1 = state
    for _ in range(_MAX_CONTACT_COUNT):
        time0, normal0 = _find_wall_impact(walls, p0, v0, duration)
        time1, normal1 = _find_wall_impact(walls, p1, v1, duration)
        time = min(time0, time1, _find_circle_impact(p1 - p0, v1 - v0, 2.0))
        p0, p1 = p0 + time * v0, p1 + time * v1
        if time >= duration:
            return p0, p1, v0, v1
        duration -= time
        if time == time0:
            v0 -= (1 + restitution) * _project_onto(v0, normal0)
        elif time == time1:
            v1 -= (1 + restitution) * _project_onto(v1, normal1)
        else:
            impulse = (1 + restitution) / 2 * _project_onto(v1 - v0, p1 - p0)
            v0, v1 = v0 + impulse, v1 - impulse
    return p0 + duration * v0, p1 + duration * v1, v0, v1
