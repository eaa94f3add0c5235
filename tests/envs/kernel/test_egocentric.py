import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hs_envs import Door, Entity, Room, Scenario, Team, Worlds, generate_rooms

SCALE, RAYS, OWN, GOAL = 16, slice(16), slice(16, 22), slice(22, 27)
SQUARE = [(-8, -8), (8, -8), (8, 8), (-8, 8)]


def get_neighbours(observation):
    return observation[27:].reshape(-1, 10)


def cast_rays(room, origin, ray_count):
    """Solve origin + t × direction = start + s × (end − start) for every ray and wall."""
    angles = np.arange(ray_count) * 2 * np.pi / ray_count + 1e-12  # so that none is parallel
    directions, walls = np.column_stack([np.cos(angles), np.sin(angles)]), np.array(room.walls)
    matrices = np.stack(np.broadcast_arrays(directions[:, None], walls[:, 0] - walls[:, 1]), -1)
    t, s = np.moveaxis(np.linalg.solve(matrices, (walls[:, 0] - origin)[..., None])[..., 0], -1, 0)
    return np.where((t > 0) & (s >= 0) & (s <= 1), t, 32).min(axis=1, initial=32)


@pytest.mark.parametrize("ray_count", [1, 7, 16])
def test_rays_match_linear_algebra_in_generated_rooms(ray_count):
    rooms = generate_rooms(12, seed=5)
    worlds = Worlds("leave_block", 140, rooms=rooms, observation="egocentric", ray_count=ray_count)
    observations = worlds.reset(0)[1]
    pairs = zip(worlds.room_indices, worlds.positions[:, 1], strict=True)
    expected = [cast_rays(rooms[index], position, ray_count) for index, position in pairs]
    assert_allclose(observations[:, :ray_count] * SCALE, expected, atol=1e-3)


def test_features_of_a_known_state(make_worlds):
    positions, velocities = [[0, 0], [3, 4], [-2, 0.5]], [[8, -4], [20, 0], [0, 10]]
    worlds = make_worlds("help", positions, velocities, observation="egocentric")
    leaver, _, helper = worlds.reset(0, positions=positions, velocities=velocities)[:, 0]
    assert_allclose(leaver[RAYS][[0, 2, 4, 10]] * SCALE, [8, 8 * 2**0.5, 8, 8 * 2**0.5], rtol=1e-5)
    assert_allclose(leaver[OWN], [0.2, -0.1, 1 / SCALE, 0, 1, 0])
    distance = np.hypot(8, 6.5)
    assert_allclose(leaver[GOAL], [-8 / distance, 6.5 / distance, distance / SCALE, -1, 0])
    expected = [
        [1, -2 / SCALE, 0.5 / SCALE, 0, 0.25, 1 / SCALE, 1, 1, 0, 0],  # the helper is an ally
        [1, 3 / SCALE, 4 / SCALE, 0.5, 0, 1 / SCALE, 1, 0, 0, 0],
        [0] * 10,
    ]
    assert_allclose(get_neighbours(leaver), expected)
    assert_allclose(helper[GOAL][:2], np.array([2, -0.5]) / np.hypot(2, 0.5))
    assert get_neighbours(helper)[:, 8].tolist() == [1, 0, 0]  # its target is the leaver


def test_size_is_independent_of_the_scenario_and_nearest_entities_come_first():
    crowd = Scenario("crowd", [Entity("walker", "wander")] * 9, teams=[Team("all", "walker")])
    worlds = Worlds(crowd, 20, observation="egocentric")
    observations = worlds.reset(0)[0]
    assert observations.shape[1:] == Worlds("reach", observation="egocentric").reset(0).shape[2:]
    distances = np.linalg.norm(worlds.positions[:, 1:] - worlds.positions[:, :1], axis=-1)
    offsets = observations[:, 27:].reshape(20, 3, 10)[..., 1:3] * SCALE
    assert_allclose(np.linalg.norm(offsets, axis=-1), np.sort(distances)[:, :3], rtol=1e-5)


@pytest.mark.parametrize(
    ("runner", "sight_radius", "is_visible"),
    [((3, 0), None, True), ((3, 0), 10, False), ((-3, 6), 10, True), ((-3, 6), 5, False)],
)
def test_sight_radius_and_walls_hide_an_entity_and_the_goal(runner, sight_radius, is_visible):
    room = Room(SQUARE, extra_walls=[[(0, -8), (0, 3)]])
    scenario = Scenario("hide", [Entity("chaser", "chase"), Entity("runner", "flee")], room)
    worlds = Worlds(scenario, observation="egocentric", sight_radius=sight_radius)
    observation = worlds.reset(0, positions=[(-3, 0), runner])[0, 0]
    assert get_neighbours(observation).any() == observation[GOAL].any() == is_visible
    assert_allclose(observation[[0, 4]] * SCALE, [3, min(8, sight_radius or 8)], rtol=1e-5)


@pytest.mark.parametrize(("starts_open", "distance"), [(False, 8), (True, 32)])
def test_only_a_closed_door_stops_a_ray(starts_open, distance):
    scenario = Scenario("door", [Entity("leaver", "leave")], doors=[Door(starts_open=starts_open)])
    observation = Worlds(scenario, observation="egocentric").reset(0, positions=[(0, 6.5)])[0, 0]
    assert observation[8] * SCALE == pytest.approx(distance, rel=1e-5)


def test_policy_gets_the_observation_that_it_declares():
    class Policy:
        observation, ray_count = "egocentric", 4

        def __call__(self, observations):
            self.observations = observations
            return np.full(len(observations), 8)

    worlds = Worlds("leave_block", 3, policies={"blocker": (policy := Policy())})
    worlds.reset(0)
    worlds.step([[8] * 3])
    expected = Worlds("leave_block", 3, observation="egocentric", ray_count=4).reset(0)[1]
    assert_array_equal(policy.observations, expected)
