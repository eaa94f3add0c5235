import math
from dataclasses import replace

import pytest
from numpy.testing import assert_allclose

from hs_envs import SCENARIOS, Entity, Scenario

STOP = 8


def test_equal_discs_swap_velocities_head_on(make_worlds):
    worlds = make_worlds("collision", [[-1.5, 0], [1.5, 0]], [[30, 0], [-10, 0]])
    worlds.step()  # they meet after half the tick, at −0.75 and 1.25
    assert_allclose(worlds.velocities[0], [[-10, 0], [30, 0]], atol=1e-9)
    assert_allclose(worlds.positions[0], [[-1, 0], [2, 0]], atol=1e-9)


def test_oblique_elastic_collision_separates_at_right_angle(make_worlds):
    worlds = make_worlds("collision", [[-2, 1], [0, 0]], [[20, 0], [0, 0]])
    worlds.step()  # the line of centres is 30° below the path
    expected = [[5, 5 * math.sqrt(3)], [15, -5 * math.sqrt(3)]]
    assert_allclose(worlds.velocities[0], expected, atol=1e-9)


def test_inelastic_collision_gives_common_velocity(make_worlds):
    worlds = make_worlds("block_object", [[-2.5, 0], [0, 0]], [[20, 0], [0, 0]])
    worlds.step([[STOP]])
    assert_allclose(worlds.velocities[0], [[10, 0], [10, 0]], atol=1e-9)
    assert_allclose(worlds.positions[0], [[-1.75, 0], [0.25, 0]], atol=1e-9)


@pytest.mark.parametrize("restitution", [0, 0.5, 1])
def test_wall_applies_restitution_without_friction(make_worlds, restitution):
    scenario = replace(SCENARIOS["collision"], restitution=restitution)
    worlds = make_worlds(scenario, [[6.5, 0], [-5, -5]], [[20, 10], [0, 0]])
    worlds.step()
    assert_allclose(worlds.velocities[0, 0], [-20 * restitution, 10], atol=1e-9)
    assert_allclose(worlds.positions[0, 0], [7 - restitution / 2, 0.5], atol=1e-9)


def test_wall_end_deflects_disc(make_worlds):
    worlds = make_worlds("collision", [[-6.7, 5.6], [5, -5]], [[-20, 0], [0, 0]])
    worlds.step()  # it meets the post (−8, 5) at (−7.2, 5.6), so the normal is (0.8, 0.6)
    assert_allclose(worlds.velocities[0, 0], [5.6, 19.2], atol=1e-9)


def test_impact_on_row_of_touching_discs_distributes_momentum_equally(make_worlds):
    scenario = Scenario("row", (Entity("object"),) * 3)
    worlds = make_worlds(scenario, [[-2, 0], [0, 0], [2, 0]], [[30, 0], [0, 0], [0, 0]])
    worlds.step()
    assert_allclose(worlds.velocities[0], [[10, 0]] * 3, atol=1e-9)
