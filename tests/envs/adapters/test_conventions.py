"""Conventions that Gymnasium, PettingZoo, SuperSuit and TorchRL assume of an environment."""

import gymnasium as gym
import numpy as np
import pytest
import supersuit
import torch
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import TimeAwareObservation
from mpe2 import simple_spread_v4
from numpy.testing import assert_array_equal
from tensordict.nn import TensorDictModule
from torchrl.envs import GymEnv, GymWrapper, check_env_specs

import hs_envs

LEAVE = "HeiderSimmel/Leave-v0"
STOP = 8
FACTORIES = {
    "single": lambda: gym.make(LEAVE),
    "vector": lambda: gym.make_vec(LEAVE, 3),
    "parallel": hs_envs.parallel_env,
}
# CartPole shows that the expected behaviour is Gymnasium's.
FACTORIES_AND_CARTPOLE = FACTORIES | {
    "cartpole": lambda: gym.make("CartPole-v1"),
    "cartpole_vector": lambda: gym.make_vec("CartPole-v1", 3),
}


def get_initial_observations(env, seed=None):
    return [env.reset(seed=seed)[0], env.reset()[0], env.reset()[0]]


@pytest.mark.parametrize("name", FACTORIES_AND_CARTPOLE)
@pytest.mark.parametrize("read_first", [False, True])
def test_np_random_seed_repeats_unseeded_episodes(name, read_first):
    env, replay = FACTORIES_AND_CARTPOLE[name](), FACTORIES_AND_CARTPOLE[name]()
    seed = env.np_random_seed if read_first else None
    expected = get_initial_observations(env)
    actual = get_initial_observations(replay, seed or env.np_random_seed)
    assert data_equivalence(actual, expected, exact=True)


@pytest.mark.parametrize("name", FACTORIES_AND_CARTPOLE)
def test_assigned_generator_seeds_the_episodes(name):
    env = FACTORIES_AND_CARTPOLE[name]()
    expected = get_initial_observations(env, 5)
    assert env.np_random_seed == 5
    env.np_random = generator = np.random.default_rng(5)
    assert data_equivalence(get_initial_observations(env), expected, exact=True)
    assert env.np_random_seed == -1

    state, results = generator.bit_generator.state, []
    for _ in range(2):
        generator.bit_generator.state = state
        env.np_random = generator
        results.append(get_initial_observations(env))
    assert data_equivalence(*results, exact=True)
    assert not data_equivalence(results[0], expected)


@pytest.mark.parametrize("name", FACTORIES)
def test_episodes_and_wrappers_draws_are_independent(name):
    env = FACTORIES[name]()
    expected = get_initial_observations(env, 5)
    env.reset(seed=5)
    assert env.np_random.random() == np.random.default_rng(5).random()
    assert data_equivalence(env.reset()[0], expected[1], exact=True)


def test_vector_np_random_seed_repeats_a_list_of_seeds():
    envs = gym.make_vec(LEAVE, 2)
    expected = envs.reset(seed=[8, 3])[0], envs.np_random.random()
    assert envs.np_random_seed == (8, 3)
    actual = envs.reset(seed=envs.np_random_seed)[0], envs.np_random.random()
    assert data_equivalence(actual, expected, exact=True)


@pytest.mark.parametrize(
    ("keywords", "limit"), [({}, 30), ({"max_ticks": 40}, 40), ({"max_episode_steps": 4}, 4)]
)
def test_time_aware_observation_uses_the_episode_length(keywords, limit):
    env = gym.make(LEAVE, opponent=lambda observations: [STOP], **keywords)
    env = TimeAwareObservation(env, normalize_time=True)
    env.reset(seed=0)
    steps = [env.step(STOP) for _ in range(limit)]
    assert [step[0][-1] for step in steps] == pytest.approx(np.arange(1, limit + 1) / limit)
    assert [step[3] for step in steps] == [False] * (limit - 1) + [True]
    assert gym.make_vec(LEAVE, 2, **keywords).spec.max_episode_steps == limit


@pytest.mark.parametrize("name", FACTORIES)
def test_only_misspelled_reset_options_warn(name):
    env = FACTORIES[name]()
    for expected, keys in {
        "positions": ["position", "Positions", "postions", "start_pos"],
        "velocities": ["velocity", "initial velocities"],
    }.items():
        for key in keys:
            with pytest.warns(UserWarning, match=f"'{key}'.*'{expected}'"):
                env.reset(options={key: [[0, 0], [4, 4]]})
    env.reset(options={"options": 1, "level": 2, 3: 4})  # a warning would fail the test


def test_first_reset_accepts_only_a_full_mask():
    envs = gym.make_vec(LEAVE, 2)
    with pytest.raises(ResetNeeded):
        envs.reset(options={"reset_mask": np.array([True, False])})
    actual = envs.reset(seed=1, options={"reset_mask": np.ones(2, bool)})[0]
    assert_array_equal(actual, envs.reset(seed=1)[0])


def test_final_info_identifies_the_opponent_of_the_ended_episode():
    pool = [lambda observations, k=k: np.full(len(observations), k) for k in range(3)]
    envs = gym.make_vec(LEAVE, 50, opponent=pool, autoreset_mode="SameStep", max_ticks=1)
    ids = envs.reset(seed=0)[1]["opponent_id"]
    for _ in range(3):
        infos = envs.step(np.full(50, STOP))[4]
        assert_array_equal(infos["final_info"]["opponent_id"], ids)
        assert_array_equal(infos["final_info"]["opponent_action"], ids)
        ids = infos["opponent_id"]


def test_unknown_keyword_is_an_input_error_and_a_type_error():
    for error_type in hs_envs.InputError, TypeError:
        with pytest.raises(error_type, match="unexpected keyword argument 'contnuous'"):
            gym.make(LEAVE, contnuous=True)


@pytest.mark.parametrize(("frame_skip", "step_count"), [(1, 6), (3, 2)])
def test_torchrl_gym_env_rolls_out_an_episode(frame_skip, step_count):
    env = GymEnv(LEAVE, frame_skip=frame_skip, max_ticks=6)
    env.set_seed(0)
    check_env_specs(env)
    truncated = env.rollout(20)["next", "truncated"]
    assert truncated.flatten().tolist() == [False] * (step_count - 1) + [True]


@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
def test_torchrl_rollout_of_the_batch_matches_sync_vector_env(mode):
    native = gym.make_vec(LEAVE, 3, autoreset_mode=mode, max_ticks=4)
    reference = gym.make_vec(LEAVE, 3, "sync", {"autoreset_mode": mode}, max_ticks=4)
    policy = TensorDictModule(lambda _: torch.arange(3), ["observation"], ["action"])
    rollouts = []
    for envs in native, reference:
        env = GymWrapper(envs, categorical_action_encoding=True)
        envs.reset(seed=[1, 2, 3])
        rollouts.append(env.rollout(10, policy, break_when_any_done=False))
    assert rollouts[0]["next", "truncated"].sum() == 6
    for key in "observation", ("next", "observation"), ("next", "done"):
        assert_array_equal(rollouts[0][key], rollouts[1][key])


def test_torchrl_refuses_next_step_mode_instead_of_misreading_it():
    with pytest.raises(RuntimeError, match="SAME_STEP or DISABLED"):
        GymWrapper(gym.make_vec(LEAVE, 3))


@pytest.mark.parametrize(
    ("wrapper", "arguments"),
    [
        ("frame_skip_v0", [3]),
        ("frame_skip_v0", [(1, 4)]),
        ("black_death_v3", []),
        ("sticky_actions_v0", [0.5]),
        ("frame_stack_v1", [2]),
        ("delay_observations_v0", [2]),
    ],
)
def test_supersuit_wrappers_end_episodes_as_for_mpe2(wrapper, arguments):
    results = []
    for module in hs_envs, simple_spread_v4:
        env = getattr(supersuit, wrapper)(module.parallel_env(max_cycles=9), *arguments)
        env.reset(seed=0)
        flags = []
        while env.agents:
            _, _, terminations, truncations, _ = env.step(dict.fromkeys(env.agents, 0))
            flags.append((all(terminations.values()), all(truncations.values())))
        results.append(flags)
    assert len(results[0]) >= 3
    assert results[0] == results[1]


def test_parallel_env_accepts_only_empty_actions_after_the_end():
    env = hs_envs.parallel_env(max_cycles=1)
    with pytest.raises(ResetNeeded):
        env.step({})
    env.reset(seed=0)
    env.step(actions := dict.fromkeys(env.agents, STOP))
    assert env.step({}) == ({}, {}, {}, {}, {})
    with pytest.raises(ResetNeeded):
        env.step(actions)


@pytest.mark.parametrize("module", [hs_envs, simple_spread_v4])
def test_aec_env_exposes_np_random_and_max_cycles(module):
    env = module.env(max_cycles=9)
    env.reset(seed=0)
    assert env.np_random is env.unwrapped.np_random
    assert env.max_cycles == 9
