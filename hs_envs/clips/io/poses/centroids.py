"""Estimates an animal's centroid from body parts that are not always visible.

The mean of the visible parts jumps whenever that set changes, and the cumulative displacement of
the parts that consecutive frames share drifts without bound. The estimate is the least-squares
combination of those displacements and a weak anchor, which is the centroid of the animal's mean
shape aligned to the visible parts. Points are complex numbers, x + iy.
"""

import numpy as np
from numpy.typing import NDArray

from hs_envs.common.extras import require_extra
from hs_envs.common.typing import BoolArray, FloatArray, IndexArray

type Points = NDArray[np.complex128]

# The anchor's weights, relative to 1 for the displacement between consecutive frames.
_COMPLETE_FRAME_WEIGHT = 0.05
_VISIBILITY_CHANGE_WEIGHT = 0.01
_ALIGNMENT_ITERATIONS = 4


def estimate_centroids(frames: FloatArray, points: Points) -> Points:
    """Return one animal's centroid in each frame.

    Args:
        frames: Shape (rows,), the frame numbers in ascending order.
        points: Shape (rows, parts). NaN where a part is not visible.

    Returns:
        Shape (rows,). NaN where no part is visible, or where the visible parts are never seen
        together with those of the preceding frame. It is the mean of all parts, hidden ones
        included, if the same parts are always visible or the animal only translates.
    """
    centroids = np.full(len(points), complex(np.nan, np.nan))
    is_visible = ~np.isnan(points)
    rows, parts = np.flatnonzero(is_visible.any(axis=1)), np.flatnonzero(is_visible.any(axis=0))
    if not len(rows):
        return centroids
    points, is_visible = points[np.ix_(rows, parts)], is_visible[np.ix_(rows, parts)]
    if is_visible.all():
        centroids[rows] = points.mean(axis=1)
    else:
        points[~is_visible] = 0
        anchors = _align_mean_shape(points, is_visible)
        centroids[rows] = anchors + _solve_offsets(frames[rows], points, is_visible, anchors)
        centroids[rows[_find_unrelated_rows(is_visible)]] = complex(np.nan, np.nan)
    return centroids


def _find_unrelated_rows(is_visible: BoolArray) -> IndexArray:
    """Return the rows whose parts have an unknown offset from the parts of the preceding row."""
    rows = np.flatnonzero(~(is_visible[1:] & is_visible[:-1]).any(axis=1)) + 1
    mask = is_visible.astype(np.float32)
    return rows[~((mask[rows - 1] @ (mask.T @ mask)) * mask[rows]).any(axis=1)]


def _align_mean_shape(points: Points, is_visible: BoolArray) -> Points:
    """Return the centroids from a generalised Procrustes analysis with missing points."""
    mask = is_visible.astype(float)
    weights = mask / mask.sum(axis=1, keepdims=True)
    means = (points * weights).sum(axis=1)
    centred = (points - means[:, None]) * mask
    # The pseudo-inverse selects the shape whose centroid is the origin.
    inverse = np.linalg.pinv(np.diag(mask.sum(axis=0)) - mask.T @ weights, 1e-10, hermitian=True)
    shape, rotations = inverse @ centred.sum(axis=0), np.ones(len(points), complex)
    for _ in range(_ALIGNMENT_ITERATIONS):
        correlations = centred @ shape.conj()
        if not len(known := np.flatnonzero(correlations)):
            break
        # A frame with no rotation of its own takes that of the preceding frame, or of the first.
        preceding = np.maximum(np.searchsorted(known, np.arange(len(points)), "right") - 1, 0)
        rotations = np.sign(correlations[known])[preceding]
        shape = inverse @ (rotations.conj() @ centred)
    return np.asarray(means - rotations * (weights @ shape))


def _solve_offsets(
    frames: FloatArray, points: Points, is_visible: BoolArray, anchors: Points
) -> Points:
    """Return the offsets from `anchors` that minimise the weighted squared residuals."""
    with require_extra():
        from scipy.linalg import solveh_banded

    is_shared = is_visible[1:] & is_visible[:-1]
    shared_counts = is_shared.sum(axis=1)
    displacements = (np.diff(points, axis=0) * is_shared).sum(axis=1) / np.maximum(shared_counts, 1)
    step_weights = 1 / np.maximum(np.diff(frames), 1)
    weighted_steps = step_weights * (displacements - np.diff(anchors)) * (shared_counts > 0)
    # While one set of parts is visible no error accumulates, so the anchor needs no weight there.
    has_changed = np.append(True, (is_visible[1:] != is_visible[:-1]).any(axis=1))
    diagonal = (
        _COMPLETE_FRAME_WEIGHT * is_visible.all(axis=1)
        + _VISIBILITY_CHANGE_WEIGHT * has_changed
        + np.convolve(step_weights, [1, 1])
    )
    bands = np.stack([np.append(0, -step_weights), diagonal])
    return np.asarray(solveh_banded(bands, np.convolve(weighted_steps, [-1, 1])), complex)
