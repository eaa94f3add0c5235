import numpy as np
import pytest
from numpy.testing import assert_allclose

from hs_envs import Entity, Link, Room, Scenario, Worlds

HALL = Room([(-100, -100), (100, -100), (100, 100), (-100, 100)])


def measure_extensions(make_worlds, link, tick_count, masses=(1, 1), restitution=1, **options):
    entities = [Entity("ball", mass=mass) for mass in masses]
    scenario = Scenario("spring", entities, HALL, [link], restitution, max_ticks=tick_count)
    worlds, extensions = make_worlds(scenario, [(-7, 0), (7, 0)], [(0, 0)] * 2, **options), []
    for _ in range(tick_count):
        worlds.step()
        extensions.append(np.ptp(worlds.positions[0, :, 0]) - 10)
    return np.array(extensions)


@pytest.mark.parametrize(
    "options", [{}, {"masses": (1, 100)}, {"restitution": 0}, {"engine": "box2d"}]
)
def test_undamped_link_keeps_its_amplitude_and_period(make_worlds, options):
    extensions = measure_extensions(make_worlds, Link(0, 1, 10, length=10), 200, **options)
    assert_allclose(extensions, 4 * np.cos(np.arange(1, 201) * np.pi / 5), atol=0.25)
    assert np.sqrt(2 * np.mean(extensions[-10:] ** 2)) == pytest.approx(4, rel=0.005)


def test_damped_link_follows_the_damped_oscillator(make_worlds):
    extensions = measure_extensions(make_worlds, Link(0, 1, 20, 0.1, length=10), 60)
    phase, ratio = np.arange(1, 61) * np.pi / 10, np.sqrt(1 - 0.1**2)
    expected = np.exp(-0.1 * phase) * (np.cos(ratio * phase) + 0.1 / ratio * np.sin(ratio * phase))
    assert_allclose(extensions, 4 * expected, atol=0.03)


@pytest.mark.parametrize(("period", "slack"), [(10, False), (3, True), (0.5, False)])
def test_bouncing_chain_keeps_its_energy(period, slack):
    masses, room = np.array([1, 10, 3]), Room([(-9, -9), (9, -9), (9, 9), (-9, 9)])
    entities = [Entity("ball", mass=mass, start_speed=30) for mass in masses]
    links = [Link(0, 1, period, slack=slack), Link(1, 2, period, slack=slack)]
    worlds = Worlds(Scenario("chain", entities, room, links, 1, max_ticks=999), 40)
    worlds.reset(0)
    lengths = np.linalg.norm(np.diff(worlds.positions, axis=1), axis=-1)
    for _ in range(200):
        worlds.step()
    extensions = np.linalg.norm(np.diff(worlds.positions, axis=1), axis=-1) - lengths
    stiffnesses = (2 * np.pi / (period * 0.05)) ** 2 / (1 / masses[1:] + 1 / masses[:-1])
    energy = np.maximum(extensions, 0 if slack else -np.inf) ** 2 @ stiffnesses
    energy += (worlds.velocities**2).sum(axis=2) @ masses
    assert_allclose(energy, masses.sum() * 30**2, rtol=0.1)  # an error waits for a fast phase
    assert np.median(energy) == pytest.approx(masses.sum() * 30**2, rel=1e-3)


@pytest.mark.parametrize(
    ("links", "restitution", "min_ratio"),
    [
        ([Link(0, 1)], 0.99, 0),
        ([Link(0, 1), Link(1, 2, damping=1e-6)], 1, 0.9),
        ([Link(0, 1, 1), Link(1, 2, 1), Link(0, 2, 1)], 1, 0.9),
    ],
)
def test_links_do_not_create_energy(links, restitution, min_ratio):
    entities = [Entity("ball", start_speed=30)] * (max(link.second for link in links) + 1)
    room = Room([(-9, -9), (9, -9), (9, 9), (-9, 9)])
    worlds = Worlds(Scenario("links", entities, room, links, restitution, max_ticks=999), 32)
    first, second = np.transpose([(link.first, link.second) for link in links])
    stiffnesses = np.array([(2 * np.pi / (link.period * 0.05)) ** 2 / 2 for link in links])

    def measure_lengths():
        return np.linalg.norm(worlds.positions[:, first] - worlds.positions[:, second], axis=-1)

    worlds.reset(0)
    rest_lengths = measure_lengths()
    for _ in range(400):
        worlds.step()
    energy = (measure_lengths() - rest_lengths) ** 2 @ stiffnesses
    ratios = (energy + (worlds.velocities**2).sum(axis=(1, 2))) / (len(entities) * 30**2)
    assert min_ratio < ratios.min() <= ratios.max() < 1.03
