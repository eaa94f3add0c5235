"""Finds walls: thin straight lines that are at the same position in every frame."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from hs_envs.common.typing import BoolArray, FloatArray
from hs_observers.tracking.blobs import Planes, compute_foreground

# In radii of the largest shape.
_MAX_HALF_WIDTH = 0.4  # a thicker region is an untracked shape, or a border
_MIN_LENGTH = 1.5
_MAX_GAP = 1.2  # less than a door, and more than a shape at rest hides
_EDGE_WIDTH = 2  # pixels of blur around a shape
_MAX_LINE_COUNT = 128
_MAX_VOTE_COUNT = 1000  # pixels that vote in the Hough transform
_REFINEMENT_COUNT = 3
_ANGLES = np.radians(np.arange(180))
_NORMALS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def detect_walls(frames: Sequence[Planes], positions: FloatArray, radii: FloatArray) -> FloatArray:
    """Return the walls' centre lines, of shape (walls, 2 ends, 2), in pixels.

    Args:
        frames: Some frames of one size, from different parts of a video.
        positions: Shape (frames, shapes, 2), the shapes in those frames. NaN where one is missing.
        radii: Shape (shapes,), in pixels.
    """
    foreground_counts, visible_counts = np.zeros((2, *frames[0][0].shape), np.uint8)
    for planes, centres in zip(frames, positions, strict=True):
        is_visible = ~_draw_discs(visible_counts.shape, centres, radii + _EDGE_WIDTH)
        foreground_counts += compute_foreground(planes) & is_visible
        visible_counts += is_visible
    # A quarter of the frames may be titles or blank.
    mask = (foreground_counts > 0) & (foreground_counts >= visible_counts - visible_counts // 4)
    radius = float(radii.max())
    if not mask.any():
        return np.empty((0, 2, 2))
    ranges = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    box = tuple(slice(max(indices[0] - 1, 0), indices[-1] + 2) for indices in ranges)
    mask, depths = mask[box], ndimage.distance_transform_edt(mask[box])
    if (is_thick := depths > _MAX_HALF_WIDTH * radius + 1).any():
        mask &= ndimage.distance_transform_edt(~is_thick) > _MAX_HALF_WIDTH * radius + 2.5
    if not mask.any():
        return np.empty((0, 2, 2))
    points = (np.argwhere(mask) + [side.start for side in box])[:, ::-1].astype(np.float64)
    half_width = float(np.quantile(depths[mask], 0.9))
    return np.reshape([*_extract_segments(points, half_width, radius)], (-1, 2, 2))


def _draw_discs(shape: tuple[int, ...], centres: FloatArray, radii: FloatArray) -> BoolArray:
    mask = np.zeros(shape, bool)
    for (x, y), radius in zip(centres, radii, strict=True):
        rows, columns = np.abs(np.arange(shape[0]) - y), np.abs(np.arange(shape[1]) - x)
        box = np.ix_(rows <= radius, columns <= radius)
        mask[box] |= np.hypot(rows[box[0]], columns[box[1]]) <= radius
    return mask


def _extract_segments(points: FloatArray, half_width: float, radius: float) -> Iterator[FloatArray]:
    """Repeatedly yield the segments of the line with the most unassigned `points`."""
    is_unassigned, band = np.ones(len(points), bool), half_width + 1
    for _ in range(_MAX_LINE_COUNT):
        unassigned = points[is_unassigned]
        if len(unassigned) < _MIN_LENGTH * radius * half_width:
            return
        is_inlier = _find_strongest_line(unassigned, band)
        is_unassigned[np.flatnonzero(is_unassigned)[is_inlier]] = False
        inliers = unassigned[is_inlier]
        for _ in range(_REFINEMENT_COUNT):
            centre, (normal, direction) = _fit_line(inliers)
            inliers = unassigned[np.abs((unassigned - centre) @ normal) <= band]
        # A wall continues through the pixels of the walls that it meets.
        is_near = np.abs((points - centre) @ normal) <= band
        offsets = np.sort((points[is_near] - centre) @ direction)
        new_offsets = (inliers - centre) @ direction
        is_unassigned &= ~is_near
        for run in np.split(offsets, np.flatnonzero(np.diff(offsets) > _MAX_GAP * radius) + 1):
            new_count = ((new_offsets >= run[0]) & (new_offsets <= run[-1])).sum()
            length = run[-1] - run[0]
            if length >= _MIN_LENGTH * radius and new_count >= max(len(run) / 2, length / 2):
                yield centre + run[[0, -1], None] * direction


def _find_strongest_line(points: FloatArray, band: float) -> BoolArray:
    """Return which points are in the fullest bin of the Hough transform."""
    voters = points[np.random.default_rng(0).permutation(len(points))[:_MAX_VOTE_COUNT]]
    bins = np.floor(voters @ _NORMALS / band).astype(np.int64)
    lowest = bins.min()
    votes = np.bincount(((bins - lowest) * len(_ANGLES) + np.arange(len(_ANGLES))).ravel())
    best_bin, angle = divmod(int(votes.argmax()), len(_ANGLES))
    return np.asarray(np.abs(points @ _NORMALS[:, angle] / band - (best_bin + lowest + 0.5)) <= 1)


def _fit_line(points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the points' mean, and their principal axes as rows: the normal, then the direction."""
    centre = points.mean(axis=0)
    return centre, np.linalg.eigh((points - centre).T @ (points - centre))[1].T
