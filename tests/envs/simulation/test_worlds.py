import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import hs_envs
from hs_envs import SCENARIOS, Entity, InputError, Scenario, Worlds

ZOO = {"leaver": "leaver", "blocker": "blocker"}


def collect_positions(worlds, ticks=70):
    return np.array([(worlds.step(), worlds.positions)[1] for _ in range(ticks)])


@given(
    st.sampled_from([ZOO, {"leaver": "random", "blocker": "scripted"}]),
    st.sampled_from(["next_step", "same_step"]),
    st.integers(0, 299),
    st.integers(1, 140),
    st.integers(0, 2**64),
)
def test_episode_is_independent_of_batch_size_and_offset(policies, autoreset, first, size, seed):
    full_batch = Worlds("leave_block", 440, policies=policies, autoreset=autoreset)
    shard = Worlds("leave_block", size, policies=policies, autoreset=autoreset, first_world=first)
    full_batch.reset(seed)
    shard.reset(seed)
    assert_array_equal(
        collect_positions(full_batch)[:, first : first + size], collect_positions(shard)
    )


def test_seed_determines_episode_regardless_of_history():
    worlds = Worlds("leave_block", 8, policies={"leaver": "random", "blocker": "blocker"})
    trajectories = []
    for seed in 1, 2, 1:
        worlds.reset(seed)
        trajectories.append(collect_positions(worlds))
    assert_array_equal(trajectories[0], trajectories[2])
    assert (trajectories[0] != trajectories[1]).mean() > 0.9


@pytest.mark.parametrize("name", SCENARIOS)
def test_set_state_reproduces_trajectory_including_resets(name):
    worlds = Worlds(name, 5, policies=dict.fromkeys(SCENARIOS[name].agents, "random"))
    worlds.reset(0)
    collect_positions(worlds, 7)
    state, expected = worlds.get_state(), collect_positions(worlds)
    worlds.set_state(state)
    assert_array_equal(collect_positions(worlds), expected)
    worlds.set_state(state[3])
    assert_array_equal(collect_positions(worlds), expected[:, [3] * 5])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda w: pickle.loads(pickle.dumps(w))])
def test_copy_made_mid_episode_continues_identically(duplicate):
    worlds = Worlds("leave_block", 5, policies={"leaver": "leaver", "blocker": "scripted"})
    worlds.reset(0)
    collect_positions(worlds, 4)
    assert_array_equal(collect_positions(duplicate(worlds)), collect_positions(worlds))


def test_script_gives_same_actions_inside_kernel_and_as_function():
    script = hs_envs.load_policy("scripted", "leave_block", "blocker")
    trajectories = []
    for blocker in "scripted", lambda observations: script(observations):
        worlds = Worlds("leave_block", 200, policies={"leaver": "scripted", "blocker": blocker})
        worlds.reset(0)
        trajectories.append(collect_positions(worlds))
    assert_array_equal(*trajectories)


def test_stateful_policy_is_notified_of_resets():
    class TickCounter:
        def reset(self, seeds, restarted):
            self.ticks = np.where(restarted, 0, getattr(self, "ticks", 0))

        def __call__(self, observations):
            assert_array_equal(self.ticks, np.rint(30 * (1 - observations[:, -2])))
            self.ticks = self.ticks + 1
            return np.full(len(observations), 8)

    for autoreset in "next_step", "same_step":
        policies = {"leaver": "scripted", "blocker": TickCounter()}
        worlds = Worlds("leave_block", 20, policies=policies, autoreset=autoreset)
        worlds.reset(0)
        collect_positions(worlds)
        assert len(set(policies["blocker"].ticks)) > 3


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda w: w.step([[9, 0], [0, 0]]), r"in \[0, 8\], got 9"),
        (lambda w: w.step([[0, 0], [0, -1]]), r"in \[0, 8\], got -1"),
        (lambda w: w.step([0, 0]), r"shape \(2, 2\)"),
        (lambda w: w.step([[0.5, 0], [0, 0]]), "must be integers"),
        (lambda w: w.step(), "shape"),
        (lambda w: w.reset(1, positions=[[0, 0], [1, 1]]), "overlaps leaver_0"),
        (lambda w: w.reset(1, positions=[[7.5, 0], [0, 0]]), "overlaps a wall"),
        (lambda w: w.reset(1, velocities=[[np.nan, 0], [0, 0]]), "finite"),
        (lambda w: w.reset(-1), "seed"),
        (lambda w: w.set_state("state"), "get_state"),
    ],
)
def test_invalid_argument_raises_and_leaves_state_unchanged(invalid_call, message):
    worlds, control = Worlds("leave_block", 2), Worlds("leave_block", 2)
    worlds.reset(0)
    control.reset(0)
    with pytest.raises(InputError, match=message):
        invalid_call(worlds)
    for _ in range(40):
        assert_array_equal(worlds.step([[1, 2], [3, 4]])[0], control.step([[1, 2], [3, 4]])[0])


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: Worlds("leave"), "expected one of leave_block, block_object"),
        (lambda: Worlds("leave_block", policies={"chaser": "random"}), "leaver, blocker"),
        (lambda: Worlds("leave_block", policies={"blocker": "best"}), "random, scripted, blocker"),
        (lambda: Worlds("leave_block", 0), "num_worlds must be an integer .*, got 0"),
        (lambda: Worlds("leave_block", act_every=0), "act_every"),
        (lambda: Worlds(Scenario("full", [Entity("object")] * 60)).reset(), "fit"),
    ],
)
def test_invalid_constructor_argument_raises(invalid_call, message):
    with pytest.raises(InputError, match=message):
        invalid_call()


def test_step_before_reset_raises_reset_needed():
    with pytest.raises(ResetNeeded, match="reset"):
        Worlds("collision").step()


def test_stepping_with_zoo_opponent_imports_no_optional_library():
    program = (
        "import sys, gymnasium as gym\n"
        "env = gym.make('hs_envs:HeiderSimmel/Leave-v0', opponent='blocker')\n"
        "env.reset(); env.step(0)\n"
        "print(*{'torch', 'pandas', 'pygame', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_numpy_thread_count_gives_same_trajectory():
    trajectories = []
    for threads in 1, np.int8(2):
        worlds = Worlds("collision", 300, threads=threads)
        worlds.reset(0)
        trajectories.append(collect_positions(worlds, 3))
    assert_array_equal(*trajectories)
