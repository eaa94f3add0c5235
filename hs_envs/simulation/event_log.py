"""Derives the events of recorded episodes: exits, grips and open doors."""

from typing import Any

import numpy as np
import pandas as pd

from hs_envs.common.typing import Array, BoolArray, IndexArray
from hs_envs.scenarios.geometry import compute_segment_distance
from hs_envs.scenarios.scenario import FPS, Scenario
from hs_envs.simulation.worlds import Worlds

ACTIONS = ("exit", "hold", "open")
_EXIT, _HOLD, _OPEN = range(3)


def get_event_names(scenario: Scenario) -> list[str]:
    """Return the names that an event's `entity` or `target` can have: entities, and then doors."""
    return [*scenario.names, *(f"doors[{index}]" for index in range(len(scenario.doors)))]


class EventLog:
    """Collects the events of the first episode of each of `worlds`, which must not autoreset."""

    def __init__(self, worlds: Worlds) -> None:
        self._worlds = worlds
        self._exited: list[Array] = []
        self._held: list[Array] = []
        self._open_doors: list[Array] = []

    def append_frame(self) -> None:
        """Store the current state."""
        worlds = self._worlds
        if worlds.simulator.is_extended:
            self._exited.append(worlds.simulator.extended_state.exited.copy())
        if worlds.scenario.has_items:
            self._held.append(worlds.held.astype(np.int8))
        if worlds.scenario.doors:
            self._open_doors.append(worlds.open_doors)

    def get_rows(self, terminated: BoolArray) -> IndexArray:
        """Return (events, 6): world, entity, action, target or -1, and the first and last frame."""
        worlds, entity_count = self._worlds, len(self._worlds.scenario.entities)
        columns: tuple[Any, ...]
        rows, last_frames = [np.empty((0, 6), np.int64)], worlds.ticks
        for index, entity in enumerate(worlds.scenario.entities):
            if entity.ends_episode:
                world, frame = self._find_exits(index, terminated)
                rows.append(
                    np.column_stack(np.broadcast_arrays(world, index, _EXIT, -1, frame, frame))
                )
        if self._held:
            world, entity_index, value, *frames = _find_runs(np.array(self._held) + 1, last_frames)
            columns = world, entity_index, _HOLD, value - 1, *frames
            rows.append(np.column_stack(np.broadcast_arrays(*columns)))
        if self._open_doors:
            world, door, _, *frames = _find_runs(np.array(self._open_doors, np.int8), last_frames)
            columns = world, entity_count + door, _OPEN, -1, *frames
            rows.append(np.column_stack(np.broadcast_arrays(*columns)))
        return np.concat(rows)

    def _find_exits(self, index: int, terminated: BoolArray) -> tuple[IndexArray, IndexArray]:
        """Return the worlds in which an entity got out, and the first frame in which it is out."""
        worlds, room = self._worlds, self._worlds.scenario.room
        if self._exited:
            is_out = np.array(self._exited) >> index & 1
            return (out := np.flatnonzero(is_out[-1])), is_out[:, out].argmax(axis=0)
        # The basic kernel does not store exits, but there an exit is always in the last frame.
        positions = worlds.simulator.state.position[index].T
        out = np.flatnonzero(terminated & bool(room.doors))
        out = out[~room.contains(positions[out])]
        gaps = compute_segment_distance(positions[out, None], *np.array(room.edges).swapaxes(0, 1))
        return (out := out[gaps.min(axis=1) > 1 - 1e-9]), worlds.ticks[out]


def _find_runs(values: Array, last_frames: IndexArray) -> tuple[Array, ...]:
    """Return the world, column, value, and first and last frame of each run of a non-zero value.

    `values` has shape (frames, worlds, columns).
    """
    tracks = np.pad(np.moveaxis(values, 0, -1), ((0, 0), (0, 0), (1, 1)))
    changes, is_set = tracks[..., 1:] != tracks[..., :-1], tracks != 0
    world, column, first = np.nonzero(changes & is_set[..., 1:])
    last = np.nonzero(changes & is_set[..., :-1])[2] - 1
    return (
        world,
        column,
        tracks[world, column, first + 1],
        first,
        np.minimum(last, last_frames[world]),
    )


def encode_event_rows(scenario: Scenario, rows: IndexArray) -> pd.DataFrame | None:
    """Convert the rows of `EventLog.get_rows` to the `encoded_events` of `Clips`."""
    if not len(rows):
        return None
    clip, entity, action, target, first, last = rows[np.lexsort((rows[:, 4], rows[:, 0]))].T
    names = pd.array(get_event_names(scenario), "str")
    return pd.DataFrame(
        {
            "clip": clip,
            "entity": names.take(entity),
            "action": pd.array(list(ACTIONS), "str").take(action),
            "target": names.take(target, allow_fill=True),
            "start_time": first / FPS,
            "end_time": last / FPS,
        }
    )
