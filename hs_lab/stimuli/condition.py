"""One condition of a design: the source of its motion, and its appearance."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any

import numpy as np
import pygame
from msgspec import Meta

from hs_envs import Entity, InputError, Room, Scenario, load_scenario
from hs_envs.common.config import normalize_keys, validate_fields, validate_keys
from hs_envs.common.errors import add_error_context
from hs_envs.common.typing import PathLike
from hs_envs.common.validation import (
    as_tuple,
    make_value_error,
    validate_bool,
    validate_choice,
    validate_coordinates,
    validate_float,
    validate_int,
    validate_positive,
    validate_string,
)
from hs_envs.rendering.style import DEFAULT_SIZE, PALETTE, Colour, Size
from hs_envs.scenarios.entity import SHAPES
from hs_lab.video.rendering import LOOKS

CONTROLS = ("none", "reversed", "mirrored", "swapped")
MAX_CLIPS = 100_000
MAX_SECONDS = 600
MAX_SIDE = 4096  # pixels
SCENARIO_KEYS = ("act_every", "restitution", "push", "max_speed", "drag")
ENTITY_KEYS = tuple(item.name for item in fields(Entity) if item.name != "role")
_READER_VALIDATORS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("fps", "scale", "radius"), validate_positive),
    **dict.fromkeys(("time_unit", "body_part", "plane"), validate_string),
    "columns": lambda _, table: {key: str(label) for key, label in normalize_keys(table).items()},
    "room": lambda name, v: v if isinstance(v, Room | os.PathLike) else validate_string(name, v),
    "min_confidence": lambda name, value: validate_float(name, value, 0, 1),
    "one_clip": validate_bool,
}
_Table = Annotated[Mapping[Any, Any], Meta()]


@dataclass(frozen=True)
class Condition:
    """One combination of factor levels. It requires either `scenario` or `clips`.

    Attributes:
        name: The value of the manifest's column `condition`.
        levels: The level of each factor.
        scenario: Anything that `hs_envs.load_scenario` accepts.
        policies: A policy or pool for each role or agent. The default is `"scripted"`.
        changes: New values for the scenario's `act_every`, `restitution`, `push`, `max_speed` or
            `drag`.
        entities: For each role or entity name, new values for fields of `hs_envs.Entity`.
        clips: One or more files of clips.
        where: For `clips`, the values that each named fact may have.
        count: The number of clips. The default is 20 for a scenario, and all the clips of a file.
        seconds: The duration of each video, or its minimum and maximum. By default it is unchanged.
        fps: The frame rate, in frames per second. The default is that of the source.
        control: `"none"`, `"reversed"`, `"mirrored"` or `"swapped"`.
        look: `"room"`, or `"dots"` for the display of Shu et al. (2018).
        size: The width and height of the videos, in pixels. Both must be even.
        background: A colour name or `#rrggbb`. The default is white, or black for `"dots"`.
        colours: The colours of the entities.
        shuffle_colours: Whether to counterbalance the assignment of colours to entities.
        shapes: The shapes of the entities. The default is those of the source.
        radius: The drawn radius of an entity, in the units of the positions.
        magnify: For `clips`, a factor for the positions, to convert them to the design's units.
        y_down: For `clips`, whether the y axis points down, as in image coordinates.
        reader: For `clips`, keywords of `hs_envs.load_clips`, and `one_clip`.
    """

    name: str = "all"
    levels: Mapping[str, Any] = field(default_factory=dict)
    scenario: Any = None
    policies: _Table = field(default_factory=dict)
    changes: Mapping[str, Any] = field(default_factory=dict)
    entities: _Table = field(default_factory=dict)
    clips: PathLike | Sequence[PathLike] | None = None
    where: _Table = field(default_factory=dict)
    count: Annotated[int, Meta(ge=1, le=MAX_CLIPS)] | None = None
    seconds: Any = None
    fps: Annotated[float, Meta(ge=1, le=240)] | None = None
    control: str = "none"
    look: str = "room"
    size: Size = DEFAULT_SIZE
    background: str | None = None
    colours: tuple[str, ...] = ()
    shuffle_colours: bool = True
    shapes: tuple[str, ...] = ()
    radius: Annotated[float, Meta(gt=0, le=1e12)] | None = None
    magnify: Annotated[float, Meta(ge=1e-6, le=1e6)] = 1.0
    y_down: bool = False
    reader: _Table = field(default_factory=dict)

    def __post_init__(self) -> None:
        validate_fields(self)
        self._validate_source_keys()
        with add_error_context("reader"):
            options = validate_keys(self.reader, list(_READER_VALIDATORS))
            reader = {key: _READER_VALIDATORS[key](key, value) for key, value in options.items()}
        look = validate_choice("look", self.look, LOOKS)
        vars(self).update(
            reader=reader,
            control=validate_choice("control", self.control, CONTROLS),
            look=look,
            size=tuple(validate_int("size", side, 32, MAX_SIDE) for side in as_tuple(self.size)),
            background=self.background or ("black" if look == "dots" else "white"),
            colours=tuple(validate_string("colours", c).lower() for c in as_tuple(self.colours)),
            shapes=tuple(validate_choice("shape", name, SHAPES) for name in as_tuple(self.shapes)),
        )
        if [side % 2 for side in self.size] != [0, 0]:
            raise make_value_error("size", "[width, height], both even for H.264", list(self.size))
        background = parse_colour(self.background, "background")
        if background in map(parse_colour, self.colours or [*PALETTE][:2]):
            raise make_value_error("background", "different from all colours", self.background)
        if self.seconds is not None:
            expected = "a number or [minimum, maximum]"
            seconds = validate_coordinates("seconds", self.seconds, [(), (2,)], expected)
            limits = [validate_float("seconds", s, 0.1, MAX_SECONDS) for s in np.resize(seconds, 2)]
            vars(self)["seconds"] = tuple(sorted(limits))

    def _validate_source_keys(self) -> None:
        if (self.scenario is None) == (self.clips is None):
            received = "neither" if self.clips is None else "both"
            raise InputError(f"Expected one of the keys scenario and clips, got {received}.")
        if self.clips is None:
            is_set = {"where": self.where, "magnify": self.magnify != 1, "y_down": self.y_down}
            required_key, is_set["reader"] = "clips", self.reader
        else:
            is_set = {"policies": self.policies, "entities": self.entities}
            required_key, is_set = "scenario", is_set | dict.fromkeys(self.changes, True)
        for key in filter(is_set.get, is_set):
            raise InputError(f"The key {key} requires the key {required_key}.")

    def build_scenario(self) -> Scenario:
        """Load the scenario.

        Returns:
            The scenario, with `changes` and `entities` applied.
        """
        scenario = load_scenario(self.scenario)
        entities = list(scenario.entities)
        for reference, keys in self.entities.items():
            with add_error_context(f"entities.{reference}"):
                indices = [i for i, entity in enumerate(entities) if entity.role == reference]
                for index in indices or [scenario.find_entity(reference, "The key")]:
                    entities[index] = replace(entities[index], **validate_keys(keys, ENTITY_KEYS))
        return replace(scenario, entities=tuple(entities), **self.changes)


def parse_colour(value: object, name: str = "colours") -> Colour:
    """Return the RGB values of the parameter `name`: a `PALETTE`, CSS or X11 name, or `#rrggbb`."""
    key = validate_string(name, value).lower()
    try:
        red, green, blue, _ = pygame.Color(PALETTE.get(key, key))
    except ValueError:
        raise make_value_error(name, "a colour name such as red, or #rrggbb", value) from None
    return red, green, blue
