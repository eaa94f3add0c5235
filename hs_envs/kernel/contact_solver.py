"""Projects velocities onto the set in which no contact closes.

This is Goldfarb and Idnani's dual active-set method. It is exact after a few steps, even with
redundant contacts, as in a jam, where sequential impulses do not converge. With unequal masses
it projects the velocities scaled by √mass, whose squared norm is twice the kinetic energy.
"""

import math

from hs_envs.common.jit import device_function, force_inline, inline_always
from hs_envs.common.typing import Array, Struct
from hs_envs.kernel.variants import IS_EXTENDED

TOLERANCE = 1e-11  # room units per second
_RANK_TOLERANCE = 1e-13  # a constraint this close to the span of the active set is dependent


@force_inline
def _compute_violation(contact: Struct, velocity: Array) -> float:
    """Return how much slower than its minimum the contact separates."""
    vx, vy = velocity[2 * contact.first], velocity[2 * contact.first + 1]
    if contact.second >= 0:
        vx -= velocity[2 * contact.second]
        vy -= velocity[2 * contact.second + 1]
    return float(contact.min_separation_speed - (vx * contact.normal_x + vy * contact.normal_y))


@device_function
def _extend_factorization(scratch: Struct, slot: int, size: int) -> float:
    """Add the constraint in `slot` to the QR factors, and return its orthogonal part's norm."""
    contact = scratch.contacts[scratch.active_set[slot]]
    q_factor, r_factor = scratch.q_factor, scratch.r_factor
    for k in range(size):
        q_factor[slot, k] = 0.0
    q_factor[slot, 2 * contact.first] = contact.normal_x
    q_factor[slot, 2 * contact.first + 1] = contact.normal_y
    if contact.second >= 0:
        q_factor[slot, 2 * contact.second] = -contact.normal_x
        q_factor[slot, 2 * contact.second + 1] = -contact.normal_y
    if IS_EXTENDED:
        for k in range(size):
            q_factor[slot, k] *= scratch.inverse_root_mass[k]
    for sweep in range(2):  # the second Gram-Schmidt sweep removes the first's rounding error
        for row in range(slot):
            coefficient = 0.0
            for k in range(size):
                coefficient += q_factor[slot, k] * q_factor[row, k]
            for k in range(size):
                q_factor[slot, k] -= coefficient * q_factor[row, k]
            r_factor[slot, row] = coefficient + (r_factor[slot, row] if sweep else 0.0)
    squared_norm = 0.0
    for k in range(size):
        squared_norm += q_factor[slot, k] * q_factor[slot, k]
    norm = math.sqrt(squared_norm)
    scale = 1 / norm if norm > _RANK_TOLERANCE else 0.0
    for k in range(size):
        q_factor[slot, k] *= scale
    r_factor[slot, slot] = norm
    return norm


@inline_always
def _add_first_constraint(scratch: Struct, violation: float) -> int:
    """Do what `_add_constraint` does for an empty active set, which suffices for most impacts."""
    contact, velocity = scratch.contacts[scratch.active_set[0]], scratch.projected_velocity
    first_change = second_change = impulse = violation / 2 if contact.second >= 0 else violation
    if IS_EXTENDED:
        first = scratch.inverse_root_mass[2 * contact.first] ** 2
        second = scratch.inverse_root_mass[2 * contact.second] ** 2 if contact.second >= 0 else 0.0
        impulse = violation / (first + second)
        first_change, second_change = impulse * first, impulse * second
    scratch.impulse[0] = impulse
    velocity[2 * contact.first] += first_change * contact.normal_x
    velocity[2 * contact.first + 1] += first_change * contact.normal_y
    if contact.second >= 0:
        velocity[2 * contact.second] -= second_change * contact.normal_x
        velocity[2 * contact.second + 1] -= second_change * contact.normal_y
    return 1


@inline_always
def _add_constraint(scratch: Struct, slot: int, size: int) -> int:
    """Raise the impulse in `slot` until its constraint holds, dropping any that turn negative.

    Returns:
        The new size of the active set, or -1 if rounding errors leave no feasible step.
    """
    active_set, impulse, r_factor = scratch.active_set, scratch.impulse, scratch.r_factor
    contact, dual_direction = scratch.contacts[active_set[slot]], scratch.dual_direction
    impulse[slot] = 0.0
    first_stale_row = slot if slot > 1 else 0  # `_add_first_constraint` computes no factors
    while True:
        norm = 0.0
        for row in range(first_stale_row, slot + 1):
            norm = _extend_factorization(scratch, row, size)
        violation = _compute_violation(contact, scratch.projected_velocity)
        step = violation / (norm * norm) if norm > _RANK_TOLERANCE else math.inf
        dropped = -1
        for row in range(slot - 1, -1, -1):
            residual = r_factor[slot, row]
            for later_row in range(row + 1, slot):
                residual -= r_factor[later_row, row] * dual_direction[later_row]
            dual_direction[row] = residual / r_factor[row, row]
            if dual_direction[row] > 0 and impulse[row] < step * dual_direction[row]:
                step, dropped = impulse[row] / dual_direction[row], row
        if step == math.inf:
            return -1
        for k in range(size):
            change = step * norm * scratch.q_factor[slot, k]
            if IS_EXTENDED:
                change *= scratch.inverse_root_mass[k]
            scratch.projected_velocity[k] += change
        for row in range(slot):
            impulse[row] -= step * dual_direction[row]
        impulse[slot] += step
        if dropped < 0:
            return slot + 1
        for row in range(dropped, slot):
            active_set[row], impulse[row] = active_set[row + 1], impulse[row + 1]
        slot -= 1
        first_stale_row = dropped


@inline_always
def project_velocities(scratch: Struct, contact_count: int, size: int) -> None:
    """Fill `scratch.projected_velocity` from the first `size` entries of `scratch.velocity`."""
    for k in range(size):
        scratch.projected_velocity[k] = scratch.velocity[k]
    active_count = 0
    for _ in range(8 * contact_count + 8):
        worst, max_violation = -1, TOLERANCE
        for index in range(contact_count):
            violation = _compute_violation(scratch.contacts[index], scratch.projected_velocity)
            if violation > max_violation:
                worst, max_violation = index, violation
        if worst < 0:
            return
        scratch.active_set[active_count] = worst
        if active_count:
            active_count = _add_constraint(scratch, active_count, size)
        else:
            active_count = _add_first_constraint(scratch, max_violation)
        if active_count < 0:
            break
    for k in range(size):  # zero velocity satisfies every constraint
        scratch.projected_velocity[k] = 0.0
