"""Resampling to another frame rate."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hs_envs import Clips

NAN = np.nan


@given(st.floats(1, 60), st.floats(1, 60), st.integers(1, 30))
def test_resampling_matches_linear_interpolation(old_fps, new_fps, n_frames):
    arrays = [np.random.default_rng(n).normal(size=(n, 2, 2)) for n in (n_frames, 7)]
    for array, clip in zip(
        arrays, Clips.from_arrays(arrays, old_fps).resample(new_fps), strict=True
    ):
        times = np.arange(len(array)) / old_fps
        assert times[-1] - 1 / new_fps < clip.times[-1] <= times[-1] + 1e-5
        assert_allclose(
            clip.positions[:, 1, 0], np.interp(clip.times, times, array[:, 1, 0]), atol=1e-4
        )


def test_resampling_does_not_interpolate_across_gaps():
    x = np.array([0, 1, NAN, 3, 4])
    clips = Clips.from_arrays(np.stack([x, x], -1)[:, None], 1)
    assert_array_equal(clips.resample(2).positions[:, 0], [0, 0.5, 1, NAN, NAN, NAN, 3, 3.5, 4])
    paused = replace(clips, positions=np.ones((5, 2)), times=np.array([0.0, 1, 2, 6, 7]))
    assert_array_equal(paused.resample(1).positions[:, 0], [1, 1, 1, NAN, NAN, NAN, 1, 1])
