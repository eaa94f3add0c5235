"""Validates that a scenario's entities can start in every room, and that its leavers can exit."""

from bisect import bisect_left
from functools import lru_cache

import numpy as np

from hs_envs.common.errors import InputError
from hs_envs.common.typing import IndexArray
from hs_envs.compiler.model import compile_model, needs_extended_kernel, starts_inside
from hs_envs.compiler.room_bank import compile_rooms
from hs_envs.kernel import layout
from hs_envs.kernel.layout import allocate_state
from hs_envs.scenarios.entity import Entity
from hs_envs.scenarios.fixtures import Region
from hs_envs.scenarios.geometry import Box, compute_bounds
from hs_envs.scenarios.reachability import (
    find_enclosed_positions,
    sample_free_positions,
    sample_grid,
)
from hs_envs.scenarios.room import Room
from hs_envs.scenarios.scenario import Scenario
from hs_envs.simulation.dynamics import run_phases

_TRIAL_ATTEMPTS = 20_000  # far below the limit of real resets, so those do not fail later
_TRIAL_WORLD_COUNT = 8


def validate_placement(scenario: Scenario) -> None:
    """Raise `InputError` if a leaver is enclosed, a region is unusable or a trial reset fails."""
    _validate_regions(scenario)
    _validate_escape(scenario)
    model, is_extended = compile_model(scenario), needs_extended_kernel(scenario)
    model["max_placement_attempts"] = _TRIAL_ATTEMPTS
    rooms = compile_rooms(scenario).array if is_extended else None

    def run_trials(room_indices: IndexArray) -> int:
        count = len(room_indices)
        sizes = len(scenario.entities), len(scenario.links), 0, count
        state = allocate_state(*sizes, np, is_extended)
        state.stream_key[:] = trials[:count]
        if is_extended:
            state.room_index[:] = room_indices
        actions, phases = np.empty((0, count), np.int64), layout.RESET_DONE | layout.KEEP_ROOM
        return run_phases(model, rooms, state, actions, phases)

    room_count = len(scenario.room_bank)
    trials = np.arange(max(_TRIAL_WORLD_COUNT, room_count))
    if (status := run_trials(trials % room_count)) < layout.PLACEMENT_FAILED:
        return
    if scenario.rooms is None:
        raise make_placement_error(scenario, status)
    # A status does not say which world failed, so find the shortest prefix of trials that fails.
    first = bisect_left(trials, True, key=lambda i: run_trials(trials[: i + 1] % room_count) > 0)
    status = run_trials(trials[: first + 1] % room_count)
    raise make_placement_error(scenario, status, first % room_count)


def make_placement_error(
    scenario: Scenario, status: int, room_index: int | None = None
) -> InputError:
    """Return the error for a status code of `PLACEMENT_FAILED` or more."""
    index = status - layout.PLACEMENT_FAILED
    location = "" if room_index is None else f" in rooms[{room_index}]"
    if index == len(scenario.entities):
        return InputError(
            f"starts is contested, but the entities' start keys leave no such start{location}."
        )
    entity = scenario.entities[index]
    inside = ", and inside the outline" if starts_inside(scenario, entity) else ""
    return InputError(
        f"entities[{index}] ({scenario.names[index]}): start leaves it no room to fit{location}, as"
        f" a disc of radius {entity.radius:g} must be clear of the walls and the other"
        f" entities{inside}."
    )


def _validate_escape(scenario: Scenario) -> None:
    for index, entity in enumerate(scenario.entities):
        # The frozen banks were checked for radius 1 when they were generated.
        if entity.goal != "leave" or (isinstance(scenario.rooms, str) and entity.radius <= 1):
            continue
        for label, room in scenario.label_rooms():
            box = _compute_start_box(scenario, entity, room)
            region = scenario.get_region(entity.start) if isinstance(entity.start, str) else None
            fraction = _compute_enclosed_fraction(room, entity.radius, box, region)
            if fraction == 1 or (fraction > 0 and scenario.rooms is not None):
                start = "its start" if fraction == 1 else "some of its start positions"
                raise InputError(
                    f"entities[{index}] ({scenario.names[index]}): goal is leave, but the walls of"
                    f" {label} leave no gap wider than {2 * entity.radius:g} between {start} and"
                    " a door."
                )


def _compute_start_box(scenario: Scenario, entity: Entity, room: Room) -> Box:
    """Return the entity's start box in `room`, scaled as the kernel scales it."""
    box = scenario.get_start_box(entity, room)
    if not scenario.has_scaled_start(entity):
        return box
    source = np.reshape(compute_bounds(scenario.room.corners), (2, 2))
    target = np.reshape(compute_bounds(room.corners), (2, 2))
    fractions = (np.reshape(box, (2, 2)) - source[0]) / (source[1] - source[0])
    return compute_bounds(target[0] + fractions * (target[1] - target[0]))


@lru_cache(2**14)
def _compute_enclosed_fraction(
    room: Room, radius: float, start_box: Box, start_region: Region | None
) -> float:
    """Return the fraction of the sampled start positions from which no door is reachable."""
    points = sample_free_positions(room, radius, start_box)
    if start_region is not None:
        points = points[start_region.contains(points)]
    return float(find_enclosed_positions(room, radius, points).mean()) if len(points) else 0.0


def _validate_regions(scenario: Scenario) -> None:
    """Raise `InputError` if a `reach` target or a `switch` has no free position in some room."""
    min_radius = min(entity.radius for entity in scenario.entities)
    references = [
        (f"the target of entities[{index}]", entity.target, entity.radius)
        for index, entity in enumerate(scenario.entities)
        if entity.goal == "reach" and isinstance(entity.target, str)
    ] + [
        (f"the switch of doors[{index}]", door.switch, min_radius)
        for index, door in enumerate(scenario.doors)
        if door.switch is not None
    ]
    for usage, name, radius in references:
        region = scenario.get_region(name)
        for label, room in scenario.label_rooms():
            if not _has_free_position(room, region, radius, scenario.rooms is None):
                raise InputError(
                    f"regions[{scenario.regions.index(region)}] ({name}) is {usage}, but has no"
                    f" position in {label} at which a disc of radius {radius:g} is clear of the"
                    " walls."
                )


@lru_cache(2**14)
def _has_free_position(room: Room, region: Region, radius: float, allows_exterior: bool) -> bool:
    """Return whether a disc fits in `region`, inside the outline.

    With `allows_exterior`, a room that has a door also accepts the rest of `room.extent`.
    """
    corners = np.clip(np.reshape(region.extent, (2, 2)), room.extent[:2], room.extent[2:])
    points = sample_grid(compute_bounds(corners))
    points = points[region.contains(points)]
    if not (allows_exterior and room.doors):
        points = points[room.contains(points)]
    return bool((room.compute_wall_distance(points) >= radius).any())
