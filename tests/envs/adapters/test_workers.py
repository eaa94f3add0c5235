import copy
import pickle
from pathlib import Path

import gymnasium as gym
import joblib
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from numpy.testing import assert_array_equal, assert_equal
from stable_baselines3.common.vec_env import SubprocVecEnv

import hs_envs

LEAVE = "hs_envs:HeiderSimmel/Leave-v0"
ROOM = Path(__file__).parents[3] / "benchmarks/twelve_walls.toml"
ACTIONS = np.random.default_rng(0).integers(9, size=(40, 2))
# Python warns of any fork once torch or Arrow has started threads, but trainers still fork.
allow_fork = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def custom_ids():
    """Register two ids, one with a goal that only cloudpickle can serialise."""
    scenario = hs_envs.load_scenario(ROOM)
    hs_envs.register("Own-v0", scenario, opponent=[("blocker", 2), ("scripted", 1)])
    climber = hs_envs.Entity("climber", lambda batch: batch.positions[:, batch.own, 1])
    hs_envs.register("Climb-v0", hs_envs.Scenario("climb", [climber], scenario.room))
    yield
    del gym.registry["Own-v0"], gym.registry["Climb-v0"]


@allow_fork
@pytest.mark.usefixtures("custom_ids")
@pytest.mark.parametrize("start_method", ["forkserver", "fork"])
@pytest.mark.parametrize("name", ["Own-v0", "Climb-v0"])
def test_async_workers_run_custom_scenario(name, start_method):
    workers, native = (
        gym.make_vec(name, 2, "async", {"context": start_method}),
        gym.make_vec(name, 2),
    )
    assert_array_equal(workers.reset(seed=3)[0], native.reset(seed=[3, 4])[0])
    for actions in ACTIONS:
        for actual, expected in zip(workers.step(actions)[:4], native.step(actions), strict=False):
            assert_array_equal(actual, expected)
    workers.close()


@allow_fork
@pytest.mark.parametrize("start_method", ["forkserver", "fork"])
def test_subprocess_workers_run_custom_scenario_with_zoo_opponent(start_method):
    options = {"scenario": ROOM, "opponent": "blocker"}
    workers = SubprocVecEnv([lambda: gym.make(LEAVE, **options)] * 2, start_method)
    native = gym.make_vec(LEAVE, 2, autoreset_mode="SameStep", **options)
    workers.seed(3)
    assert_array_equal(workers.reset(), native.reset(seed=[3, 4])[0])
    workers.env_method("set_opponent", "random")
    native.set_opponent("random")
    for actions in ACTIONS:
        assert_array_equal(workers.step(actions)[0], native.step(actions)[0])
    workers.close()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))])
@pytest.mark.parametrize(
    "make", [gym.make, lambda name, **options: gym.make_vec(name, 3, **options)]
)
@pytest.mark.parametrize(
    "options",
    [{"engine": "box2d"}, {"observation": "pixels", "continuous": True}, {"scenario": ROOM}],
)
def test_copy_made_after_pool_replacement_continues_identically(duplicate, make, options):
    env = make(LEAVE, **options)
    env.reset(seed=0)
    env.step(env.action_space.sample())
    env.unwrapped.set_opponent(["blocker", "random"])
    env_copy = duplicate(env)
    for step in range(12):
        if step == 4:
            assert data_equivalence(env.reset(), env_copy.reset(), exact=True)
        action = np.zeros(env.action_space.shape, env.action_space.dtype)
        assert data_equivalence(env.step(action), env_copy.step(action), exact=True)


def copy_through_memory_map(env, directory):
    """joblib stores each reference to an array separately, and maps the file read-only."""
    joblib.dump(env, directory / "env.pickle")
    return joblib.load(directory / "env.pickle", mmap_mode="r")


def copy_through_read_only_buffers(env, directory):
    """Unpickle as Ray's object store does."""
    buffers = []
    data = pickle.dumps(env, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=map(bytes, buffers))


@pytest.mark.parametrize("duplicate", [copy_through_memory_map, copy_through_read_only_buffers])
@pytest.mark.parametrize(
    "make", [gym.make, lambda name, **options: gym.make_vec(name, 3, **options)]
)
def test_copy_with_read_only_arrays_continues_identically(duplicate, make, tmp_path):
    env = make(LEAVE, opponent=["scripted", "random"], max_ticks=3)
    env.reset(seed=0)
    env_copy = duplicate(env, tmp_path)
    for _ in range(2):
        for action in 1, 4, 6:
            actions = np.full(env.action_space.shape, action)
            assert_equal(env_copy.step(actions), env.step(actions))
        assert_equal(env_copy.reset(), env.reset())
