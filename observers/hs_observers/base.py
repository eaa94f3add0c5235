"""The observer interface, and the tables of scores that observers return."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from hs_envs.clips.base import NO_ROLLOUT_ARRAYS
from hs_envs.clips.dataset import Clips
from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.serialization import Arrays, save_model
from hs_envs.common.typing import Array, BoolArray, IndexArray, PathLike
from hs_envs.common.validation import validate_choice
from hs_observers.coverage import ROW_UNITS, Coverage, diagnose_clips, find_clips_with_values
from hs_observers.grouping import judge_by_room, judge_two_entity_clips

FORMAT_VERSION = 2
WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
TOPICS = ("class", "agent", "goal", "animacy", "interaction", "relationship", "own")
"""The prediction targets of the benchmark's tasks. `own` is a user's ratings or labels."""
CLASS_COLUMNS = ("p_hh", "p_ho", "p_oo")
"""The probabilities of two agents, of an agent and an object, and of two objects."""
_KEY_COLUMNS = ("clip", "entity", "partner", "frame")

type Columns = Mapping[str, Array]


class ObserverNotFittedError(InputError, NotFittedError):
    """An observer that needs `fit` was used before it."""


@dataclass(frozen=True)
class Judgement:
    """The score columns that `Observer.judge` returns, as one-dimensional arrays by name.

    Attributes:
        by_clip: One row for each item of `Clips.names`.
        by_entity: One row for each item of `Clips.entities`.
        by_frame: One row for each item of `Clips.frames`.
        by_pair: One row for each pair in `pairs`.
        pairs: The indices in `Clips.entities` of each pair's first and second entity. If None,
            every pair in a clip gets the mean of its two entities' scores.
        missing_reasons: For each clip, why it has no score. A reason that is None or empty is
            derived from the clip's positions.
        by_entity_frame: One row for each item of `Clips.positions`: an entity in one frame.
    """

    by_clip: Columns
    by_entity: Columns = field(default_factory=dict)
    by_frame: Columns = field(default_factory=dict)
    by_pair: Columns = field(default_factory=dict)
    pairs: tuple[IndexArray, IndexArray] | None = None
    missing_reasons: Sequence[str | None] | None = None
    by_entity_frame: Columns = field(default_factory=dict)

    @classmethod
    def from_entity_scores(cls, clips: Clips, by_entity: Columns, by_frame: Columns) -> Self:
        """Create a judgement in which a clip's score is the mean of its entities' scores.

        Args:
            clips: The clips that were scored.
            by_entity: One row for each item of `clips.entities`.
            by_frame: One row for each item of `clips.frames`.

        Returns:
            The judgement. Its `by_clip` has each numeric column of `by_entity`.
        """
        clip_indices = ragged.compute_segment_ids(clips.n_entities)
        by_clip = {
            name: ragged.compute_group_means(clip_indices, values, len(clips))
            for name, values in by_entity.items()
            if values.dtype != object
        }
        return cls(by_clip, by_entity, by_frame)


class Scores:
    """An observer's results as tables, with NaN for a score that it could not compute.

    Args:
        clips: The clips that were scored. They supply the names in the key columns.
        judgement: The score columns.
    """

    def __init__(self, clips: Clips, judgement: Judgement) -> None:
        self._clips, self._judgement = clips, judgement
        self._entity_clips = ragged.compute_segment_ids(clips.n_entities)

    @cached_property
    def per_clip(self) -> pd.DataFrame:
        """The scores of each clip, with the key column `clip`."""
        return self._build_table(np.arange(len(self._clips)), self._judgement.by_clip)

    @cached_property
    def per_entity(self) -> pd.DataFrame:
        """The scores of each entity, with the key columns `clip` and `entity`."""
        columns = {"entity": self._clips.entities, **self._judgement.by_entity}
        return self._build_table(self._entity_clips, columns)

    @cached_property
    def per_pair(self) -> pd.DataFrame:
        """The scores of each pair, with the key columns `clip`, `entity` and `partner`."""
        clips, judgement, columns = self._clips, self._judgement, self._judgement.by_pair
        if judgement.pairs is None:
            first, second = enumerate_pairs(np.cumsum(clips.n_entities)[self._entity_clips])
            columns = {
                name: (values[first] + values[second]) / 2
                for name, values in judgement.by_entity.items()
                if values.dtype != object
            }
        else:
            first, second = judgement.pairs
        names = {"entity": clips.entities[first], "partner": clips.entities[second]}
        return self._build_table(self._entity_clips[first], {**names, **columns})

    @cached_property
    def per_frame(self) -> pd.DataFrame:
        """The scores of each frame, with the key columns `clip` and `frame`."""
        columns = {"frame": self._clips.frames, **self._judgement.by_frame}
        return self._build_table(self._clips.clip_index_per_frame, columns)

    @cached_property
    def per_entity_frame(self) -> pd.DataFrame:
        """The scores of each entity in each frame, with the keys `clip`, `frame` and `entity`."""
        clips, frames = self._clips, self._clips.frame_index_per_sample
        frame_clips = clips.clip_index_per_frame
        entities = ragged.concatenate_ranges(
            clips.entity_offsets[frame_clips], clips.n_entities[frame_clips]
        )
        keys = {"frame": clips.frames[frames], "entity": clips.entities[entities]}
        return self._build_table(frame_clips[frames], {**keys, **self._judgement.by_entity_frame})

    @cached_property
    def missing_reasons(self) -> pd.Series[str]:
        """The reason for each clip that has no score, indexed by the clip's name."""
        indices = np.flatnonzero(self._is_unscored)
        names = pd.Index(self._clips.names[indices], name="clip")
        return pd.Series(self._get_reasons(indices), names, str, name="reason")

    def get_table(self, per: str) -> pd.DataFrame:
        """Select a table by the unit of its rows.

        Args:
            per: `"clip"`, `"entity"`, `"pair"`, `"frame"` or `"entity_frame"`.

        Returns:
            `per_clip`, `per_entity`, `per_pair`, `per_frame` or `per_entity_frame`.

        Raises:
            InputError: The table has no score column.
        """
        per = validate_choice("per", per, ROW_UNITS)
        table: pd.DataFrame = getattr(self, f"per_{per}")
        if set(table) <= set(_KEY_COLUMNS):
            raise InputError(f"The observer has no score for each {per}, so per cannot be {per!r}.")
        return table

    def compute_coverage(self, per: str | None = None) -> Coverage:
        """Count the clips that have no score.

        Args:
            per: Also count the clips that have no value in some column of `get_table(per)`.

        Returns:
            The counts, by the missing columns and the reason.
        """
        if per is None:
            return Coverage.from_masks(self._is_unscored, self._get_reasons)
        table, clips = self.get_table(per), self._clips
        clip_indices = pd.Index(clips.facts["clip"]).get_indexer(pd.Index(table["clip"]))
        has_column = {
            name: find_clips_with_values(table[name], clip_indices, len(clips))
            for name in table.columns.difference(list(_KEY_COLUMNS), sort=False)
        }
        is_empty = self._is_unscored | ~np.any(list(has_column.values()), axis=0)
        return Coverage.from_masks(is_empty, self._get_reasons, has_column=has_column)

    def _build_table(self, clip_indices: IndexArray, columns: Columns) -> pd.DataFrame:
        return pd.DataFrame({"clip": self._clips.facts["clip"].array.take(clip_indices), **columns})

    @cached_property
    def _is_unscored(self) -> BoolArray:
        """Whether a clip has no value at all or, from a classifier, no class probabilities."""
        clips, judgement, entity_clips = self._clips, self._judgement, self._entity_clips
        is_unscored = np.ones(len(clips), bool)
        probabilities = [v for name, v in judgement.by_clip.items() if name in CLASS_COLUMNS]
        for values in probabilities or judgement.by_clip.values():
            is_unscored &= pd.isna(values)
        if probabilities or not is_unscored.any():
            return is_unscored
        frame_clips = clips.clip_index_per_frame
        tables = [(judgement.by_entity, entity_clips), (judgement.by_frame, frame_clips)]
        if judgement.by_entity_frame:
            tables.append((judgement.by_entity_frame, frame_clips[clips.frame_index_per_sample]))
        if judgement.pairs is not None:
            tables.append((judgement.by_pair, entity_clips[judgement.pairs[0]]))
        for columns, clip_indices in tables:
            for values in columns.values():
                is_unscored &= ~find_clips_with_values(values, clip_indices, len(clips))
        return is_unscored

    def _get_reasons(self, indices: IndexArray) -> Array:
        reasons = np.full(len(indices), None, object)
        if self._judgement.missing_reasons is not None:
            reasons = np.asarray(self._judgement.missing_reasons, object)[indices]
        if (is_unknown := pd.isna(reasons) | (reasons == "")).any():
            reasons[is_unknown] = diagnose_clips(self._clips[indices[is_unknown]])
        return reasons


class SupportsObserve(Protocol):
    """The interface of every object that `hs_observers.load` returns. See `Observer`.

    Attributes:
        learns: The `TOPICS` to which the benchmark fits a copy of the observer in each fold.
    """

    learns: tuple[str, ...]

    def fit(self, clips: Clips, y: ArrayLike | None = None, /) -> object:
        """Fit the observer. It is only required to exist if `learns` is not empty.

        Args:
            clips: The training clips.
            y: One target for each clip, or None.

        Returns:
            Any value. Callers ignore it.
        """

    def observe(self, clips: Clips, /) -> Scores:
        """Score clips.

        Args:
            clips: The clips to score.

        Returns:
            The scores of each clip, entity, pair and frame.
        """


class Observer(BaseEstimator, ABC):
    """The base class of observers. Constructor parameters follow scikit-learn's conventions.

    A subclass implements `judge`. One that learns also implements `fit` and sets `learns`.

    Attributes:
        learns: The `TOPICS` to which the benchmark fits a copy of the observer in each fold.
        needs_common_room: Whether `judge` reads `clips.room`, and so is called once for each room.
        needs_two_entities: Whether `judge` rejects other clips, which then get no score.
    """

    learns: tuple[str, ...] = ()
    needs_common_room = True
    needs_two_entities = False

    @cached_property
    def display_name(self) -> str:
        """The name in log messages. `hs_observers.load` sets it to the name that it was given."""
        return type(self).__name__.lower()

    def fit(self, clips: Clips, y: ArrayLike | None = None) -> Self:
        """Fit the observer. The default does nothing.

        Args:
            clips: The training clips.
            y: One target for each clip, or None.

        Returns:
            This observer.
        """
        return self

    @abstractmethod
    def judge(self, clips: Clips) -> Judgement:
        """Compute the scores. This is the prediction step that `observe` calls.

        Args:
            clips: Anonymised clips, without names, facts (metadata), events or rollout arrays.

        Returns:
            The score columns.
        """

    def observe(self, clips: Clips) -> Scores:
        """Score clips. A clip that cannot be scored gets NaN, and a warning gives the reason.

        Args:
            clips: The clips to score.

        Returns:
            The scores of each clip, entity, pair and frame.
        """
        check_clips(clips)
        facts = pd.DataFrame({"clip": np.arange(len(clips))})
        entities = np.full(len(clips.entities), "", object)
        anonymised = replace(clips, facts=facts, entities=entities, **NO_ROLLOUT_ARRAYS)
        judge = partial(judge_by_room, self.judge) if self.needs_common_room else self.judge
        if self.needs_two_entities:
            judge = partial(judge_two_entity_clips, judge)
        scores = Scores(clips, judge(anonymised))
        scores.compute_coverage().log_missing(f"{self.display_name}: ")
        return scores


class FittedObserver(Observer):
    """An observer whose fitted parameters can be saved.

    Attributes:
        kind: The name that identifies the class in a saved file.
    """

    kind: ClassVar[str]

    @abstractmethod
    def dump(self) -> tuple[dict[str, Any], Arrays]:
        """Serialise the fitted observer.

        Returns:
            A description that JSON can encode, and the arrays by their stored keys.
        """

    @classmethod
    @abstractmethod
    def restore(cls, description: Mapping[str, Any], arrays: Arrays) -> Self:
        """Deserialise the result of `dump`.

        Args:
            description: The decoded JSON description.
            arrays: The arrays by their stored keys.

        Returns:
            The fitted observer.
        """

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the fitted observer to a safetensors file, which `hs_observers.load` reads.

        Args:
            path: The output file.
            overwrite: Whether to replace an existing file.
        """
        self.check_fitted()
        description, arrays = self.dump()
        description["kind"] = self.kind
        save_model(path, "observer", FORMAT_VERSION, description, arrays, overwrite)

    def check_fitted(self) -> None:
        """Raise scikit-learn's `NotFittedError`, also an `InputError`, unless `fit` was called."""
        if not any(name.endswith("_") for name in vars(self)):
            raise ObserverNotFittedError(
                f"This observer is not fitted; call fit, or use hs_observers.load({self.kind!r})."
            )


def check_clips(clips: object) -> None:
    """Raise `InputError` unless `clips` is an instance of `Clips`."""
    if not isinstance(clips, Clips):
        raise InputError(
            f"clips must be Clips, got {type(clips).__name__}; use hs_envs.load_clips or"
            " Clips.from_arrays, or select a single clip with clips[[0]]."
        )


def enumerate_pairs(ends: IndexArray) -> tuple[IndexArray, IndexArray]:
    """Return the indices `i` and `j` of every pair with `i < j < ends[i]`, in sorted order."""
    starts = np.arange(len(ends)) + 1
    counts = ends - starts
    return ragged.compute_segment_ids(counts), ragged.concatenate_ranges(starts, counts)
