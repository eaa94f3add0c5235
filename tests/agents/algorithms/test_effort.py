"""The effort cost."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hs_agents.algorithms.effort import EffortMeter
from hs_agents.algorithms.task import Task
from hs_envs import Entity, Scenario, Worlds

STOP_ACTION = 8


@pytest.mark.parametrize("act_every", [1, 2])
def test_effort_equals_squared_velocity_change_in_free_flight(act_every):
    rng, worlds = np.random.default_rng(0), Worlds("leave_block", 200, act_every=act_every)
    worlds.reset(0, positions=[[-3.1, 0], [3.1, 0]], velocities=rng.uniform(-20, 20, (200, 2, 2)))
    meter, actions = EffortMeter(worlds), rng.integers(9, size=(2, 200))
    efforts, before = meter.measure(actions), worlds.velocities
    worlds.step(actions)
    assert_allclose(efforts.T, ((worlds.velocities - before) ** 2).sum(-1) / (40 / 3) ** 2)
    assert meter.measure(actions).any() == (act_every == 1)


def test_push_at_speed_limit_and_stop_at_rest_cost_nothing():
    worlds = Worlds("leave_block", 1)
    worlds.reset(0, positions=[[-4, -4], [-4, 4]], velocities=[[40, 0], [0, 0]])
    assert_allclose(EffortMeter(worlds).measure(np.array([[0], [STOP_ACTION]])), 0, atol=1e-12)


def test_task_subtracts_cost_of_each_push_from_its_own_role():
    worlds = Worlds("leave_block", 4, autoreset="same_step")
    task = Task([worlds], ["leaver", "blocker"], seed=0, effort_cost=0.25)
    worlds.reset(0, positions=[[0, -4], [0, 4]], velocities=np.zeros((2, 2)))
    task.step([np.arange(4), np.full(4, STOP_ACTION)])
    assert_allclose([batch.rewards for batch in task.batches], [[-0.25] * 4, [0] * 4])


def test_effort_equals_squared_velocity_change_at_any_mass():
    entities = [Entity("light", "wander", mass=0.2), Entity("heavy", "wander", mass=5)]
    worlds, actions = Worlds(Scenario("masses", entities), 8), np.tile(np.arange(8), (2, 1))
    worlds.reset(0, positions=[[-4, 0], [4, 0]], velocities=np.zeros((2, 2)))
    efforts = EffortMeter(worlds).measure(actions)
    worlds.step(actions)
    assert_allclose(efforts, 1)
    assert_allclose((worlds.velocities**2).sum(-1), worlds.scenario.push**2)
