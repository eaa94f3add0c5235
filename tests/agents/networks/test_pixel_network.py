"""The recurrent state of the pixel network."""

import numpy as np
import torch
from numpy.testing import assert_allclose

from hs_agents.networks.pixel_network import PixelNetwork
from hs_envs.backends.cpu import SINGLE_THREAD


def test_lstm_state_resets_at_episode_start_and_persists_across_rollouts():
    network = PixelNetwork().requires_grad_(False)
    images = np.random.default_rng(0).integers(256, size=(6, 2, 86, 86, 3), dtype=np.uint8)
    images[3:, 1] = images[:3, 0]
    starts = np.zeros((6, 2), bool)
    starts[0] = starts[3, 1] = True
    seeds, ticks, actions = np.zeros(2, np.uint64), np.zeros(2, np.int64), np.zeros(2, np.int64)
    sampler = network.make_sampler(2, 5, SINGLE_THREAD)
    values = network.unroll(torch.tensor(images), torch.tensor(starts)).values.view(5, 2)
    assert_allclose(values[3:, 1], values[:2, 0], atol=1e-6)

    for step in range(2):
        sampler(images[step], starts[step], seeds, ticks, actions)
    network.make_sampler(2, 3, SINGLE_THREAD)
    outputs = network.unroll(torch.tensor(images[2:]), torch.tensor(starts[2:]))
    assert_allclose(outputs.values.view(3, 2), values[2:], atol=1e-6)
