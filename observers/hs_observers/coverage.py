"""Counts the clips that have no result, and diagnoses the cause."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from hs_envs.clips.dataset import Clips
from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array, BoolArray, IndexArray

ROW_UNITS = ("clip", "entity", "pair", "frame", "entity_frame")
"""The values of `per`, which says what one row of a table of scores describes."""
NO_POSITIONS = "every position is missing"
OUTSIDE_ROOM = (
    "the entities are outside the room, so their positions are probably in other units than the"
    " room's, such as a video's pixels"
)
REPEATED_FRAMES = (
    "the motion freezes in many frames, as in a screen recording; delete the repeated frames, and"
    " give the animation's own frame rate"
)
NO_VALUE = "the observer returned no value"
MAX_GAP = 2.0
"""The longest time between two samples, in seconds, across which positions are interpolated."""
_MIN_FRAME_COUNT = 4  # the minimum from which jerk can be computed
_MIN_DURATION = 0.5  # seconds
_FROZEN_RATIO, _MIN_FREEZE_COUNT, _MAX_FREEZE_FRACTION = 0.05, 3, 0.3
_MAX_LISTED_REASONS = 5

_is_logging_suppressed = ContextVar("is_logging_suppressed", default=False)


class EmptyResultError(InputError):
    """No clip has a result."""


@dataclass
class Coverage:
    """Counts of the clips that lack a result. Counts of separate batches can be added.

    Attributes:
        clip_count: The number of clips.
        empty_count: The number of clips with no usable result.
        missing_counts: The number of clips for each pair of a missing item, such as `score` or
            `speed, jerk`, and a reason.
    """

    clip_count: int = 0
    empty_count: int = 0
    missing_counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    @classmethod
    def from_masks(
        cls,
        is_empty: BoolArray,
        get_reasons: Callable[[IndexArray], Array],
        subject: str = "score",
        has_column: Mapping[str, BoolArray] | None = None,
    ) -> Self:
        """Count the clips that are empty, and the others that lack some column.

        Args:
            is_empty: Shape (clips,). Whether each clip has no usable result.
            get_reasons: Maps the indices of clips to a reason for each.
            subject: The name of the item that an empty clip lacks.
            has_column: By column, whether each clip has any value in it. Shape (clips,).

        Returns:
            The counts.
        """
        missing_items = np.full(len(is_empty), "", object)
        for name, has_value in (has_column or {}).items():
            missing_items[~has_value] += f", {name}"
        missing_items[is_empty] = subject
        indices = np.flatnonzero(missing_items != "")
        items = (text.removeprefix(", ") for text in missing_items[indices])
        counts = Counter(zip(items, get_reasons(indices) if len(indices) else (), strict=True))
        return cls(len(is_empty), int(is_empty.sum()), counts)

    def __add__(self, other: Coverage) -> Coverage:
        return Coverage(
            self.clip_count + other.clip_count,
            self.empty_count + other.empty_count,
            self.missing_counts + other.missing_counts,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the counts in a form that JSON can encode."""
        rows = [[*key, count] for key, count in self.missing_counts.items()]
        return {"clip_count": self.clip_count, "empty_count": self.empty_count, "missing": rows}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Create an instance from the result of `to_dict`."""
        counts = Counter({(subject, reason): count for subject, reason, count in values["missing"]})
        return cls(values["clip_count"], values["empty_count"], counts)

    def format_message(self) -> str:
        """Return the counts and reasons as one sentence, or "" if nothing is missing."""
        listed = self.missing_counts.most_common(_MAX_LISTED_REASONS)
        clauses = [
            f"{count:,} of {self.clip_count:,} clips {'has' if count == 1 else 'have'} no"
            f" {subject}, because {reason}"
            for (subject, reason), count in listed
        ]
        if unlisted_count := self.missing_counts.total() - sum(count for _, count in listed):
            clauses.append(f"{unlisted_count:,} more lack a value for other reasons")
        return "; ".join(clauses) + "." * bool(clauses)

    def log_missing(self, prefix: str = "") -> None:
        """Log a warning if anything is missing, except within `suppress_coverage_logging`."""
        if self.missing_counts and not _is_logging_suppressed.get():
            logging.getLogger(__name__).warning("%s%s", prefix, self.format_message())

    def check_not_empty(self, prefix: str = "") -> None:
        """Raise `EmptyResultError` if no clip has a result."""
        if self.empty_count == self.clip_count:
            raise EmptyResultError(prefix + (self.format_message() or "There are no clips."))

    def report_missing(self, prefix: str = "") -> None:
        """Raise `EmptyResultError` if no clip has a result, and otherwise log what is missing."""
        self.check_not_empty(prefix)
        self.log_missing(prefix)


@contextmanager
def suppress_coverage_logging() -> Iterator[None]:
    """Disable `Coverage.log_missing`, for a caller that works in batches and logs the total."""
    token = _is_logging_suppressed.set(True)
    try:
        yield
    finally:
        _is_logging_suppressed.reset(token)


def find_clips_with_values(values: Any, clip_indices: IndexArray, clip_count: int) -> BoolArray:
    """Return, for each clip, whether any of its rows in `values` is not NaN or None."""
    return np.bincount(clip_indices[np.asarray(pd.notna(values))], minlength=clip_count) > 0


def find_empty_clips(clips: Clips) -> BoolArray:
    """Return, for each clip, whether every position is missing."""
    is_missing = np.isnan(clips.positions[:, 0])
    return np.asarray(np.logical_and.reduceat(is_missing, clips.sample_offsets))


def _find_samples_outside_room(clips: Clips) -> BoolArray:
    """Return whether each sample is a unit or more outside the bounding box of its clip's room."""
    room_indices, rooms = clips.factorize_rooms()
    unbounded = (-np.inf, -np.inf, np.inf, np.inf)
    boxes = np.reshape([room.extent if room else unbounded for room in rooms], (-1, 4))
    if len(rooms) != 1:
        boxes = boxes[np.repeat(room_indices, clips.n_samples)]
    (left, bottom, right, top), (x, y) = boxes.T, clips.positions.T
    return np.asarray((x <= left - 1) | (x >= right + 1) | (y <= bottom - 1) | (y >= top + 1))


def find_clips_outside_room(clips: Clips) -> BoolArray:
    """Return whether each clip has positions, and none in its room, as when their units differ."""
    is_outside = _find_samples_outside_room(clips)
    if not is_outside.any():
        return np.zeros(len(clips), bool)
    is_inside = ~is_outside & ~np.isnan(clips.positions[:, 0])
    has_inside, has_outside = np.logical_or.reduceat(
        [is_inside, is_outside], clips.sample_offsets, 1
    )
    return np.asarray(has_outside & ~has_inside)


def find_clips_with_repeated_frames(clips: Clips) -> BoolArray:
    """Return whether both entities often stop at once, for each clip of two entities.

    An animation that is recorded above its own frame rate does this, and each restart would look
    like a push.
    """
    frame_clips = clips.clip_index_per_frame[1:]
    lengths = np.linalg.norm(np.diff(clips.positions.reshape(-1, 2, 2), axis=0), axis=-1)
    lengths[clips.frame_offsets[1:] - 1] = np.nan
    typical_lengths = (clips.scales / clips.frame_rates)[frame_clips, None]
    is_moving = (lengths > 4 * _FROZEN_RATIO * typical_lengths).all(axis=1)[:-1]
    is_freeze = is_moving & (lengths[1:] < _FROZEN_RATIO * lengths[:-1]).all(axis=1)
    moves, freezes = (np.bincount(frame_clips[:-1], m, len(clips)) for m in (is_moving, is_freeze))
    return np.asarray((freezes >= _MIN_FREEZE_COUNT) & (freezes > _MAX_FREEZE_FRACTION * moves))


def compute_position_coverage(clips: Clips, subject: str = "data") -> Coverage:
    """Count the clips in which every position is missing."""
    return Coverage.from_masks(
        find_empty_clips(clips), lambda indices: np.full(len(indices), NO_POSITIONS), subject
    )


def compute_table_coverage(table: pd.DataFrame, clips: Clips) -> Coverage:
    """Count the clips that lack scores in `table`, which has the column `clip` and scores.

    Clips with no row in `table` are not counted.
    """
    clip_indices, names = pd.factorize(table["clip"])
    has_column = {
        str(name): find_clips_with_values(column, clip_indices, len(names))
        for name, column in table.drop(columns="clip").items()
    }
    is_empty = ~np.any([np.zeros(len(names), bool), *has_column.values()], axis=0)
    source_indices = pd.Index(clips.names).get_indexer(names)
    return Coverage.from_masks(
        is_empty, lambda rows: diagnose_clips(clips[source_indices[rows]]), has_column=has_column
    )


def diagnose_clips(clips: Clips) -> Array:
    """Return, for each clip, the most likely reason why an observer of motion cannot score it."""
    clip_count, frame_clips = len(clips), clips.clip_index_per_frame
    sample_frames = clips.frame_index_per_sample
    sample_clips = frame_clips[sample_frames]
    is_visible = ~np.isnan(clips.positions[:, 0])

    def count_by_clip(clip_indices: IndexArray) -> IndexArray:
        return np.bincount(clip_indices, minlength=clip_count)

    earlier, later = clips.get_sample_pairs()
    step_samples = earlier[is_visible[earlier] & is_visible[later]]
    has_pair = np.bincount(sample_frames[is_visible], minlength=len(frame_clips)) > 1
    is_step = np.append(frame_clips[1:] == frame_clips[:-1], False)
    intervals = np.diff(clips.times, append=0.0)
    is_pair_step = is_step & has_pair & np.roll(has_pair, -1)
    pair_seconds = np.bincount(frame_clips[is_pair_step], intervals[is_pair_step], clip_count)
    is_outside = _find_samples_outside_room(clips)
    visible_counts = count_by_clip(sample_clips[is_visible])
    conditions = {
        NO_POSITIONS: visible_counts == 0,
        "there is only one frame": clips.n_frames == 1,
        "no entity is visible in two consecutive frames": (
            count_by_clip(sample_clips[step_samples]) == 0
        ),
        "there is only one entity": clips.n_entities == 1,
        "no two entities are visible in the same frame": count_by_clip(frame_clips[has_pair]) == 0,
        OUTSIDE_ROOM: 2 * count_by_clip(sample_clips[is_outside]) >= visible_counts,
        "there are too few frames": clips.n_frames < _MIN_FRAME_COUNT,
        f"frames are over {MAX_GAP:g} s apart (check the frame rate and time unit)": (
            ragged.compute_group_means(frame_clips[is_step], intervals[is_step], clip_count)
            > MAX_GAP
        ),
        "two entities are visible together for too few consecutive frames": (
            (count_by_clip(frame_clips[is_pair_step]) < _MIN_FRAME_COUNT - 1)
            | (pair_seconds < _MIN_DURATION)
        ),
    }
    return select_reasons(conditions, NO_VALUE)


def select_reasons(conditions: Mapping[str, BoolArray], default: str | None = None) -> Array:
    """Return, for each clip, the first reason in `conditions` whose mask is true, or `default`."""
    choices = np.select(list(conditions.values()), range(len(conditions)), len(conditions))
    reasons: Array = np.array([*conditions, default], object)[choices]
    return reasons
