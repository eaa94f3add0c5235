import multiprocessing
import threading

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hs_envs import InputError, Worlds
from hs_envs.backends.cpu import Device


def run_steps(threads, n=700, **options):
    worlds = Worlds("leave_block", n, threads=threads, **options)
    worlds.reset(3)
    actions = np.random.default_rng(0).integers(9, size=(40, len(worlds.agents), n))
    return [array for action in actions for array in worlds.step(action)]


@pytest.mark.parametrize(
    "options",
    [
        {"policies": {"blocker": "scripted"}},
        {"policies": {"blocker": ["blocker", "scripted", "random"]}, "autoreset": "same_step"},
        {"observation": "pixels", "image_size": 16, "n": 5},
    ],
)
def test_results_are_independent_of_thread_count(options):
    for expected, actual in zip(run_steps(1, **options), run_steps(3, **options), strict=True):
        assert_array_equal(expected, actual)


@given(st.integers(1, 5000), st.integers(1, 9))
def test_threads_process_each_world_once(n, threads):
    visits = np.zeros(n, int)

    def visit(start, stop):
        visits[start:stop] += 1
        return stop

    assert Device(threads).run(visit, n, None) == n
    assert (visits == 1).all()


def test_small_batch_runs_on_calling_thread_by_default():
    thread_log = []
    Device(None).run(lambda *_: thread_log.append(threading.current_thread()) or 0, 4096, None)
    assert thread_log == [threading.current_thread()]


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_threads_work_in_forked_child():
    expected = run_steps(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(run_steps, [2]).get(60)[-4], expected[-4])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"threads": 0}, "threads must be"), ({"device": "tpu"}, "expected one of cpu, cuda")],
)
def test_invalid_device_option_raises(options, message):
    with pytest.raises(InputError, match=message):
        gym.make_vec("HeiderSimmel/Leave-v0", 4, **options)
