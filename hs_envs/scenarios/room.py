"""A room: an outline with doors, and any further walls."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hs_envs.common.errors import InputError
from hs_envs.common.typing import BoolArray, FloatArray
from hs_envs.common.validation import make_value_error, validate_coordinates, validate_int
from hs_envs.scenarios.geometry import (
    Box,
    Point,
    Segment,
    compute_bounds,
    compute_orientation,
    compute_ray_crossings,
    compute_segment_distance,
)

MAX_WALLS = 256
_DOOR_TOLERANCE = 0.01  # the largest distance of a door's end from the outline


@dataclass(frozen=True)
class Room:
    """Thin walls in the plane. The unit is a disc's radius, and y points up.

    Attributes:
        corners: The outline's vertices, in order. Each edge is a wall, except at a door.
        doors: Openings in the outline, each given by its two ends, which become corners.
        extra_walls: Further segments, inside or outside the outline.
    """

    corners: tuple[Point, ...]
    doors: tuple[Segment, ...] = ()
    extra_walls: tuple[Segment, ...] = ()

    def __post_init__(self) -> None:
        fields = vars(self)
        expected = "a list of points [x, y]"
        corners = validate_coordinates("corners", self.corners, [(-1, 2)], expected)
        fields["corners"] = corners[:-1] if corners[:1] == corners[-1:] else corners
        for key in "doors", "extra_walls":
            expected = "a list of segments [[x, y], [x, y]]"
            fields[key] = validate_coordinates(key, fields[key], [(-1, 2, 2)], expected)
        validate_int("The number of corners", len(self.corners), 3, MAX_WALLS)
        validate_int("The number of doors", len(self.doors), 0, MAX_WALLS)
        for key, segments in ("corners", self.edges), ("extra_walls", self.extra_walls):
            for start, end in segments:
                if math.dist(start, end) < 1e-6:
                    raise InputError(f"{key} has a wall of zero length at {list(start)}.")
        for end in (end for door in self.doors for end in door):
            distances = compute_segment_distance(end, *np.array(self.edges).swapaxes(0, 1))
            if end not in self.corners and distances.min() < _DOOR_TOLERANCE:
                index = int(distances.argmin()) + 1
                fields["corners"] = (*self.corners[:index], end, *self.corners[index:])
        for door in self.doors:
            if door not in self.edges and door[::-1] not in self.edges:
                expected = "segments that each lie on one edge of the outline and do not overlap"
                raise make_value_error("doors", expected, door)
        validate_int("The number of walls", len(self.edges) + len(self.extra_walls), 3, MAX_WALLS)
        starts, ends = np.array(self.edges).swapaxes(0, 1)
        sides = [compute_orientation(points[:, None], starts, ends) for points in (starts, ends)]
        straddles = sides[0] * sides[1] < -1e-9
        if (straddles & straddles.T).any() or not self.winding:
            raise make_value_error("corners", "in order, with no edges that cross", self.corners)

    @property
    def edges(self) -> tuple[Segment, ...]:
        """The segments of the outline, including the doors."""
        return tuple(zip(self.corners, self.corners[1:] + self.corners[:1], strict=True))

    @property
    def winding(self) -> int:
        """1 if the corners are in counter-clockwise order, and -1 if clockwise."""
        return int(np.sign(sum(a[0] * b[1] - a[1] * b[0] for a, b in self.edges)))

    @property
    def walls(self) -> tuple[Segment, ...]:
        """Every segment that a disc can hit."""
        doors = {frozenset(door) for door in self.doors}
        return tuple(edge for edge in self.edges if frozenset(edge) not in doors) + self.extra_walls

    @property
    def door_centres(self) -> FloatArray:
        """The centre of each door, with shape (doors, 2)."""
        return np.array(self.doors, np.float64).reshape(-1, 2, 2).mean(axis=1)

    @property
    def extent(self) -> Box:
        """The bounding box of the outline and all walls: left, bottom, right and top."""
        return compute_bounds(self.edges + self.extra_walls)

    @property
    def position_scale(self) -> float:
        """The largest absolute coordinate of any wall. Observed positions are divided by it."""
        return max(map(abs, self.extent))

    def contains(self, points: ArrayLike) -> BoolArray:
        """Test whether points are inside the outline.

        Args:
            points: Shape (..., 2), in room units.

        Returns:
            Shape (...).
        """
        points = np.asarray(points, np.float64)[..., None, :]
        crossings = compute_ray_crossings(points, *np.array(self.edges).swapaxes(0, 1))
        return np.asarray(np.logical_xor.reduce(crossings, axis=-1))

    def compute_distance_outside(self, points: FloatArray) -> FloatArray:
        """Measure how far points lie outside the outline's bounding box.

        Args:
            points: Shape (..., 2), in room units.

        Returns:
            Shape (...). The larger excess on either axis, which is negative inside the box.
        """
        low, high = np.reshape(compute_bounds(self.corners), (2, 2))
        return np.maximum(low - points, points - high).max(axis=-1)  # type: ignore[no-any-return]

    def compute_wall_distance(self, points: ArrayLike) -> FloatArray:
        """Measure the distance from points to the nearest wall.

        Args:
            points: Shape (..., 2), in room units.

        Returns:
            Shape (...), in room units.
        """
        nearest = np.full(np.shape(points)[:-1], np.inf)
        for start, end in self.walls:
            nearest = np.minimum(nearest, compute_segment_distance(points, start, end))
        return nearest


PAPER_ROOM = Room(
    corners=((-8, 5), (-8, -8), (8, -8), (8, 8), (-8, 8)),
    doors=(((-8, 5), (-8, 8)),),
)
"""The room of Shu et al. (2019): 16 units square, with a door of 3 at the top of the left wall."""
