"""Builds scenarios and rooms from names or from TOML, whose keys are their classes' fields."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hs_envs.common.config import (
    normalize_keys,
    parse_table_array,
    read_toml,
    resolve_relative_paths,
    validate_dataclass_keys,
)
from hs_envs.common.errors import InputError, add_error_context, make_unknown_name_error
from hs_envs.common.plugins import resolve_plugin
from hs_envs.common.typing import PathLike
from hs_envs.common.validation import make_value_error, validate_choice, validate_int
from hs_envs.scenarios.builtin import SCENARIOS
from hs_envs.scenarios.entity import Entity, GoalFunction, Link, Team
from hs_envs.scenarios.fixtures import Door, Region
from hs_envs.scenarios.room import PAPER_ROOM, Room
from hs_envs.scenarios.room_banks import MAX_ROOMS, read_bank, resolve_bank_name
from hs_envs.scenarios.scenario import Scenario

FORMAT_VERSION = 1

type ScenarioSource = Scenario | PathLike | Mapping[str, Any]
type RoomsSource = Room | PathLike | Sequence[Room | PathLike | Mapping[str, Any]]
"""`"train"`, `"test"`, or rooms in any form that `load_room` takes."""


def resolve_scenario(
    source: ScenarioSource,
    goals: Mapping[str, GoalFunction] | None = None,
    validate: Callable[[Scenario], object] = lambda scenario: None,
    overrides: Mapping[str, Any] | None = None,
) -> Scenario:
    """Return the scenario that `source` names. Unlike `load_scenario`, this compiles nothing.

    Args:
        source: See `load_scenario`.
        goals: See `load_scenario`.
        validate: Called on a scenario that is parsed from keys, so that errors name its file.
        overrides: Keys that replace those of a file or a mapping before it is parsed.
    """

    def parse_table(table: Mapping[str, Any], name: str) -> Scenario:
        merged = {"name": name, **normalize_keys(table), **(overrides or {})}
        scenario = _parse_scenario(merged, goals or {})
        validate(scenario)
        return scenario

    scenario: Any = source
    if isinstance(source, str) and source in SCENARIOS:
        scenario = SCENARIOS[source]
    elif isinstance(source, Mapping):
        scenario = parse_table(source, "scenario")
    elif isinstance(source, str | os.PathLike):
        load_file = partial(_parse_file, parse_table)
        scenario = resolve_plugin(source, "scenario", "scenarios", load_file, SCENARIOS)
    if not isinstance(scenario, Scenario):
        raise make_value_error("scenario", "a name, a TOML file or a Scenario", source)
    return scenario


def load_room(source: Room | PathLike) -> Room:
    """Load a room.

    Args:
        source: A `Room`, `"paper"`, a built-in scenario's name, or a TOML file that defines a room
            or a scenario.

    Returns:
        The room.

    Raises:
        InputError: If the name is unknown or the file is invalid.
    """

    def parse_table(table: Mapping[str, Any], name: str) -> Room:
        is_scenario = table.keys() & {"room", "entities"}
        return _parse_room(table.get("room", "paper") if is_scenario else table)

    if isinstance(source, Room) or source == "paper" or source in SCENARIOS:
        return _parse_room(source)
    if not Path(source).suffix and not Path(source).exists():
        raise make_unknown_name_error("room", str(source), ["paper", *SCENARIOS, "or a TOML file"])
    return _parse_file(parse_table, Path(source))


def load_rooms(source: RoomsSource) -> list[Room]:
    """Load a bank of rooms.

    Args:
        source: `"train"`, `"test"`, or a list of anything that `load_room` takes.

    Returns:
        The rooms, in the order that `room_index` refers to.

    Raises:
        InputError: If the name is unknown or a room is invalid.
    """
    rooms = resolve_rooms(source)
    return list(read_bank(rooms) if isinstance(rooms, str) else rooms)


def resolve_rooms(source: Any) -> str | tuple[Room, ...]:
    """Return the value of `Scenario.rooms`: a frozen bank's versioned name, or rooms."""
    if isinstance(source, str) and not Path(source).suffix:
        return resolve_bank_name(source)
    items = [source] if isinstance(source, Room | str | os.PathLike) else source
    items = items.tolist() if isinstance(items, np.ndarray) else items
    if not isinstance(items, list | tuple):
        raise make_value_error("rooms", "train, test, or a list of rooms or files", source)
    validate_int("The number of rooms", len(items), 1, MAX_ROOMS)
    rooms = []
    for index, item in enumerate(items):
        with add_error_context(f"rooms[{index}]"):
            rooms.append(
                load_room(item) if isinstance(item, str | os.PathLike) else _parse_room(item)
            )
    return tuple(rooms)


def _parse_file[T](parse_table: Callable[[Mapping[str, Any], str], T], path: Path) -> T:
    table = read_toml(path, FORMAT_VERSION)
    if "rooms" in table:
        table["rooms"] = resolve_relative_paths(path.parent, table["rooms"])
    with add_error_context(path):
        return parse_table(table, path.stem)


def _parse_room(value: Any) -> Room:
    if isinstance(value, str):
        name = validate_choice("room", value, ["paper", *SCENARIOS])
        return PAPER_ROOM if name == "paper" else SCENARIOS[name].room
    return value if isinstance(value, Room) else Room(**validate_dataclass_keys(Room, value))


def _parse_scenario(table: Mapping[str, Any], goals: Mapping[str, GoalFunction]) -> Scenario:
    def make_entity(**keywords: Any) -> Entity:
        for key in "goal", "reward":
            if isinstance(name := keywords.get(key), str):
                if ":" in name:
                    raise InputError(
                        f"{key} {name} refers to code, which a file can't import; name the function"
                        " with load_scenario(file, goals={name: function})."
                    )
                keywords[key] = goals.get(name, name)
        return Entity(**keywords)

    keywords = validate_dataclass_keys(Scenario, table)
    with add_error_context("room"):
        keywords["room"] = _parse_room(keywords.get("room", "paper"))
    keywords["entities"] = parse_table_array("entities", keywords["entities"], Entity, make_entity)
    for key, item_type in {"links": Link, "teams": Team, "regions": Region, "doors": Door}.items():
        keywords[key] = parse_table_array(key, keywords.get(key, ()), item_type)
    if keywords.get("rooms") is not None:
        keywords["rooms"] = resolve_rooms(keywords["rooms"])
    return Scenario(**keywords)
