"""Links and grips, which exchange momentum between two discs along the line of their centres."""

import math

from hs_envs.common.jit import device_function, force_inline
from hs_envs.common.typing import Array, Struct
from hs_envs.kernel.layout import ExtendedState

_MAX_CORRECTION = 0.5  # per substep, as a fraction of the kinetic energy along the link


@force_inline
def _measure_pair(a: Struct, b: Struct, lane: int) -> tuple[float, float, float, float]:
    """Return the unit vector from `a` to `b`, their distance, and the rate at which it grows."""
    x, y = b.x[lane] - a.x[lane], b.y[lane] - a.y[lane]
    distance = math.sqrt(x * x + y * y)
    x, y = x / distance, y / distance
    return x, y, distance, (b.vx[lane] - a.vx[lane]) * x + (b.vy[lane] - a.vy[lane]) * y


@force_inline
def _separate_pair(
    a: Struct, b: Struct, lane: int, x: float, y: float, change: float, first_weight: float
) -> None:
    """Add `change` to the separation speed along (x, y). `a` takes the fraction `first_weight`."""
    first_change, second_change = change * first_weight, change * (1 - first_weight)
    a.vx[lane] -= first_change * x
    a.vy[lane] -= first_change * y
    b.vx[lane] += second_change * x
    b.vy[lane] += second_change * y


@device_function
def apply_implicit_link(link: Struct, a: Struct, b: Struct, rest_lengths: Array) -> None:
    """Take one implicit substep of a damped spring: u ← (u − hω²(d − L)) / (1 + 2ζωh + ω²h²)."""
    stiffness, damping_factor, is_slack = link.stiffness, link.damping_factor, link.is_slack
    first_weight = link.first_weight
    for lane in range(len(rest_lengths)):
        x, y, distance, speed = _measure_pair(a, b, lane)
        change = (speed - stiffness * (distance - rest_lengths[lane])) * damping_factor - speed
        if is_slack:
            change = min(change, 0.0) if distance > rest_lengths[lane] else 0.0
        _separate_pair(a, b, lane, x, y, change, first_weight)


@device_function
def _apply_half_step(
    link: Struct, a: Struct, b: Struct, rest_lengths: Array, energy_errors: Array, sign: float
) -> None:
    """Apply half of a velocity Verlet step: the first if `sign` is -1, and the second if it is 1.

    Verlet's energy error is bounded in free motion, but would grow with every bounce. The error is
    the spring's work plus the change of its potential energy, which excludes the losses to damping
    and collisions. It accumulates in `energy_errors`, in units of half the reduced mass, and the
    second half step removes as much of it as the separation speed can absorb.
    """
    stiffness, damping_factor, is_slack = link.stiffness, link.damping_factor, link.is_slack
    first_weight, squared_frequency = link.first_weight, link.squared_frequency
    speed_work, extension_work = link.speed_work, link.extension_work
    unloaded_work = 2 * squared_frequency * link.half_substep
    for lane in range(len(rest_lengths)):
        x, y, distance, speed = _measure_pair(a, b, lane)
        extension = distance - rest_lengths[lane]
        if is_slack:
            extension = max(extension, 0.0)
        new_speed = speed * damping_factor - stiffness * extension
        work = extension * (extension_work * extension - speed_work * speed)
        if is_slack and (extension == 0 or new_speed > speed):  # the link exerts no force
            new_speed, work = speed, -unloaded_work * extension * speed
        error = energy_errors[lane] + work + sign * squared_frequency * extension * extension
        squared = new_speed * new_speed
        if sign > 0 and squared > 0:
            limit = _MAX_CORRECTION * squared
            correction = min(max(error, -limit), limit)
            new_speed, error = new_speed * math.sqrt(1 - correction / squared), error - correction
        energy_errors[lane] = error
        _separate_pair(a, b, lane, x, y, new_speed - speed, first_weight)


@device_function
def apply_conservative_links(
    model: Struct, scratch: Struct, state: ExtendedState, first: int, last: int, sign: float
) -> None:
    """Apply the half step before (`sign` -1) or after (`sign` 1) the motion of a substep."""
    for order in range(model.link_count):
        # Reversing the second half cancels the error terms between links that share an entity.
        index = order if sign < 0 else model.link_count - 1 - order
        link = model.links[index]
        if not link.is_implicit:
            _apply_half_step(
                link, scratch.discs[link.first], scratch.discs[link.second],
                state.link_length[index, first:last], state.link_energy_error[index, first:last],
                sign,
            )  # fmt: skip


@device_function
def apply_grips(
    model: Struct, scratch: Struct, state: ExtendedState, first: int, last: int
) -> None:
    """Take one implicit substep of the stiff rod between each agent and what it holds."""
    for agent in range(model.agent_count):
        holder = model.agents[agent].entity_index
        for lane in range(last - first):
            item = state.held[holder, first + lane]
            if item >= 0:
                a, b, item_mass = (
                    scratch.discs[holder],
                    scratch.discs[item],
                    model.entities[item].mass,
                )
                x, y, distance, speed = _measure_pair(a, b, lane)
                extension = distance - state.grip_length[holder, first + lane]
                change = (
                    speed - model.grip_stiffness * extension
                ) * model.grip_damping_factor - speed
                weight = item_mass / (item_mass + model.entities[holder].mass)
                _separate_pair(a, b, lane, x, y, change, weight)
