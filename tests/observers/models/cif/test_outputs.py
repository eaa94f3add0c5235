from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hs_envs import Clips
from hs_observers import pairs_of

from .support import cif, make_walking_pairs


def test_pairs_in_crowd_score_as_in_isolation():
    positions = np.concat(list(make_walking_pairs(2).padded()), axis=1)
    crowd = Clips.from_arrays([positions], 10, entities="abcd", scale=1.0)
    scores = cif.observe(crowd)
    expected = cif.observe(pairs_of(crowd)).per_clip["interactivity"]
    assert_allclose(scores.per_pair["interactivity"], expected)
    highest = scores.per_pair.nlargest(2, "interactivity")
    assert set(highest["entity"] + highest["partner"]) == {"ab", "cd"}
    assert scores.per_entity["interactivity"][0] == scores.per_pair["interactivity"][0]


def test_unscorable_clips_get_nan_and_others_are_scored(caplog):
    valid = make_walking_pairs(1)[0].positions
    clips = Clips.from_arrays([valid[:2], valid, valid[:, :1]], 10)
    assert cif.observe(clips).per_clip["interactivity"].isna().tolist() == [True, False, True]
    assert "too few frames" in caplog.text
    assert "only one entity" in caplog.text


def test_segments_are_contiguous_and_split_at_change_point():
    parallel = np.arange(41)[:, None, None] * (0, 0.1) + [[0, 0], [0.7, 0]]
    angles = np.arange(1, 41)[:, None] / 7
    circling = parallel[-1] + np.zeros((40, 2, 2))
    circling[:, 1] = parallel[-1, 0] + 0.7 * np.hstack([np.cos(angles), np.sin(angles)])
    segments = cif.parse(Clips.from_arrays([np.concat([parallel, circling])], 10, scale=1.0))
    assert_allclose(segments["start"], [0, *segments["end"][:-1]], atol=1e-9)
    assert segments["end"].iloc[-1] == pytest.approx(8)
    assert segments["end"][0] == pytest.approx(4, abs=0.21)


def test_predicted_motion_outperforms_constant_velocity_and_position_on_noisy_tracks():
    clips = make_walking_pairs(30, seed=1)
    noise = np.random.default_rng(0).normal(0, 0.03, clips.positions.shape)
    noisy = replace(clips, positions=clips.positions + noise)
    predicted = cif.predict_motion(noisy)[["x", "y", "partner_x", "partner_y"]].to_numpy()
    steps = noisy.padded()[:, ::2]
    constant_velocity, constant_position = 2 * steps[:, 1:-1] - steps[:, :-2], steps[:, 1:-1]
    predictions = predicted.reshape(30, -1, 2, 2)[:, :-1], constant_velocity, constant_position
    errors = [np.linalg.norm(values - steps[:, 2:], axis=-1).mean() for values in predictions]
    assert errors == sorted(errors)
