"""Estimates the position noise of a clip, and removes it without blurring collisions."""

import math

import numpy as np

from hs_envs.common import ragged
from hs_envs.common.jit import device_function
from hs_envs.common.typing import FloatArray, IndexArray

_NORMAL_QUARTILE = 0.3186  # the lower quartile of the absolute value of a standard normal variable
_MIN_NORM_QUANTILE = 0.03  # a tenth of the 5% quantile of the norm of two such variables
SCRATCH_WIDTH = 7
_ITERATION_COUNT = 8
_INITIAL_CHANGE, _MIN_CHANGE = 0.1, 0.002  # in velocity, as fractions of the clip's speed


def estimate_noise(
    times: FloatArray, positions: FloatArray, frame_counts: IndexArray, strides: IndexArray
) -> FloatArray:
    """Return the standard deviation of each clip's white noise, or 0 if it has too few frames.

    Third differences remove constant acceleration. The estimate is from their lower quartile in the
    smoother entity, because pushes and collisions affect some samples, whereas noise affects all.

    Args:
        times: Shape (frames,), strictly increasing within each clip.
        positions: Shape (frames, 2 entities × 2).
        frame_counts: Shape (clips,).
        strides: Shape (clips,), the number of frames between the samples of a difference.
    """
    counts = np.maximum(frame_counts - 3 * strides, 0)
    starts = ragged.concatenate_ranges(ragged.compute_offsets(frame_counts), counts)
    frames = starts + np.arange(4)[:, None] * np.repeat(strides, counts)
    t = times[frames]
    # Divided differences allow uneven times.
    coefficients = 1 / np.prod([t - np.roll(t, shift, axis=0) for shift in (1, 2, 3)], axis=0)
    coefficients /= np.linalg.norm(coefficients, axis=0)
    differences = np.abs(np.einsum("ij,ijk->jk", coefficients, positions[frames]))
    entities = np.add.outer(2 * ragged.compute_segment_ids(counts), [0, 0, 1, 1]).ravel()
    quartiles = ragged.compute_group_quantiles(entities, differences.ravel(), 2 * len(counts), 0.25)
    estimates = quartiles.reshape(-1, 2).min(axis=1) / _NORMAL_QUARTILE
    # An erratic agent resembles noise, but noise almost never vanishes in both axes at once.
    norms = np.hypot(differences[:, ::2], differences[:, 1::2]).ravel()
    smallest = ragged.compute_group_quantiles(entities[::2] // 2, norms, len(counts), 0.05)
    return np.nan_to_num(np.minimum(estimates, smallest / _MIN_NORM_QUANTILE))


@device_function
def filter_trend(times: FloatArray, path: FloatArray, penalty: float, scratch: FloatArray) -> None:
    """Replace `path` by the minimiser of ½ Σ |error|² + `penalty` × Σ |change in velocity|.

    This L1 penalty gives straight segments with sharp turns. The solver is iteratively reweighted
    least squares, whose system has five diagonals.

    Args:
        times: Shape (frames,), strictly increasing, in units that make the typical speed 1.
        path: Shape (frames, 2).
        penalty: In the units of `path`.
        scratch: Shape (frames + 2 or more, `SCRATCH_WIDTH`).
    """
    count = len(times)
    bands = scratch[:, :3]  # the diagonal and the two above it
    solution, observed = scratch[:, 3:5], scratch[:, 5:]
    for i in range(count):
        observed[i, 0], observed[i, 1] = path[i, 0], path[i, 1]
    for iteration in range(_ITERATION_COUNT):
        for i in range(count + 2):
            bands[i, 0], bands[i, 1], bands[i, 2] = 1.0, 0.0, 0.0
            for axis in range(2):
                solution[i, axis] = observed[i, axis] if i < count else 0.0
        for i in range(count - 2):
            a, c = 1 / (times[i + 1] - times[i]), 1 / (times[i + 2] - times[i + 1])
            b = -a - c
            change = math.hypot(
                a * path[i, 0] + b * path[i + 1, 0] + c * path[i + 2, 0],
                a * path[i, 1] + b * path[i + 1, 1] + c * path[i + 2, 1],
            )
            weight = penalty / (max(change, _MIN_CHANGE) if iteration else _INITIAL_CHANGE)
            bands[i, 0] += weight * a * a
            bands[i, 1] += weight * a * b
            bands[i, 2] += weight * a * c
            bands[i + 1, 0] += weight * b * b
            bands[i + 1, 1] += weight * b * c
            bands[i + 2, 0] += weight * c * c
        for i in range(count):
            first, second = bands[i, 1] / bands[i, 0], bands[i, 2] / bands[i, 0]
            bands[i + 1, 0] -= first * bands[i, 1]
            bands[i + 1, 1] -= first * bands[i, 2]
            bands[i + 2, 0] -= second * bands[i, 2]
            for axis in range(2):
                solution[i + 1, axis] -= first * solution[i, axis]
                solution[i + 2, axis] -= second * solution[i, axis]
        for i in range(count - 1, -1, -1):
            for axis in range(2):
                later = bands[i, 1] * solution[i + 1, axis] + bands[i, 2] * solution[i + 2, axis]
                path[i, axis] = solution[i, axis] = (solution[i, axis] - later) / bands[i, 0]
