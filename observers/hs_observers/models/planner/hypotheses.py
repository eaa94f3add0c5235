"""The planner's hypotheses about two entities, as the initial states and priors of its filters.

Lengths are in disc radii, and time is in ticks. A filter refines its initial parameters.
"""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from hs_envs.common.typing import Array, FloatArray
from hs_envs.kernel.layout import ACTION_COUNT
from hs_envs.scenarios.builtin import SCENARIOS
from hs_envs.scenarios.scenario import TICK
from hs_observers.models.planner.agent_filter import AGENT_FILTER, PERIODS, PHASES
from hs_observers.models.planner.object_filter import DRAG, LOG_FREQUENCY, OBJECT_FILTER
from hs_observers.models.planner.policies import GOALS, TYPE_GOALS

_CLASS_PRIOR = 1 / 3
_NOISE_INFORMATION = 3.0  # the prior precision of the logarithm of the noise variance
MAX_NOISE_FACTOR = 2.0  # the highest estimate of the noise, relative to its highest initial value

# Prior weight, restitution, a spring's period, its damping ratio, `link_variance`, and drag.
_FREE = ((4, 1, 0, 0, 0, 0),)
_DISSIPATIVE = ((0.3, 0, 0, 0, 0, 0.01), (0.1, 0.5, 0, 0, 0, 0), (0.5, 1, 0, 0, 0, 0.03))
_LINKED = (
    (0.5, 1, 0, 0, 0.01, 0),  # any force along the line between them, such as a slack rope's
    *((1, 1, period, 0, 0, 0) for period in (120, 40, 14)),
    *((1, 1, period, 0.7, 0, 0) for period in (7.5, 3, 1.2)),
)
OBJECT_HYPOTHESES = {
    "any": _FREE + _DISSIPATIVE + _LINKED,
    "elastic": _FREE + _LINKED,
    "free": _FREE,
}
"""The hypotheses of two objects, by the value of `Planner.objects`."""
_LOG_FREQUENCY_STD = 0.4

# Prior weight, push strength, speed limit, and the standard deviation of their logarithms. An
# unknown limit starts low, because only a limit that is exceeded can be corrected.
_PAPER = SCENARIOS["leave_block"]
_DISCRETE_HYPOTHESES = (
    (0.3, _PAPER.push * TICK, _PAPER.max_speed * TICK, 0.02),
    *((0.02, push, 2 * push, 0.35) for push in (0.12, 0.33, 1.1)),
)
_SMOOTH_PUSHES, _SMOOTH_PRIOR = (0.03, 0.09, 0.25, 0.65, 1.6), 0.64
_ELASTIC_PRIOR = 0.1  # that a scene with a smooth agent and an object is elastic
_ELASTIC_PUSHES = (0.25, 0.65)  # a weaker agent in an elastic scene resembles a linked object
_ALIGNED_PRIOR = 0.9  # that a clip starts at a tick at which agents act
_SMOOTH_RATE_PRIOR = {1: 0.6, 2: 0.15, 5: 0.15, 10: 0.05, 15: 0.05}  # by period

# The prior weights of both entities' goals, indexed by `GOALS`. Most is on the paper's pairs.
_GOAL_PAIR_WEIGHTS = np.array(
    [
        [0, 0.3, 0.6, 0.1],
        [0.3, 0.02, 0.945, 0.005],
        [0.6, 0.945, 0.02, 0.005],
        [0.1, 0.005, 0.005, 0.05],
    ]
)
_AGENT_ROLES = {(True, True): 1.0, (True, False): 0.5, (False, True): 0.5}  # prior in the class


def build_object_filters(noise_levels: Sequence[float], objects: str) -> Array:
    """Return an `OBJECT_FILTER` for each hypothesis of two objects at each initial noise level."""
    rows = OBJECT_HYPOTHESES[objects]
    filters = np.zeros(len(rows), OBJECT_FILTER)
    weights, restitution, period, damping, link_variance, drag = np.transpose(rows)
    filters["log_weight"] = np.log(_CLASS_PRIOR * weights / weights.sum())
    filters["restitution"], filters["has_spring"] = restitution, period > 0
    filters["damping"], filters["link_variance"] = damping, link_variance
    filters["mean"][period > 0, LOG_FREQUENCY] = np.log(2 * np.pi / period[period > 0])
    filters["covariance"][period > 0, LOG_FREQUENCY, LOG_FREQUENCY] = _LOG_FREQUENCY_STD**2
    filters["mean"][:, DRAG], filters["covariance"][:, DRAG, DRAG] = drag, drag**2
    return _repeat_for_noise(filters, noise_levels)


def build_agent_filters(noise_levels: Sequence[float], has_door: bool) -> Array:
    """Return an `AGENT_FILTER` for each hypothesis with an agent at each initial noise level."""
    rows = []
    for roles, role_prior in _AGENT_ROLES.items():
        for weight, push, max_speed, log_std in _DISCRETE_HYPOTHESES:
            row = _build_agent_filter(roles, role_prior * weight, False, has_door)
            row["parameters"], row["information"] = (push, max_speed), log_std**-2
            row["has_paper_pushes"] = push == _PAPER.push * TICK
            rows.append(row)
        restitutions = {0: 1.0} if all(roles) else {0: 1 - _ELASTIC_PRIOR, 1: _ELASTIC_PRIOR}
        for push, (restitution, weight) in product(_SMOOTH_PUSHES, restitutions.items()):
            if restitution and push not in _ELASTIC_PUSHES:
                continue
            prior = role_prior * weight * _SMOOTH_PRIOR / len(_SMOOTH_PUSHES)
            row = _build_agent_filter(roles, prior, True, has_door)
            row["parameters"], row["information"], row["restitution"] = (push, 0), 1, restitution
            rows.append(row)
    filters = np.concat(rows)
    agent_counts, weights = filters["discs"]["is_agent"].sum(axis=1), np.exp(filters["log_weight"])
    filters["log_weight"] += np.log(_CLASS_PRIOR / np.bincount(agent_counts, weights)[agent_counts])
    return _repeat_for_noise(filters, noise_levels)


def _build_agent_filter(
    roles: tuple[bool, bool], prior: float, is_smooth: bool, has_door: bool
) -> Array:
    """Return one filter, without its parameters. `prior` is its weight within its class."""
    row, types = np.zeros(1, AGENT_FILTER), _compute_type_prior(roles, has_door)
    row["log_weight"], row["is_smooth"] = math.log(prior), is_smooth
    row["discs"]["is_agent"], row["discs"]["last_action"] = roles, 1 / ACTION_COUNT
    row["discs"]["type_probabilities"] = types.sum(axis=1), types.sum(axis=0)
    if is_smooth:
        schedules = (PHASES == 0) * np.array([_SMOOTH_RATE_PRIOR[period] for period in PERIODS])
    else:
        schedules = _ALIGNED_PRIOR * (PHASES == 0) + (1 - _ALIGNED_PRIOR) / PERIODS
    row["schedule_probabilities"], row["type_pairs"] = schedules / schedules.sum(), types
    return row


def _compute_type_prior(roles: tuple[bool, bool], has_door: bool) -> FloatArray:
    """Return the prior of both entities' types, given which of them are agents."""
    is_possible = has_door | ~np.isin(np.take(GOALS, TYPE_GOALS), ["leave", "block"])
    weights = is_possible / np.bincount(TYPE_GOALS)[TYPE_GOALS]
    first, second = (weights * ((TYPE_GOALS > 0) == is_agent) for is_agent in roles)
    prior: FloatArray = _GOAL_PAIR_WEIGHTS[TYPE_GOALS][:, TYPE_GOALS] * np.outer(first, second)
    return prior / float(prior.sum())


def _repeat_for_noise(filters: Array, noise_levels: Sequence[float]) -> Array:
    repeated = filters.repeat(len(noise_levels))
    repeated["log_weight"] -= math.log(len(noise_levels))
    repeated["noise_variance"] = np.tile(np.square(noise_levels), len(filters))
    repeated["noise_information"] = _NOISE_INFORMATION
    repeated["max_noise_variance"] = (MAX_NOISE_FACTOR * max(noise_levels)) ** 2
    return repeated
