"""The parts of a scenario that are fixed in its room: named regions, and doors that move."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from hs_envs.common.config import validate_fields
from hs_envs.common.errors import InputError
from hs_envs.common.typing import BoolArray
from hs_envs.common.validation import (
    MAX_COORDINATE,
    make_value_error,
    validate_coordinates,
    validate_word,
)
from hs_envs.scenarios.geometry import Box, Point, Segment, compute_bounds
from hs_envs.scenarios.room import Room

MAX_REGIONS = 32
MAX_DOORS = 8


@dataclass(frozen=True)
class Region:
    """A named box or circle. An entity is in it when its centre is.

    Attributes:
        name: The name by which an entity's `start` or `target`, or a door's `switch`, refers to it.
        box: Two opposite corners of a box.
        centre: The centre of a circle, instead of `box`.
        radius: The radius of the circle, in room units.
    """

    name: str
    box: tuple[Point, Point] | None = None
    centre: Point | None = None
    radius: Annotated[float, Meta(gt=0, le=MAX_COORDINATE)] | None = None

    def __post_init__(self) -> None:
        validate_fields(self)
        validate_word("name", self.name, "kitchen")
        if not (self.box is not None) == (self.centre is None) == (self.radius is None):
            raise InputError("A region needs either box, or both centre and radius.")
        if self.box is None:
            vars(self)["centre"] = validate_coordinates("centre", self.centre, [(2,)], "[x, y]")
            return
        expected = "two opposite corners [[x, y], [x, y]]"
        box = compute_bounds(validate_coordinates("box", self.box, [(2, 2)], expected))
        if box[0] == box[2] or box[1] == box[3]:
            raise make_value_error("box", expected, self.box)
        vars(self)["box"] = box[:2], box[2:]

    @property
    def core(self) -> Box:
        """The left, bottom, right and top of the box, or of the circle's centre."""
        return compute_bounds(self.box or self.centre or ())

    @property
    def extent(self) -> Box:
        """The bounding box: left, bottom, right and top."""
        (left, bottom, right, top), radius = self.core, self.radius or 0
        return left - radius, bottom - radius, right + radius, top + radius

    def contains(self, points: ArrayLike) -> BoolArray:
        """Test whether points are in the region.

        Args:
            points: Shape (..., 2), in room units.

        Returns:
            Shape (...).
        """
        offsets = np.asarray(points) - np.clip(points, self.core[:2], self.core[2:])
        return np.asarray(np.linalg.norm(offsets, axis=-1) <= (self.radius or 0))


@dataclass(frozen=True)
class Door:
    """A panel that is a wall while it is closed. It does not close on an entity.

    Agents open and close it with an action, unless it has a `switch` or a `cycle`.

    Attributes:
        index: The opening that it closes, as an index into the room's `doors`.
        segment: Its two ends, to put it anywhere else, such as in a partition's gap.
        starts_open: Whether it is open when an episode starts. A `switch` overrides this.
        switch: The name of a region. The door is open while any entity is in that region.
        cycle: The number of ticks for which it stays open, and for which it stays closed. It
            starts with the closed interval unless `starts_open` is true.
    """

    index: Annotated[int, Meta(ge=0)] = 0
    segment: Segment | None = None
    starts_open: bool = False
    switch: str | None = None
    cycle: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        validate_fields(self)
        if self.segment is not None:
            expected = "two different points [[x, y], [x, y]]"
            ends = validate_coordinates("segment", self.segment, [(2, 2)], expected)
            if np.hypot(*np.subtract(*ends)) < 1e-6:
                raise make_value_error("segment", expected, self.segment)
            if self.index:
                raise make_value_error("index", "omitted if segment is given", self.index)
            vars(self)["segment"] = ends
        if self.cycle is not None:
            expected = "two positive integers [open ticks, closed ticks]"
            ticks = validate_coordinates("cycle", self.cycle, [(2,)], expected)
            if any(count < 1 or count % 1 for count in ticks):
                raise make_value_error("cycle", expected, self.cycle)
            if self.switch is not None:
                raise make_value_error("cycle", "omitted if switch is given", self.cycle)
            vars(self)["cycle"] = tuple(map(int, ticks))

    @property
    def is_manual(self) -> bool:
        """Whether agents open and close it with an action."""
        return self.switch is None and self.cycle is None

    def get_segment(self, room: Room) -> Segment:
        """Locate the panel.

        Args:
            room: The room that it is in.

        Returns:
            Its two ends.
        """
        if self.segment is None and not room.doors:
            raise InputError(
                f"index is {self.index}, but the room has no openings. Set segment to the door's"
                " two ends, or add an opening to the room's doors."
            )
        if self.segment is None and self.index >= len(room.doors):
            expected = f"less than the room's number of doors, {len(room.doors)}"
            raise make_value_error("index", expected, self.index)
        return self.segment or room.doors[self.index]
