"""Fills the model struct from a scenario."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from hs_envs.common.typing import Array
from hs_envs.compiler.links import (
    GRIP_DAMPING,
    GRIP_PERIOD,
    compile_link,
    compute_implicit_constants,
    count_substeps,
)
from hs_envs.compiler.navigation_map import build_navigation_map, is_convex_and_empty
from hs_envs.compiler.room import compile_room
from hs_envs.compiler.structs import Fields, write_fields
from hs_envs.kernel import layout
from hs_envs.kernel.layout import EXTERNAL_CONTROLLER, MODEL, NO_GOAL
from hs_envs.scenarios.entity import GOALS, Entity
from hs_envs.scenarios.fixtures import Door
from hs_envs.scenarios.geometry import compute_bounds
from hs_envs.scenarios.scenario import TICK, Scenario

_MAX_PLACEMENT_ATTEMPTS = 1_000_000
_MAX_IMPACTS = 32  # in a substep, after which the discs count as jammed
# A light disc between a heavy one and a wall bounces π√(mass ratio) times, without being jammed.
_MAX_ELASTIC_IMPACTS = 4096


def needs_extended_kernel(scenario: Scenario) -> bool:
    """Return whether the scenario uses a feature that the basic variant of the kernel lacks."""
    return (
        any((entity.radius, entity.mass) != (1, 1) for entity in scenario.entities)
        or any(link.integrator == "conservative" for link in scenario.links)
        or bool(scenario.rooms or scenario.regions or scenario.doors)
        or (scenario.has_items or scenario.has_headings)
        or (scenario.starts, scenario.end_when) != ("random", "any")
    )


def count_actions(scenario: Scenario) -> int:
    """Return the number of discrete actions."""
    return layout.INTERACTIVE_ACTION_COUNT if scenario.has_interactions else layout.ACTION_COUNT


def compile_model(
    scenario: Scenario, agents: Sequence[str] = (), with_navigation: bool = False
) -> Array:
    """Return an array of one `MODEL`, in which every agent has an external controller.

    Args:
        scenario: The scenario.
        agents: The agents' names, in the order of the agent axis of actions and rewards.
        with_navigation: Whether to build the basic variant's navigation map, for scripted policies.
    """
    rooms, entities, substep_count = scenario.room_bank, scenario.entities, count_substeps(scenario)
    substep, is_extended = TICK / substep_count, needs_extended_kernel(scenario)
    grip = compute_implicit_constants(GRIP_PERIOD, GRIP_DAMPING, substep)
    is_elastic = scenario.restitution == 1 and is_extended
    fields = compile_room(rooms[0], scenario.doors) | {
        "restitution": scenario.restitution,
        "push": scenario.push,
        "max_speed": scenario.max_speed,
        "grip_stiffness": grip[0],
        "grip_damping_factor": grip[1],
        "max_ticks": scenario.max_ticks,
        "max_impacts": _MAX_ELASTIC_IMPACTS if is_elastic else _MAX_IMPACTS,
        "max_placement_attempts": _MAX_PLACEMENT_ATTEMPTS,
        "scripts_need_seeds": any(
            entity.goal == "wander" or entity.subtlety for entity in entities
        ),
        "substep_count": substep_count,
        "reference_box": compute_bounds(scenario.room.corners),
        "room_count": len(rooms),
        "has_items": scenario.has_items,
        "has_headings": scenario.has_headings,
        "has_contested_starts": scenario.starts == "contested",
        "ends_when_all": scenario.end_when == "all",
        "ending_entities": _pack_bits(entity.ends_episode for entity in entities),
        "initial_open_doors": _pack_bits(
            door.starts_open and door.switch is None for door in scenario.doors
        ),
        "entity_count": len(entities),
        "entities": [_compile_entity(scenario, index, agents) for index in range(len(entities))],
        "agent_count": len(agents),
        "agents": [_compile_agent(scenario, agent) for agent in agents],
        "link_count": len(scenario.links),
        "links": [compile_link(scenario, link, substep) for link in scenario.links],
        "regions": [{"radius": item.radius or 0, "core": item.core} for item in scenario.regions],
        "panels": [_compile_panel(scenario, door) for door in scenario.doors],
    }
    if len(rooms) > 1:  # this empties the loops that treat all lanes as being in the model's room
        fields |= dict.fromkeys(("wall_count", "edge_count", "obstacle_count"), 0)
        fields["door_count"] = min(len(room.doors) for room in rooms)
    model = np.zeros(1, MODEL)
    if is_extended:  # each room has its own count
        fields["waypoint_count"] = len(rooms) > 1 or not is_convex_and_empty(rooms[0])
    elif with_navigation and not is_convex_and_empty(rooms[0]):
        grid = build_navigation_map(rooms[0])
        fields["waypoint_count"] = count = len(grid["x"])
        for name, value in grid.items():
            model["navigation_map"][name][..., : count if np.ndim(value) else None] = value
    write_fields(model, fields)
    return model


def starts_inside(scenario: Scenario, entity: Entity) -> bool:
    """Return whether an entity must start inside the outline.

    In a bank, that includes one whose start is inside the outline of the scenario's own `room`.
    """
    if entity.start is None or (entity.ends_episode and any(r.doors for r in scenario.room_bank)):
        return True
    centre = np.reshape(scenario.get_start_box(entity), (2, 2)).mean(axis=0)
    return scenario.rooms is not None and bool(scenario.room.contains(centre))


def _compile_agent(scenario: Scenario, agent: str) -> Fields:
    return {"entity_index": scenario.names.index(agent), "controller_type": EXTERNAL_CONTROLLER}


def _compile_entity(scenario: Scenario, index: int, agents: Sequence[str]) -> Fields:
    entity, name = scenario.entities[index], scenario.names[index]
    target = scenario.find_target(index)
    min_speed, max_speed = scenario.get_start_speeds(entity)
    heading = entity.start_heading
    target_x, target_y = scenario.get_target_point(entity) or (0, 0)
    drag = scenario.drag if entity.drag is None else entity.drag
    blockers = (i for i, other in enumerate(scenario.entities) if other.goal == "block")
    return {
        "min_start_speed": min_speed,
        "max_start_speed": max_speed,
        "start_heading": math.nan if isinstance(heading, str) else math.radians(heading),
        "starts_toward_door": heading == "door",
        "start_box": scenario.get_start_box(entity),
        "starts_inside": starts_inside(scenario, entity),
        "has_default_start": entity.start is None,
        "has_scaled_start": scenario.has_scaled_start(entity),
        "start_region": _find_region(scenario, entity.start),
        "target_region": _find_region(scenario, entity.target if entity.goal == "reach" else None),
        "radius": entity.radius,
        "mass": entity.mass,
        "damping_factor": math.exp(-drag * TICK),
        "max_turn": -1 if entity.turn_rate is None else math.radians(entity.turn_rate) * TICK,
        "is_grabbable": entity.grabbable,
        "is_blocked": entity.ends_episode
        and any(scenario.find_target(i) in (None, index) for i in blockers),
        "side": _find_side(scenario, index),
        "max_speed": entity.max_speed or scenario.max_speed,
        "goal": GOALS.index(entity.goal) + 1 if isinstance(entity.goal, str) else NO_GOAL,
        "ends_episode": entity.ends_episode,
        "target": -1 if target is None else target,
        "tracked": _find_tracked_entity(scenario, index),
        "subtlety": math.radians(entity.subtlety),
        "target_x": target_x,
        "target_y": target_y,
        "agent_index": agents.index(name) if name in agents else -1,
    }


def _find_tracked_entity(scenario: Scenario, index: int) -> int:
    """Return the entity that a scripted policy reacts to: its target, or an adversary in `help`."""
    entities, target = scenario.entities, scenario.find_target(index)
    if target is None:
        leavers = (i for i, other in enumerate(entities) if other.ends_episode)
        return next(leavers) if entities[index].goal == "block" else index
    if entities[index].goal != "help":
        return target
    if entities[target].goal == "flee":
        return _find_tracked_entity(scenario, target)
    adversaries = (i for i, other in enumerate(entities) if other.goal in ("block", "chase"))
    return next((i for i in adversaries if _find_tracked_entity(scenario, i) == target), target)


def _find_side(scenario: Scenario, index: int) -> int:
    """Return a number that allies share: a team, a helper and its target, or else a role."""
    entity, name = scenario.entities[index], scenario.names[index]
    for team_index, team in enumerate(scenario.teams):
        if name in scenario.get_members(team):
            return -1 - team_index
    if entity.goal == "help" and (target := scenario.find_target(index)) is not None:
        return _find_side(scenario, target)
    return [other.role for other in scenario.entities].index(entity.role)


def _find_region(scenario: Scenario, reference: object) -> int:
    names = [region.name for region in scenario.regions]
    return names.index(reference) if isinstance(reference, str) else -1


def _compile_panel(scenario: Scenario, door: Door) -> Fields:
    open_ticks, closed_ticks = door.cycle or (1, 0)
    return {
        "is_manual": door.is_manual,
        "switch_region": _find_region(scenario, door.switch),
        "phase": 0 if door.starts_open else open_ticks,
        "period": open_ticks + closed_ticks,
        "open_ticks": open_ticks,
    }


def _pack_bits(flags: Iterable[bool]) -> int:
    """Return an int64 with bit i set where flag i is true."""
    mask = sum(flag << index for index, flag in enumerate(flags))
    return mask - (mask >> 63 << 64)
