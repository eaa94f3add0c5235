"""The native `VecEnv`, against Stable-Baselines3's `DummyVecEnv`."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from numpy.testing import assert_array_equal
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from hs_agents.sb3 import VecEnv
from hs_envs import InputError

LEAVE = "HeiderSimmel/Leave-v0"


@pytest.mark.filterwarnings("ignore:.*render_mode")
@pytest.mark.parametrize("name", ["HeiderSimmel/Block-v0", "HeiderSimmel/BlockObject-v0"])
def test_steps_match_dummy_vec_env(name):
    native, reference = VecEnv(name, 5, seed=7), make_vec_env(name, 5, seed=7)
    assert_array_equal(native.reset(), reference.reset())
    truncation_flags = set()
    for actions in np.random.default_rng(0).integers(9, size=(200, 5)):
        *results, infos = native.step(actions)
        *expected, expected_infos = reference.step(actions)
        assert data_equivalence(results, expected, exact=True)
        for info, expected_info in zip(infos, expected_infos, strict=True):
            if "episode" in expected_info:
                del info["episode"]["t"], expected_info["episode"]["t"]
                truncation_flags.add(info["TimeLimit.truncated"])
            assert data_equivalence(info, expected_info, exact=True)
    assert False in truncation_flags


def test_ppo_trains_on_stacked_pixels_and_on_continuous_actions():
    pixels = VecFrameStack(VecEnv(LEAVE, 4, observation="pixels", max_ticks=3), 2)
    continuous = VecNormalize(VecEnv(LEAVE, 4, continuous=True, max_ticks=3))
    for policy, envs in ("CnnPolicy", pixels), ("MlpPolicy", continuous):
        envs.env_method("set_opponent", ["random", "blocker"])
        model = PPO(policy, envs, n_steps=8, batch_size=32, n_epochs=1, seed=0, device="cpu")
        model.learn(32)
        assert [episode["l"] for episode in model.ep_info_buffer] == [3] * 8


def test_attributes_and_methods_match_dummy_vec_env():
    native, reference = VecEnv(LEAVE, 3, 7, render_mode="rgb_array"), make_vec_env(LEAVE, 3, 7)
    assert_array_equal(native.reset(), reference.reset())
    assert native.get_attr("action_space") == [gym.spaces.Discrete(9)] * 3
    assert native.metadata["render_fps"] == 20
    assert native.get_attr("spec", 0)[0].max_episode_steps == 30
    assert gym.make(native.get_attr("spec")[0]).action_space == gym.spaces.Discrete(9)
    for name in "observation_space", "metadata", "render_mode", "np_random_seed":
        assert native.get_attr(name, [2, 0]) == reference.get_attr(name, [2, 0])
    for arguments, keywords in [
        (["get_wrapper_attr", "action_space"], {}),
        (["has_wrapper_attr", "missing"], {}),
        (["set_wrapper_attr", "difficulty", 2], {}),
        (["get_wrapper_attr", "difficulty"], {"indices": 1}),
        (["reset"], {"indices": [1], "seed": 3}),
        (["reset"], {"indices": [0, 2]}),
        (["render"], {"indices": [2, 1]}),
    ]:
        actual, expected = (envs.env_method(*arguments, **keywords) for envs in (native, reference))
        if arguments == ["reset"]:
            actual, expected = ([result[0] for result in results] for results in (actual, expected))
        assert data_equivalence(actual, expected, exact=True), arguments
    assert_array_equal(native.step(np.arange(3))[0], reference.step(np.arange(3))[0])
    with pytest.raises(InputError, match="step"):
        native.env_method("step", 0)


def test_np_random_seed_repeats_an_unseeded_environment():
    envs = VecEnv(LEAVE, 3)
    observations = envs.reset()
    for seed, expected in zip(envs.get_attr("np_random_seed"), observations, strict=True):
        assert_array_equal(gym.make(LEAVE).reset(seed=seed)[0], expected)


def test_set_options_sets_positions_and_warns_of_a_misspelling():
    envs = VecEnv(LEAVE, 2)
    envs.set_options([{"positions": [[x, 0], [0, 4]]} for x in (2, -4)])
    assert envs.reset()[:, 0].tolist() == [0.25, -0.5]
    envs.set_options({"position": [[2, 0], [0, 4]]})
    with pytest.warns(UserWarning, match="'positions'"):
        envs.reset()
