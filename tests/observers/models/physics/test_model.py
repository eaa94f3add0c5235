"""The violation-of-physics index."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hs_observers
from hs_envs import Clips, InputError, record
from hs_observers.models.physics.model import compute_constant_velocity_violation


@pytest.fixture(scope="module")
def physics():
    return hs_observers.load("physics")


def compute_violation(observer, clips):
    return observer.observe(clips).per_clip["violation"]


def test_violation_is_mean_squared_error_excluding_first_step():
    turning, straight = [[0, 0], [1, 0], [2, 0], [2, 2]], [[5, 5], [5, 4], [5, 3], [5, 2]]
    clips = Clips.from_arrays(np.stack([turning, straight], axis=1), 20)
    assert compute_constant_velocity_violation(clips) == pytest.approx([(0 + 5) / 2 / 2])


def test_each_step_of_long_clip_with_gaps_is_scored_once():
    positions = np.random.default_rng(0).normal(size=(200, 2, 2))
    positions[[31, 64, 66, 150], 1] = np.nan
    errors = (np.diff(positions, 2, axis=0) ** 2).sum(-1)
    expected = np.nanmean(errors.mean(axis=1))
    assert compute_constant_velocity_violation(Clips.from_arrays(positions, 20)) == pytest.approx(
        [expected]
    )


@pytest.mark.parametrize("max_ticks", [30, 300])
def test_pretrained_error_is_below_quarter_of_constant_velocity_error(max_ticks):
    physics = hs_observers.load("physics").set_params(literal=True)
    clips = record("collision", 300, seed=2027, max_ticks=max_ticks)
    assert (
        compute_violation(physics, clips).mean()
        < np.nanmean(compute_constant_velocity_violation(clips)) / 4
    )


def test_steps_outside_room_are_not_scored():
    physics = hs_observers.load("physics").set_params(literal=True)
    ticks = np.arange(30)[:, None]
    paths = [[3, -6] + ticks * [0, 0.4], [0, 6.5] + ticks * [-1.2, 0]]
    positions = np.stack(paths, 1)
    scores = physics.observe(Clips.from_arrays([positions, positions[:8]], 20, room="paper"))
    assert_allclose(*scores.per_clip["violation"], rtol=1e-4)
    assert scores.per_frame["violation"][2:30].max() < 0.05  # after the LSTM's warm-up


def test_violation_is_invariant_to_frame_rate_and_batch(physics, labelled_clips):
    scores = compute_violation(physics, labelled_clips)
    ratios = compute_violation(physics, labelled_clips.resample(60)) / scores
    assert ratios.between(0.8, 1.25).mean() > 0.9
    assert_allclose(compute_violation(physics, labelled_clips[7:8]), scores[7], rtol=1e-4)


def test_violation_scales_as_squared_acceleration_with_playback_speed(physics, labelled_clips):
    slower = Clips.from_arrays([clip.positions for clip in labelled_clips], 13, room="paper")
    expected = compute_violation(physics, labelled_clips) * (13 / 20) ** 4
    assert_allclose(compute_violation(physics, slower), expected, rtol=1e-4)


def test_noisy_objects_have_less_violation_than_agents(physics):
    clips = record("collision", 60, 5)
    noise = np.random.default_rng(0).normal(0, 0.1, clips.positions.shape)
    clean, noisy = (
        compute_violation(physics, c)
        for c in (clips, replace(clips, positions=clips.positions + noise))
    )
    assert noisy.median() < compute_violation(physics, record("leave_block", 60, 5)).median() / 2
    assert noisy.median() < 3 * clean.median()


def test_agent_has_higher_violation_than_object(physics, labelled_clips):
    scores = (
        physics.observe(labelled_clips[60:120]).per_entity.groupby("entity")["violation"].mean()
    )
    assert scores["blocker_0"] > 2 * scores["object_0"]


@pytest.mark.parametrize("name", ["physics", "space"])
def test_error_for_other_room_or_entity_count_suggests_hs_fit(name):
    for shape, room in ((5, 2, 2), None), ((5, 3, 2), "paper"):
        with pytest.raises(InputError, match="hs fit"):
            hs_observers.load(name).observe(Clips.from_arrays(np.zeros(shape), 20, room=room))
