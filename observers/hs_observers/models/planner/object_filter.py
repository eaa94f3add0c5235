"""A sigma-point Kalman filter for two passive discs, which may be linked or slowed by drag.

The state has both positions and velocities, and the parameters of the link and the drag, so the
filter estimates those too. Time is in ticks.
"""

import math

import numpy as np

from hs_envs.common.jit import device_function
from hs_envs.common.typing import Array, FloatArray, Struct
from hs_observers.models.planner.dynamics import advance_pair, compute_dot
from hs_observers.models.planner.noise import (
    COMMON_FIELDS,
    GLITCH_DENSITY,
    JUMP_PRIOR,
    update_noise,
)

# The state starts with x0, y0, x1 and y1, and then their velocities.
_OBSERVED_SIZE, LOG_FREQUENCY, _REST_LENGTH, DRAG, _SIZE = 4, 8, 9, 10, 11

OBJECT_FILTER = np.dtype(
    [
        *COMMON_FIELDS,
        ("restitution", float),
        ("has_spring", np.bool_),
        ("had_glitch", np.bool_),  # in the last step
        ("damping", float),  # the spring's damping ratio
        ("link_variance", float),  # of an unmodelled acceleration along the line between the discs
        ("mean", float, _SIZE),
        ("covariance", float, (_SIZE, _SIZE)),
    ],
    align=True,
)
OBJECT_SCRATCH = np.dtype(
    [
        ("point", float, _SIZE),
        ("mean", float, _SIZE),
        ("covariance", float, (_SIZE, _SIZE)),
    ]
)
_SIGMA_STEP = 1.5  # standard deviations from the mean to a sigma point
_MAX_SUBSTEP_ANGLE, _MAX_SUBSTEP_COUNT = 0.6, 8  # the angle is the spring's phase, in radians
_PROCESS_VARIANCE = 1e-6
_SPRING_RELATIVE_STD = 0.15  # of a spring's effect on the velocity
_CONTACT_RELATIVE_STD = 0.7  # of an unpredicted contact's effect, relative to the speed
_CHORD_RELATIVE_STD = 0.3  # of an interpolated position near a bounce, relative to the speed
# Bits of a branch: a contact of each disc with a wall, or of the two discs, is not as predicted.
# With `_CHORD`, only the observation is displaced, because interpolation cut the corner.
_FIRST_WALL, _SECOND_WALL, _PAIR, _CHORD = 1, 2, 4, 8
_JUMP, _GLITCH = 16, 32  # a glitch keeps the prediction


@device_function
def _simulate(hypothesis: Struct, walls: Array, duration: float, point: FloatArray) -> None:
    """Advance the state `point` in place, by leapfrog integration."""
    p0, p1 = complex(point[0], point[1]), complex(point[2], point[3])
    v0, v1 = complex(point[4], point[5]), complex(point[6], point[7])
    frequency, count = 0.0, int(point[DRAG] != 0)
    if hypothesis.has_spring:
        frequency = math.exp(point[LOG_FREQUENCY])
        angle = math.exp(hypothesis.mean[LOG_FREQUENCY]) * duration
        count = min(int(angle / _MAX_SUBSTEP_ANGLE + duration / 2) + 1, _MAX_SUBSTEP_COUNT)
    h = duration / max(count, 1)
    for index in range(count + 1):
        drift = h / 2 if count and (index == 0 or index == count) else h
        p0, p1, v0, v1 = advance_pair(walls, (p0, p1, v0, v1), drift, hypothesis.restitution)
        if index < count:
            distance = math.sqrt(compute_dot(p1 - p0, p1 - p0)) + 1e-9
            axis = (p1 - p0) * (1 / distance)
            speed = compute_dot(v1 - v0, axis)
            pulled = speed - h * frequency**2 * (distance - point[_REST_LENGTH])
            change = (pulled / (1 + 2 * hypothesis.damping * frequency * h) - speed) / 2
            damping_factor = 1 / (1 + max(point[DRAG] * h, -0.5))
            v0, v1 = (v0 - change * axis) * damping_factor, (v1 + change * axis) * damping_factor
    point[0], point[1], point[2], point[3] = p0.real, p0.imag, p1.real, p1.imag
    point[4], point[5], point[6], point[7] = v0.real, v0.imag, v1.real, v1.imag


@device_function
def _add_outer_product(matrix: FloatArray, vector: FloatArray, weight: float, size: int) -> None:
    for row in range(size):
        factor = weight * vector[row]
        for column in range(size):
            matrix[row, column] += factor * vector[column]


@device_function
def _add_impulse_noise(
    covariance: FloatArray, row: int, column: int, variance: float, duration: float
) -> None:
    """Add the effect of an impulse at an unknown time to one pair of coordinates."""
    covariance[row, column] += variance * duration**2 / 2
    covariance[row, column + _OBSERVED_SIZE] += variance * duration / 2
    covariance[row + _OBSERVED_SIZE, column] += variance * duration / 2
    covariance[row + _OBSERVED_SIZE, column + _OBSERVED_SIZE] += variance


@device_function
def _add_pair_noise(
    covariance: FloatArray, axis: complex, variance: float, duration: float
) -> None:
    """Add equal and opposite impulses along `axis`, which conserve momentum."""
    components = axis.real, axis.imag, -axis.real, -axis.imag
    for row in range(_OBSERVED_SIZE):
        for column in range(_OBSERVED_SIZE):
            product = components[row] * components[column]
            _add_impulse_noise(covariance, row, column, variance * product, duration)


@device_function
def _predict(hypothesis: Struct, walls: Array, duration: float, scratch: Struct) -> None:
    """Write the predicted mean and covariance to `scratch`. This overwrites the covariance."""
    factor, point = hypothesis.covariance, scratch.point
    for row in range(_SIZE):
        scratch.mean[row] = hypothesis.mean[row]
        for column in range(_SIZE):
            scratch.covariance[row, column] = 0.0
    _simulate(hypothesis, walls, duration, scratch.mean)
    for column in range(_SIZE):  # each iteration finds one column of the Cholesky factor
        if factor[column, column] < 1e-12:
            continue
        scale = _SIGMA_STEP / math.sqrt(factor[column, column])
        for sign in (-scale, scale):
            for row in range(_SIZE):
                point[row] = hypothesis.mean[row] + sign * factor[column, row]
            _simulate(hypothesis, walls, duration, point)
            for row in range(_SIZE):
                point[row] -= scratch.mean[row]
            _add_outer_product(scratch.covariance, point, 0.5 / _SIGMA_STEP**2, _SIZE)
        for row in range(_SIZE):
            point[row] = factor[column, row]
        _add_outer_product(factor, point, -1 / point[column], _SIZE)


@device_function
def _compute_branch_prior(step: Struct, branch: int, possible: int) -> float:
    if branch == _JUMP:
        return JUMP_PRIOR
    prior = 0.5 if branch else 1.0  # with or without `_CHORD`
    for contact in (_FIRST_WALL, _SECOND_WALL, _PAIR):
        if possible & contact:
            prior *= step.contact_prior if branch & contact else 1 - step.contact_prior
    return prior


@device_function
def _add_branch_noise(hypothesis: Struct, step: Struct, branch: int, axis: complex) -> None:
    """Add the variance of the impulses in `branch` to the covariance."""
    covariance, speed = hypothesis.covariance, max(step.recent_speed[0], step.recent_speed[1])
    if branch == _JUMP or step.age == 2:
        speed = max(speed, abs(step.velocity[0]), abs(step.velocity[1]))
    variance = (_CONTACT_RELATIVE_STD * speed) ** 2
    for row in range(_OBSERVED_SIZE):
        disc = row >> 1
        if branch == _JUMP:
            _add_impulse_noise(covariance, row, row, 2 * variance + 0.1, step.duration)
        for column in range(2 * (branch >> disc & 1)):
            product = variance * step.wall_normals[disc, (row & 1) + column]
            _add_impulse_noise(covariance, row, 2 * disc + column, product, step.duration)
    if branch & _PAIR:
        _add_pair_noise(covariance, axis * 1j, variance / 2, step.duration)
    if branch & _PAIR or (branch and hypothesis.damping > 0):  # a rod transmits a wall's impulse
        _add_pair_noise(covariance, axis, variance / 2, step.duration)


@device_function
def _apply_branch(
    hypothesis: Struct, step: Struct, branch: int, axis: complex, size: int, scratch: Struct
) -> tuple[float, float]:
    """Set the first `size` elements of the state to their posterior under `branch`.

    Returns:
        The density of the positions, and their squared Mahalanobis distance.
    """
    mean, covariance, gain = hypothesis.mean, hypothesis.covariance, scratch.point
    for row in range(size):
        mean[row] = scratch.mean[row]
        for column in range(size):
            covariance[row, column] = scratch.covariance[row, column]
    if branch == _GLITCH:
        return 0.0, 0.0
    if not branch & _CHORD:
        _add_branch_noise(hypothesis, step, branch, axis)
    determinant, squared_distance = 1.0, 0.0
    for index in range(_OBSERVED_SIZE):
        position = step.position[index >> 1]
        residual = (position.imag if index & 1 else position.real) - mean[index]
        variance = max(covariance[index, index], 0.0) + hypothesis.noise_variance
        if branch & _CHORD:
            disc = index >> 1
            extent = (branch >> disc & 1) * step.wall_normals[disc, 2 * (index & 1)]
            extent += 0.5 if branch & _PAIR else 0.1 * (hypothesis.damping > 0)
            speed = max(step.recent_speed[0], step.recent_speed[1])
            variance += extent * (_CHORD_RELATIVE_STD * speed) ** 2
        for row in range(size):
            gain[row] = covariance[index, row]
            mean[row] += gain[row] * (residual / variance)
        _add_outer_product(covariance, gain, -1 / variance, size)
        determinant *= variance
        squared_distance += residual**2 / variance
    return math.exp(-squared_distance / 2) / math.sqrt(determinant), squared_distance


@device_function
def start_object_filter(hypothesis: Struct, step: Struct) -> None:
    """Set the positions and velocities from the first two frames, and keep the parameters."""
    mean, covariance, noise = hypothesis.mean, hypothesis.covariance, hypothesis.noise_variance
    for row in range(LOG_FREQUENCY):
        vector = step.position[row >> 1] if row < _OBSERVED_SIZE else step.velocity[row >> 1 & 1]
        mean[row] = vector.imag if row & 1 else vector.real
        for column in range(_SIZE):
            covariance[row, column] = covariance[column, row] = 0.0
    for row in range(_OBSERVED_SIZE):
        other = row + _OBSERVED_SIZE
        covariance[row, row], covariance[other, other] = noise, 2 * noise / step.duration**2
        covariance[row, other] = covariance[other, row] = noise / step.duration
    if hypothesis.has_spring:
        offset, motion = step.position[1] - step.position[0], step.velocity[1] - step.velocity[0]
        speed = math.sqrt(compute_dot(motion, motion))
        axis = offset * (1 / (abs(offset) + 1e-9))
        effect = min(math.exp(mean[LOG_FREQUENCY]) * step.duration, 1.0) * speed / 3
        _add_pair_noise(covariance, axis, effect**2, 0.0)
        if mean[_REST_LENGTH] == 0:  # usually the initial distance, but a clip may start later
            mean[_REST_LENGTH] = abs(offset - motion * step.duration)
            covariance[_REST_LENGTH, _REST_LENGTH] = 0.3 if hypothesis.damping else 4.0


@device_function
def update_object_filter(hypothesis: Struct, step: Struct, walls: Array, scratch: Struct) -> None:
    """Incorporate one step. The state follows the best branch, because merging would blur it."""
    mean, duration = hypothesis.mean, step.duration
    offset = complex(mean[2] - mean[0], mean[3] - mean[1])
    axis, link_variance = offset * (1 / (abs(offset) + 1e-9)), hypothesis.link_variance * duration
    if hypothesis.has_spring:
        motion = complex(mean[6] - mean[4], mean[7] - mean[5])
        squared_angle = min(math.exp(mean[LOG_FREQUENCY]) * duration, 1.0) ** 2
        effect = squared_angle * (abs(offset) - mean[_REST_LENGTH]) / duration
        link_variance += _SPRING_RELATIVE_STD**2 * (
            effect**2 + squared_angle**2 * compute_dot(motion, motion)
        )
    _predict(hypothesis, walls, duration, scratch)
    offset = complex(scratch.mean[2] - scratch.mean[0], scratch.mean[3] - scratch.mean[1])
    _add_pair_noise(scratch.covariance, axis, link_variance / 2, duration)
    axis = offset * (1 / (abs(offset) + 1e-9))
    _add_pair_noise(scratch.covariance, axis, link_variance / 2, duration)
    possible = _JUMP | _CHORD | (_PAIR if step.pair_normal != 0 else 0)
    for row in range(_OBSERVED_SIZE):
        _add_impulse_noise(scratch.covariance, row, row, _PROCESS_VARIANCE * duration, duration)
        if step.wall_normals[row >> 1, 2 * (row & 1)] > 0:
            possible |= _FIRST_WALL << (row >> 1)
    # A glitch's density takes the other disc's position to be typical.
    total = unexplained = best_weight = GLITCH_DENSITY / (4 * hypothesis.noise_variance + 0.01)
    best_branch, inlier, inlier_distance = _GLITCH, 0.0, 0.0
    for branch in range(_JUMP + 1):
        if not branch & ~possible and branch != _CHORD:
            weight, squared_distance = _apply_branch(
                hypothesis, step, branch, axis, _OBSERVED_SIZE, scratch
            )
            weight *= _compute_branch_prior(step, branch, possible)
            total += weight
            if weight > best_weight:
                best_branch, best_weight = branch, weight
            if branch == 0:
                inlier, inlier_distance = weight, squared_distance
            elif branch == _JUMP:
                unexplained += weight
    if best_branch == _GLITCH and hypothesis.had_glitch:  # the prediction is probably wrong
        best_branch = _JUMP
    hypothesis.had_glitch = best_branch == _GLITCH
    _apply_branch(hypothesis, step, best_branch, axis, _SIZE, scratch)
    hypothesis.log_weight += math.log(total)
    hypothesis.unexplained_count += unexplained / total
    fraction = inlier / total / 2
    update_noise(
        hypothesis, fraction * (inlier_distance - _OBSERVED_SIZE), fraction * _OBSERVED_SIZE
    )
