"""The storage of `Clips`: flat arrays, their validation, and the indices that relate them.

A sample is one entity in one frame. Resampling and saving depend only on this module, so that
`Clips` can offer them as methods.
"""

from collections.abc import Iterator, Sequence
from dataclasses import FrozenInstanceError, dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hs_envs.clips.events import (
    EventTable,
    crop_events,
    decode_events,
    encode_events,
    select_events,
)
from hs_envs.clips.rates import compute_scale_lags, estimate_frame_rates
from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.typing import Float32Array, FloatArray, IndexArray
from hs_envs.common.validation import make_value_error, validate_positive
from hs_envs.scenarios.room import Room

MAX_SAMPLES = 250_000_000
CHUNK_SAMPLES = 1_000_000  # for work that is done in chunks to bound its memory
NO_ACTION = -1
# The per-sample arrays that only rollouts have, each with its fill value for other clips.
ROLLOUT_FILL_VALUES: dict[str, Any] = {
    "actions": np.int8(NO_ACTION),
    "rewards": np.float32(0),
    "pushes": np.zeros(2, np.float32),
    "velocities": np.full(2, np.nan, np.float32),
}
SAMPLE_FILL_VALUES: dict[str, Any] = {"headings": np.float32(np.nan), **ROLLOUT_FILL_VALUES}
# Keywords for `dataclasses.replace` that remove what a viewer cannot see: those arrays and events.
NO_ROLLOUT_ARRAYS: dict[str, Any] = dict.fromkeys([*ROLLOUT_FILL_VALUES, "encoded_events"])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Fields:
    """The stored values of `Clips`, which documents them."""

    facts: pd.DataFrame
    n_frames: IndexArray
    n_entities: IndexArray
    entities: NDArray[np.object_]
    frames: IndexArray
    times: FloatArray
    positions: FloatArray
    fps: float
    scales: FloatArray
    rooms: NDArray[np.object_]
    radii: FloatArray | None = None
    headings: Float32Array | None = None
    actions: NDArray[np.int8] | None = None
    rewards: Float32Array | None = None
    pushes: Float32Array | None = None
    velocities: Float32Array | None = None
    encoded_events: pd.DataFrame | None = None
    empty_room: Room | None = None  # the `room` of a selection that has no clips

    if TYPE_CHECKING:
        # Keywords of `BaseClips`. As fields, `replace` would pass their old values back to it.
        scale: float | None = None
        room: Room | None = None
        events: EventTable | None = None


class BaseClips(_Fields):
    """The base class of `Clips`, with its validation and its index arithmetic.

    It takes the fields as keywords. So does `dataclasses.replace`, and both take three more:
    `scale` and `room` set every clip's, and `events` is a table like the property of that name.
    A scale that is omitted, None or NaN is estimated from its clip alone.
    """

    def __init__(self, **fields: Any) -> None:
        clip_count = len(fields["n_frames"])
        if "room" in fields and not clip_count:
            fields["empty_room"] = fields["room"]
        if "room" in fields or fields.get("rooms") is None:
            fields["rooms"] = np.broadcast_to(
                np.array(fields.pop("room", None), object), clip_count
            )
        if "scale" in fields or fields.get("scales") is None:
            scale = fields.pop("scale", None)
            scale = np.nan if scale is None else validate_positive("scale", scale)
            fields["scales"] = np.broadcast_to(scale, clip_count)
        if "events" in fields:
            events, names = fields.pop("events"), fields["facts"]["clip"].to_numpy(object)
            fields["encoded_events"] = None if events is None else encode_events(events, names)
        super().__init__(**fields)
        values = vars(self)
        values["fps"] = validate_positive("fps", self.fps)
        values["rooms"] = np.asarray(self.rooms, object)
        values["scales"] = np.asarray(self.scales, np.float64)
        self._validate_lengths()
        self._validate_motion()
        self._validate_bodies()
        if (is_unknown := np.isnan(self.scales)).any():
            values["scales"] = np.where(is_unknown, self.estimate_scales(), self.scales)
        _validate_positive_values("scales", self.scales)
        for value in values.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"Clips are immutable; use dataclasses.replace to set {name}.")

    def _validate_motion(self) -> None:
        if not np.isfinite(self.positions).all():
            if np.isinf(self.positions).any():
                raise InputError("positions has an infinite value; a missing sample must be NaN.")
            is_nan = np.isnan(self.positions)
            if (has_one_nan := is_nan[:, 0] != is_nan[:, 1]).any():
                vars(self)["positions"] = np.where(has_one_nan[:, None], np.nan, self.positions)
        is_decreasing = ~(self.times[1:] >= self.times[:-1])  # a video may repeat a timestamp
        is_decreasing[self.frame_offsets[1:] - 1] = False
        if is_decreasing.any():
            index = is_decreasing.argmax() + 1
            raise InputError(
                f"In clip {self.names[self.clip_index_per_frame[index]]}, the time of frame"
                f" {self.frames[index]} is earlier than that of the previous frame."
            )

    def _validate_bodies(self) -> None:
        """Check `radii` and `headings`, and replace one that is entirely NaN by None."""
        for name, dtype in ("radii", np.float64), ("headings", np.float32):
            if (values := getattr(self, name)) is not None:
                values = np.asarray(values, dtype)
                vars(self)[name] = None if np.isnan(values).all() else values
        if self.radii is not None:
            _validate_positive_values("radii", self.radii)
        if self.headings is not None and np.isinf(self.headings).any():
            raise InputError("headings has an infinite value; an unknown heading must be NaN.")

    def _validate_lengths(self) -> None:
        lengths = {
            **dict.fromkeys(["facts", "scales", "rooms"], len(self)),
            **dict.fromkeys(["entities", "radii"], self.n_entities.sum()),
            **dict.fromkeys(["frames", "times"], self.n_frames.sum()),
            **dict.fromkeys(["positions", *SAMPLE_FILL_VALUES], self.n_samples.sum()),
        }
        for name, expected in lengths.items():
            if (values := getattr(self, name)) is not None and len(values) != expected:
                raise InputError(f"{name} must have length {expected}, got {len(values)}.")
        if not self.n_samples.all():
            name = self.names[self.n_samples.argmin()]
            raise InputError(f"Clip {name} must have at least one frame and one entity.")
        if (is_duplicate := self.facts["clip"].duplicated()).any():
            raise InputError(f"Two clips are named {self.names[is_duplicate.argmax()]}.")

    def estimate_scales(self) -> FloatArray:
        """Estimate each clip's scale from that clip alone.

        Returns:
            Shape (clips,), the mean speed over intervals of about 0.2 s, or 1 if nothing moves.
        """
        sums, counts = self._sum_speeds(compute_scale_lags(self.frame_rates, self.n_frames))
        return np.divide(sums, counts, out=np.ones(len(self)), where=sums > 0)

    def _sum_speeds(self, lags: IndexArray) -> tuple[FloatArray, IndexArray]:
        """Return the sum and the number of each clip's speeds over its lag, in frames."""
        start, end = self.get_sample_pairs(lags)
        times = np.repeat(self.times, np.repeat(self.n_entities, self.n_frames))
        steps = self.positions.take(end, axis=0) - self.positions.take(start, axis=0)
        distances, durations = (
            np.sqrt(np.einsum("ij,ij->i", steps, steps)),
            times[end] - times[start],
        )
        is_valid = ~np.isnan(distances) & (durations > 0)
        pair_counts = np.maximum(self.n_frames - lags, 0) * self.n_entities
        clip = ragged.compute_segment_ids(pair_counts)[is_valid]
        speeds = distances[is_valid] / durations[is_valid]
        return np.bincount(clip, speeds, len(self)), np.bincount(clip, minlength=len(self))

    @cached_property
    def scale(self) -> float:
        """The scale that all clips share or, if their `scales` differ, the mean speed of all."""
        if len(self) and (self.scales == self.scales[0]).all():
            return float(self.scales[0])
        max_frames = np.full(len(self), self.n_frames.max(initial=1))
        lags = compute_scale_lags(np.full(len(self), self.fps), max_frames)
        sums, counts = self._sum_speeds(lags)
        return float(sums.sum() / counts.sum()) if sums.any() else 1.0

    @cached_property
    def room(self) -> Room | None:
        """The room that all clips share, or None if it is unknown or their `rooms` differ."""
        rooms = self.factorize_rooms()[1]
        return rooms[0] if len(rooms) == 1 else None if rooms else self.empty_room

    @cached_property
    def events(self) -> pd.DataFrame:
        """A row for each event, with `clip`, `entity`, `action`, `target`, `start_time` and
        `end_time`. The times are in seconds, on the clock of `times`.
        """
        return decode_events(self.encoded_events, self.names)

    @cached_property
    def frame_rates(self) -> FloatArray:
        """Shape (clips,), each clip's typical number of frames per second, from its own times."""
        return estimate_frame_rates(self.times, self.n_frames, self.fps)

    def factorize_rooms(self) -> tuple[IndexArray, list[Room | None]]:
        """Group the clips by room.

        Returns:
            For each clip an index into the distinct rooms, and those rooms. One may be None.
        """
        if len(self) and not self.rooms.strides[0]:  # one room that was broadcast
            return np.zeros(len(self), np.int64), [self.rooms[0]]
        # Hashing a room is slow, so each object is hashed once.
        codes, _ = pd.factorize(np.fromiter(map(id, self.rooms), np.int64, len(self)))
        indices: dict[Room | None, int] = {}
        objects = self.rooms[np.unique(codes, return_index=True)[1]]
        merged = np.array([indices.setdefault(room, len(indices)) for room in objects], np.int64)
        return merged[codes], list(indices)

    def resolve_radii(self) -> FloatArray:
        """Return the entities' radii, with 1 for one that is unknown but in a room.

        Returns:
            Shape (`n_entities.sum()`,), in position units. NaN if neither is known.
        """
        defaults = np.repeat(np.where(pd.isna(self.rooms), np.nan, 1), self.n_entities)
        return defaults if self.radii is None else np.where(self.radii > 0, self.radii, defaults)

    def __len__(self) -> int:
        return len(self.n_frames)

    def take(self, indices: IndexArray) -> Self:
        """Select clips by index. A clip that is selected again gets the suffix `-2`, `-3`, ...

        Args:
            indices: Shape (selected clips,).

        Returns:
            Copies of those clips, in that order.
        """
        return self.take_frames(indices, 0, self.n_frames[indices])

    def take_frames(
        self, indices: IndexArray, starts: IndexArray | int, n_frames: IndexArray
    ) -> Self:
        """Select clips as `take` does, and consecutive frames of each.

        Args:
            indices: Shape (selected clips,).
            starts: For each selected clip, the index of its first frame to keep.
            n_frames: For each selected clip, the number of frames to keep, which it must have.

        Returns:
            Copies of those frames. They keep their clip's scale, and the events that overlap them.
        """
        n_entities = self.n_entities[indices]
        entities = ragged.concatenate_ranges(self.entity_offsets[indices], n_entities)
        first_frames = self.frame_offsets[indices] + starts
        frames = ragged.concatenate_ranges(first_frames, n_frames)
        first_samples = self.sample_offsets[indices] + starts * n_entities
        samples = ragged.concatenate_ranges(first_samples, n_frames * n_entities)
        facts = self.facts.iloc[indices].reset_index(drop=True)
        if not facts["clip"].is_unique:
            facts["clip"] = list(deduplicate_names(facts["clip"].tolist()))
        events = select_events(self.encoded_events, indices)
        if events is not None and (is_cut := n_frames < self.n_frames[indices]).any():
            start_times = np.where(is_cut, self.times[first_frames], -np.inf)
            end_times = np.where(is_cut, self.times[first_frames + n_frames - 1], np.inf)
            events = crop_events(events, start_times, end_times)
        return replace(
            self,
            facts=facts,
            n_frames=n_frames,
            n_entities=n_entities,
            entities=self.entities[entities],
            frames=self.frames[frames],
            times=self.times[frames],
            positions=self.positions.take(samples, axis=0),
            scales=self.scales[indices],
            rooms=self.rooms[indices],
            empty_room=None if len(indices) else self.room,
            radii=None if self.radii is None else self.radii[entities],
            encoded_events=events,
            **{name: values.take(samples, axis=0) for name, values in self.sample_arrays.items()},
        )

    def iter_chunks(self) -> Iterator[Self]:
        """Split into chunks, to bound the memory of work on many clips.

        Yields:
            Consecutive whole clips, about a million samples at a time.
        """
        if len(self.positions) <= CHUNK_SAMPLES:
            yield self
            return
        starts = np.unique(self.sample_offsets // CHUNK_SAMPLES, return_index=True)[1]
        for start, stop in pairwise([*starts, len(self)]):
            yield self.take(np.arange(start, stop))

    def get_sample_pairs(self, lag: int | IndexArray = 1) -> tuple[IndexArray, IndexArray]:
        """Pair each sample with the same entity's sample `lag` frames later, if there is one.

        Args:
            lag: The number of frames between the two samples, or that number for each clip.

        Returns:
            The earlier and the later samples' indices into `positions`, each of shape (pairs,).
        """
        counts = np.maximum(self.n_frames - lag, 0) * self.n_entities
        earlier = ragged.concatenate_ranges(self.sample_offsets, counts)
        return earlier, earlier + np.repeat(lag * self.n_entities, counts)

    @property
    def sample_arrays(self) -> dict[str, Any]:
        """The optional arrays with a row for each sample that are not None, by name."""
        return {k: v for k in SAMPLE_FILL_VALUES if (v := getattr(self, k)) is not None}

    @cached_property
    def names(self) -> NDArray[np.object_]:
        """The name of each clip."""
        return self.facts["clip"].to_numpy(object)

    @cached_property
    def n_samples(self) -> IndexArray:
        """The number of samples (frames × entities) in each clip."""
        return self.n_frames * self.n_entities

    @cached_property
    def frame_offsets(self) -> IndexArray:
        """The index of each clip's first frame in `frames` and `times`."""
        return ragged.compute_offsets(self.n_frames)

    @cached_property
    def entity_offsets(self) -> IndexArray:
        """The index of each clip's first entity in `entities`."""
        return ragged.compute_offsets(self.n_entities)

    @cached_property
    def sample_offsets(self) -> IndexArray:
        """The index of each clip's first sample in `positions`."""
        return ragged.compute_offsets(self.n_samples)

    @property
    def elapsed_times(self) -> FloatArray:
        """For each frame, the seconds since its clip's first frame."""
        return self.times - self.times[self.frame_offsets][self.clip_index_per_frame]

    @property
    def clip_index_per_frame(self) -> IndexArray:
        """For each frame, the index of its clip."""
        return ragged.compute_segment_ids(self.n_frames)

    @property
    def frame_index_per_sample(self) -> IndexArray:
        """For each sample, an index into `frames` and `times`."""
        return ragged.compute_segment_ids(np.repeat(self.n_entities, self.n_frames))

    @property
    def entity_index_per_sample(self) -> IndexArray:
        """For each sample, an index into `entities`."""
        clip = self.clip_index_per_frame
        return ragged.concatenate_ranges(self.entity_offsets[clip], self.n_entities[clip])


def _validate_positive_values(name: str, values: FloatArray) -> None:
    if (is_invalid := (values <= 0) | np.isinf(values)).any():
        raise make_value_error(name, "positive numbers", values[is_invalid][0])


def validate_sample_count(sample_count: Any) -> None:
    """Raise `InputError` if `sample_count` exceeds `MAX_SAMPLES`. Call it before allocating."""
    if sample_count > MAX_SAMPLES:
        raise InputError(
            f"The data has {sample_count:,.0f} samples (frames × entities), and Clips hold at most"
            f" {MAX_SAMPLES:,}; split the data, or record into a directory of shards."
        )


def deduplicate_names(names: Sequence[str]) -> Iterator[str]:
    """Yield `names`, with the first unused suffix of `-2`, `-3`, ... on each duplicate."""
    used = set(names)
    last_suffixes: dict[str, int] = {}
    for name in names:
        unique = name
        while name in last_suffixes and unique in used:
            last_suffixes[name] += 1
            unique = f"{name}-{last_suffixes[name]}"
        last_suffixes.setdefault(name, 1)
        used.add(unique)
        yield unique
