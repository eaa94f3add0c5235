"""The cached forward pass and the compiled inference, against ordinary torch."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hs_agents import Agent, zoo
from hs_agents.networks.base import copy_to_arrays
from hs_agents.networks.mlp import ActorCritic
from hs_envs.backends.cpu import SINGLE_THREAD


def test_asynchronous_device_samples_same_actions_and_outputs(monkeypatch):
    observations = np.random.default_rng(0).normal(size=(2, 150, 10)).astype(np.float32)
    seeds, ticks, results = np.arange(150, dtype=np.uint64), np.zeros(150, np.int64), []
    for is_asynchronous in False, True:
        monkeypatch.setattr(SINGLE_THREAD, "is_asynchronous", is_asynchronous)
        network, actions = ActorCritic.from_agent(zoo.leaver_v0), np.full(150, -1)
        network.make_sampler(150, 1, SINGLE_THREAD)(observations[0], None, seeds, ticks, actions)
        results.append([actions, *network.unroll(torch.tensor(observations), None)[:3]])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("is_copied", [False, True])
@pytest.mark.parametrize("hidden", [(), (7,), (64, 64), (5, 18, 3)])
def test_cached_forward_matches_torch_outputs_and_gradients(monkeypatch, hidden, is_copied):
    if is_copied:  # as on a device that can't share an array's memory
        monkeypatch.setattr("hs_agents.networks.mlp.to_tensor", lambda a, _: torch.tensor(a))
    network, zeros = ActorCritic(10, hidden), np.zeros(150, np.int64)
    observations = np.random.default_rng(0).normal(size=(4, 150, 10)).astype(np.float32)
    sampler = network.make_sampler(150, 3, SINGLE_THREAD)
    for batch in observations[:3]:
        sampler(batch, None, zeros.astype(np.uint64), zeros, zeros.copy())
    cached = network.unroll(torch.tensor(observations), None)[:2]
    expected = network(torch.tensor(observations[:3]).flatten(0, 1))
    torch.testing.assert_close(cached[0], expected[0])
    results = []
    for logits, values in cached, expected:
        loss = (logits.sin() * values).sum() + values.exp().sum()
        results.append([logits, values, *torch.autograd.grad(loss, list(network.parameters()))])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@given(st.integers(1, 14), st.lists(st.integers(1, 70), max_size=3), st.integers(0, 99))
def test_agent_samples_from_softmax_of_torch_network(feature_count, hidden, seed):
    network = ActorCritic(feature_count, hidden, seed).requires_grad_(False)
    rng = np.random.default_rng(seed)
    for weight, bias in network.layers:
        bias[:] = rng.normal(size=bias.shape)
        weight += rng.normal(size=weight.shape) / 5
    observation = rng.normal(size=(1, feature_count)).astype(np.float32)
    expected = network(torch.from_numpy(observation))[0].softmax(0)[:, 0].numpy()
    agent = Agent(copy_to_arrays(network.state_dict()), {"role": "any"})
    actions = agent(observation.repeat(20_000, axis=0))
    assert np.bincount(actions, minlength=9) / 20_000 == pytest.approx(expected, abs=0.015)
