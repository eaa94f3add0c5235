"""Plane geometry in NumPy, for work that is done once per room."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hs_envs.common.typing import BoolArray, FloatArray

type Point = tuple[float, float]
type Segment = tuple[Point, Point]
type Box = tuple[float, float, float, float]  # left, bottom, right, top


def compute_bounds(points: ArrayLike) -> Box:
    """Return the bounding box of `points`, of shape (..., 2)."""
    array = np.reshape(np.asarray(points, np.float64), (-1, 2))
    return (*array.min(axis=0).tolist(), *array.max(axis=0).tolist())


def _as_complex(points: ArrayLike) -> NDArray[np.complex128]:
    return np.ascontiguousarray(points, np.float64).view(np.complex128)[..., 0]


def _compute_offset(points: ArrayLike, start: ArrayLike, end: ArrayLike) -> NDArray[np.complex128]:
    """Return the vector from the segment's nearest point to each point."""
    offset, span = _as_complex(points) - _as_complex(start), _as_complex(end) - _as_complex(start)
    fraction = np.clip((offset * span.conj()).real / (np.abs(span) ** 2 + 1e-300), 0, 1)
    return np.asarray(offset - fraction * span)


def compute_segment_distance(points: ArrayLike, start: ArrayLike, end: ArrayLike) -> FloatArray:
    """Return the distance from points to a segment. Arguments are (..., 2), and broadcast."""
    return np.asarray(np.abs(_compute_offset(points, start, end)))


def find_nearest_points(points: ArrayLike, start: ArrayLike, end: ArrayLike) -> FloatArray:
    """Return the point of a segment that is nearest to each point. All are (..., 2)."""
    offset = _compute_offset(points, start, end)
    return np.asarray(points) - np.stack([offset.real, offset.imag], axis=-1)  # type: ignore[no-any-return]


def compute_orientation(points: ArrayLike, start: ArrayLike, end: ArrayLike) -> FloatArray:
    """Return a cross product that is positive for points left of the line from start to end."""
    offset, span = _as_complex(points) - _as_complex(start), _as_complex(end) - _as_complex(start)
    return np.asarray((offset * span.conj()).imag)


def compute_ray_crossings(points: FloatArray, start: FloatArray, end: FloatArray) -> BoolArray:
    """Flag the points whose ray toward +x crosses a segment. Arguments are (..., 2)."""
    is_start_above, is_end_above = start[..., 1] > points[..., 1], end[..., 1] > points[..., 1]
    is_left = compute_orientation(points, start, end) > 0
    return np.asarray((is_start_above != is_end_above) & (is_left == is_end_above))
