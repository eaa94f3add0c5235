from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hs_envs
from hs_envs import Clips, InputError, Worlds, generate_rooms, record

WORKSHOP = Path(__file__).parents[3] / "examples/workshop.toml"
ROOMS = generate_rooms(3)


@pytest.mark.parametrize(
    ("scenario", "options"),
    [
        ("block_object", {"act_every": 3}),
        ("chase", {}),
        ("help", {"rooms": ROOMS}),
        ("reach", {"rooms": ROOMS, "observation": "egocentric", "ray_count": 5}),
        (WORKSHOP, {}),
        (WORKSHOP, {"observation": "egocentric", "sight_radius": 7}),
        (WORKSHOP, {"observation": "pixels", "image_size": 16}),
    ],
)
def test_saved_transitions_equal_stepping_with_their_actions(scenario, options, tmp_path):
    rng, policies = np.random.default_rng(0), None
    if scenario == WORKSHOP:
        policies = {"worker": lambda batch: rng.integers(13, size=len(batch))}
    record(scenario, 6, 4, policies=policies, **options).save(tmp_path / "clips.parquet")
    clips = hs_envs.load_clips(tmp_path / "clips.parquet")
    assert scenario != WORKSHOP or {"hold", "open"} <= set(clips.events["action"])
    data = clips.to_transitions()
    for index in range(6):
        worlds = Worlds(scenario, first_world=index, **options)
        rows = np.flatnonzero(data.clip_indices == index).reshape(len(worlds.agents), -1).T
        assert tuple(data.agents[rows[0]]) == worlds.agents
        observations = [worlds.reset(4)]
        results = [worlds.step(data.actions[row, None]) for row in rows]
        later, rewards, terminated, truncated = map(np.array, zip(*results, strict=True))
        assert_allclose(
            data.observations[rows], np.concat([observations, later[:-1]])[:, :, 0], atol=1e-6
        )
        assert_allclose(data.next_observations[rows], later[:, :, 0], atol=1e-6)
        assert_array_equal(data.rewards[rows], rewards[..., 0])
        assert_array_equal(data.terminated[rows[:, :1]], terminated)
        assert_array_equal(data.truncated[rows[:, :1]], truncated)


def test_recording_keeps_rooms_bodies_and_exits():
    clips = record("leave_block", 30, rooms=ROOMS)
    assert [clip.room for clip in clips] == [ROOMS[index] for index in clips.facts["room_index"]]
    escapes = clips[clips.facts["escaped"]]
    assert clips.events["clip"].tolist() == escapes.names.tolist()
    assert_allclose(clips.events["end_time"], [clip.times[-1] for clip in escapes])
    clip = record(WORKSHOP)[0]
    assert clip.radii.tolist() == [1.3, 0.8, 1.5, 0.5]
    assert np.isnan(clip.headings).all(axis=0).tolist() == [False, False, True, True]


def test_plain_policy_gets_the_recorded_observation_and_may_be_continuous():
    policies = {"leaver": lambda observations: observations[:, 22:24]}  # the door's direction
    clips = record("leave_block", 5, policies=policies, observation="egocentric")
    data = clips.to_transitions("leaver")
    assert_allclose(data.actions, data.observations[:, 22:24], atol=1e-6)
    with pytest.raises(InputError, match="Only some actions are continuous"):
        clips.to_transitions()


def test_transitions_need_rollouts_of_one_scenario_with_an_agent():
    for clips, message in [
        (Clips.from_arrays(np.zeros((3, 2, 2)), 20), "needs the actions"),
        (Clips.concat([record("help"), record("leave_block")]), "clips of one scenario"),
        (record("rod"), "only objects"),
    ]:
        with pytest.raises(InputError, match=message):
            clips.to_transitions()


def test_continuous_actions_keep_their_shape_if_all_pushes_are_zero():
    policies = {"leaver": lambda batch: np.where(batch[:, :1] > 0, -1.0, 0.0) * [1, 0]}
    clips = record("leave_block", 6, policies=policies, max_ticks=2)
    actions = [clips[[index]].to_transitions("leaver").actions for index in range(6)]
    assert [array.shape for array in actions] == [(2, 2)] * 6
    assert {array.any() for array in actions} == {False, True}
    assert clips.to_transitions("blocker").actions.shape == (12,)


def test_errors_identify_objects_and_csv_files(tmp_path):
    clips = record(WORKSHOP, max_ticks=2)
    for name in "crate", "crate_0":
        with pytest.raises(InputError, match=f"'{name}' is an object"):
            clips.to_transitions(name)
    clips.save(tmp_path / "clips.csv")
    with pytest.raises(InputError, match="save recordings as Parquet"):
        hs_envs.load_clips(tmp_path / "clips.csv").to_transitions()
