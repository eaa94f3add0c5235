"""Scores depend only on past relative motion."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hs_envs import Clips
from hs_observers.models.cif.motion import compute_relative_motion

from .support import MODELS, cif, make_irregular_clip, make_walking_pairs, score_frames


def test_relative_motion_matches_worked_example():
    # The first moves east at speed 2. The second, 1 ahead and 3 to its left, moves north at 1.
    tracks = np.array([[[0.0, 0], [2, 2.5]], [[1, 0], [2, 3]]])
    motion, _ = compute_relative_motion(tracks, np.array([2]), 0.5)
    assert_allclose(motion[:, 0], [[-3, 1, -1, -2, 2], [-1, -3, 2, -1, 1]])


@given(st.integers(0, 999), st.floats(0, 7), st.booleans(), st.floats(0.01, 1000), st.booleans())
def test_scores_are_invariant_to_similarity_transforms_and_entity_order(
    seed, angle, is_mirrored, scale, is_reversed
):
    clips = make_irregular_clip(seed, 2)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    transformed = scale * (clips[0].positions @ rotation * (1 - 2 * is_mirrored, 1) + (40, -7))
    transformed = transformed[:, ::-1] if is_reversed else transformed
    before, after = (
        replace(Clips.from_arrays([positions], 10), times=clips.times)  # scales are estimated
        for positions in (clips[0].positions, transformed)
    )
    assert_allclose(score_frames(cif, after), score_frames(cif, before), atol=1e-6)


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=10)
@given(seed=st.integers(0, 999), length=st.integers(30, 69))
def test_scores_are_independent_of_later_frames_and_other_clips(name, seed, length):
    clip, model = make_irregular_clip(seed), MODELS[name]
    prefix = Clips.from_arrays([clip[0].positions[:length]], 10, scale=clip.scale)
    batch = Clips.concat(
        [make_irregular_clip(seed + 1, 4), replace(prefix, times=clip.times[:length])]
    )
    expected = score_frames(model, clip)[:length]
    assert_allclose(score_frames(model, batch)[-length:], expected, atol=1e-9)


def test_scores_tolerate_staggered_samples_and_short_dropouts():
    paths = make_walking_pairs(1, frame_count=200)[0].positions
    staggered, dropout = np.full_like(paths, np.nan), paths.copy()
    staggered[::4, 0], staggered[1::4, 1] = paths[::4, 0], paths[1::4, 1]
    dropout[50:53, 1] = np.nan
    traces = [cif.trace(Clips.from_arrays([p], 10, scale=1.0)) for p in (paths, dropout, staggered)]
    assert len(traces[0]) == len(traces[1]) <= len(traces[2]) + 4
    expected, dropout_mean, staggered_mean = (trace["interactivity"].mean() for trace in traces)
    assert dropout_mean == pytest.approx(expected, abs=0.01)
    assert staggered_mean > 0.6 * expected
