import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hs_envs import (
    SCENARIOS,
    Entity,
    Link,
    Scenario,
    Worlds,
)

PUSH = 40 / 3  # a tick is 0.05 s, so a speed of 20 is one unit per tick
STOP = 8
SEPARATED = [[0, 0], [5, -5]]
AT_REST = [[0, 0], [0, 0]]
YARD = SCENARIOS["chase"].room


@pytest.mark.parametrize("action", range(8))
def test_push_has_equal_magnitude_in_every_direction(make_worlds, action):
    worlds = make_worlds("leave_block", SEPARATED, AT_REST)
    worlds.step([[action], [STOP]])
    velocity = PUSH * np.array([math.cos(action * math.pi / 4), math.sin(action * math.pi / 4)])
    assert_allclose(worlds.velocities[0], [velocity, [0, 0]], atol=1e-12)
    assert_allclose(worlds.positions[0, 0], velocity / 20, atol=1e-12)


def test_speed_is_clamped_after_push_and_keeps_direction(make_worlds):
    worlds = make_worlds("leave_block", SEPARATED, [[40, 0], [0, 0]])
    worlds.step([[2], [STOP]])
    assert_allclose(worlds.velocities[0, 0], 40 * np.array([3, 1]) / math.sqrt(10))


def test_stop_takes_effect_before_integration(make_worlds):
    worlds = make_worlds("leave_block", SEPARATED, [[30, 10], [0, 0]])
    worlds.step([[STOP], [STOP]])
    assert_allclose(worlds.positions[0], SEPARATED)


def test_agent_coasts_between_action_ticks(make_worlds):
    worlds = make_worlds("leave_block", [[-6, 0], [5, -5]], AT_REST, act_every=3)
    speeds, delays = [], []
    for _ in range(7):
        delays.append(worlds.step([[0], [STOP]]).observations[0, 0, -1])
        speeds.append(worlds.velocities[0, 0, 0])
    assert_allclose(speeds, PUSH * np.array([1, 1, 1, 2, 2, 2, 3]))
    assert_allclose(delays, np.array([2, 1, 0, 2, 1, 0, 2]) / 3, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "period", "damping"), [("rod", 3, 0.5), ("spring", 40, 0), ("rope", 120, 0)]
)
def test_link_follows_damped_spring_formula(make_worlds, name, period, damping):
    worlds = make_worlds(name, [[-2, 0], [2, 0]], [[-4, 0], [4, 0]])
    distance, speed, h, omega = 4.0, 0.4, 0.2, 2 * math.pi / period  # in units and ticks
    for _ in range(10):
        worlds.step()
        for _ in range(5):
            speed -= h * omega**2 * (distance - 4)
            speed /= 1 + 2 * damping * omega * h + (omega * h) ** 2
            distance += h * speed
        assert_allclose(worlds.positions[0], [[-distance / 2, 0], [distance / 2, 0]], atol=1e-9)


def test_drag_decays_speed_exponentially():
    worlds = Worlds(Scenario("mud", [Entity("ball", start=(0, 0), start_speed=4)], drag=2))
    worlds.reset()
    for _ in range(10):
        worlds.step()
    assert np.linalg.norm(worlds.velocities) == pytest.approx(4 / math.e)


def test_entity_max_speed_overrides_scenario():
    worlds = Worlds(Scenario("slow", [Entity("a", "wander", max_speed=5)], YARD))
    worlds.reset(positions=[[0, 0]], velocities=[[0, 0]])
    worlds.step([[0]])
    assert_allclose(worlds.velocities[0], [[5, 0]])


def test_slack_link_pulls_but_does_not_push():
    scenario = Scenario(
        "rope", [Entity("ball")] * 2, YARD, [Link(0, 1, 3, 1, length=8, slack=True)]
    )
    worlds = Worlds(scenario, 2, autoreset="disabled")
    worlds.reset(positions=[[-3, 0], [3, 0]], velocities=[[[1, 0], [-1, 0]], [[-9, 0], [9, 0]]])
    for _ in range(12):
        worlds.step()
    approaching, separating = worlds.positions[:, 1, 0]
    assert approaching == pytest.approx(3 - 0.6)
    assert separating < 4.2
