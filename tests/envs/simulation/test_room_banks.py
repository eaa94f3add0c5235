import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import hs_envs
from hs_envs import PAPER_ROOM, SCENARIOS, InputError, Worlds, generate_rooms

LEAVE = "HeiderSimmel/Leave-v0"
ROOMS = generate_rooms(12, seed=5)


@pytest.mark.parametrize("name", ["leave_block", "block_object", "help", "chase", "follow", "rod"])
def test_extended_kernel_reproduces_the_basic_one(name):
    scenario = SCENARIOS[name]
    policies = dict.fromkeys(scenario.agents, ("scripted", "random"))
    basic = hs_envs.record(scenario, 200, policies=policies)
    extended = hs_envs.record(scenario, 200, policies=policies, rooms=[scenario.room] * 2)
    assert_array_equal(extended.actions, basic.actions)
    assert_array_equal(extended.rewards, basic.rewards)
    assert_allclose(extended.positions, basic.positions, atol=1e-9)
    assert extended.events.equals(basic.events)


@pytest.mark.parametrize("options", [{}, {"observation": "egocentric"}, {"observation": "pixels"}])
def test_world_in_a_bank_equals_a_scenario_with_its_room(options):
    actions = np.random.default_rng(0).integers(9, size=(25, 2, 60))
    bank = Worlds("leave_block", 60, rooms=ROOMS[:3], autoreset="disabled", **options)
    for index, room in enumerate(ROOMS[:3]):
        scenario = replace(SCENARIOS["leave_block"], room=room)
        single = Worlds(scenario, 60, autoreset="disabled", **options)
        bank.reset(1)
        single.reset(1)
        selected = bank.room_indices == index
        assert selected.any()
        for action in actions:
            actual, expected = bank.step(action), single.step(action)
            assert_allclose(
                actual.observations[:, selected], expected.observations[:, selected], atol=1e-4
            )
            assert_array_equal(actual.rewards[:, selected], expected.rewards[:, selected])


def test_each_episode_draws_a_uniform_room_whatever_the_batch_size():
    large, small = (
        gym.make_vec(LEAVE, n, rooms=ROOMS, max_ticks=1, autoreset_mode="SameStep")
        for n in (2400, 5)
    )
    first = large.reset(seed=0)[1]["room_index"]
    infos = large.step(np.full(2400, 8))[-1]
    assert_array_equal(small.reset(seed=0)[1]["room_index"], first[:5])
    assert_array_equal(infos["final_info"]["room_index"], first)
    assert np.abs(np.bincount(first) - 200).max() < 55  # four standard deviations
    assert (infos["room_index"] == first).mean() == pytest.approx(1 / 12, abs=0.025)


def test_reset_takes_a_room_and_checks_positions_against_it():
    env = gym.make(LEAVE, rooms=[ROOMS[0], PAPER_ROOM])
    observation, info = env.reset(options={"room_index": 1, "positions": [[4, -4], [-6, 6]]})
    assert (info["room_index"], *observation[:2]) == (1, 0.5, -0.5)
    with pytest.raises(InputError, match=r"rooms\[1\]: In positions, leaver_0, .* overlaps a wall"):
        env.reset(options={"room_index": 1, "positions": [[7.5, 0], [0, 0]]})
    with pytest.raises(InputError, match="positions also needs room_index"):
        env.reset(options={"positions": [[4, -4], [-6, 6]]})
    with pytest.raises(InputError, match=r"room_index must be an integer in \[0, 1\]"):
        env.reset(options={"room_index": 2})


def test_copies_snapshots_and_threads_continue_identically():
    policies = {"leaver": "scripted", "blocker": ["scripted", "random"]}
    original, threaded = (
        Worlds("leave_block", 300, rooms=ROOMS, policies=policies, threads=n) for n in (1, 2)
    )
    original.reset(0)
    original.step()
    copy = pickle.loads(pickle.dumps(original))
    threaded.set_state(original.get_state())
    for _ in range(40):
        for worlds in original, copy, threaded:
            worlds.step()
    assert_array_equal(copy.positions, original.positions)
    assert_array_equal(threaded.positions, original.positions)


def test_scripts_find_the_door_and_defend_it_in_generated_rooms():
    def measure_escapes(blocker):
        clips = hs_envs.record("leave_block", 1200, rooms=ROOMS, policies={"blocker": blocker})
        return clips.facts.groupby("room_index")["escaped"].mean()

    assert measure_escapes("random").min() > 0.9
    assert measure_escapes("scripted").max() < 0.85


@pytest.mark.parametrize("name", ["chase", "follow", "help", "house", "reach", "block_object"])
def test_builtin_scenarios_run_in_generated_rooms(name):
    clips = hs_envs.record(name, 40, rooms=ROOMS)
    assert all(clip.room.contains(clip.positions[0, 0]) for clip in clips)
    assert name != "reach" or clips.facts["terminated"].all()


def test_contested_starts_make_distances_to_the_door_uninformative():
    def measure_accuracy(starts):
        policies = {"leaver": "leaver-v0", "blocker": "blocker-v0"}
        clips = hs_envs.record("leave_block", 3000, starts=starts, policies=policies)
        distances = np.linalg.norm(clips.padded()[:, 0] - (-8, 6.5), axis=-1)
        escaped = clips.facts["escaped"]
        return LogisticRegression().fit(distances, escaped).score(distances, escaped)

    assert measure_accuracy("random") > 0.85
    assert measure_accuracy("contested") < 0.65


def test_contested_start_measures_paths_around_walls():
    """A wall from the bottom up to (0, 4) makes the leaver on the right go round its end."""
    corners = [(-8, -8), (8, -8), (8, 8), (-8, 8)]
    room = hs_envs.Room(corners, [[(-8, -6), (-8, -3)]], [[(0, -8), (0, 4)]])
    worlds = Worlds("leave_block", 300, rooms=[room], starts="contested")
    worlds.reset(0)
    is_behind = worlds.positions[..., 0] > 0
    around = np.linalg.norm(worlds.positions - (0, 4), axis=-1) + np.hypot(8, 8.5)
    paths = np.where(is_behind, around, np.linalg.norm(worlds.positions - (-8, -4.5), axis=-1))
    straight = np.linalg.norm(worlds.positions - (-8, -4.5), axis=-1)
    # A disc's path keeps clear of the wall's end, so it is a little longer than `around`.
    assert np.median(np.ptp(paths[is_behind.any(axis=1)], axis=1)) < 1.5
    assert np.ptp(paths[~is_behind.any(axis=1)], axis=1).max() <= 0.5
    assert np.ptp(straight, axis=1).max() > 3


def test_contested_chase_starts_at_a_moderate_gap():
    worlds = Worlds("chase", 200, starts="contested")
    worlds.reset(0)
    gaps = np.linalg.norm(np.subtract(*worlds.positions.swapaxes(0, 1)), axis=1) - 2
    assert 4 <= gaps.min() < gaps.max() <= 8


def test_each_world_is_rendered_in_its_own_room():
    envs = gym.make_vec(LEAVE, 3, rooms=ROOMS, render_mode="rgb_array")
    envs.reset(seed=0, options={"room_index": [0, 1, 2]})
    for room, image in zip(ROOMS, envs.render(), strict=False):
        env = gym.make(
            LEAVE, scenario=replace(SCENARIOS["leave_block"], room=room), render_mode="rgb_array"
        )
        env.reset(seed=0)
        assert_array_equal(image.max(axis=-1) == 0, env.render().max(axis=-1) == 0)


def test_bank_rejects_room_with_enclosed_leaver_starts():
    divided = replace(PAPER_ROOM, extra_walls=[[(0, -10), (0, 10)]])
    with pytest.raises(InputError, match=r"rooms\[1\].*some of its start positions"):
        Worlds("leave_block", rooms=[PAPER_ROOM, divided])
    Worlds(replace(SCENARIOS["leave_block"], room=divided))


def test_rooms_replace_room_of_file_before_validation(tmp_path):
    path, rooms = tmp_path / "big.toml", generate_rooms(3, radius=3)
    path.write_text('entities = [{ role = "leaver", goal = "leave", radius = 3 }]')
    assert Worlds(path, rooms=rooms).scenario.room_bank == tuple(rooms)
