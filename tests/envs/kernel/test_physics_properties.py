import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hs_envs import SCENARIOS, Entity, Room, Scenario, Worlds

SEEDS = st.integers(0, 2**32)


def compute_orientation(a, b, points):
    return (b[..., 0] - a[..., 0]) * (points[..., 1] - a[..., 1]) - (b[..., 1] - a[..., 1]) * (
        points[..., 0] - a[..., 0]
    )


def assert_valid_motion(scenario, before, after):
    """Assert that there is no NaN, no overlap, and no displacement that crosses a wall."""
    assert np.isfinite(after).all()
    assert scenario.room.compute_wall_distance(after).min() > 1 - 1e-9
    first, second = np.triu_indices(after.shape[1], 1)
    assert np.linalg.norm(after[:, first] - after[:, second], axis=-1).min(initial=9) > 2 - 1e-9
    for a, b in np.array(scenario.room.walls):
        crosses_line = compute_orientation(a, b, before) * compute_orientation(a, b, after) < 0
        between_ends = (
            compute_orientation(before, after, a) * compute_orientation(before, after, b) < 0
        )
        assert not (crosses_line & between_ends).any()


def compute_energy(worlds):
    return (worlds.velocities**2).sum(axis=(1, 2))


def run_and_validate(scenario, n, seed, policy):
    worlds = Worlds(
        scenario, n, policies=dict.fromkeys(scenario.agents, policy), autoreset="disabled"
    )
    worlds.reset(seed)
    for _ in range(scenario.max_ticks):
        before = worlds.positions
        worlds.step()
        assert_valid_motion(scenario, before, worlds.positions)
    return worlds


@st.composite
def generate_rooms(draw):
    """Generate a star-shaped outline with one door, and up to three more walls."""
    rng = np.random.default_rng(draw(SEEDS))
    n = draw(st.integers(5, 9))
    angles = (np.arange(n) + rng.uniform(-0.3, 0.3, n)) * 2 * np.pi / n
    corners = (rng.uniform(10, 14, n) * np.array([np.cos(angles), np.sin(angles)])).T
    if draw(st.booleans()):
        corners = np.array([(-9, 2), (-9, -2), (-9, -9), (10, -9), (10, 8), (-9, 8)])
    walls = rng.uniform(-9, 9, (draw(st.integers(0, 3)), 2, 2))
    return Room(corners, [corners[:2]], walls)


@given(st.sampled_from(list(SCENARIOS.values())), st.sampled_from(["random", "scripted"]), SEEDS)
def test_builtin_scenarios_have_no_overlap_or_tunnelling(scenario, policy, seed):
    run_and_validate(scenario, 200, seed, policy)


@given(
    generate_rooms(),
    st.integers(1, 8),
    st.sampled_from([0, 0.5, 1]),
    st.sampled_from(["random", "scripted"]),
    SEEDS,
)
def test_random_rooms_have_no_overlap_or_tunnelling(room, disc_count, restitution, policy, seed):
    entities = [Entity("leaver", "leave")] + [Entity("blocker", "block")] * (disc_count - 1)
    run_and_validate(Scenario("any", entities, room, restitution=restitution), 40, seed, policy)


@given(generate_rooms(), st.integers(1, 8), SEEDS)
def test_elastic_objects_conserve_energy(room, disc_count, seed):
    entities = [Entity("object", start_speed=(10, 30))] * disc_count
    worlds = Worlds(Scenario("gas", entities, room, restitution=1), 40, autoreset="disabled")
    worlds.reset(seed)
    initial_energy = compute_energy(worlds)
    for _ in range(30):
        worlds.step()
    assert_allclose(compute_energy(worlds), initial_energy, rtol=1e-9)


def test_eight_discs_jammed_in_door_stay_valid_and_exit():
    scenario = Scenario("jam", [Entity("crowd", "wander")] * 8, max_ticks=60)

    def steer_to_door(observations):
        x, y = (np.array([-9, 6.5]) - 8 * observations[:, :2]).T
        return np.where(x > 0, 4, np.rint(np.arctan2(y, x) / (np.pi / 4)).astype(int) % 8)

    worlds = run_and_validate(scenario, 100, 0, steer_to_door)
    outside_counts = (worlds.positions[..., 0] < -9).sum(axis=1)
    assert outside_counts.mean() > 3


@pytest.mark.parametrize("name", SCENARIOS)
def test_closed_form_wall_bounce_matches_narrow_phase(name):
    """An obstacle that covers the room sends every world to the narrow phase."""
    scenario = SCENARIOS[name]
    rng = np.random.default_rng(0)
    closed_form, exact = (Worlds(s, 2000, autoreset="disabled") for s in (scenario, scenario))
    model = exact.simulator.model
    model["obstacles"]["box"][0, 0], model["obstacle_count"] = (-999, -999, 999, 999), 1
    closed_form.reset(0)
    exact.reset(0)
    for _ in range(30):
        exact.set_state(closed_form.get_state())
        actions = rng.integers(9, size=(len(scenario.agents), 2000))
        closed_form.step(actions)
        exact.step(actions)
        assert_allclose(closed_form.positions, exact.positions, atol=1e-6)
        # A disc that reaches a wall just as the tick ends may be stopped now or in the next tick.
        differs = np.abs(closed_form.velocities - exact.velocities) > 1e-4
        assert_allclose(
            scenario.room.compute_wall_distance(closed_form.positions[differs.any(axis=-1)]), 1
        )
        assert differs.mean() < 0.01
