"""`Clips`: many recordings of any lengths and numbers of entities, in flat arrays."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from hs_envs.clips.base import SAMPLE_FILL_VALUES, BaseClips, deduplicate_names
from hs_envs.clips.events import EventTable
from hs_envs.clips.resampling import resample_clips
from hs_envs.clips.transitions import Transitions
from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array, Float32Array, FloatArray, IndexArray, PathLike
from hs_envs.common.validation import make_value_error, validate_positive
from hs_envs.scenarios.loading import load_room
from hs_envs.scenarios.room import Room


@dataclass(frozen=True, eq=False)
class Clip:
    """One recording, as read-only views into its `Clips`.

    Attributes:
        name: The clip's name.
        entities: The name of each entity.
        frames: Shape (frames,), the frame numbers.
        times: Shape (frames,), in seconds.
        positions: Shape (frames, entities, 2). A missing sample is NaN.
        radii: Shape (entities,), in position units. NaN where unknown, and None if all are.
        headings: Shape (frames, entities), the angle in radians from +x toward +y in which each
            entity faces. NaN where unknown, and None if all are.
        velocities: Shape (frames, entities, 2), the simulator's velocities in position units per
            second. None except for rollouts.
        actions: Shape (frames, entities), the action applied between each frame and the next. It
            is −1 where there was none, and 9 for a continuous action. None except for rollouts.
        rewards: Shape (frames, entities), the reward received between each frame and the next.
            None except for rollouts.
        pushes: Shape (frames, entities, 2), the continuous actions, or None if there were none.
        fps: This clip's typical number of frames per second.
        scale: This clip's typical speed, in position units per second.
        room: This clip's room, or None if it is unknown.
    """

    name: str
    entities: tuple[str, ...]
    frames: IndexArray
    times: FloatArray
    positions: FloatArray
    radii: FloatArray | None
    headings: Float32Array | None
    velocities: Float32Array | None
    actions: NDArray[np.int8] | None
    rewards: Float32Array | None
    pushes: Float32Array | None
    fps: float
    scale: float
    room: Room | None


class Clips(BaseClips):
    """A sequence of recordings, from `record`, `load_clips` or `Clips.from_arrays`.

    Each array concatenates the values of all clips, and is read-only. A sample is one entity in
    one frame. An index or a name selects a `Clip`; a slice, a mask or indices select `Clips`.

    Attributes:
        facts: The metadata, with a row for each clip. Its column `clip` holds the names.
        n_frames: Shape (clips,), the number of frames in each clip.
        n_entities: Shape (clips,), the number of entities in each clip.
        entities: Shape (`n_entities.sum()`,), the name of each entity of each clip.
        frames: Shape (`n_frames.sum()`,), the frame numbers.
        times: Shape (`n_frames.sum()`,), in seconds.
        positions: Shape (samples, 2), ordered by clip, frame and entity. A missing sample is NaN.
        fps: The typical number of frames per second. `times` may be uneven.
        scales: Shape (clips,), each clip's typical speed in position units per second. One that
            was not stated is estimated from its clip alone.
        rooms: Shape (clips,), each clip's `Room`, or None where it is unknown.
        radii: Shape (`n_entities.sum()`,), or None if none is known. See `Clip`.
        headings: Shape (samples,), or None if none is known. See `Clip`.
        velocities: Shape (samples, 2), for rollouts. See `Clip`.
        actions: Shape (samples,), for rollouts. See `Clip`.
        rewards: Shape (samples,), for rollouts. See `Clip`.
        pushes: Shape (samples, 2), the continuous actions, or None if there were none.
    """

    @classmethod
    def from_arrays(
        cls,
        positions: Iterable[ArrayLike],
        fps: float,
        *,
        names: Sequence[str] | None = None,
        entities: Sequence[str] | None = None,
        facts: pd.DataFrame | Mapping[str, Any] | None = None,
        scale: float | ArrayLike | None = None,
        room: Room | PathLike | Sequence[Room | PathLike | None] | None = None,
        radii: float | ArrayLike | Iterable[ArrayLike] | None = None,
        headings: Iterable[ArrayLike] | None = None,
        events: EventTable | None = None,
    ) -> Clips:
        """Build clips from evenly sampled positions.

        Args:
            positions: An array of shape (frames, entities, 2) for each clip, or one such array.
            fps: Frames per second.
            names: The clips' names. By default `facts["clip"]`, or else numbers from 0.
            entities: The entities' names, which all clips share. By default numbers from 0.
            facts: The metadata, with a row for each clip.
            scale: The typical speed in position units per second, or one for each clip. By default
                each clip's is estimated from that clip alone.
            room: `"paper"`, a TOML file or a `Room` in the positions' units, or a list with one of
                these or None for each clip.
            radii: One radius, an array of shape (entities,), or such an array for each clip.
            headings: An array of shape (frames, entities) for each clip, in radians.
            events: A table with the columns of `Clips.events`.

        Returns:
            The clips, each starting at frame 0 and time 0.
        """
        arrays = _validate_positions(positions)
        n_frames, n_entities = np.array([a.shape[:2] for a in arrays], np.int64).reshape(-1, 2).T
        max_entities = n_entities.max(initial=0)
        labels = [str(name) for name in (range(max_entities) if entities is None else entities)]
        if not len(set(labels)) == len(labels) >= max_entities:
            raise make_value_error("entities", f"{max_entities} distinct names", entities)
        table = pd.DataFrame(facts).reset_index(drop=True)
        default_names = table.pop("clip") if "clip" in table else range(len(arrays))
        clip_names = pd.DataFrame({"clip": default_names if names is None else names}).astype(str)
        if len(table.columns) and len(table) != len(arrays):
            raise InputError(f"facts must have {len(arrays)} rows, one per clip, got {len(table)}.")
        if len(clip_names) != len(arrays):
            raise make_value_error("names", f"{len(arrays)} names, one per clip", names)
        frames = ragged.compute_local_indices(n_frames)
        return cls(
            facts=clip_names.join(table),
            n_frames=n_frames,
            n_entities=n_entities,
            entities=np.array(labels, object)[ragged.compute_local_indices(n_entities)],
            frames=frames,
            times=frames / validate_positive("fps", fps),
            positions=np.concat([np.empty((0, 2)), *(array.reshape(-1, 2) for array in arrays)]),
            fps=fps,
            **{"scales" if np.ndim(scale) else "scale": scale},  # type: ignore[arg-type]
            **_load_rooms(room),
            radii=None if radii is None else _flatten_radii(radii, n_entities),
            headings=None if headings is None else _flatten_headings(headings, arrays),
            events=events,
        )

    @classmethod
    def concat(cls, parts: Iterable[Clips]) -> Clips:
        """Concatenate clips. A duplicate name gets the suffix `-2`, `-3`, ...

        Args:
            parts: One or more `Clips` with the same frame rate.

        Returns:
            All their clips, in order. Each keeps its scale, room and events.
        """
        if not (parts := list(parts)):
            raise make_value_error("parts", "at least one Clips", parts)
        first = parts[0]
        for part in parts:
            if not math.isclose(part.fps, first.fps, rel_tol=1e-4):
                raise InputError(
                    f"The clips differ in frame rate ({first.fps:g} and {part.fps:g}); resample"
                    " them to one first."
                )
        facts = pd.concat([part.facts for part in parts], ignore_index=True)
        facts["clip"] = pd.array(list(deduplicate_names(facts["clip"].tolist())), str)
        fields = ["n_frames", "n_entities", "entities", "frames", "times", "positions"]
        fields += ["scales", "rooms"]
        arrays = {name: np.concat([getattr(part, name) for part in parts]) for name in fields}
        for name, fill in (SAMPLE_FILL_VALUES | {"radii": np.float64(np.nan)}).items():
            values = [getattr(part, name) for part in parts]
            if any(value is not None for value in values):
                lengths = (len(p.entities if name == "radii" else p.positions) for p in parts)
                defaults = (np.broadcast_to(fill, (length, *fill.shape)) for length in lengths)
                pairs = zip(values, defaults, strict=True)
                arrays[name] = np.concat([default if v is None else v for v, default in pairs])
        offsets = ragged.compute_offsets(np.array([len(part) for part in parts]))
        tables = [
            table.assign(clip=table["clip"] + offset)
            for part, offset in zip(parts, offsets, strict=True)
            if (table := part.encoded_events) is not None
        ]
        events = pd.concat(tables, ignore_index=True) if tables else None
        return cls(facts=facts, fps=first.fps, encoded_events=events, **arrays)

    @property
    def shape(self) -> tuple[int]:
        """`(len(self),)`, with which scikit-learn splits clips as it would an array."""
        return (len(self),)

    def __iter__(self) -> Iterator[Clip]:
        return map(self._get_clip, range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self):,} clips, {len(self.frames):,} frames at {self.fps:g} a second>"

    @overload
    def __getitem__(self, key: int | str) -> Clip: ...
    @overload
    def __getitem__(self, key: slice | Array | list[Any] | pd.Series[Any]) -> Clips: ...
    def __getitem__(self, key: Any) -> Clip | Clips:
        if isinstance(key, str):
            if not (matches := np.flatnonzero(self.names == key)).size:
                raise InputError(f"No clip is named {key!r}; the first are {[*self.names[:3]]}.")
            key = matches[0]
        if isinstance(key, Integral):
            return self._get_clip(range(len(self))[int(key)])
        return self.take(np.arange(len(self))[key])

    def _get_clip(self, index: int) -> Clip:
        n_frames, n_entities = shape = self.n_frames[index], self.n_entities[index]
        frames = slice(start := self.frame_offsets[index], start + n_frames)
        samples = slice(start := self.sample_offsets[index], start + n_frames * n_entities)
        entities = slice(start := self.entity_offsets[index], start + n_entities)
        arrays: dict[str, Any] = dict.fromkeys(SAMPLE_FILL_VALUES)
        for name, values in self.sample_arrays.items():
            arrays[name] = values[samples].reshape(*shape, *values.shape[1:])
        arrays["radii"] = None if self.radii is None else self.radii[entities]
        for name in "radii", "headings", "velocities":
            values = arrays[name]
            if values is not None and math.isnan(values.flat[0]) and np.isnan(values).all():
                arrays[name] = None
        return Clip(
            name=self.names[index],
            entities=tuple(self.entities[entities]),
            frames=self.frames[frames],
            times=self.times[frames],
            positions=self.positions[samples].reshape(*shape, 2),
            fps=float(self.frame_rates[index]),
            scale=float(self.scales[index]),
            room=self.rooms[index],
            **arrays,
        )

    def padded(self) -> FloatArray:
        """Return all positions as one rectangular array.

        Returns:
            Shape (clips, max frames, max entities, 2), padded with NaN.
        """
        shape = (len(self), self.n_frames.max(initial=0), self.n_entities.max(initial=0))
        has_frame = np.arange(shape[1]) < self.n_frames[:, None]
        has_entity = np.arange(shape[2]) < self.n_entities[:, None]
        padded = np.full((*shape, 2), np.nan)
        padded[has_frame[:, :, None] & has_entity[:, None, :]] = self.positions
        return padded

    def resample(self, fps: float) -> Clips:
        """Resample at even steps from each clip's start, by linear interpolation.

        Nothing is interpolated across a gap.

        Args:
            fps: The new number of frames per second.

        Returns:
            Clips with frames numbered from 0 and no actions, rewards or velocities. Clips whose
            times already match `fps` keep all of these.
        """
        return resample_clips(self, validate_positive("fps", fps))

    def to_transitions(self, agent: str | None = None) -> Transitions:
        """Convert rollouts of one scenario to data for offline RL.

        Args:
            agent: The role or name of the agents to include. The default is all agents.

        Returns:
            A row for each tick of each agent. The observations are of the kind that `record` was
            given, and equal the environment's up to the rounding of the stored velocities.

        Raises:
            InputError: If the clips are not rollouts, or are of several scenarios.
        """
        from hs_envs.simulation.replay import build_transitions  # imports Numba

        return build_transitions(self, agent)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the clips to a file, atomically.

        Args:
            path: A `.parquet` file, which keeps everything, or a `.csv` file, which keeps the
                standard table, the radii, headings, stated scales and facts.
            overwrite: Whether to replace an existing file.
        """
        from hs_envs.clips.saving import save_clips

        save_clips(self, path, overwrite)


def _validate_positions(positions: Iterable[ArrayLike]) -> list[FloatArray]:
    expected = "numeric arrays of shape (frames, entities, 2)"
    try:
        arrays = [np.asarray(array, np.float64) for array in positions]
        if arrays and arrays[0].ndim == 2:
            arrays = [np.stack(arrays)]
    except (TypeError, ValueError):
        raise make_value_error("positions", expected, positions) from None
    for array in arrays:
        if array.ndim != 3 or array.shape[2] != 2:
            raise make_value_error("positions", expected, array.shape)
    return arrays


def _load_rooms(source: Any) -> dict[str, Any]:
    """Return the keyword `room` of `Clips` for one source, or `rooms` for a list of sources."""
    if isinstance(source, list | tuple | np.ndarray):
        rooms = {item: item and load_room(item) for item in set(source)}
        return {"rooms": [rooms[item] for item in source]}
    return {"room": None if source is None else load_room(source)}


def _flatten_radii(radii: Any, n_entities: IndexArray) -> FloatArray:
    with suppress(TypeError, ValueError, IndexError):
        if not np.iterable(radii):
            return np.full(n_entities.sum(), radii, np.float64)
        rows = [np.asarray(row, np.float64) for row in radii]
        if rows and not rows[0].ndim and len(rows) == n_entities.max():
            return np.stack(rows)[ragged.compute_local_indices(n_entities)]
        if [row.shape for row in rows] == [(count,) for count in n_entities]:
            return np.concat([np.empty(0), *rows])
    expected = "a number, one number for each entity, or such an array for each clip"
    raise make_value_error("radii", expected, radii)


def _flatten_headings(headings: Iterable[ArrayLike], positions: list[FloatArray]) -> Float32Array:
    with suppress(TypeError, ValueError):
        arrays = [np.asarray(array, np.float32) for array in headings]
        if arrays and arrays[0].ndim == 1:
            arrays = [np.stack(arrays)]
        if [array.shape for array in arrays] == [array.shape[:2] for array in positions]:
            return np.concat([np.empty(0, np.float32), *(array.ravel() for array in arrays)])
    raise make_value_error(
        "headings", "an array of shape (frames, entities) for each clip", headings
    )
