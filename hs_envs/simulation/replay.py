"""Rebuilds the observations of recorded episodes with the environment's own kernels."""

import json
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from hs_envs.backends.cpu import SINGLE_THREAD
from hs_envs.clips.base import NO_ACTION, BaseClips
from hs_envs.clips.transitions import Transitions
from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array, IndexArray
from hs_envs.kernel.layout import CONTINUOUS_ACTION
from hs_envs.policies.egocentric_settings import EgocentricSettings
from hs_envs.scenarios.entity import Entity
from hs_envs.scenarios.loading import resolve_scenario
from hs_envs.scenarios.room_banks import MAX_ROOMS
from hs_envs.scenarios.scenario import FPS, Scenario
from hs_envs.simulation.event_log import get_event_names
from hs_envs.simulation.simulator import SensorSettings, Simulator

_REQUIRED_FACTS = ["roles", "goals", "max_ticks", "act_every"]
_DEFINITION_FACT = "definition"
_KEPT_FIELDS = ("max_speed", "max_ticks", "end_when", "teams", "regions", "doors")


def describe_recording(scenario: Scenario, sensor: SensorSettings | None) -> dict[str, Any]:
    """Return the facts that `build_transitions` and `hs render` need, beyond the constant ones."""
    if sensor is None and not (scenario.doors or scenario.regions or scenario.has_items):
        return {"max_ticks": scenario.max_ticks}
    # Clips hold their own rooms, and no observation depends on a function or on the start.
    entities = [
        replace(entity, goal=_get_builtin_goal(entity), reward=None, start=None)
        for entity in scenario.entities
    ]
    table = {name: value for name, value in vars(scenario).items() if name in _KEPT_FIELDS}
    table |= {"entities": entities, "has_bank": scenario.rooms is not None, "sensor": sensor}
    definition = json.dumps(table, default=asdict, separators=(",", ":"))
    return {"max_ticks": scenario.max_ticks, _DEFINITION_FACT: definition}


def _get_builtin_goal(entity: Entity) -> str | None:
    """Return the entity's goal or, for a function, a built-in goal that is observed alike."""
    if callable(entity.goal):
        return "wander" if entity.target is None else "follow"
    return entity.goal


def build_transitions(clips: BaseClips, agent: str | None) -> Transitions:
    """Implement `Clips.to_transitions`."""
    if clips.actions is None or clips.rewards is None or clips.velocities is None:
        raise InputError(
            "to_transitions needs the actions and velocities that record() stores. A CSV file"
            " omits them, so save recordings as Parquet."
        )
    if missing := {*_REQUIRED_FACTS, "terminated"} - set(clips.facts.columns):
        raise InputError(f"to_transitions needs the facts that record() stores: {sorted(missing)}.")
    columns = [name for name in (*_REQUIRED_FACTS, _DEFINITION_FACT) if name in clips.facts]
    settings = clips.facts[columns].drop(columns="act_every").assign(scale=clips.scales)
    if len(settings.drop_duplicates()) != 1 or clips.facts[_REQUIRED_FACTS].isna().any(axis=None):
        raise InputError("to_transitions needs clips of one scenario; select them by their facts.")
    room_indices, rooms = clips.factorize_rooms()
    if None in rooms or len(rooms) > MAX_ROOMS:
        raise InputError(f"to_transitions needs each clip's room, and at most {MAX_ROOMS} rooms.")
    scenario, sensor = _rebuild_scenario(clips, rooms)
    if not scenario.agents:
        raise InputError("to_transitions needs an agent, but these clips have only objects.")
    object_names = set(scenario.names) - set(scenario.agents)
    object_roles = {scenario.get_entity(name).role for name in object_names} - set(scenario.roles)
    if agent in object_names | object_roles:
        raise InputError(
            f"{agent!r} is an object, which has no actions; agent must be one of"
            f" {', '.join([*scenario.roles, *scenario.agents])}."
        )
    agents = scenario.agents if agent is None else scenario.find_agents(agent)
    observations = _observe_frames(clips, scenario, sensor, agents, room_indices)

    tick_counts = np.repeat(clips.n_frames - 1, len(agents))
    tracks, ticks = (
        ragged.compute_segment_ids(tick_counts),
        ragged.compute_local_indices(tick_counts),
    )
    clip_indices, agent_indices = np.divmod(tracks, len(agents))
    frames = clips.frame_offsets[clip_indices] + ticks
    entity_indices = np.array([scenario.names.index(name) for name in agents])[agent_indices]
    samples = frames * len(scenario.entities) + entity_indices
    is_last = ticks == tick_counts[tracks] - 1
    terminated = is_last & clips.facts["terminated"].to_numpy(bool)[clip_indices]
    return Transitions(
        observations=observations[agent_indices, frames],
        actions=_get_actions(clips, samples, ticks == 0, scenario.has_interactions),
        rewards=clips.rewards[samples],
        next_observations=observations[agent_indices, frames + 1],
        terminated=terminated,
        truncated=is_last & ~terminated,
        clip_indices=clip_indices,
        agents=np.array(agents, object)[agent_indices],
    )


def _rebuild_scenario(clips: BaseClips, rooms: list[Any]) -> tuple[Scenario, SensorSettings | None]:
    """Return a scenario that gives the same observations as the recorded one, and its sensor."""
    facts = clips.facts.iloc[0]
    if not isinstance(definition := facts.get(_DEFINITION_FACT), str):
        pairs = zip(facts["roles"].split(","), facts["goals"].split(","), strict=True)
        entities = [
            asdict(Entity(role, None if goal == "none" else "wander")) for role, goal in pairs
        ]
        table = {
            "entities": entities,
            "max_speed": 2 * clips.scale,
            "max_ticks": int(facts["max_ticks"]),
        }
    else:
        table = json.loads(definition)
    sensor: Any = table.pop("sensor", None)
    has_bank = table.pop("has_bank", False) or len(rooms) > 1
    table |= {"rooms": rooms} if has_bank else {"room": rooms[0]}
    if sensor is not None:
        sensor = EgocentricSettings(**sensor) if isinstance(sensor, dict) else tuple(sensor)
    return resolve_scenario(table), sensor


def _observe_frames(
    clips: BaseClips, scenario: Scenario, sensor: SensorSettings | None, agents: tuple[str, ...],
    room_indices: IndexArray,
) -> Array:  # fmt: skip
    """Return observations (agents, frames, ...), by making each frame the state of one world."""
    assert clips.velocities is not None
    frame_count, clip_indices = len(clips.frames), clips.clip_index_per_frame
    order = (*agents, *(name for name in scenario.agents if name not in agents))
    simulator = Simulator(scenario, frame_count, order, SINGLE_THREAD, "native", False)
    state = simulator.extended_state
    for field, values in (state.position, clips.positions), (state.velocity, clips.velocities):
        field[:] = values.reshape(frame_count, -1, 2).transpose(1, 2, 0)
    state.tick[:], state.room_index[:] = clips.frames, room_indices[clip_indices]
    state.act_every[:] = clips.facts["act_every"].to_numpy(np.int64)[clip_indices]
    state.action_delay[:] = -state.tick % state.act_every
    if clips.headings is not None:
        headings = clips.headings.reshape(frame_count, -1).T
        np.copyto(state.heading, headings, where=~np.isnan(headings))
    if simulator.is_extended and clips.encoded_events is not None:
        _apply_events(clips, clips.encoded_events, scenario, state)
    if sensor:
        return simulator.sense(range(len(agents)), sensor)
    simulator.update_observations()
    return simulator.observations


def _apply_events(clips: BaseClips, events: pd.DataFrame, scenario: Scenario, state: Any) -> None:
    """Restore the state's `exited`, `held` and `open_doors` from the recorded events."""
    names, clip = pd.Index(get_event_names(scenario)), events["clip"].to_numpy()
    entity, target = (names.get_indexer(pd.Index(events[key])) for key in ("entity", "target"))
    action, offsets = events["action"].to_numpy(), clips.frame_offsets[clip]
    first, last = (
        np.rint(events[key].to_numpy() * FPS).astype(np.int64) - clips.frames[offsets]
        for key in ("start_time", "end_time")
    )
    counts = np.where(action == "exit", clips.n_frames[clip] - 1, last) - first + 1
    frames, rows = (
        ragged.concatenate_ranges(offsets + first, counts),
        ragged.compute_segment_ids(counts),
    )
    entity, target, action = entity[rows], target[rows], action[rows]
    is_hold, is_exit, is_open = action == "hold", action == "exit", action == "open"
    state.held[entity[is_hold], frames[is_hold]] = target[is_hold]
    np.bitwise_or.at(state.exited, frames[is_exit], 1 << entity[is_exit])
    np.bitwise_or.at(
        state.open_doors, frames[is_open], 1 << entity[is_open] - len(scenario.entities)
    )


def _get_actions(
    clips: BaseClips, samples: IndexArray, is_first: Array, has_interactions: bool
) -> Array:
    """Return pushes of shape (samples, 2) if the actions are continuous, and else integers."""
    assert clips.actions is not None
    takes_effect = (clips.actions[samples] != NO_ACTION) | is_first
    samples = samples[np.maximum.accumulate(np.arange(len(samples)) * takes_effect)]
    actions = clips.actions[samples].astype(np.int64)
    is_continuous = actions == CONTINUOUS_ACTION
    # With interactions, `CONTINUOUS_ACTION` is also a discrete action, whose push is zero.
    if not is_continuous.any() or (has_interactions and clips.pushes is None):
        return actions
    pushes = (
        np.zeros((len(samples), 2), np.float32) if clips.pushes is None else clips.pushes[samples]
    )
    if is_continuous.all():
        return pushes
    if has_interactions and not pushes.any():
        return actions
    raise InputError("Only some actions are continuous; pass agent, or select other clips.")
