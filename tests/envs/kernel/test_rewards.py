from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hs_envs
from hs_envs import SCENARIOS, Entity, Scenario, Worlds

STOP = 8
AT_REST = [[0, 0], [0, 0]]
YARD = SCENARIOS["chase"].room


def test_exit_requires_disc_wholly_outside(make_worlds):
    worlds = make_worlds("leave_block", [[-7.5, 6.5], [5, -5]], [[-20, 0], [0, 0]], act_every=5)
    worlds.step([[4], [STOP]])
    assert_allclose(worlds.positions[0, 0], [-7.5 - 1 - 2 / 3, 6.5])
    assert worlds.ended[0]
    assert worlds.last_rewards.tolist() == [[1], [-1]]

    worlds = make_worlds("leave_block", [[-8.3, 6.5], [5, -5]], AT_REST)
    step = worlds.step([[4], [STOP]])  # to −8.97
    assert not step.terminated[0]
    assert not step.rewards.any()


def test_object_exit_penalises_blocker(make_worlds):
    step = make_worlds("block_object", [[-8.5, 6.5], [5, -5]], [[-20, 0], [0, 0]]).step([[STOP]])
    assert (step.rewards.tolist(), step.terminated[0], step.truncated[0]) == ([[-1]], True, False)


def test_blocker_exit_does_not_terminate_and_episode_truncates_at_30_ticks(make_worlds):
    worlds = make_worlds("leave_block", [[5, -5], [-6, 6.5]], AT_REST)
    steps = [worlds.step([[STOP], [4]]) for _ in range(30)]
    assert worlds.positions[0, 1, 0] < -50
    assert [step.truncated[0] for step in steps] == [False] * 29 + [True]
    assert not any(step.terminated[0] or step.rewards.any() for step in steps)


def test_exit_on_last_tick_terminates_without_truncation(make_worlds):
    scenario = replace(SCENARIOS["block_object"], max_ticks=1)
    step = make_worlds(scenario, [[-8.5, 6.5], [5, -5]], [[-20, 0], [0, 0]]).step([[STOP]])
    assert (step.terminated[0], step.truncated[0]) == (True, False)


def run_first_step(entities, positions, room=YARD, velocities=None, **options):
    worlds = Worlds(Scenario("test", entities, room, max_ticks=10, act_every=1, **options))
    worlds.reset(positions=positions, velocities=velocities or np.zeros_like(positions))
    step = worlds.step([[STOP]] * len(worlds.agents))
    return step.rewards[:, 0].tolist(), step.terminated[0]


def test_catch_rewards_chaser_and_penalises_runner_and_helper():
    entities = [Entity("a", "chase", "b"), Entity("b", "flee", "a"), Entity("c", "help", "b")]
    assert run_first_step(entities, [[-1.2, 0], [1.2, 0], [9, 9]]) == ([1, -1, -1], True)
    assert run_first_step(entities, [[-1.3, 0], [1.3, 0], [9, 9]]) == ([0, 0, 0], False)
    partitioned = replace(YARD, extra_walls=[[[0, -5], [0, 5]]])
    assert run_first_step(entities, [[-1.2, 0], [1.2, 0], [9, 9]], partitioned) == (
        [0, 0, 0],
        False,
    )


@pytest.mark.parametrize(("distance", "reward"), [(2.2, 0), (4, 0.1), (6.5, 0)])
def test_follow_rewards_distance_band_and_resting_wanderer_gets_zero(distance, reward):
    pair = [Entity("a", "follow"), Entity("b", "wander")]
    assert run_first_step(pair, [[0, 0], [distance, 0]]) == (pytest.approx([reward, 0]), False)


def test_reach_terminates_when_disc_covers_target():
    assert run_first_step([Entity("a", "reach", (5, 5))], [[5, 4.1]]) == ([1], True)
    assert run_first_step([Entity("a", "reach", (5, 5))], [[5, 3.9]]) == ([0], False)


def test_blocker_is_penalised_only_for_its_target():
    entities = [Entity("a"), Entity("b"), Entity("x", "block", "a"), Entity("y", "block", "b")]
    positions, velocities = [[-8.5, 6.5], [0, 0], [4, 4], [-4, -4]], [[-20, 0], *[[0, 0]] * 3]
    assert run_first_step(entities, positions, hs_envs.PAPER_ROOM, velocities) == ([-1, 0], True)
