"""Estimates of a clip's frame rate and scale, each from that clip's samples alone."""

import numpy as np

from hs_envs.common import ragged
from hs_envs.common.typing import FloatArray, IndexArray

_SCALE_INTERVAL = 0.2  # seconds: long enough that a tracker's jitter does not count as speed
_RATE_TOLERANCE = 1e-5  # relative; the rate of a file is rounded to six digits
# For even, jittered and bursty sampling: the largest relative deviation of a typical step from the
# median, and the fraction of steps that must be typical.
STEP_TOLERANCES = ((1e-3, 0.95), (0.6, 0.6), (20, 0))


def estimate_frame_rates(times: FloatArray, n_frames: IndexArray, default: float) -> FloatArray:
    """Return each clip's typical number of frames per second, ignoring pauses.

    Args:
        times: The times of all frames, in seconds.
        n_frames: Shape (clips,).
        default: The rate of a clip whose time never advances. A rate that differs from it only by
            rounding is returned as `default` too.
    """
    clip_count, rates = len(n_frames), np.full(len(n_frames), default)
    steps = np.diff(times)
    is_uneven = np.abs(steps * default - 1) > _RATE_TOLERANCE
    is_uneven[np.cumsum(n_frames)[:-1] - 1] = False
    if not is_uneven.any():
        return rates
    clip, steps = ragged.compute_segment_diffs(ragged.compute_segment_ids(n_frames), times)
    clip, steps = clip[steps > 0], steps[steps > 0]
    deviations = np.abs(
        steps / ragged.compute_group_quantiles(clip, steps, clip_count, 0.5)[clip] - 1
    )
    for tolerance, min_fraction in reversed(STEP_TOLERANCES):
        is_typical = deviations <= tolerance
        applies = ragged.compute_group_means(clip, is_typical, clip_count) >= min_fraction
        rates[applies] = (
            1 / ragged.compute_group_means(clip, steps, clip_count, is_typical)[applies]
        )
    return np.where(np.abs(rates / default - 1) > _RATE_TOLERANCE, rates, default)


def compute_scale_lags(frame_rates: FloatArray, n_frames: IndexArray) -> IndexArray:
    """Return, for each clip, the number of frames over which its speeds are measured."""
    lags = np.floor(_SCALE_INTERVAL * frame_rates + 0.499)  # rounding errors must not break a tie
    return np.maximum(np.minimum(lags, n_frames - 1), 1).astype(np.int64)
