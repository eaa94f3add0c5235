"""Registers a room with the walls in an image, by a scale, a translation and the direction of y.

Pairs of parallel walls give initial transforms. The best are refined by iterative closest points,
and the result is accepted only if the two sets of walls cover each other.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.typing import BoolArray, FloatArray
from hs_envs.scenarios.geometry import compute_segment_distance
from hs_envs.scenarios.room import Room

# In room units.
_MAX_DISTANCE = 0.35  # between a wall and its image
_MAX_UNMATCHED_LENGTH = 0.8
_SAMPLE_SPACING = 0.1
_MIN_RADIUS, _MAX_RADIUS = 0.72, 1.25  # a square in a unit disc has the area of a radius of 0.8

_MIN_VISIBLE_FRACTION = 0.4  # of the length of the room's walls
_MAX_SINE = 0.05  # of the angle between parallel walls
_SEED_WALL_COUNT, _REFINED_COUNT, _ITERATION_COUNT = 4, 4, 4
_COARSE_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 64, 4000
_PRIOR_WEIGHT = 1e-3  # keeps a parameter that the walls leave undetermined
_Y_DOWN_PENALTY = 0.02  # of the score, so that y points up in a symmetric room


class View(NamedTuple):
    """What a video shows, in pixels.

    Attributes:
        size: The width and height.
        walls: Shape (walls, 2 ends, 2).
        radii: The radius of each shape.
    """

    size: FloatArray
    walls: FloatArray
    radii: FloatArray


class Transform(NamedTuple):
    """Maps a point of the room to the pixel `factors * point + origin`."""

    factors: FloatArray
    origin: FloatArray

    def to_room(self, pixels: FloatArray) -> FloatArray:
        """Invert the map. `pixels` has shape (..., 2)."""
        return (pixels - self.origin) / self.factors


class _Comparison(NamedTuple):
    """How well the walls agree under one transform. Lengths and points are in room units.

    Attributes:
        score: The fraction of the video's walls that match, less the fraction in conflict.
        visible_fraction: The fraction of the room's walls that are inside the image.
        missing: Points on those walls that the video lacks, and the length that they stand for.
        extra: The same for walls of the video that are in the room's extent but not in the room.
    """

    score: float
    visible_fraction: float
    missing: tuple[FloatArray, float]
    extra: tuple[FloatArray, float]


def register_room(view: View, room: Room) -> Transform:
    """Return the transform under which `room` coincides with the walls of `view`.

    Raises:
        InputError: There is none, or under it no shape has a radius of about 1. The message is a
            clause that gives the cause.
    """
    view = view._replace(walls=view.walls[_measure_lengths(view.walls) > 0])
    if not len(view.walls):
        raise InputError("the video shows no walls from which to find the room's position.")
    walls = np.reshape(room.walls, (-1, 2, 2))

    def compare(transform: Transform, sample_count: int) -> _Comparison:
        return _compare_walls(view, walls, np.reshape(room.extent, (2, 2)), transform, sample_count)

    seeds = sorted(_propose(view, walls), key=lambda t: -compare(t, _COARSE_SAMPLE_COUNT).score)
    if not seeds:
        raise InputError("no wall in the video is parallel to a wall of the room.")
    transforms = [_refine(view, walls, seed) for seed in seeds[:_REFINED_COUNT]]
    results = [(compare(transform, _MAX_SAMPLE_COUNT), transform) for transform in transforms]
    comparison, transform = max(results, key=lambda result: result[0].score)
    for (points, length), cause in (
        (comparison.missing, "of the room's walls are not in the video"),
        (comparison.extra, "of the video's walls are not in the room"),
    ):
        if length > _MAX_UNMATCHED_LENGTH:
            x, y = points[len(points) // 2].round(1) + 0.0
            raise InputError(
                f"its walls do not fit the room, since at the best alignment {length:.1f} units"
                f" {cause}, as at ({x:g}, {y:g})."
            )
    if comparison.visible_fraction < _MIN_VISIBLE_FRACTION or not _has_two_directions(view.walls):
        raise InputError("the video shows too little of the room's walls to find their position.")
    radii = view.radii / transform.factors[0]
    if not ((radii >= _MIN_RADIUS) & (radii <= _MAX_RADIUS)).any():
        raise InputError(
            f"its walls have the room's outline but not its size, since the largest shape would"
            f" have a radius of {radii.max():.2f} units and not 1."
        )
    return transform


def _measure_lengths(walls: FloatArray) -> FloatArray:
    return np.asarray(np.hypot(*(walls[:, 1] - walls[:, 0]).T))


def _compute_normals(walls: FloatArray) -> FloatArray:
    return np.asarray(
        (walls[:, 1] - walls[:, 0])[:, ::-1] * (1, -1) / _measure_lengths(walls)[:, None]
    )


def _has_two_directions(walls: FloatArray) -> bool:
    normals = _compute_normals(walls)
    return bool(np.abs(normals @ normals[0]).min() < 0.95)


def _propose(view: View, walls: FloatArray) -> Iterator[Transform]:
    """Align one end of a long wall in the image with one end of each parallel wall of the room.

    The scale is the ratio of their lengths or, since a wall may be cropped, the largest radius.
    """
    longest = view.walls[np.argsort(-_measure_lengths(view.walls))[:_SEED_WALL_COUNT]]
    proposals = {}
    for signs, (image, normal) in product(
        [(1, -1), (1, 1)], zip(longest, _compute_normals(longest), strict=True)
    ):
        oriented, image_length = walls * signs, _measure_lengths(image[None])[0]
        spans, lengths = oriented[:, 1] - oriented[:, 0], _measure_lengths(walls)
        for index in np.flatnonzero(np.abs(spans @ normal) < _MAX_SINE * lengths):
            ends = oriented[index, :: 1 if spans[index] @ (image[1] - image[0]) > 0 else -1]
            for scale, end in product((image_length / lengths[index], view.radii.max()), (0, 1)):
                origin = image[end] - scale * ends[end]
                key = signs, round(20 * np.log(scale)), *np.round(2 * origin / scale)
                proposals[key] = Transform(scale * np.array(signs), origin)
    yield from proposals.values()


def _sample_walls(walls: FloatArray, spacing: float) -> tuple[FloatArray, FloatArray]:
    """Return points that divide the walls evenly, and the length that each stands for."""
    lengths = _measure_lengths(walls)
    counts = np.ceil(lengths / spacing).astype(np.int64)
    wall = ragged.compute_segment_ids(counts)
    fractions = (ragged.compute_local_indices(counts) + 0.5) / counts[wall]
    points = walls[wall, 0] + fractions[:, None] * (walls[wall, 1] - walls[wall, 0])
    return points, (lengths / counts)[wall]


def _measure_distances(points: FloatArray, walls: FloatArray) -> FloatArray:
    """Return shape (points, walls)."""
    return compute_segment_distance(points[:, None], walls[:, 0], walls[:, 1])


def _compare_walls(
    view: View, walls: FloatArray, extent: FloatArray, transform: Transform, sample_count: int
) -> _Comparison:
    """Compare the two sets of walls at up to about `sample_count` points of each."""
    observed = transform.to_room(view.walls)

    def match(source: FloatArray, target: FloatArray) -> tuple[FloatArray, FloatArray, BoolArray]:
        spacing = max(_SAMPLE_SPACING, _measure_lengths(source).sum() / sample_count)
        points, lengths = _sample_walls(source, spacing)
        return points, lengths, _measure_distances(points, target).min(axis=1) <= _MAX_DISTANCE

    points, lengths, is_matched = match(walls, observed)
    pixels, margin = (
        points * transform.factors + transform.origin,
        _MAX_DISTANCE * transform.factors[0],
    )
    is_visible = ((pixels >= margin) & (pixels <= view.size - 1 - margin)).all(axis=1)
    is_missing = is_visible & ~is_matched
    missing = points[is_missing], lengths[is_missing].sum()
    visible_fraction = lengths[is_visible | is_matched].sum() / lengths.sum()
    # Lines beyond the room, such as a border or a caption, are not in conflict with it.
    points, lengths, is_matched = match(observed, walls)
    is_extra = ~is_matched & ((points >= extent[0] - 1) & (points <= extent[1] + 1)).all(axis=1)
    extra = points[is_extra], lengths[is_extra].sum()
    score = (lengths[is_matched].sum() - missing[1] - extra[1]) / lengths.sum()
    score -= _Y_DOWN_PENALTY * (transform.factors[1] > 0)
    # Where a cropped image fits at several scales, the shapes' radius decides.
    score -= 0.1 * np.abs(np.log(view.radii / transform.factors[0])).min()
    return _Comparison(score, visible_fraction, missing, extra)


def _refine(view: View, walls: FloatArray, transform: Transform) -> Transform:
    """Minimise the distances from points on the image's walls to the nearest walls of the room."""
    pixels, _ = _sample_walls(view.walls, _measure_lengths(view.walls).sum() / 200)
    normals = _compute_normals(walls)
    for _ in range(_ITERATION_COUNT):
        points = transform.to_room(pixels)
        distances = _measure_distances(points, walls)
        is_near = distances.min(axis=1) < 2 * _MAX_DISTANCE
        points, nearest = points[is_near], distances[is_near].argmin(axis=1)
        centre = points.mean(axis=0) if len(points) else np.zeros(2)
        # The correction maps each point to `point + growth * (point - centre) + shift`.
        jacobian = np.column_stack(
            [((points - centre) * normals[nearest]).sum(1), normals[nearest]]
        )
        residuals = ((walls[nearest, 0] - points) * normals[nearest]).sum(axis=1)
        hessian = jacobian.T @ jacobian + _PRIOR_WEIGHT * (len(points) + 1) * np.diag([100, 1, 1])
        growth, *shift = np.linalg.solve(hessian, jacobian.T @ residuals)
        factors = transform.factors / (1 + np.clip(growth, -0.5, 0.5))
        origin = transform.origin + transform.factors * centre - factors * (centre + shift)
        transform = Transform(factors, origin)
    return transform
