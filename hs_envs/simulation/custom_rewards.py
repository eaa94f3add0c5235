"""Calls the goal and reward functions that a user has written, and validates their results."""

import numpy as np

from hs_envs.common.typing import BoolArray, Float32Array
from hs_envs.common.validation import make_value_error
from hs_envs.scenarios.entity import Batch, Entity, GoalFunction


def has_custom_reward(entity: Entity) -> bool:
    """Return whether the entity has a goal function or a reward function."""
    return callable(entity.goal) or entity.reward is not None


def evaluate_custom_rewards(entity: Entity, batch: Batch) -> tuple[Float32Array, BoolArray]:
    """Return `batch.rewards` plus the functions' rewards, and the episodes that they end."""
    terminated = np.zeros(len(batch.ticks), bool)
    for kind, function in ("goal", entity.goal), ("reward", entity.reward):
        if callable(function):
            # Copied, so that a function that edits it in place does not change the total.
            rewards, flags = _call_function(
                kind, function, batch._replace(rewards=batch.rewards.copy())
            )
            batch, terminated = batch._replace(rewards=batch.rewards + rewards), terminated | flags
    return batch.rewards, terminated


def _call_function(
    kind: str, function: GoalFunction, batch: Batch
) -> tuple[Float32Array, BoolArray]:
    shape, result = batch.ticks.shape, function(batch)
    try:
        values, flags = result if isinstance(result, tuple) else (result, np.zeros(shape, bool))
        rewards, flags = np.asarray(values, np.float32), np.asarray(flags)
        has_shape = rewards.shape == flags.shape == shape
        if has_shape and flags.dtype == bool and np.isfinite(rewards).all():
            return rewards, flags
    except (TypeError, ValueError):
        pass
    expected = f"finite rewards of shape {shape}, or a tuple of them and as many booleans"
    name = getattr(function, "__name__", function)
    raise make_value_error(f"The result of the {kind} {name}", expected, result)
