"""Adapts a Stable-Baselines3 model to a seeded policy that leaves global generators untouched."""

from typing import Any

import numpy as np

from hs_envs.backends.cpu import Device
from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array, SeedArray
from hs_envs.kernel.layout import ACTION_COUNT
from hs_envs.kernel.rng import splitmix64
from hs_envs.policies.actions import validate_policy_output
from hs_envs.policies.builtin import SeededPolicy
from hs_envs.policies.egocentric_settings import EgocentricSettings
from hs_envs.policies.protocols import Observations, get_policy_name


def is_sb3_model(source: object) -> bool:
    """Return whether `source` has Stable-Baselines3's `predict` and `observation_space`."""
    return hasattr(source, "predict") and hasattr(source, "observation_space")


class ModelPolicy(SeededPolicy):
    """A model with Stable-Baselines3's `predict`, whose actions follow from the episode's seed.

    It gets egocentric observations if it takes their default size, unless that is `state_size`.
    """

    def __init__(self, model: Any, name: str | None, state_size: int | None = None) -> None:
        super().__init__()
        self._model, self.name = model, name or get_policy_name(model)
        if len(shape := model.observation_space.shape) == 3:
            self.observation, self.image_size = "pixels", shape[1:] if shape[0] == 3 else shape[:2]
        elif len(shape) == 1:
            self.observation_size = shape[0]
            if shape[0] == EgocentricSettings().size != state_size:
                self.observation = "egocentric"
        self.action_count = int(getattr(getattr(model, "action_space", None), "n", ACTION_COUNT))
        self._dtype = np.uint8 if len(shape) == 3 else np.float32
        # A model need not have an action_space, so one prediction determines the action type.
        observations, seeds = np.zeros((1, *shape), self._dtype), np.zeros(1, np.uint64)
        self.continuous = np.ndim(_sample_actions(model, observations, seeds, seeds)) == 2

    def act(
        self, observations: Observations, seeds: SeedArray, ticks: Array, out: Array, device: Device
    ) -> None:
        observations = observations.astype(self._dtype, copy=False)
        actions = _sample_actions(self._model, *map(device.to_host, (observations, seeds, ticks)))
        out[:] = validate_policy_output(actions, len(out), self.name, device, self.action_count)


def _sample_actions(model: Any, observations: Observations, seeds: SeedArray, ticks: Array) -> Any:
    """Sample as `model.predict` does, with random numbers that depend on `seeds` and `ticks` only.

    Args:
        model: A Stable-Baselines3 algorithm or policy. Any other model's `predict` is called as is.
        observations: Shape (worlds, ...).
        seeds: Shape (worlds,): the agent's seed in each world's episode.
        ticks: Shape (worlds,): the step count of each episode.

    Returns:
        Actions of shape (worlds,), or continuous actions of shape (worlds, 2).

    Raises:
        InputError: If the model is recurrent.
    """
    policy = getattr(model, "policy", model)
    action_dist = getattr(getattr(policy, "actor", policy), "action_dist", None)
    exploration_rate = getattr(model, "exploration_rate", None)
    if action_dist is None and exploration_rate is None:
        return _predict_actions(model, observations)

    # This draws no random numbers, and leaves the batch's distribution in `action_dist`.
    greedy_actions = _predict_actions(model, observations, deterministic=True)
    bits = splitmix64(splitmix64(seeds, ticks), np.arange(2)[:, None])
    first, second = (bits >> np.uint64(11)) * 2.0**-53  # uniform in [0, 1)
    if action_dist is None:  # DQN is epsilon-greedy
        random_actions = (second * model.action_space.n).astype(int)
        return np.where(first < exploration_rate, random_actions, greedy_actions)
    distribution = action_dist.distribution
    if greedy_actions.ndim == 1:
        cumulative = distribution.probs.numpy(force=True).cumsum(axis=1, dtype=np.float64)
        return (cumulative <= first[:, None] * cumulative[:, -1:]).sum(axis=1)
    # The Box-Muller transform gives two independent standard normal values.
    angle = 2 * np.pi * second
    noise = (np.sqrt(-2 * np.log1p(-first)) * [np.cos(angle), np.sin(angle)]).T
    actions = distribution.mean.numpy(force=True) + distribution.stddev.numpy(force=True) * noise
    if policy.squash_output:
        return policy.unscale_action(np.tanh(actions))
    return np.clip(actions, policy.action_space.low, policy.action_space.high)


def _predict_actions(model: Any, observations: Observations, **keywords: bool) -> Any:
    actions, hidden_state = model.predict(observations, **keywords)
    if hidden_state is not None:
        raise InputError(
            f"The model {type(model).__name__} is recurrent; wrap it in a policy that stores its"
            " hidden state and has reset(seeds, restarted)."
        )
    return actions
