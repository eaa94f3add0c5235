"""The planner's model of each goal: a softmax policy over the value of each action.

The value of a push is its component along a few directions, such as toward the exit, with weights
that depend on the situation. No feature depends on the room's orientation or on the time scale.
`benchmarks/planner_policies.py` fits the weights. Points and vectors are complex numbers.
"""

import json
from pathlib import Path

import numpy as np
from scipy.special import softmax

from hs_envs.common.typing import Array, FloatArray
from hs_envs.kernel.layout import ACTION_COUNT, STOP_ACTION
from hs_observers.models.planner.exits import ExitField
from hs_observers.models.planner.steps import Steps, accumulate_maxima, get_previous

GOALS = ("none", "leave", "block", "wander")
"""An object's goal is `none`. `wander` stands for any goal other than the two before it."""
DIRECTIONS = np.exp(2j * np.pi * np.arange(STOP_ACTION) / STOP_ACTION)
LAPSE_RATE = 0.05  # the probability of a uniformly random action
POLICY_FILE = Path(__file__).with_name("policies.json")

# An entity has one *type* throughout a clip. Type 0 is an object, and the others are policies.
_POLICIES = json.loads(POLICY_FILE.read_text())
TYPE_COUNT = 1 + len(_POLICIES)
TYPE_GOALS = np.array([0, *(GOALS.index(policy["goal"]) for policy in _POLICIES)])
REPEAT_RATES = np.array([policy["repeat_rate"] for policy in _POLICIES])
"""Each policy's probability of repeating its last action, whatever the values are."""
_WEIGHTS = np.array([policy["weights"] for policy in _POLICIES])

_BLOCKING_DISTANCE = 2.2  # from the target to the point at which a blocker obstructs its path
_MIN_SPEED_SCALE = 0.05  # radii per tick


def compute_features(exits: ExitField, steps: Steps) -> tuple[FloatArray, FloatArray]:
    """Describe each entity's situation at the start of each step.

    Returns:
        The contexts, of shape (steps, 2 entities, contexts), and the features of each action, of
        shape (steps, 2 entities, actions, features). A policy has a weight for each product.
    """
    position, velocity = (get_previous(steps.records, name) for name in ("position", "velocity"))
    change = velocity - get_previous(steps.records, "velocity", 2)
    change[steps.records["age"] < 3] = 0
    scales = compute_speed_scales(steps, velocity)[:, None]
    velocity, change = velocity / scales, _limit_length(4 * change / scales, 1)
    exit_distance, doorway = exits.find_nearest_exit(position)
    to_exit, to_other = exits.compute_descent_direction(position), position[:, ::-1] - position
    to_doorway = doorway - position
    obstruction = position + _limit_length(to_doorway, _BLOCKING_DISTANCE)
    vectors = [
        to_exit,
        to_exit[:, ::-1],
        np.sign(to_other),
        velocity,
        velocity[:, ::-1],
        change,
        np.sign(velocity),
        _limit_length(to_doorway / 3, 1),
        _limit_length((obstruction[:, ::-1] - position) / 3, 1),
        to_exit * (velocity * to_exit.conj()).real,
        np.sign(to_other) * ((velocity - velocity[:, ::-1]) * np.sign(to_other).conj()).real,
    ]
    contexts = [
        np.ones(position.shape),
        np.tanh((exit_distance[:, ::-1] - exit_distance) / 2),
        np.exp(-np.maximum(np.abs(to_other) - 2, 0) / 3),
        np.exp(-np.maximum(exit_distance, 0) / 4),
    ]
    stop_features = [
        np.ones(position.shape),
        np.abs(velocity),
        np.exp(-5 * np.abs(velocity)),
        *((velocity * vector.conj()).real for vector in (to_exit, np.sign(to_other))),
    ]
    features = np.zeros((*position.shape, ACTION_COUNT, len(vectors) + len(stop_features)))
    pushes = np.stack(vectors, axis=-1)[..., None, :] * DIRECTIONS.conj()[:, None]
    features[..., :STOP_ACTION, : len(vectors)] = pushes.real
    features[..., STOP_ACTION, len(vectors) :] = np.stack(stop_features, axis=-1)
    return np.stack(contexts, axis=-1), features


def compute_action_probabilities(exits: ExitField, steps: Steps) -> FloatArray:
    """Return the probability of each action, of shape (steps, 2 entities, policies, actions)."""
    contexts, features = compute_features(exits, steps)
    weights = np.einsum("sec,pcf->sepf", contexts, _WEIGHTS)
    probabilities: FloatArray = softmax(weights @ features.mT, axis=-1)
    return (1 - LAPSE_RATE) * probabilities + LAPSE_RATE / ACTION_COUNT


def _limit_length(vectors: Array, max_length: float) -> Array:
    limited: Array = vectors * (max_length / np.maximum(np.abs(vectors), max_length))
    return limited


def compute_speed_scales(steps: Steps, velocity: Array) -> FloatArray:
    """Return the highest speed of either entity in the clip so far, of shape (steps,)."""
    return accumulate_maxima(steps, np.maximum(np.abs(velocity).max(axis=1), _MIN_SPEED_SCALE))
