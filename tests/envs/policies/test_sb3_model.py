"""Stable-Baselines3 models as opponents."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ks_2samp
from stable_baselines3 import DQN, PPO, SAC, TD3

import hs_envs

LEAVE = "HeiderSimmel/Leave-v0"
STOP = 8
MODELS = {
    "ppo": (PPO, {}, {}),
    "ppo_pixels": (PPO, {"observation": "pixels", "image_size": 36}, {}),
    "ppo_continuous": (PPO, {"continuous": True}, {}),
    "ppo_sde": (PPO, {"continuous": True}, {"use_sde": True}),
    "dqn": (DQN, {}, {"buffer_size": 1}),
    "sac": (SAC, {"continuous": True}, {"buffer_size": 1}),
    "td3": (TD3, {"continuous": True}, {"buffer_size": 1}),
}


def create_model(name):
    algorithm, env_keywords, keywords = MODELS[name]
    policy = "CnnPolicy" if "observation" in env_keywords else "MlpPolicy"
    env = gym.make("HeiderSimmel/Block-v0", **env_keywords)
    model = algorithm(policy, env, seed=0, device="cpu", **keywords)
    if algorithm is DQN:
        model.exploration_rate = 0.4
    if algorithm is PPO:  # the initial distribution is symmetric, which would hide errors
        bias = model.policy.action_net.bias.data
        bias[:] = torch.linspace(-0.5, 1, len(bias))
    return model


def get_global_rng_states():
    return torch.get_rng_state().tolist(), pickle.dumps(np.random.get_state())  # noqa: NPY002


def get_opponent_actions(env, seed):
    """Return (steps, ..., 2). A continuous learner makes infos report vectors for any opponent."""
    env.reset(seed=seed)
    action = np.zeros(env.action_space.shape)
    return np.array([env.step(action)[4]["opponent_action"] for _ in range(6)])


@pytest.mark.parametrize("name", MODELS)
def test_actions_depend_only_on_the_episode_seed(name):
    keywords = {"opponent": hs_envs.load_policy(create_model(name)), "continuous": True}
    env, envs = gym.make(LEAVE, **keywords), gym.make_vec(LEAVE, 3, **keywords)
    expected = get_opponent_actions(env, 1)
    torch.manual_seed(99)
    global_states = get_global_rng_states()
    assert_array_equal(get_opponent_actions(env, 1), expected)
    batch_actions = get_opponent_actions(envs, [5, 1, 6])
    assert_allclose(batch_actions[:, 1], expected, atol=1e-4)
    assert not np.allclose(batch_actions[:, 0], expected)
    assert get_global_rng_states() == global_states


@pytest.mark.parametrize("name", ["ppo", "ppo_continuous", "sac"])
def test_action_distribution_matches_predict(name):
    model = create_model(name)
    observations = np.full((4000, 10), 0.3, np.float32)
    policy = hs_envs.load_policy(model)
    expected = model.predict(observations)[0].reshape(4000, -1)
    if expected.shape[1] == 2:  # a push is at most 1 long
        expected /= np.maximum(np.linalg.norm(expected, axis=1, keepdims=True), 1)
    first, second = (policy(observations).reshape(4000, -1) for _ in range(2))
    for column in range(expected.shape[1]):
        samples = (actions[:, column].astype(float).round(4) for actions in (first, expected))
        assert ks_2samp(*samples, method="asymp").statistic < 0.04
    correlations = np.corrcoef(np.hstack([first, second]).T)
    assert_allclose(correlations[: first.shape[1], first.shape[1] :], 0, atol=0.06)


def test_dqn_explores_at_its_exploration_rate():
    model, observations = create_model("dqn"), np.zeros((9000, 10), np.float32)
    expected = np.full(9, 0.4 / 9)
    expected[model.predict(observations[0], deterministic=True)[0]] += 0.6
    actions = hs_envs.load_policy(model)(observations)
    assert_allclose(np.bincount(actions) / 9000, expected, atol=0.015)


def test_model_in_a_pool_resumes_from_a_state_and_in_a_copy():
    worlds = hs_envs.Worlds(
        "leave_block", 20, policies={"blocker": [create_model("ppo"), "random"]}
    )
    worlds.reset(seed=0)
    actions = np.full((1, 20), STOP)
    worlds.step(actions)
    state, duplicate = worlds.get_state(), copy.deepcopy(worlds)
    expected = worlds.step(actions).observations
    worlds.set_state(state)
    assert_array_equal(worlds.step(actions).observations, expected)
    assert_array_equal(duplicate.step(actions).observations, expected)


def test_model_of_another_scenario_is_rejected():
    with pytest.raises(hs_envs.InputError, match=r"shape \(10,\)"):
        gym.make("HeiderSimmel/Help-v0", opponent=create_model("ppo"))
