"""A2C's returns and loss, and learning in small tasks with known solutions."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from hs_agents.algorithms.a2c import Learner, TrainingLoop, compute_loss, compute_returns
from hs_agents.algorithms.settings import Settings
from hs_agents.networks.base import NetworkOutputs
from hs_agents.networks.mlp import ActorCritic
from hs_agents.networks.pixel_network import PixelNetwork

REWARDS = np.array([[0, 0], [1, 0], [0, -1]], np.float32)
DONES = np.array([[0, 0], [1, 0], [0, 1]], bool)
VALUES = np.array([[9, 9], [2, 4], [9, 2], [8, 9]], np.float32)


def test_returns_stop_at_episode_end_and_bootstrap_at_last_step():
    returns = compute_returns(REWARDS, DONES, VALUES, discount=0.5, gae_lambda=1)
    assert_allclose(returns, [[0.5, -0.25], [1, -0.5], [4, -1]])


def test_zero_gae_lambda_gives_one_step_returns():
    returns = compute_returns(REWARDS, DONES, VALUES, discount=0.5, gae_lambda=0)
    assert_allclose(returns, [[1, 2], [1, 1], [4, -1]])


def test_loss_gradients_match_equations_1_and_2():
    logits, values = torch.zeros(9, 2, requires_grad=True), torch.zeros(2, requires_grad=True)
    returns, acting = torch.tensor([1.0, -1.0]), torch.tensor([1.0, 0.0])
    outputs = NetworkOutputs(logits, values, last_values=None)
    compute_loss(outputs, torch.tensor([3, 4]), returns, acting, 0, 1).backward()
    assert_allclose(logits.grad[:, 0], 1 / 9 - np.eye(9)[3], rtol=0.011)
    assert not logits.grad[:, 1].any()
    assert_allclose(values.grad, [-1, 1])


class ActionSequenceTask:
    """The reward is 1 for three specific actions in order. Any other action ends the episode."""

    SEQUENCE = np.array([5, 0, 7])

    def __init__(self, size):
        self.indices, self.acting, self.batches = np.zeros(size, int), np.ones(size, bool), [self]

    @property
    def observations(self):
        return np.eye(3, dtype=np.float32)[self.indices]

    def step(self, actions):
        is_correct = actions[0] == self.SEQUENCE[self.indices]
        is_solved = is_correct & (self.indices == 2)
        self.indices = np.where(is_correct & ~is_solved, self.indices + 1, 0)
        self.rewards, self.dones = is_solved.astype(np.float32), self.indices == 0


def test_a2c_learns_action_sequence_and_discounted_values():
    network, task = ActorCritic(3), ActionSequenceTask(64)
    settings = Settings(entropy_bonus=(0.05, 0))
    loop = TrainingLoop([Learner(network)], task, settings)
    *_, (metrics,) = loop.run_updates(np.linspace(0, 1, 400), seed=0)
    logits, values = network(torch.eye(3))
    assert logits.argmax(0).tolist() == [5, 0, 7]
    assert values.tolist() == pytest.approx([0.95**2, 0.95, 1], abs=0.02)
    assert metrics.total_reward / metrics.episode_count > 0.98


class RecallTask:
    """Shows a black or white image, and then a grey one at which the action must recall it."""

    def __init__(self, size):
        self.rng, self.acting, self.batches = np.random.default_rng(0), np.ones(size, bool), [self]
        self.cues, self.is_query = self.rng.integers(2, size=size), np.arange(size) % 2 == 1

    @property
    def observations(self):
        intensities = np.where(self.is_query, 200, 255 * self.cues).astype(np.uint8)
        return np.tile(intensities[:, None, None, None], (1, 86, 86, 3))

    def step(self, actions):
        self.rewards = (self.is_query & (actions[0] % 2 == self.cues)).astype(np.float32)
        self.dones, self.is_query = self.is_query, ~self.is_query
        self.cues = np.where(self.dones, self.rng.integers(2, size=len(self.cues)), self.cues)


def test_pixel_network_learns_recall_across_rollouts():
    settings = Settings(horizon=3, learning_rate=(5e-4, 2e-4), entropy_bonus=0.01)
    loop = TrainingLoop([Learner(PixelNetwork())], RecallTask(12), settings)
    metrics = list(loop.run_updates(np.linspace(0, 1, 100), seed=0))
    episode_count, total_reward, _ = np.sum(metrics[-15:], axis=0)[0]
    assert total_reward / episode_count > 0.9
