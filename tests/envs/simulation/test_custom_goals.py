import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

from hs_envs import (
    SCENARIOS,
    Entity,
    InputError,
    Scenario,
    record,
)

YARD = SCENARIOS["chase"].room


def reward_east(batch):
    x = batch.positions[:, batch.own, 0]
    return x, x > 1.5


def test_custom_goal_rewards_and_terminates():
    scenario = Scenario("east", [Entity("a", reward_east, start=(0, 0), start_speed=0)], YARD)
    env = gym.make("HeiderSimmel/Leave-v0", scenario=scenario, agent="a")
    env.reset()
    assert [env.step(0)[1:3] for _ in range(2)] == [(pytest.approx(2 / 3), False), (2, True)]
    envs = gym.make_vec("HeiderSimmel/Leave-v0", 2, scenario=scenario, agent="a")
    envs.reset()
    rewards = [envs.step([0, 8])[1] for _ in range(4)]
    assert_allclose(rewards, [[2 / 3, 0], [2, 0], [0, 0], [2 / 3, 0]])
    with pytest.raises(InputError, match="no script for a_0's goal reward_east"):
        record(scenario)


@pytest.mark.parametrize("result", [1.0, [np.nan], ([0.0], [2]), None])
def test_invalid_custom_goal_result_raises(result):
    with pytest.raises(InputError, match="must be finite rewards"):
        record(Scenario("s", [Entity("a", lambda batch: result)]), policies={"a": "random"})
