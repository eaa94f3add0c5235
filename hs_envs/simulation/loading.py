"""Loads a scenario, and validates with the kernel that its entities fit in the room."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hs_envs.scenarios.entity import GoalFunction
from hs_envs.scenarios.loading import RoomsSource, ScenarioSource, resolve_rooms, resolve_scenario
from hs_envs.scenarios.scenario import Scenario


def load_scenario(
    source: ScenarioSource,
    max_ticks: int | None = None,
    *,
    goals: Mapping[str, GoalFunction] | None = None,
    rooms: RoomsSource | None = None,
    starts: str | None = None,
) -> Scenario:
    """Load a scenario.

    Args:
        source: A `Scenario`, a built-in name, a TOML file, a mapping of such a file's keys, or
            `module:name`.
        max_ticks: Replaces the scenario's episode length.
        goals: Custom goal and reward functions, by the names that the file uses. A file never
            imports code.
        rooms: Replaces the scenario's room with `"train"`, `"test"`, or a list of rooms or files.
        starts: Replaces the scenario's `starts`: `"random"` or `"contested"`.

    Returns:
        The validated scenario.

    Raises:
        InputError: If the scenario is invalid. The message names the file, the key and the cause.
    """
    changes: dict[str, Any] = {"max_ticks": max_ticks, "starts": starts}
    changes["rooms"] = None if rooms is None else resolve_rooms(rooms)
    changes = {key: value for key, value in changes.items() if value is not None}
    # A file may be valid only in the rooms that replace its own.
    overrides = None if rooms is None else changes
    scenario = resolve_scenario(source, goals, _validate_placement, overrides)
    if not changes:
        return scenario
    scenario = replace(scenario, **changes)
    if changes.keys() != {"max_ticks"}:
        _validate_placement(scenario)
    return scenario


def _validate_placement(scenario: Scenario) -> None:
    from hs_envs.simulation.placement import validate_placement  # imports Numba

    validate_placement(scenario)
