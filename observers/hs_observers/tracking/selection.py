"""Separates the blobs that are shapes from noise, the static background and markings.

A blob is a shape if its size is near the median size of each frame's largest blob. A much smaller
or larger one must be confirmed by its tracklet: a run of consecutive frames in which it moves.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from hs_envs.common.typing import BoolArray, FloatArray, IndexArray
from hs_observers.tracking.blobs import SIZE, X, Y, compare_colours, compute_distances

_MIN_RELATIVE_SIZE = 0.4  # of the median radius of a frame's largest blob
_MAX_BACKGROUND_SIZE = 0.55  # of the same radius; a smaller stationary blob is background
_MAX_SIZE_RATIO = 1.5  # between two detections of one shape
_MIN_TRACKLET_LENGTH = 10  # frames
_MIN_UNENCLOSED_LENGTH = 3  # frames outside every larger shape
_MAX_TEMPLATE_COUNT = 64
_MIN_DISPLACEMENT = 8.0  # pixels, plus a quarter of the blob's radius


class Selection(NamedTuple):
    """Each frame's blobs, as arrays of shape (blobs, FEATURE_COUNT).

    Attributes:
        confirmed: The blobs that are shapes.
        candidates: Those, and the unconfirmed blobs that resemble a shape confirmed by a tracklet.
        has_blobs: Whether any blob was detected, selected or not.
    """

    confirmed: list[FloatArray]
    candidates: list[FloatArray]
    has_blobs: bool


def estimate_shape_count(frames: Sequence[FloatArray]) -> int:
    """Return the number of blobs that are in view together in 30% of the non-empty frames."""
    counts = [len(blobs) for blobs in frames if len(blobs)]
    return int(np.quantile(counts or [0], 0.7, method="lower"))


def compute_max_step(size: FloatArray, largest_size: float) -> FloatArray:
    """Return how many pixels a shape of radius `size` can move between two frames."""
    return np.maximum(6 * size, largest_size)


def has_moving_blobs(samples: Sequence[FloatArray]) -> bool:
    """Return whether 5% of the sampled frames have a blob at a location that is usually empty."""
    cells = [np.unique(np.round(blobs[:, :2] / 4) @ (1, 1j)) for blobs in samples]
    distinct_cells, counts = np.unique(np.concat(cells), return_counts=True)
    rare_cells = distinct_cells[2 * counts <= len(samples)]
    return bool(np.mean([np.isin(frame, rare_cells).any() for frame in cells]) >= 0.05)


def select_blobs(
    frames: Sequence[FloatArray],
    finer_frames: Sequence[FloatArray] | None,
    max_size: float,
    n_shapes: int | None,
) -> Selection:
    """Decide which blobs are shapes.

    Args:
        frames: Each frame's blobs at the first scale.
        finer_frames: Each frame's additional blobs from finer scales, if those were searched.
        max_size: The radius in pixels from which a blob needs confirmation.
        n_shapes: If too few shapes move, stationary blobs are added up to this number,
            the largest first.
    """
    sizes = [blobs[blobs[:, SIZE] < max_size, SIZE] for blobs in frames]
    radius = float(np.median([float(size.max()) for size in sizes if len(size)] or [0.0]))
    blobs, frame_ids = np.concat(frames), _compute_frame_ids(frames)
    is_shape = (blobs[:, SIZE] > _MIN_RELATIVE_SIZE * radius) & (blobs[:, SIZE] < max_size)
    is_shape[is_shape] = ~_find_background_blobs(blobs[is_shape], radius, len(frames))
    if finer_frames is not None:
        finer_ids = _compute_frame_ids(finer_frames)
        order = np.argsort(frame_ids := np.append(frame_ids, finer_ids), kind="stable")
        frame_ids, blobs = frame_ids[order], np.concat([blobs, *finer_frames])[order]
        is_shape = np.append(is_shape, np.zeros(len(finer_ids), bool))[order]

    def split_frames(mask: BoolArray) -> list[FloatArray]:
        return np.split(blobs[mask], np.searchsorted(frame_ids[mask], np.arange(1, len(frames))))

    if is_shape.all():
        shapes = split_frames(is_shape)
        return Selection(shapes, shapes, has_blobs=len(blobs) > 0)
    tracklet_ids = _link_tracklets(split_frames(np.ones_like(is_shape)), radius)
    is_moving, is_persistent = _classify_tracklets(blobs, tracklet_ids, len(frames))
    is_enclosed = _find_inner_blobs(blobs, frame_ids, is_shape | is_moving)
    # An eye, or the sliver between a shape and a wall, moves too but never leaves its shape.
    is_separate = np.bincount(tracklet_ids, ~is_enclosed)[tracklet_ids] >= _MIN_UNENCLOSED_LENGTH
    is_added = ~is_shape & is_separate & is_moving
    static_ids = tracklet_ids[~is_shape & is_separate & is_persistent & ~is_moving]
    static_sizes = pd.Series(blobs[:, SIZE]).groupby(tracklet_ids).median()[np.unique(static_ids)]
    missing_count = (n_shapes or 0) - estimate_shape_count(split_frames(is_shape | is_added))
    is_added |= np.isin(tracklet_ids, static_sizes.nlargest(max(missing_count, 0)).index)
    is_confirmed = is_shape | is_added
    templates = blobs[is_added][:: is_added.sum() // _MAX_TEMPLATE_COUNT + 1]
    is_candidate = is_confirmed.copy()
    for template in templates:
        is_candidate |= _compare_appearance(blobs, template[None])[:, 0]
    return Selection(split_frames(is_confirmed), split_frames(is_candidate), has_blobs=True)


def _compute_frame_ids(frames: Sequence[FloatArray]) -> IndexArray:
    return np.repeat(np.arange(len(frames)), [len(blobs) for blobs in frames])


def _find_background_blobs(blobs: FloatArray, radius: float, frame_count: int) -> BoolArray:
    """Mark the blobs that are thinner than the shapes and are stationary, such as wall corners."""
    cells = np.round(blobs[:, :2] / (2 * radius)) @ (1, 1j)
    is_thin = blobs[:, SIZE] < _MAX_BACKGROUND_SIZE * radius
    distinct_cells, counts = np.unique(cells[is_thin], return_counts=True)
    return is_thin & np.isin(cells, distinct_cells[counts > 0.9 * frame_count])


def _compare_appearance(first: FloatArray, second: FloatArray) -> BoolArray:
    """Return whether blobs have similar sizes and colours, with shape (len(first), len(second))."""
    log_ratios = np.abs(np.log(first[:, SIZE, None] / second[:, SIZE]))
    return np.asarray((log_ratios < np.log(_MAX_SIZE_RATIO)) & compare_colours(first, second))


def _link_tracklets(frames: Sequence[FloatArray], largest_size: float) -> IndexArray:
    """Return an id for each blob, which mutual nearest neighbours in consecutive frames share."""
    counts = [len(blobs) for blobs in frames]
    tracklet_ids = np.arange(sum(counts))
    id_views = np.split(tracklet_ids, np.cumsum(counts)[:-1])
    for (earlier, earlier_ids), (later, later_ids) in pairwise(zip(frames, id_views, strict=True)):
        if len(earlier) and len(later):
            distances = compute_distances(later, earlier)
            is_near = distances < compute_max_step(earlier[:, SIZE], largest_size)
            distances[~(is_near & _compare_appearance(later, earlier))] = np.inf
            nearest = distances.argmin(axis=1)
            is_mutual = distances.argmin(axis=0)[nearest] == np.arange(len(later))
            is_linked = is_mutual & np.isfinite(distances.min(axis=1))
            later_ids[is_linked] = earlier_ids[nearest[is_linked]]
    return tracklet_ids


def _classify_tracklets(
    blobs: FloatArray, tracklet_ids: IndexArray, frame_count: int
) -> tuple[BoolArray, BoolArray]:
    """Return, for each blob, whether its tracklet is long and moves, and whether it persists."""
    groups = pd.DataFrame(blobs[:, [X, Y]]).groupby(tracklet_ids)
    extent = np.hypot(*(groups.transform("max") - groups.transform("min")).to_numpy().T)
    lengths = np.bincount(tracklet_ids)[tracklet_ids]
    sizes = np.bincount(tracklet_ids, blobs[:, SIZE])[tracklet_ids] / lengths
    is_persistent = 2 * lengths > frame_count
    is_long = is_persistent | (lengths >= _MIN_TRACKLET_LENGTH)
    return is_long & (extent > _MIN_DISPLACEMENT + sizes / 4), is_persistent


def _find_inner_blobs(
    blobs: FloatArray, frame_ids: IndexArray, can_enclose: BoolArray
) -> BoolArray:
    """Mark the blobs that are within or next to a larger blob of their frame that `can_enclose`."""
    masks = []
    for rows in np.split(np.arange(len(blobs)), np.flatnonzero(np.diff(frame_ids)) + 1):
        inner, outer = blobs[rows], blobs[rows[can_enclose[rows]]]
        is_inside = compute_distances(inner, outer) < outer[:, SIZE] + 2 * inner[:, SIZE, None]
        masks.append((is_inside & (inner[:, SIZE, None] < outer[:, SIZE])).any(axis=1))
    return np.concat(masks)
