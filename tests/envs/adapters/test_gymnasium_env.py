import copy
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_array_equal

from hs_envs import InputError

ENV_IDS = [name for name in gym.registry if name.startswith("HeiderSimmel/")]
LEAVE = "HeiderSimmel/Leave-v0"


@pytest.fixture(autouse=True)
def use_dummy_video_driver(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


@pytest.mark.parametrize("name", ENV_IDS)
def test_check_env_passes_without_warnings(name):
    env = gym.make(name)
    check_env(env.unwrapped)
    assert json.loads(env.spec.to_json())["id"] == name


@pytest.mark.parametrize("name", ENV_IDS)
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_native_batch_matches_sync_vector_env(name, mode):
    native = gym.make_vec(name, 6, autoreset_mode=mode)
    reference = gym.make_vec(name, 6, "sync", vector_kwargs={"autoreset_mode": mode})
    assert native.metadata["autoreset_mode"] == mode
    seeds = list(range(10, 16))
    assert data_equivalence(native.reset(seed=seeds), reference.reset(seed=seeds), exact=True)
    for actions in np.random.default_rng(0).integers(9, size=(100, 6)):
        actual, expected = native.step(actions), reference.step(actions)
        for a, b in zip(actual[:4], expected[:4], strict=True):
            assert_array_equal(a, b)
        assert actual[0] in native.observation_space
        assert data_equivalence(actual[4], expected[4], exact=True)


def test_max_episode_steps_sets_episode_length():
    envs = gym.make_vec(LEAVE, 3, max_episode_steps=4)
    envs.reset(seed=0)
    assert [envs.step(np.full(3, 8))[3].all() for _ in range(4)] == [False, False, False, True]


@pytest.mark.parametrize("make", [lambda: gym.make(LEAVE), lambda: gym.make_vec(LEAVE, 4)])
def test_results_share_no_memory_with_previous_results(make):
    env = make()
    results = [env.reset(seed=0)[0]]
    for _ in range(3):
        results += [x for x in env.step(env.action_space.sample()) if isinstance(x, np.ndarray)]
    results.append(env.reset()[0])
    assert not any(np.shares_memory(a, b) for i, a in enumerate(results) for b in results[:i])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))])
@pytest.mark.parametrize("opponent", ["random", "scripted", "blocker"])
def test_copy_made_mid_episode_continues_identically(duplicate, opponent):
    env = gym.make(LEAVE, opponent=opponent, render_mode="rgb_array")
    env.reset(seed=0)
    env.step(1)
    env.render()
    env_copy = duplicate(env)
    for action in range(8):
        assert data_equivalence(env.step(action), env_copy.step(action), exact=True)
    assert_array_equal(env.reset()[0], env_copy.reset()[0])
    assert_array_equal(env.render(), env_copy.render())


def test_function_is_accepted_as_opponent():
    env = gym.make(LEAVE, opponent=lambda observations: np.full(len(observations), 2))
    env.reset(options={"positions": [[4, -4], [-6, 0]], "velocities": [[0, 0], [0, 0]]})
    assert env.step(8)[0][4:8] == pytest.approx([-0.75, 2 / 3 / 8, 0, 1 / 3])


@pytest.mark.parametrize("action", [9, -1, 1.5, [1, 2], None, "up"])
def test_invalid_action_raises_and_leaves_state_unchanged(action):
    env, control = gym.make(LEAVE), gym.make(LEAVE)
    env.reset(seed=0)
    control.reset(seed=0)
    with pytest.raises(InputError, match=r"action must be an integer in \[0, 8\], got"):
        env.step(action)
    assert data_equivalence(env.step(0), control.step(0), exact=True)


def test_step_outside_episode_raises_reset_needed():
    env = gym.make(LEAVE, max_ticks=1)
    with pytest.raises(ResetNeeded):
        env.step(0)
    env.reset()
    env.step(0)
    with pytest.raises(ResetNeeded):
        env.step(0)


def test_partial_reset_masks_infos_as_sync_vector_env_does():
    masks = []
    for mode in "sync", "vector_entry_point":
        envs = gym.make_vec("HeiderSimmel/Leave-v0", 3, vectorization_mode=mode)
        envs.reset(seed=0)
        infos = envs.reset(options={"reset_mask": np.array([True, False, False])})[1]
        masks.append(infos["_opponent_id"].tolist())
    assert masks[0] == masks[1]


def test_observations_from_set_state_are_not_overwritten_by_next_step():
    env = gym.make(LEAVE)
    expected, worlds = env.reset(seed=0)[0], env.unwrapped.worlds
    observations = worlds.set_state(worlds.get_state())
    env.step(0)
    assert_array_equal(observations[0, 0], expected)


def test_restored_state_determines_whether_reset_is_needed():
    env = gym.make(LEAVE, max_ticks=1)
    env.reset(seed=0)
    worlds = env.unwrapped.worlds
    initial_state = worlds.get_state()
    env.step(8)
    final_state = worlds.get_state()
    worlds.set_state(initial_state)
    assert env.step(8)[3]
    env.reset()
    worlds.set_state(final_state)
    with pytest.raises(ResetNeeded, match="has ended"):
        env.step(8)
