"""The benchmark task: clips, their ground truth, and their cross-validation folds."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from hs_envs.clips.base import NO_ROLLOUT_ARRAYS
from hs_envs.clips.dataset import Clips
from hs_envs.common import ragged
from hs_envs.common.typing import Array, IndexArray

type Kind = Literal["class", "entity", "label", "rating"]
"""The type of an answer: a class name, an entity index, a boolean, or a number."""

METRIC_NAMES = {"class": "accuracy", "entity": "accuracy", "label": "AUC", "rating": "r"}
TRAIN_ONLY, UNUSED = -1, -2  # special values of Task.folds
SUITE_SEED = 2019


@dataclass(frozen=True, eq=False)
class Task:
    """One question about a set of clips. Every array has shape (clips,).

    Attributes:
        name: The name in the results.
        topic: One of `TOPICS`.
        kind: The type of an answer, which determines the metric.
        clips: The anonymized clips.
        truth: The correct answers.
        folds: The fold in which each clip is held out, or `TRAIN_ONLY` or `UNUSED`.
        groups: Clips with the same value are resampled together in the bootstrap.
        ceiling: The noise ceiling: the best expected score, given the raters' disagreement.
        names: The user's names for the clips, which appear only in the results.
        column: The observer's column that answers the task directly. None for the topic's column.
        classes: Every class that an answer may name, even one that is never correct.
        target: If a rating is the proportion of raters who chose a class, that class.
    """

    name: str
    topic: str
    kind: Kind
    clips: Clips
    truth: Array
    folds: IndexArray
    groups: Array | None = None
    ceiling: float = np.nan
    names: Array | None = None
    column: str | None = None
    classes: tuple[str, ...] = ()
    target: str | None = None

    @property
    def display_names(self) -> Array:
        """The clips' names in the results."""
        return self.clips.names if self.names is None else self.names

    @property
    def test_indices(self) -> IndexArray:
        """The indices of the clips that are held out in some fold, and so are scored."""
        return np.flatnonzero(self.folds >= 0)


class AnonymizedClips(NamedTuple):
    """Clips whose names, order, timestamps and entity order carry no information.

    Attributes:
        clips: The shuffled and renamed clips, without facts, actions or rewards.
        order: Each clip's index among the original clips.
        first_entity_indices: For each clip, the new index of its original first entity.
    """

    clips: Clips
    order: IndexArray
    first_entity_indices: IndexArray


def anonymize_clips(clips: Clips, prefix: str, tag: str = "") -> AnonymizedClips:
    """Shuffle the clips and their entities, and name the clips `{prefix}-{tag}0000` and so on."""
    rng = np.random.default_rng(SUITE_SEED)
    order = rng.permutation(len(clips))
    clips = clips[order]
    new_indices = ragged.compute_local_indices(clips.n_entities)
    sort_keys = rng.random(len(new_indices)), ragged.compute_segment_ids(clips.n_entities)
    old_indices = new_indices[np.lexsort(sort_keys)]
    sample_shifts = (old_indices - new_indices)[clips.entity_index_per_sample]
    names = [f"{prefix}-{tag}{index:04}" for index in range(len(clips))]
    samples = np.arange(len(clips.positions)) + sample_shifts
    entities = np.arange(len(clips.entities)) + old_indices - new_indices
    anonymized = replace(
        clips,
        facts=clips.facts[["clip"]].assign(clip=names),
        entities=new_indices.astype(str).astype(object),
        frames=ragged.compute_local_indices(clips.n_frames),
        times=clips.elapsed_times,
        positions=clips.positions[samples],
        radii=None if clips.radii is None else clips.radii[entities],
        headings=None if clips.headings is None else clips.headings[samples],
        **NO_ROLLOUT_ARRAYS,
    )
    return AnonymizedClips(anonymized, order, new_indices[old_indices == 0])
