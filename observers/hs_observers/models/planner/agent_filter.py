"""A Kalman filter for two discs of which at least one is an agent.

At each step it branches on the actions, weights the branches by the policies, and merges them by
moment matching. It also updates the posterior over the schedule and the two policies, and the
estimates of the push strength and the speed limit. Time is in ticks.

A *discrete* filter expects one of the simulator's actions exactly at a tick. A *smooth* filter
expects a push of any size near its own, in any direction and at any time.
"""

import math

import numpy as np

from hs_envs.common.jit import device_function
from hs_envs.common.typing import Array, FloatArray, Struct
from hs_envs.kernel.layout import ACTION_COUNT, STOP_ACTION
from hs_observers.models.planner.dynamics import advance_pair, compute_dot
from hs_observers.models.planner.noise import (
    COMMON_FIELDS,
    GLITCH_DENSITY,
    JUMP_PRIOR,
    update_noise,
)
from hs_observers.models.planner.policies import DIRECTIONS, REPEAT_RATES, TYPE_COUNT

# A schedule is a period and a phase, in ticks. The periods are the paper's values of `act_every`.
# A smooth filter ignores the phase, and expects actions at random times at the same mean rate.
PERIODS, PHASES = np.array([(n, phase) for n in (1, 2, 5, 10, 15) for phase in range(n)]).T.copy()

_COAST = ACTION_COUNT  # the control that applies no force
_CONTROL_COUNT = _COAST + 1
_SCHEDULE_COUNT, _CYCLE = len(PERIODS), math.lcm(*PERIODS)
_IS_ACTING = np.arange(_CYCLE)[:, None] % PERIODS == PHASES
_PUSH, _MAX_SPEED = 0, 1  # indices of the estimated parameters

_DISC = np.dtype(
    [
        ("position", complex),
        ("velocity", complex),
        ("covariance", float, 3),  # var(x), cov(x, v) and var(v), which the two axes share
        ("is_agent", np.bool_),
        ("last_action", float, ACTION_COUNT),  # the probability of each
        ("cruise_probability", float),  # that it coasted when it last could have acted
        ("type_probabilities", float, TYPE_COUNT),
    ],
    align=True,
)
AGENT_FILTER = np.dtype(
    [
        *COMMON_FIELDS,
        ("is_smooth", np.bool_),
        ("has_paper_pushes", np.bool_),
        ("restitution", float),
        ("parameters", float, 2),  # the push strength and the speed limit
        ("information", float, 2),  # the Fisher information about their logarithms
        ("discs", _DISC, 2),
        ("schedule_probabilities", float, _SCHEDULE_COUNT),
        ("type_pairs", float, (TYPE_COUNT, TYPE_COUNT)),
    ],
    align=True,
)
_BRANCH = np.dtype(
    [
        ("position", complex),
        ("velocity", complex),
        ("covariance", float, 3),
        ("sensitivity", complex),  # of the position to the logarithm of one parameter
        ("parameter", np.int64),
        ("density", float),
        ("weight", float),
    ]
)
AGENT_SCRATCH = np.dtype(
    [
        # By disc: an outlier, which all controls share, and then each simulated pair of controls.
        ("branches", _BRANCH, (2, _CONTROL_COUNT**2 + 1)),
        ("controls", _BRANCH, (2, _CONTROL_COUNT)),  # each control's effect before any contact
        ("policies", float, (2, TYPE_COUNT, _CONTROL_COUNT)),
        ("priors", float, (2, _CONTROL_COUNT)),
        ("posteriors", float, (2, _CONTROL_COUNT)),
        ("likelihoods", float, (_CONTROL_COUNT, _CONTROL_COUNT)),
        ("partial_sums", float, _CONTROL_COUNT),
        ("acting_probabilities", float, _SCHEDULE_COUNT),
        ("floors", float, 2),  # each disc's density of an outlier or a glitch
    ]
)
_OUTLIER = 0
_PROCESS_VARIANCE = 1e-5
# The standard deviation of a collision's effect, as a fraction of that effect, if the point of
# contact is known exactly.
_CONTACT_RELATIVE_STD = 0.03
_OUTLIER_RELATIVE_STD = 0.5  # of an unpredicted change in velocity, relative to the speed
_OFF_NORMAL_FRACTION = 0.1  # of the variance of a contact between the discs
_AGENT_OUTLIER_PRIOR = 0.01
_SMOOTH_RELATIVE_STD = 0.45  # of a smooth push, relative to its size
# An agent that holds its velocity by pushing back and forth appears to coast, or *cruise*, unless
# the frames coincide with its ticks. These are the probabilities that it starts to.
_SMOOTH_CRUISE_RATE, _DISCRETE_CRUISE_RATE = 0.15, 0.002
_CRUISE_RELATIVE_STD = 0.05  # of the velocity of a smooth agent that coasts, relative to its push
_LIMIT_TOLERANCE, _UNKNOWN_LIMIT_INFORMATION = 0.04, 25.0
_MAX_LOG_CHANGE = 0.3  # of a parameter in one step
_MIN_PROBABILITY = 1e-12  # of a schedule, so that an agent can start to act after a long rest


@device_function
def start_agent_filter(hypothesis: Struct, step: Struct) -> None:
    """Set the positions and velocities from the first two frames."""
    noise, duration = hypothesis.noise_variance, step.duration
    is_on_tick = abs(duration - 1) < 1e-3 and not hypothesis.is_smooth
    for index in range(2):
        disc = hypothesis.discs[index]
        disc.position, disc.velocity = step.position[index], step.velocity[index]
        disc.covariance[0], disc.covariance[1] = noise, noise / duration
        disc.covariance[2] = 2 * noise / duration**2
        disc.cruise_probability = 0.5 * hypothesis.is_smooth
        if disc.is_agent and not hypothesis.has_paper_pushes:
            speed = math.sqrt(compute_dot(disc.velocity, disc.velocity))
            hypothesis.parameters[_MAX_SPEED] = max(hypothesis.parameters[_MAX_SPEED], speed)
        if disc.is_agent and not is_on_tick:
            disc.covariance[2] += hypothesis.parameters[_PUSH] ** 2 / 8


@device_function
def _apply_controls(
    hypothesis: Struct, disc: Struct, velocity: complex, duration: float, remaining: float,
    is_smooth: bool, controls: Array,
) -> None:  # fmt: skip
    """Write each control's velocity, and its covariance `remaining` ticks later."""
    push, max_speed = hypothesis.parameters[_PUSH], hypothesis.parameters[_MAX_SPEED]
    push *= math.sqrt(duration) if is_smooth else 1.0
    elapsed = duration - remaining
    for control in range(0 if disc.is_agent else _COAST, _CONTROL_COUNT):
        xx, xv, vv = disc.covariance[0], disc.covariance[1], disc.covariance[2]
        xx, xv = xx + elapsed * (2 * xv + elapsed * vv), xv + elapsed * vv
        output, result, effect, parameter = controls[control], velocity, 0j, _PUSH
        if control == STOP_ACTION:
            result, xv, vv = 0j, 0.0, 0.0
        elif control != _COAST:
            effect = push * DIRECTIONS[control]
            result = velocity + effect
            speed = math.sqrt(compute_dot(result, result))
            if speed > max_speed and not is_smooth:
                result *= max_speed / speed
                effect, parameter = result, _MAX_SPEED
        vv += _PROCESS_VARIANCE * duration
        if is_smooth:
            change = compute_dot(result - velocity, result - velocity)
            xx += change * duration**2 / 16  # from the unknown time of the push
            vv += (
                change * _SMOOTH_RELATIVE_STD**2
                + disc.is_agent * (_CRUISE_RELATIVE_STD * push) ** 2
            )
        else:
            vv += compute_dot(effect, effect) / hypothesis.information[parameter] / 2
        output.velocity, output.parameter = result, parameter
        output.sensitivity = 0j if is_smooth else effect * remaining
        output.covariance[0] = xx + remaining * (2 * xv + remaining * vv)
        output.covariance[1], output.covariance[2] = xv + remaining * vv, vv


@device_function
def _evaluate_branch(branch: Struct, observed: complex, noise: float) -> None:
    variance, residual = branch.covariance[0] + noise, observed - branch.position
    exponent = compute_dot(residual, residual) / (2 * variance)
    branch.density = math.exp(-exponent) / variance if exponent < 30 else 0.0
    branch.weight = 0.0


@device_function
def _fill_branch(
    branch: Struct, control: Struct, position: complex, velocity: complex, unobstructed: complex,
    duration: float,
) -> None:  # fmt: skip
    """Copy a prediction. Its deviation from `unobstructed` motion is the effect of contacts."""
    deviation, change = position - unobstructed, velocity - control.velocity
    branch.position, branch.velocity, branch.parameter = position, velocity, control.parameter
    squared_deviation = compute_dot(deviation, deviation)
    branch.sensitivity = control.sensitivity if squared_deviation < 1e-9 else 0j
    relative_variance = _CONTACT_RELATIVE_STD**2 + control.covariance[0] / 2
    variance = relative_variance * (squared_deviation / duration**2 + compute_dot(change, change))
    branch.covariance[0] = control.covariance[0] + relative_variance * squared_deviation
    branch.covariance[1] = control.covariance[1]
    branch.covariance[2] = control.covariance[2] + variance


@device_function
def _fill_outlier(
    hypothesis: Struct, step: Struct, index: int, branch_count: int, scratch: Struct
) -> float:
    """Fill the branch for an unpredicted change in a disc's velocity, and return its prior."""
    disc, outlier = hypothesis.discs[index], scratch.branches[index, _OUTLIER]
    coast, speed = scratch.branches[index, branch_count - 1], step.recent_speed[index]
    xx, xy, yy = (
        step.wall_normals[index, 0],
        step.wall_normals[index, 1],
        step.wall_normals[index, 2],
    )
    normal = step.pair_normal
    if normal != 0:
        other = math.sqrt(compute_dot(step.velocity[1 - index], step.velocity[1 - index]))
        speed = max(speed, step.recent_speed[1 - index], other)
        xx, yy = (
            xx + normal.real**2 + _OFF_NORMAL_FRACTION,
            yy + normal.imag**2 + _OFF_NORMAL_FRACTION,
        )
        xy += normal.real * normal.imag
    prior, variance = step.contact_prior, (_OUTLIER_RELATIVE_STD * speed) ** 2
    if xx + yy == 0:
        prior = _AGENT_OUTLIER_PRIOR if disc.is_agent else JUMP_PRIOR
    if disc.is_agent:  # it may push in any direction as well
        variance += hypothesis.parameters[_PUSH] ** 2
        xx, yy = xx + 0.5, yy + 0.5
    elif xx + yy == 0:
        variance, xx, yy = variance + 0.05, 1.0, 1.0
    outlier.weight = 0.0
    outlier.position, outlier.velocity, outlier.sensitivity = coast.position, coast.velocity, 0j
    spread, base = variance * step.duration**2 / 2, coast.covariance[0] + hypothesis.noise_variance
    outlier.covariance[0] = coast.covariance[0] + spread
    outlier.covariance[1] = coast.covariance[1] + variance * step.duration / 2
    outlier.covariance[2] = coast.covariance[2] + variance
    # A contact acts along its normal, so unlike the state's covariance, the density is anisotropic.
    xx, xy, yy = base + spread * xx, spread * xy, base + spread * yy
    residual, determinant = step.position[index] - coast.position, xx * yy - xy * xy
    form = yy * residual.real**2 - 2 * xy * residual.real * residual.imag + xx * residual.imag**2
    outlier.density = prior * math.exp(-form / (2 * determinant)) / math.sqrt(determinant)
    scratch.floors[index] = outlier.density + GLITCH_DENSITY
    return float(prior)


@device_function
def _fill_policies(
    disc: Struct, policies: FloatArray, cruise_rate: float, output: FloatArray, prior: FloatArray
) -> None:
    """Write the probability of each control under each type, and its mean over the types."""
    for control in range(_CONTROL_COUNT):
        output[0, control] = prior[control] = 0.0
    output[0, _COAST], prior[_COAST] = 1.0, disc.type_probabilities[0]
    for kind in range(1, TYPE_COUNT if disc.is_agent else 1):
        coast = cruise_rate + (policies[kind - 1, _COAST] - cruise_rate) * disc.cruise_probability
        for action in range(ACTION_COUNT):
            probability = policies[kind - 1, action]
            probability += REPEAT_RATES[kind - 1] * (disc.last_action[action] - probability)
            output[kind, action] = (1 - coast) * probability
        output[kind, _COAST] = coast
        for control in range(_CONTROL_COUNT):
            prior[control] += output[kind, control] * disc.type_probabilities[kind]


@device_function
def _merge_branches(
    hypothesis: Struct, index: int, observed: complex, branch_count: int, total: float,
    scratch: Struct,
) -> None:  # fmt: skip
    """Update one disc from its weighted branches, and then the noise and the parameters."""
    disc, noise = hypothesis.discs[index], hypothesis.noise_variance
    position = velocity = 0j  # the position is relative to `observed`, to avoid cancellation
    xx = xv = vv = noise_score = noise_information = 0.0
    push_score = push_information = limit_score = limit_information = 0.0
    for branch_index in range(branch_count):
        branch = scratch.branches[index, branch_index]
        weight = branch.weight * (1 / total)
        if weight < 1e-9:
            continue
        covariance, residual = branch.covariance, observed - branch.position
        precision = 1 / (covariance[0] + noise)
        if branch_index == _OUTLIER and branch.density < GLITCH_DENSITY:
            precision = 0.0  # a glitch keeps the prediction
            hypothesis.unexplained_count += weight
        position_gain, velocity_gain = covariance[0] * precision, covariance[1] * precision
        x, v = (position_gain - 1) * residual, branch.velocity + velocity_gain * residual
        position, velocity = position + weight * x, velocity + weight * v
        xx += weight * (covariance[0] * (1 - position_gain) + compute_dot(x, x) / 2)
        xv += weight * (covariance[1] * (1 - position_gain) + compute_dot(x, v) / 2)
        vv += weight * (covariance[2] - velocity_gain * covariance[1] + compute_dot(v, v) / 2)
        if branch_index == _OUTLIER:
            continue
        # The part of the residual's variance that is due to noise, in this and earlier frames.
        fraction = min(4 * noise * precision, 1.0)
        noise_score += weight * fraction * (compute_dot(residual, residual) * precision / 2 - 1)
        noise_information += weight * fraction**2
        score = weight * precision * compute_dot(residual, branch.sensitivity)
        information = weight * precision * compute_dot(branch.sensitivity, branch.sensitivity)
        if branch.parameter == _PUSH:
            push_score, push_information = push_score + score, push_information + information
        else:
            limit_score, limit_information = limit_score + score, limit_information + information
    disc.position, disc.velocity = observed + position, velocity
    disc.covariance[0] = xx - compute_dot(position, position) / 2
    disc.covariance[1] = xv - compute_dot(position, velocity) / 2
    disc.covariance[2] = max(vv - compute_dot(velocity, velocity) / 2, 0.0)
    update_noise(hypothesis, noise_score, noise_information)
    for parameter in range(2):
        hypothesis.information[parameter] += (push_information, limit_information)[parameter]
        change = (push_score, limit_score)[parameter] / hypothesis.information[parameter]
        change = min(max(change, -_MAX_LOG_CHANGE), _MAX_LOG_CHANGE)
        hypothesis.parameters[parameter] *= math.exp(change)
        if parameter == _MAX_SPEED and change > _LIMIT_TOLERANCE:  # only a lower bound is known
            hypothesis.information[parameter] = _UNKNOWN_LIMIT_INFORMATION
    if hypothesis.is_smooth and disc.is_agent:  # it has no limit, so report the highest speed
        speed = math.sqrt(compute_dot(velocity, velocity))
        hypothesis.parameters[_MAX_SPEED] = max(hypothesis.parameters[_MAX_SPEED], speed)


@device_function
def _update_types(
    hypothesis: Struct, acting: float, event_factors: FloatArray, scratch: Struct
) -> None:
    """Update the posteriors over types and over schedules, and the filter's weight.

    The two posteriors are kept independent, which loses little because a schedule is soon known.
    """
    first, second, pairs = hypothesis.discs[0], hypothesis.discs[1], hypothesis.type_pairs
    rows = range(1, TYPE_COUNT) if first.is_agent else range(1)
    columns = range(1, TYPE_COUNT) if second.is_agent else range(1)
    if_coasting, if_acting, evidence = scratch.likelihoods[_COAST, _COAST], 0.0, 0.0
    for row in rows:
        for other in range(_CONTROL_COUNT):
            scratch.partial_sums[other] = 0.0
        for control in range(0 if first.is_agent else _COAST, _CONTROL_COUNT):
            probability = scratch.policies[0, row, control]
            for other in range(_CONTROL_COUNT):
                scratch.partial_sums[other] += probability * scratch.likelihoods[control, other]
        for column in columns:
            likelihood = 0.0
            for other in range(0 if second.is_agent else _COAST, _CONTROL_COUNT):
                likelihood += scratch.partial_sums[other] * scratch.policies[1, column, other]
            if_acting += pairs[row, column] * likelihood
            likelihood = acting * likelihood + (1 - acting) * if_coasting
            pairs[row, column] *= likelihood * event_factors[0, row] * event_factors[1, column]
            evidence += pairs[row, column]
    for kind in range(TYPE_COUNT):
        first.type_probabilities[kind] = second.type_probabilities[kind] = 0.0
    for row in rows:
        for column in columns:
            pairs[row, column] *= 1 / evidence
            first.type_probabilities[row] += pairs[row, column]
            second.type_probabilities[column] += pairs[row, column]
    schedules, total = hypothesis.schedule_probabilities, 0.0
    for schedule in range(_SCHEDULE_COUNT):
        probability = scratch.acting_probabilities[schedule]
        likelihood = probability * if_acting + (1 - probability) * if_coasting
        schedules[schedule] = max(schedules[schedule], _MIN_PROBABILITY) * likelihood
        total += schedules[schedule]
    for schedule in range(_SCHEDULE_COUNT):
        schedules[schedule] *= 1 / total
    hypothesis.log_weight += math.log(evidence)


@device_function
def _compute_acting_probability(
    hypothesis: Struct, step: Struct, scratch: Struct
) -> tuple[float, float, bool]:
    """Write each schedule's probability of an action in this step.

    Returns:
        Their posterior mean, the time from the action to the step's end, and whether to use the
        smooth model, as a discrete filter does if the step holds several ticks.
    """
    duration = step.duration
    tick = math.ceil(step.time - duration - 1e-3)  # the first one in this step
    tick_count = math.ceil(step.time - 1e-3) - tick
    is_smooth = hypothesis.is_smooth or tick_count > 1
    remaining = duration / 2 if is_smooth else min(max(step.time - tick, 0.0), duration)
    acting = 0.0
    for schedule in range(_SCHEDULE_COUNT):
        if is_smooth:
            probability = min(duration / PERIODS[schedule], 1.0)
        else:
            probability = 1.0 * (tick_count == 1 and _IS_ACTING[tick % _CYCLE, schedule])
        scratch.acting_probabilities[schedule] = probability
        acting += probability * hypothesis.schedule_probabilities[schedule]
    return min(acting, 1.0), remaining, is_smooth


@device_function
def _simulate_branches(
    hypothesis: Struct, step: Struct, walls: Array, remaining: float, is_smooth: bool,
    scratch: Struct,
) -> tuple[int, bool]:  # fmt: skip
    """Fill a branch for each pair of controls. Return their end, and whether all were needed."""
    duration, noise = step.duration, hypothesis.noise_variance
    first, second = hypothesis.discs[0], hypothesis.discs[1]
    state = first.position, second.position, first.velocity, second.velocity
    if duration - remaining > 1e-3:
        state = advance_pair(walls, state, duration - remaining, hypothesis.restitution)
    reach = 0.0
    for index in range(2):
        disc, velocity = hypothesis.discs[index], state[2 + index]
        controls = scratch.controls[index]
        _apply_controls(hypothesis, disc, velocity, duration, remaining, is_smooth, controls)
        push = hypothesis.parameters[_PUSH] * math.sqrt(max(duration, 1.0))
        reach += (math.sqrt(compute_dot(velocity, velocity)) + push) * remaining
    # If the discs cannot touch, one simulation for each control serves both of them.
    is_coupled = compute_dot(state[1] - state[0], state[1] - state[0]) < (2 + reach) ** 2
    is_coupled |= not (first.is_agent and second.is_agent)
    rows = range(0 if first.is_agent else _COAST, _CONTROL_COUNT)
    columns = range(0 if second.is_agent else _COAST, _CONTROL_COUNT)
    branch_count = 1
    for row in rows:
        for column in columns if is_coupled else range(row, row + 1):
            pair = scratch.controls[0, row], scratch.controls[1, column]
            pushed = state[0], state[1], pair[0].velocity, pair[1].velocity
            result = advance_pair(walls, pushed, remaining, hypothesis.restitution)
            for index in range(2):
                branch = scratch.branches[index, branch_count]
                unobstructed = pushed[index] + remaining * pushed[2 + index]
                _fill_branch(
                    branch, pair[index], result[index], result[2 + index], unobstructed, duration
                )
                _evaluate_branch(branch, step.position[index], noise)
            branch_count += 1
    return branch_count, is_coupled


@device_function
def _weight_branches(
    hypothesis: Struct, step: Struct, acting: float, branch_count: int, is_coupled: bool,
    scratch: Struct,
) -> float:  # fmt: skip
    """Write the likelihoods, the branches' weights and the controls' posteriors. Return the sum."""
    rows = range(0 if hypothesis.discs[0].is_agent else _COAST, _CONTROL_COUNT)
    columns = range(0 if hypothesis.discs[1].is_agent else _COAST, _CONTROL_COUNT)
    first_inlier = 1 - _fill_outlier(hypothesis, step, 0, branch_count, scratch)
    second_inlier = 1 - _fill_outlier(hypothesis, step, 1, branch_count, scratch)
    total, joint = 0.0, 0
    for control in range(_CONTROL_COUNT):
        scratch.posteriors[0, control] = scratch.posteriors[1, control] = 0.0
    for row in rows:
        for column in columns:
            joint += 1
            own = scratch.branches[0, joint if is_coupled else 1 + row]
            other = scratch.branches[1, joint if is_coupled else 1 + column]
            own_density, other_density = first_inlier * own.density, second_inlier * other.density
            own_total = own_density + scratch.floors[0]
            other_total = other_density + scratch.floors[1]
            scratch.likelihoods[row, column] = own_total * other_total
            probability = acting * scratch.priors[0, row] * scratch.priors[1, column]
            probability += (1 - acting) * (row == _COAST and column == _COAST)
            own.weight += probability * own_density * other_total
            other.weight += probability * other_density * own_total
            scratch.branches[0, _OUTLIER].weight += probability * scratch.floors[0] * other_total
            scratch.branches[1, _OUTLIER].weight += probability * scratch.floors[1] * own_total
            probability *= own_total * other_total
            scratch.posteriors[0, row] += probability
            scratch.posteriors[1, column] += probability
            total += probability
    return total


@device_function
def update_agent_filter(
    hypothesis: Struct, step: Struct, walls: Array, policies: FloatArray,
    event_factors: FloatArray, scratch: Struct,
) -> None:  # fmt: skip
    """Incorporate one step.

    Args:
        hypothesis: An `AGENT_FILTER`.
        step: A `STEP`.
        walls: An array of `WALL`.
        policies: Shape (2, policies, actions + 1). Each disc's action probabilities in this step,
            and then its probability of continuing to cruise.
        event_factors: Shape (2, types). The likelihood of each disc's exit events in this step.
        scratch: An `AGENT_SCRATCH`.
    """
    acting, remaining, is_smooth = _compute_acting_probability(hypothesis, step, scratch)
    cruise_rate = _SMOOTH_CRUISE_RATE if is_smooth else _DISCRETE_CRUISE_RATE
    for index in range(2):
        disc, prior = hypothesis.discs[index], scratch.priors[index]
        _fill_policies(disc, policies[index], cruise_rate, scratch.policies[index], prior)
    branch_count, is_coupled = _simulate_branches(
        hypothesis, step, walls, remaining, is_smooth, scratch
    )
    total = _weight_branches(hypothesis, step, acting, branch_count, is_coupled, scratch)
    for index in range(2):
        _merge_branches(hypothesis, index, step.position[index], branch_count, total, scratch)
        disc, posterior = hypothesis.discs[index], scratch.posteriors[index]
        idle = (1 - acting) * scratch.likelihoods[_COAST, _COAST]
        disc.cruise_probability = (posterior[_COAST] - idle * (1 - disc.cruise_probability)) / total
        last_action = disc.last_action
        for control in range(ACTION_COUNT):
            last_action[control] = (
                last_action[control] * posterior[_COAST] + posterior[control]
            ) / total
    _update_types(hypothesis, acting, event_factors, scratch)
