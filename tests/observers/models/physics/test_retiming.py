"""Denoising and retiming."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from hs_envs import Clips
from hs_envs.common.jit import get_python_function
from hs_observers.models.physics import retiming
from hs_observers.models.physics.denoising import SCRATCH_WIDTH, estimate_noise, filter_trend


def make_straight_paths(times, speed):
    return times[:, None, None] * speed * np.array([[0.6, 0.8], [-1, 0]])


@pytest.mark.parametrize("deviation", [0, 0.02, 0.15])
def test_noise_estimate_ignores_acceleration_and_uneven_times(deviation):
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.uniform(0.5, 1.5, 3000))
    positions = times[:, None] ** 2 * [0.3, -0.1, 0, 0.2] + rng.normal(0, deviation, (3000, 4))
    estimate = estimate_noise(times, positions, np.array([3000]), np.array([1]))
    assert_allclose(estimate, deviation, rtol=0.08, atol=1e-6)


def test_trend_filter_approaches_minimum_of_its_objective():
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.uniform(0.5, 1.5, 12))
    observed = np.column_stack([np.abs(times - 6), times / 2]) + rng.normal(0, 0.15, (12, 2))

    def compute_objective(path):
        path = path.reshape(-1, 2)
        changes = np.diff(np.diff(path, axis=0) / np.diff(times)[:, None], axis=0)
        return ((path - observed) ** 2).sum() / 2 + 0.1 * np.linalg.norm(changes, axis=1).sum()

    filtered = observed.copy()
    get_python_function(filter_trend)(times, filtered, 0.1, np.empty((14, SCRATCH_WIDTH)))
    expected = minimize(compute_objective, observed.ravel()).fun
    assert compute_objective(filtered) < 1.03 * expected < 0.7 * compute_objective(observed)


@pytest.mark.parametrize(("fps", "speed"), [(10, 8), (24, 20), (60, 50)])
def test_each_step_covers_step_length_at_any_speed_and_frame_rate(fps, speed):
    clips = Clips.from_arrays(make_straight_paths(np.arange(fps + 1) / fps, speed), fps)
    retimed = retiming.retime_clips(clips, step_length=2, fps=20)
    assert_allclose(
        retimed.clips[0].positions, make_straight_paths(np.arange(speed // 2 + 1), 2), atol=1e-9
    )


def test_short_gap_is_bridged_and_long_gap_is_not():
    positions = make_straight_paths(np.arange(41.0), 0.5)
    positions[5:7, 0] = positions[21:30, 1] = np.nan
    retimed = retiming.retime_clips(Clips.from_arrays(positions, 20), 1, 20).clips[0]
    assert np.flatnonzero(np.isnan(retimed.positions[:, 0, 0])).tolist() == [11, 12, 13, 14]


def test_clips_without_evidence_get_reasons():
    times, rng = np.arange(30.0), np.random.default_rng(0)
    paths = [make_straight_paths(times, speed) for speed in (1, 0, 0.05, 3)]
    paths.append(paths[0] + rng.normal(0, 0.5, paths[0].shape))
    reasons = retiming.retime_clips(Clips.from_arrays(paths, 20), 1, 20).missing_reasons
    expected = [
        None,
        *[retiming.TOO_LITTLE_MOTION] * 2,
        retiming.LOW_FRAME_RATE,
        retiming.TOO_NOISY,
    ]
    assert reasons.tolist() == expected
