"""Detects blobs in one frame: compact regions that differ from a uniform background.

The foreground is first eroded, which removes thin walls and separates shapes that touch. A blob is
a connected component of the result.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hs_envs.common.jit import force_inline, kernel
from hs_envs.common.typing import BoolArray, FloatArray

type Plane = NDArray[np.uint8]
type Planes = tuple[Plane, Plane, Plane]
"""A YUV 4:2:0 frame: Y, and U and V at half its resolution."""
type Colour = tuple[Any, ...]
"""The integer levels of Y, U and V."""

X, Y, SIZE, TRIANGULARITY, LUMA, U, V = range(FEATURE_COUNT := 7)
"""The columns of an array of blobs.

`SIZE` is a radius in pixels. `TRIANGULARITY` is 0 for a disc and about 0.5 for a triangle at any
orientation. Colours are relative to the background.
"""
_MAX_BLOB_COUNT = 256
_MIN_CONTRAST = 18  # levels from the background
_RELATIVE_EROSION = 0.25  # of the thickest shape's radius
_MAX_ASPECT_RATIO = 2.6
# Of the ellipse with the same moments. A triangle fills 0.83, and a house's walls far less.
_MIN_FILL_RATIO = 0.55
_MAX_AREA_FRACTION = 0.1  # of the frame; a larger region may be a floor or a border
_SCALE_RATIO = 4  # between the erosion radii of consecutive scales
# In erosion radii. A smaller blob has too few pixels to measure, at the first and at finer scales.
_MIN_SIZE, _MIN_FINER_SIZE = 1.6, 2.5
_MIN_TRIANGULARITY = 0.25  # halfway between a disc and a triangle
_COLOUR_TOLERANCE = 0.4  # of the larger contrast


def _estimate_background(planes: Planes) -> tuple[Colour, int]:
    """Return the background's colour, and the contrast threshold of the foreground."""
    samples = [p[:: len(p) // 24 + 1, :: p.shape[1] // 24 + 1].ravel() for p in planes]
    colour = tuple(np.int64(np.partition(s, len(s) // 2)[len(s) // 2]) for s in samples)
    deviation = np.partition(np.abs(samples[0] - colour[0]), middle := len(samples[0]) // 2)[middle]
    return colour, max(_MIN_CONTRAST, min(5 * int(deviation), 60))


def compute_foreground(planes: Planes) -> BoolArray:
    """Return which pixels differ from the background, with shape (height, width)."""
    background, threshold = _estimate_background(planes)
    height, width = planes[0].shape
    luma, u, v = (np.abs(p - np.int16(level)) for p, level in zip(planes, background, strict=True))
    return np.asarray(luma + (u + v).repeat(2, 0).repeat(2, 1)[:height, :width] > threshold)


def measure_max_radius(planes: Planes) -> float:
    """Return the radius of the largest circle that fits inside a shape, in pixels."""
    labels, _ = ndimage.label(compute_foreground(planes))
    is_shape = np.bincount(labels.ravel()) < _MAX_AREA_FRACTION * labels.size
    is_shape[0] = False
    return float(np.max(ndimage.distance_transform_edt(is_shape[labels])))


class BlobDetector(NamedTuple):
    """Detects blobs at one scale, in frames of one size.

    Attributes:
        shape: The frames' height and width.
        erosion: The erosion radius, in pixels.
        stride: The interval between the pixels that are tested.
        mask: Scratch space for the eroded foreground, with an element for each tested pixel.
        queue: Scratch space for the flood fill.
        is_finer: Whether this is a finer scale than the first. A small erosion radius does not span
            the blurred edge between two colours, so the flood fill must then stop at such edges.
    """

    shape: tuple[int, ...]
    erosion: int
    stride: int
    mask: Plane
    queue: NDArray[np.int32]
    is_finer: bool

    @classmethod
    def from_radius(cls, radius: float, shape: tuple[int, ...], is_finer: bool = False) -> Self:
        """Create a detector for shapes of up to `radius` pixels, in frames of `shape`."""
        erosion, stride = max(round(_RELATIVE_EROSION * radius), 1), 2 if radius >= 10 else 1
        mask = np.empty([-(-side // stride) for side in shape], np.uint8)
        return cls(shape, erosion, stride, mask, np.empty(mask.size, np.int32), is_finer)

    @property
    def max_size(self) -> float:
        """The `SIZE` from which a blob may be part of the background, in pixels."""
        return math.sqrt(_MAX_AREA_FRACTION * math.prod(self.shape) / math.pi) + self.erosion

    def select_measurable(self, blobs: FloatArray) -> FloatArray:
        """Return `blobs` without those that a finer scale measures better."""
        return blobs[self._is_measurable(blobs)]

    def _is_measurable(self, blobs: FloatArray) -> BoolArray:
        min_size = self.erosion * (_MIN_FINER_SIZE if self.is_finer else _MIN_SIZE)
        return (blobs[:, SIZE] > min_size) | (self.erosion == 1)

    def create_finer_detectors(self) -> list[Self]:
        """Return detectors with successively smaller erosion radii, down to one pixel."""
        if self.erosion == 1:
            return []
        finer = self.from_radius(self.erosion / _RELATIVE_EROSION / _SCALE_RATIO, self.shape, True)
        return [finer, *finer.create_finer_detectors()]

    def estimate_radii(self, blobs: FloatArray) -> FloatArray:
        """Return each blob's radius, which for a triangle is the distance to its corners."""
        erosions = np.full(len(blobs), 1)
        for detector in reversed([self, *self.create_finer_detectors()]):
            erosions[detector._is_measurable(blobs)] = detector.erosion
        # `SIZE` is the erosion plus the radius of a disc with the eroded shape's area.
        inradii = (blobs[:, SIZE] - erosions) * math.sqrt(math.pi / 27**0.5) + erosions
        return np.where(blobs[:, TRIANGULARITY] > _MIN_TRIANGULARITY, 2 * inradii, blobs[:, SIZE])

    def detect_blobs(self, planes: Planes) -> FloatArray:
        """Return the blobs of a frame, of shape (blobs, FEATURE_COUNT)."""
        background, threshold = _estimate_background(planes)
        _erode_foreground(planes, background, threshold, self.erosion, self.stride, self.mask)
        blobs = np.empty((_MAX_BLOB_COUNT, FEATURE_COUNT))
        blobs = blobs[: _measure_components(self, planes, background, blobs)].copy()
        blobs[:, LUMA:] -= background
        return blobs


def find_finer_blobs(
    planes: Planes, blobs: FloatArray, detectors: Sequence[BlobDetector]
) -> FloatArray:
    """Return the blobs that only finer scales can measure.

    Args:
        planes: The frame.
        blobs: Shape (blobs, FEATURE_COUNT), those that are already known.
        detectors: From coarse to fine.

    Returns:
        Shape (blobs, FEATURE_COUNT), without duplicates of `blobs`.
    """
    known = blobs
    for detector in detectors:
        found = detector.select_measurable(detector.detect_blobs(planes))
        is_duplicate = compute_distances(found, known) < known[:, SIZE]
        is_duplicate &= compare_colours(found, known)
        known = np.concat([known, found[~is_duplicate.any(axis=1)]])
    return known[len(blobs) :]


def compute_distances(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the distances between two sets of blobs, of shape (len(first), len(second))."""
    return np.hypot(first[:, X, None] - second[:, X], first[:, Y, None] - second[:, Y])


def compare_colours(first: FloatArray, second: FloatArray) -> BoolArray:
    """Return whether blobs have similar colours, with shape (len(first), len(second))."""
    colours, others = first[:, None, LUMA:], second[None, :, LUMA:]
    contrast = np.maximum(np.abs(colours).sum(axis=2), np.abs(others).sum(axis=2))
    return np.asarray(np.abs(colours - others).sum(axis=2) < _COLOUR_TOLERANCE * contrast)


@force_inline
def _get_colour(planes: Planes, row: int, column: int) -> Colour:
    y, u, v = planes
    chroma = row >> 1, column >> 1
    return np.int64(y[row, column]), np.int64(u[chroma]), np.int64(v[chroma])


@force_inline
def _compute_contrast(planes: Planes, row: int, column: int, colour: Colour) -> Any:
    """Return the L1 distance between a pixel and `colour`."""
    y, u, v = _get_colour(planes, row, column)
    return abs(y - colour[0]) + abs(u - colour[1]) + abs(v - colour[2])


@kernel
def _erode_foreground(
    planes: Planes, background: Colour, threshold: int, erosion: int, stride: int, mask: Plane
) -> None:
    """Mark the foreground pixels that resemble eight neighbours more than the background."""
    mask.fill(0)
    (height, width), first = planes[0].shape, -(-erosion // stride)
    diagonal = max(round(erosion * 0.7), 1)
    for mask_row in range(first, (height - erosion - 1) // stride + 1):
        for mask_column in range(first, (width - erosion - 1) // stride + 1):
            row, column = mask_row * stride, mask_column * stride
            contrast = _compute_contrast(planes, row, column, background)
            if contrast <= threshold:
                continue
            colour, max_difference = _get_colour(planes, row, column), 0
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    offset = diagonal if dy and dx else erosion
                    y, x = row + dy * offset, column + dx * offset
                    max_difference = max(max_difference, _compute_contrast(planes, y, x, colour))
            mask[mask_row, mask_column] = 2 * max_difference < contrast


@kernel
def _measure_components(
    detector: BlobDetector, planes: Planes, background: Colour, blobs: FloatArray
) -> int:
    """Flood-fill each component of the mask, write the compact ones to `blobs`, and count them."""
    _, erosion, stride, mask, queue, stops_at_edges = detector
    flat, width, blob_count = mask.reshape(-1), mask.shape[1], 0
    for start in range(len(flat)):
        if not flat[start] or blob_count == len(blobs):
            continue
        flat[start], queue[0], queue_size = 0, start, 1
        y, x = start // width * stride, start % width * stride
        seed, contrast = _get_colour(planes, y, x), _compute_contrast(planes, y, x, background)
        n = sx = sy = sxx = syy = sxy = luma = u = v = 0.0
        while n < queue_size:
            index = queue[int(n)]
            y, x = index // width * stride, index % width * stride
            n, sx, sy, sxx, syy, sxy = n + 1, sx + x, sy + y, sxx + x * x, syy + y * y, sxy + y * x
            colour = _get_colour(planes, y, x)
            luma, u, v = luma + colour[0], u + colour[1], v + colour[2]
            for neighbour in index - 1, index + 1, index - width, index + width:
                if 0 <= neighbour < len(flat) and flat[neighbour]:
                    y, x = neighbour // width * stride, neighbour % width * stride
                    if stops_at_edges and 2 * _compute_contrast(planes, y, x, seed) > contrast:
                        continue
                    flat[neighbour], queue[queue_size], queue_size = 0, neighbour, queue_size + 1
        cx, cy = sx / n, sy / n
        xx, yy, xy = sxx / n - cx * cx, syy / n - cy * cy, sxy / n - cx * cy
        # The eigenvalues of the covariance, regularised by the erosion, are mean ± spread.
        mean, spread = (xx + yy + erosion * erosion) / 2, math.hypot((xx - yy) / 2, xy)
        min_area = _MIN_FILL_RATIO * 4 * math.pi * math.sqrt(max(xx * yy - xy * xy, 0.0))
        is_compact = mean + spread < _MAX_ASPECT_RATIO**2 * (mean - spread)
        if n > 2 and n * stride**2 > min_area and is_compact:
            blob = blobs[blob_count]
            blob[X], blob[Y], blob[SIZE] = cx, cy, stride * math.sqrt(n / math.pi) + erosion
            blob[LUMA], blob[U], blob[V] = luma / n, u / n, v / n
            third_moment, normalizer = 0j, 0.0
            for index in queue[:queue_size]:
                z = complex(index % width * stride - cx, index // width * stride - cy)
                third_moment, normalizer = third_moment + z * z * z, normalizer + abs(z) ** 3
            blob[TRIANGULARITY] = abs(third_moment) / normalizer
            blob_count += 1
    return blob_count
