import numpy as np
import pytest
from numpy.testing import assert_allclose

import hs_envs
from hs_envs import Door, Entity, InputError, Region, Room, Scenario, Worlds

LEFT, STOP, COAST, GRAB, RELEASE, USE_DOOR = 4, 8, 9, 10, 11, 12
HALL = Room([(-50, -50), (50, -50), (50, 50), (-50, 50)], extra_walls=[[(20, -5), (20, 5)]])
PORTER, CRATE = Entity("porter", "wander"), Entity("crate", mass=3, grabbable=True)
LEAVER = Entity("leaver", "leave")


def run_actions(worlds, *actions):
    return [worlds.step([[action]]) for action in actions][-1]


@pytest.mark.parametrize("engine", ["native", "box2d"])
def test_held_item_shares_the_holders_momentum_until_it_is_released(make_worlds, engine):
    scenario = Scenario("carry", [PORTER, CRATE], HALL, push=12)
    worlds = make_worlds(scenario, [(0, 0), (2.5, 0)], [(0, 0)] * 2, engine=engine)
    observation = run_actions(worlds, GRAB, LEFT, *[COAST] * 6).observations[0, 0]
    assert (worlds.held.tolist(), observation[-2:].tolist()) == ([[1, -1]], [0, 1])
    assert_allclose(worlds.velocities[0], [(-3, 0)] * 2, atol=1e-3)
    assert np.ptp(worlds.positions[0, :, 0]) == pytest.approx(2.5, abs=1e-3)
    run_actions(worlds, RELEASE, LEFT)
    assert_allclose(worlds.velocities[0], [(-15, 0), (-3, 0)], atol=1e-3)


@pytest.mark.parametrize("positions", [[(0, 0), (3.1, 0)], [(18.9, 0), (21.1, 0)]])
def test_item_out_of_reach_or_behind_a_wall_is_not_grabbed(make_worlds, positions):
    worlds = make_worlds(Scenario("miss", [PORTER, CRATE], HALL), positions, [(0, 0)] * 2)
    run_actions(worlds, GRAB)
    assert worlds.held.tolist() == [[-1, -1]]


def test_extra_actions_exist_only_with_items_or_manual_doors():
    assert hs_envs.parallel_env(Scenario("a", [PORTER, CRATE])).action_space("porter_0").n == 13
    worlds = Worlds(Scenario("timed", [LEAVER], doors=[Door(cycle=(1, 1))]))
    worlds.reset(0)
    with pytest.raises(InputError, match=r"in \[0, 8\], got 10"):
        worlds.step([[GRAB]])


@pytest.mark.parametrize("engine", ["native", "box2d"])
def test_closed_door_is_a_wall_until_an_agent_opens_it(make_worlds, engine):
    worlds = make_worlds(
        Scenario("door", [LEAVER], doors=[Door()]), [(-4, 6.5)], [(0, 0)], engine=engine
    )
    run_actions(worlds, USE_DOOR, *[LEFT] * 6)  # the door is out of reach at first
    assert worlds.positions[0, 0, 0] == pytest.approx(-7, abs=0.02)
    run_actions(worlds, STOP, USE_DOOR, LEFT, STOP, USE_DOOR)  # it does not close on the agent
    assert worlds.open_doors.tolist() == [[True]]
    assert run_actions(worlds, LEFT, LEFT).terminated[0]


def test_door_follows_its_cycle_and_its_switch(make_worlds):
    doors = [Door(cycle=(2, 3)), Door(segment=[(5, -8), (5, 8)], switch="plate")]
    regions = [Region("plate", box=[(-2.5, -1), (-0.5, 1)])]
    worlds = make_worlds(
        Scenario("doors", [LEAVER], doors=doors, regions=regions),
        [(1, 0)],
        [(-20, 0)],
        continuous=True,
    )
    states = [worlds.step([[(0, 0)]]).observations[0, 0, -2:].tolist() for _ in range(6)]
    assert np.transpose(states).tolist() == [[0, 0, 0, 1, 1, 0], [0, 0, 1, 1, 0, 0]]


def test_scripted_leaver_opens_the_door():
    clips = hs_envs.record(Scenario("door", [LEAVER], doors=[Door()]), 50)
    assert clips.facts["escaped"].all()
    assert clips.events["action"].tolist() == ["open", "exit"] * 50


def test_regions_are_starts_and_targets():
    regions = [Region("bed", centre=(-4, -4), radius=2), Region("desk", box=[(3, 2), (7, 6)])]
    clips = hs_envs.record(
        Scenario("walk", [Entity("a", "reach", "desk", start="bed")], regions=regions), 50
    )
    for clip in clips:
        path = clip.positions[:, 0]
        assert np.hypot(*(path[0] + 4)) <= 2
        assert np.flatnonzero((path >= (3, 2)).all(axis=1)).tolist() == [len(path) - 1]
        assert clip.rewards.sum() == 1


@pytest.mark.parametrize("starts_open", [False, True])
def test_switch_sets_door_state_at_reset(starts_open):
    plate, door = Region("plate", centre=(3, 3), radius=2), Door(0, None, starts_open, "plate")
    worlds = Worlds(Scenario("plate", [LEAVER], regions=[plate], doors=[door]), 2)
    worlds.reset(0, positions=[[(3, 3)], [(-3, -3)]])
    assert worlds.open_doors.tolist() == [[True], [False]]
    with pytest.raises(InputError, match=r"overlaps the closed doors\[0\]"):
        worlds.reset(0, positions=[(-8, 6.5)])


def test_coast_action_ignores_push_from_continuous_snapshot():
    scenario = Scenario("coast", [PORTER, CRATE], HALL)
    continuous, discrete = Worlds(scenario, continuous=True), Worlds(scenario)
    continuous.reset(0, positions=[(0, 0), (0, 9)], velocities=[(0, 0)] * 2)
    continuous.step([[[1.0, 0]]])
    discrete.set_state(continuous.get_state())
    discrete.step([[COAST]])
    assert_allclose(discrete.velocities[0, 0], (40 / 3, 0))


def test_door_error_suggests_segment_in_room_without_openings():
    with pytest.raises(InputError, match=r"no openings\. Set segment"):
        Scenario("closed", [PORTER], HALL, doors=[Door()])


def test_region_without_free_position_is_rejected():
    regions = [Region("plate", centre=(20, 0), radius=2)]
    with pytest.raises(InputError, match=r"regions\[0\].*switch of doors\[0\].* the room"):
        Worlds(Scenario("switch", [LEAVER], regions=regions, doors=[Door(switch="plate")]))
    reacher, rooms = Entity("reacher", "reach", "plate"), [HALL, hs_envs.PAPER_ROOM]
    with pytest.raises(InputError, match=r"regions\[0\].*target of entities\[0\].* rooms\[1\]"):
        Worlds(Scenario("reach", [reacher], regions=regions, rooms=rooms))
