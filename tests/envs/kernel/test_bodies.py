from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hs_envs import Entity, Link, Room, Scenario, Worlds, generate_rooms
from hs_envs.adapters.viewer import Viewer

HALL = Room([(-100, -100), (100, -100), (100, 100), (-100, 100)])
ROOMS = generate_rooms(6, seed=2, radius=2)
BODIES = st.lists(st.tuples(st.floats(0.3, 3), st.floats(1, 100)), min_size=2, max_size=6)


def compute_energy(worlds):
    masses = [entity.mass for entity in worlds.scenario.entities]
    return (worlds.velocities**2).sum(axis=2) @ masses / 2


def compute_momentum(worlds):
    return np.array([entity.mass for entity in worlds.scenario.entities]) @ worlds.velocities


@pytest.mark.parametrize("restitution", [0, 0.5, 1])
def test_head_on_collision_follows_the_textbook_formula(make_worlds, restitution):
    entities = [Entity("a", radius=0.5, mass=1), Entity("b", radius=2.5, mass=9)]
    scenario = Scenario("pair", entities, HALL, restitution=restitution)
    worlds = make_worlds(scenario, [(-3.5, 0), (0, 0)], [(20, 0), (0, 0)])
    worlds.step()  # they touch after half a tick
    expected = np.array([20 - 9 * restitution * 20, 20 + restitution * 20]) / 10
    assert_allclose(worlds.velocities[0, :, 0], expected)
    assert_allclose(worlds.positions[0, :, 0], [-3, 0] + expected / 40)


def test_touching_row_moves_off_at_the_velocity_of_its_centre_of_mass(make_worlds):
    entities = [Entity("disc", mass=mass) for mass in (100, 1, 24)]
    worlds = make_worlds(
        Scenario("row", entities, HALL), [(0, 0), (2, 0), (4, 0)], [(10, 0), (0, 0), (0, 0)]
    )
    worlds.step()
    assert_allclose(worlds.velocities[0], [(8, 0)] * 3, atol=1e-10)


@settings(max_examples=15)
@given(BODIES, st.sampled_from([0, 0.5, 1]), st.integers(0, 2**32))
def test_bodies_in_generated_rooms_never_overlap_or_gain_energy(bodies, restitution, seed):
    entities = [Entity("disc", radius=r, mass=m, start_speed=(10, 40)) for r, m in bodies]
    scenario = Scenario("gas", entities, rooms=ROOMS, restitution=restitution)
    worlds = Worlds(scenario, 100, autoreset="disabled")
    worlds.reset(seed)
    radii, (first, second) = np.array(bodies)[:, 0], np.triu_indices(len(bodies), 1)
    energies, history = [compute_energy(worlds)], []
    for _ in range(30):
        worlds.step()
        energies.append(compute_energy(worlds))
        history.append(worlds.positions)
    positions = np.stack(history, axis=1)
    distances = np.linalg.norm(positions[:, :, first] - positions[:, :, second], axis=-1)
    assert (distances > radii[first] + radii[second] - 1e-9).all()
    for index, room in enumerate(ROOMS):
        paths = positions[worlds.room_indices == index]
        assert (room.compute_wall_distance(paths) > radii - 1e-9).all()
    assert (np.diff(energies, axis=0) <= 1e-9 * energies[0]).all()
    if restitution == 1:
        assert_allclose(energies[-1], energies[0], rtol=1e-9)


@settings(max_examples=15)
@given(BODIES, st.sampled_from([0, 1]), st.sampled_from(["conservative", "implicit"]))
def test_collisions_and_links_conserve_momentum(bodies, restitution, integrator):
    entities = [Entity("disc", radius=r, mass=m, start=[(-9, -9), (9, 9)]) for r, m in bodies]
    links = [Link(0, 1, 10, integrator=integrator)]
    worlds = Worlds(Scenario("free", entities, HALL, links, restitution), 50)
    worlds.reset(0)
    momentum = compute_momentum(worlds)
    for _ in range(8):
        worlds.step()
    assert_allclose(compute_momentum(worlds), momentum, atol=1e-8)


def test_no_disc_passes_through_a_closed_outline():
    rooms = [replace(room, doors=()) for room in ROOMS]
    entities = [
        Entity("small", radius=0.3, start_speed=100),
        Entity("large", radius=3, mass=100, start_speed=100),
    ]
    worlds = Worlds(Scenario("fast", entities, rooms=rooms, restitution=1, max_ticks=99), 300)
    worlds.reset(0)
    for _ in range(60):
        worlds.step()
    for index, room in enumerate(rooms):
        assert room.contains(worlds.positions[worlds.room_indices == index]).all()


def test_exit_and_catch_depend_on_the_radii(make_worlds):
    leaver = make_worlds(
        Scenario("exit", [Entity("a", "leave", radius=0.4)]),
        [(-7.5, 6.5)],
        [(-8, 0)],
        continuous=True,
    )
    assert [leaver.step([[(0, 0)]]).terminated[0] for _ in range(3)] == [False, False, True]
    entities = [Entity("chaser", "chase", radius=3), Entity("runner", "flee", radius=0.5)]
    worlds = Worlds(Scenario("catch", entities, HALL), 2)
    worlds.reset(0, positions=[[(0, 0), (3.9, 0)], [(0, 0), (4.1, 0)]])
    assert worlds.step([[8, 8], [8, 8]]).terminated.tolist() == [True, False]


def test_entity_drag_replaces_the_scenarios(make_worlds):
    scenario = Scenario(
        "mud", [Entity("a", drag=4), Entity("b"), Entity("c", drag=0)], HALL, drag=2
    )
    worlds = make_worlds(scenario, [(0, 0), (0, 5), (0, 10)], [(4, 0)] * 3)
    for _ in range(10):
        worlds.step()
    assert_allclose(worlds.velocities[0, :, 0], 4 * np.exp([-2, -1, 0]))


def test_heading_turns_the_short_way_at_its_rate_and_stays_at_rest(make_worlds):
    scenario = Scenario("turn", [Entity("a", "wander", turn_rate=400), Entity("b")], HALL)
    worlds = make_worlds(scenario, [(0, 0), (50, 0)], [(-1, 1), (1, 0)])
    headings = [worlds.headings[0]]
    for action in 8, 5, 5, 5, 5, 5:
        worlds.step([[action]])
        headings.append(worlds.headings[0])
    assert_allclose(np.degrees(headings)[:, 0], [135, 135, 155, 175, -165, -145, -135])
    assert_allclose(np.degrees(headings)[:, 1], 90)


@pytest.mark.parametrize(("heading", "tip"), [(0, (0, 1)), (90, (-1, 0)), (180, (0, -1))])
def test_triangle_is_drawn_at_its_size_and_heading(heading, tip):
    entity = Entity(
        "a", "wander", start=(0, 0), start_heading=heading, shape="triangle", radius=3, turn_rate=0
    )
    worlds = Worlds(Scenario("pose", [entity]), observation="pixels", image_size=480)
    for image in worlds.reset(0)[0, 0], Viewer(worlds, "rgb_array", ["rgb_array"]).render():
        is_red = (image[..., 0] > 200) & (image[..., 1] < 140)
        offsets = (np.argwhere(is_red) - np.array(is_red.shape) / 2) / 20  # rows and columns
        assert is_red.sum() / 400 == pytest.approx(3 * 3**0.5 / 4 * 9, rel=0.06)
        assert ((offsets @ tip).min(), (offsets @ tip).max()) == pytest.approx((-1.5, 3), abs=0.15)


def test_disc_that_slides_onto_an_almost_collinear_wall_does_not_sink_in(make_worlds):
    room = replace(HALL, extra_walls=[[(-10, 0), (0, 0)], [(0, 0), (10, 1e-6)]])
    scenario = Scenario("kink", [Entity("disc", radius=0.4)], room)
    worlds = make_worlds(scenario, [(-1e-6, 0.4)], [(30, 0)])
    worlds.step()
    assert worlds.positions[0, 0, 0] == pytest.approx(1.5, abs=1e-5)
    assert room.compute_wall_distance(worlds.positions[0, 0]) > 0.4 - 1e-10
