"""Irregular input to the observers that classify two entities."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hs_observers
from hs_envs import Clips, record
from hs_observers.coverage import REPEATED_FRAMES

pytestmark = pytest.mark.parametrize("name", ["planner", "space"])


@pytest.fixture(scope="module")
def clips():
    recorded = record("collision", 12, seed=2)
    return recorded[recorded.n_frames > 20][:6]


def compute_probabilities(name, clips):
    return hs_observers.load(name).observe(clips).per_clip[["p_hh", "p_ho", "p_oo"]].to_numpy()


@pytest.mark.parametrize("frame", [1, 6])
def test_repeated_timestamp_affects_no_other_clip(name, clips, frame):
    times = clips.times.copy()
    times[frame : frame + 3] = times[frame - 1]
    actual = compute_probabilities(name, replace(clips, times=times))
    assert_allclose(actual[1:], compute_probabilities(name, clips)[1:], atol=1e-5)


def test_deleted_frames_equal_missing_frames(name, clips):
    clip, kept = clips[:1], np.r_[0, 5 : clips.n_frames[0]]
    missing = np.full_like(clips[0].positions, np.nan)
    missing[kept] = clips[0].positions[kept]
    deleted = Clips.from_arrays(missing[kept], 20, room="paper")
    deleted = replace(deleted, frames=clip.frames[kept], times=clip.times[kept])
    expected = compute_probabilities(name, Clips.from_arrays(missing, 20, room="paper"))
    assert_allclose(compute_probabilities(name, deleted), expected, atol=1e-5)
    assert expected[0, 2] > 0.9


@pytest.mark.parametrize("fps", [30, 60])
def test_screen_recording_with_repeated_frames_gets_reason(name, clips, fps):
    paths = [c.positions[np.arange(len(c.frames) * fps // 20) * 20 // fps] for c in clips]
    scores = hs_observers.load(name).observe(Clips.from_arrays(paths, fps, room="paper"))
    assert scores.missing_reasons.tolist() == [REPEATED_FRAMES] * len(clips)


def test_clip_of_three_entities_gets_reason_and_others_get_scores(name, clips):
    scores = hs_observers.load(name).observe(Clips.concat([record("help", 1), clips]))
    assert scores.missing_reasons.index.tolist() == ["help-0"]
    assert "two entities" in scores.missing_reasons.iloc[0]
