import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test, state_test

import hs_envs
from hs_envs import InputError
from hs_envs.adapters.registration import PETTINGZOO_IDS


@pytest.mark.parametrize("name", PETTINGZOO_IDS)
def test_pettingzoo_api_tests_pass_without_warnings(name):
    parallel_api_test(pettingzoo.make("parallel", name), 200)
    api_test(pettingzoo.make("aec", name), 200)
    parallel_seed_test(lambda: pettingzoo.make("parallel", name))
    seed_test(lambda: pettingzoo.make("aec", name))
    state_test(pettingzoo.make("aec", name), pettingzoo.make("parallel", name))


def test_exit_rewards_and_terminates_both_agents():
    env = hs_envs.parallel_env("leave_block")
    env.reset(
        options={"positions": [[-8.5, 6.5], [0, 0]], "velocities": [[-20, 0], [0, 0]], "other": 1}
    )
    _, rewards, terminations, truncations, _ = env.step({"leaver_0": 4, "blocker_0": 8})
    assert rewards == {"leaver_0": 1, "blocker_0": -1}
    assert all(flag is True for flag in terminations.values())
    assert all(flag is False for flag in truncations.values())
    assert env.agents == []


def test_state_lists_entities_in_scenario_order():
    env = hs_envs.parallel_env("block_object")
    env.reset(options={"positions": [[4, -4], [-6, 2]], "velocities": np.zeros((2, 2))})
    assert env.state().tolist() == [0.5, -0.5, 0, 0, -0.75, 0.25, 0, 0, 1, 0]


@pytest.mark.parametrize("actions", [{"leaver_0": 0}, {"leaver_0": 0, "blocker_0": 9}, [0, 0]])
def test_invalid_actions_raise_and_leave_state_unchanged(actions):
    env = hs_envs.parallel_env()
    env.reset(seed=0)
    state = env.state()
    with pytest.raises(InputError):
        env.step(actions)
    assert (env.state() == state).all()
