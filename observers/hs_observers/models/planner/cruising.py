"""Accounts for agents that hold a constant velocity, and therefore resemble objects.

An agent *cruises* by pushing back and forth, which cancels unless the frames coincide with its
ticks. Points and vectors are complex numbers.
"""

import numpy as np

from hs_envs.common import ragged
from hs_envs.common.jit import kernel
from hs_envs.common.typing import Array, FloatArray
from hs_observers.models.planner.exits import ExitField
from hs_observers.models.planner.policies import GOALS, compute_speed_scales
from hs_observers.models.planner.steps import Steps, get_previous

_CRUISE_RATES = (0.75, 0.995)  # for a velocity that is unrelated to the goal, and that serves it
_WINDOW = 8  # steps over which the velocity is averaged
_ALIGNMENT_CONCENTRATION = 3.0
_OBSTRUCTED_ALIGNMENT = 0.7  # of a leaver that touches the other entity, whatever its velocity
_ANY_ALIGNMENT = 0.85  # of an agent whose goal is unknown, whatever its velocity
_RESTING_SPEED = 0.25  # relative to the highest speed so far
_IS_AGENT = np.arange(len(GOALS)) > 0
# By goal pair, the probability in each step that the first, the second or all agents start.
_START_RATES = 0.06 * np.array(
    [*[np.outer(_IS_AGENT, _IS_AGENT)] * 2, _IS_AGENT[:, None] | _IS_AGENT]
)
_START_RATES[2] *= 0.2
_DISCRETE_FACTOR = 0.05  # on cruising, if the other agent's pushes coincide with the frames
_MIN_PROBABILITY = 1e-150


def compute_cruise_rates(exits: ExitField, steps: Steps) -> FloatArray:
    """Return the probability that a cruising agent continues to, in each step.

    The shape is (steps, 2 entities, goals). It is high if the velocity serves the goal.
    """
    records = steps.records
    position, earlier = (get_previous(records, "position", lag) for lag in (1, _WINDOW))
    elapsed = get_previous(records, "time") - get_previous(records, "time", _WINDOW)
    velocity = (position - earlier) / np.maximum(elapsed, 1e-3)[:, None]
    is_resting = np.abs(velocity) < _RESTING_SPEED * compute_speed_scales(steps, velocity)[:, None]

    def compute_alignment(direction: Array) -> FloatArray:
        cosines: FloatArray = (np.sign(velocity) * np.sign(direction).conj()).real
        return np.exp(_ALIGNMENT_CONCENTRATION * (cosines - 1))

    to_other, to_exit = position[:, ::-1] - position, exits.compute_descent_direction(position)
    obstructed = _OBSTRUCTED_ALIGNMENT * (records["pair_normal"] != 0)[:, None]
    approaching = np.maximum(compute_alignment(to_other), is_resting)
    alignments = {
        "none": np.ones(position.shape),
        "leave": np.maximum(compute_alignment(to_exit), obstructed),
        "block": np.maximum(approaching, compute_alignment(to_exit)),
        "wander": np.maximum(approaching, compute_alignment(-to_other)).clip(_ANY_ALIGNMENT),
    }
    rates: FloatArray = np.interp(
        np.stack([alignments[goal] for goal in GOALS], -1), (0, 1), _CRUISE_RATES
    )
    rates[records["age"] < 2] = rates[..., 0] = 1
    return rates


def add_cruising_agents(posteriors: Array, steps: Steps, likelihoods: FloatArray) -> None:
    """Add the hypotheses that an agent began to cruise at some step, and still does.

    From that step on they predict the same motion as the hypothesis in which it is an object, so
    they need no filter. Without them, a long rest would outweigh any earlier evidence of agency.

    Args:
        posteriors: A `POSTERIOR` for each step. Its `goal_pairs` are updated in place.
        steps: The steps.
        likelihoods: Shape (steps, 2 entities, goals). That of cruising in each step, by goal.
    """
    pairs, is_first = posteriors["goal_pairs"], ragged.compute_local_indices(steps.counts) == 0
    smooth = posteriors["smooth_probability"]
    # The probabilities in which the first, the second, and both entities are objects.
    bases = np.stack(np.broadcast_arrays(pairs[:, :1], pairs[..., :1], pairs[:, :1, :1]), axis=1)
    first, second = likelihoods[:, 0, :, None], likelihoods[:, 1, None, :]
    factors = np.stack(np.broadcast_arrays(first, second, first * second), axis=1)
    factors[is_first] = 0
    bases = np.broadcast_to(bases, factors.shape)
    sources = _START_RATES * pairs[:, None] / np.maximum(bases, _MIN_PROBABILITY)
    ratios = np.zeros(factors.shape)
    _accumulate_ratios(*(a.reshape(len(a), _START_RATES.size) for a in (sources, factors, ratios)))
    ratios[:, :2] *= np.maximum(smooth, _DISCRETE_FACTOR)[:, None, None, None]
    pairs += (ratios * bases).sum(axis=1)
    pairs /= pairs.sum(axis=(1, 2), keepdims=True)


@kernel
def _accumulate_ratios(sources: FloatArray, factors: FloatArray, ratios: FloatArray) -> None:
    for step in range(1, len(ratios)):
        for index in range(ratios.shape[1]):
            ratio = ratios[step - 1, index] + sources[step - 1, index]
            ratios[step, index] = min(ratio * factors[step, index], 1 / _MIN_PROBABILITY)
