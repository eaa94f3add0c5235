"""Data association: assigns each frame's blobs to shapes, by appearance and predicted position."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
from scipy.optimize import linear_sum_assignment

from hs_envs.common.errors import InputError
from hs_envs.common.typing import FloatArray
from hs_observers.tracking.blobs import LUMA, SIZE
from hs_observers.tracking.selection import Selection, compute_max_step, estimate_shape_count

_SIZE_STD, _COLOUR_STD = 0.12, 0.3  # relative to a shape's radius, and to its contrast
_TRIANGULARITY_STD = 0.2
_MIN_RUN_LENGTH = 3  # frames; a shorter run of detections that is off the path is noise
_MISS_COST = 12.0  # of assigning no blob to a shape
_MAX_DISTANCE_COST = 9.0  # bounded, so that a lost shape can be reacquired anywhere
_VELOCITY_DECAY = 0.5  # for each frame without a detection


def link_blobs(selection: Selection, n_shapes: int | None) -> tuple[FloatArray, FloatArray]:
    """Track the shapes forward and backward from a frame in which all of them are detected.

    Returns:
        The positions, of shape (frames, shapes, 2) and NaN where a shape is missing, and each
        shape's median features, of shape (shapes, FEATURE_COUNT). The largest shape is first.
    """
    counts = np.array([len(blobs) for blobs in selection.confirmed])
    if not counts.any():
        moving = "moving " if selection.has_blobs else ""
        raise InputError(f"The video has no {moving}shapes on a uniform background.")
    n = n_shapes or estimate_shape_count(selection.confirmed)
    runs = groupby(range(len(counts)), lambda index: counts[index] == n)
    longest = max((list(run) for is_complete, run in runs if is_complete), key=len, default=[])
    if not longest:
        mode = np.bincount(counts).argmax()
        raise InputError(f"No frame has exactly {n} shapes; the most common count is {mode}.")
    frames = [
        blobs if count <= 3 * n + 3 else blobs[:0]  # skip cluttered frames, such as titles
        for blobs, count in zip(selection.candidates, counts, strict=True)
    ]
    middle = longest[len(longest) // 2]
    initial = selection.confirmed[middle]
    templates = np.nanmedian(_track_shapes(frames[middle : longest[-1] + 1], initial, initial), 0)
    later = _track_shapes(frames[middle:], initial, templates)
    earlier = _track_shapes(reversed(frames[:middle]), initial, templates)
    paths, sizes = np.concat([earlier[::-1], later])[..., :2], templates[:, SIZE]
    for shape, max_step in enumerate(compute_max_step(sizes, sizes.max())):
        _remove_short_runs(paths[:, shape], max_step)
    order = np.lexsort((initial[:, 0], -sizes.round()))
    return paths[:, order], templates[order]


def _remove_short_runs(path: FloatArray, max_step: float) -> None:
    run_ids = np.cumsum([True, *~(np.hypot(*np.diff(path, axis=0).T) < max_step)])
    if len(path) > 2 * _MIN_RUN_LENGTH:
        path[np.bincount(run_ids)[run_ids] < _MIN_RUN_LENGTH] = np.nan


def _track_shapes(
    frames: Iterable[FloatArray], initial: FloatArray, templates: FloatArray
) -> FloatArray:
    """Return the blob assigned to each shape, or NaN, with shape (frames, shapes, features)."""
    n, sizes, assigned = len(initial), templates[:, SIZE], []
    positions, velocities, miss_counts = initial[:, :2].copy(), np.zeros((n, 2)), np.zeros(n)
    colour_std = _COLOUR_STD * np.linalg.norm(templates[:, LUMA:], axis=1)
    stds = np.column_stack([_SIZE_STD * sizes, np.full(n, _TRIANGULARITY_STD), *[colour_std] * 3])
    miss_costs = np.where(np.eye(n), _MISS_COST, np.inf)
    for blobs in frames:
        predicted = positions + velocities
        position_std = sizes * (1 + miss_counts) + np.hypot(*velocities.T)
        errors = ((blobs[:, :2] - predicted[:, None]) ** 2).sum(axis=2) / position_std[:, None] ** 2
        costs = (((blobs[:, SIZE:] - templates[:, None, SIZE:]) / stds[:, None]) ** 2).sum(axis=2)
        costs += _MAX_DISTANCE_COST * errors / (errors + _MAX_DISTANCE_COST)
        _, columns = linear_sum_assignment(np.hstack([costs, miss_costs]))
        is_found, row = columns < len(blobs), np.full_like(initial, np.nan)
        row[is_found] = blobs[columns[is_found]]
        displacements = (row[:, :2] - positions) * (miss_counts == 0)[:, None]
        velocities = np.where(is_found[:, None], displacements, _VELOCITY_DECAY * velocities)
        positions = np.where(is_found[:, None], row[:, :2], predicted)
        miss_counts = (miss_counts + 1) * ~is_found
        assigned.append(row)
    return np.reshape(assigned, (-1, *initial.shape))
