"""Training examples: positives are pairs that interact, and negatives are pairs that do not."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from hs_envs.clips.dataset import Clips
from hs_envs.common.errors import InputError
from hs_envs.common.typing import BoolArray, FloatArray, IndexArray
from hs_envs.common.validation import as_tuple, make_value_error, validate_positive
from hs_observers.base import check_clips
from hs_observers.datasets.groups import has_groups, walking_pairs
from hs_observers.models.cif.learning import Sequences
from hs_observers.models.cif.motion import compute_relative_motion
from hs_observers.models.cif.steps import resample_to_steps
from hs_observers.pairing import PairIntervals, swap_tracks

# Swapped copies need no new data, so a small corpus gets more of them, up to this many steps.
_TARGET_SWAPPED_STEPS = 20_000
_MIN_COPIES, _MAX_COPIES = 3, 12

type _WeightedTracks = tuple[FloatArray, IndexArray, float]
"""Concatenated tracks of pairs, their lengths, and the total weight of their observations."""


def build_examples(
    clips: Clips | Sequence[Clips],
    y: Any,
    corpus_weights: Sequence[float] | None,
    step: float,
    rng: np.random.Generator,
) -> tuple[Sequences, Sequences, bool]:
    """Build the training examples for the arguments of `FieldModel.fit`.

    The negatives are the positives with swapped partners, and any pairs labelled as not
    interacting. In a corpus that has both kinds, they have equal total weight.

    Returns:
        The positives and the negatives, with observations of shape (2 references, observations, 5),
        and whether any negatives are labelled pairs.
    """
    corpora = as_tuple(clips)
    labels = [None] * len(corpora) if y is None else y if isinstance(clips, list | tuple) else [y]
    weights = [1.0] * len(corpora) if corpus_weights is None else corpus_weights
    if not corpora or not len(corpora) == len(labels) == len(weights):
        expected = "non-empty and of equal length"
        lengths = [len(corpora), len(labels), len(weights)]
        raise make_value_error("clips, y and corpus_weights", expected, lengths)
    positives: list[_WeightedTracks] = []
    negatives: list[_WeightedTracks] = []
    has_labelled_negatives = False
    for corpus, corpus_labels, weight in zip(corpora, labels, weights, strict=True):
        validate_positive("corpus_weights", weight)
        check_clips(corpus)
        if corpus_labels is None and has_groups(corpus):
            corpus = Clips.concat(walking_pairs(corpus[[i]]) for i in range(len(corpus)))
        steps, _ = resample_to_steps(corpus, step)
        intervals = PairIntervals.from_clips(steps, min_frame_count=2)
        interacts = _resolve_labels(corpus, corpus_labels)[intervals.clip]
        if interacts.sum() < 2:
            raise InputError(
                "clips must hold two or more pairs that interact, each of two entities that are"
                f" visible together for {step:g} s or more, got {interacts.sum()}."
            )
        pairs, others = (intervals.take(np.flatnonzero(mask)) for mask in (interacts, ~interacts))
        has_labelled_negatives |= not interacts.all()
        tracks = pairs.get_tracks(steps)
        positives.append((tracks, pairs.lengths, weight))
        copies = int(np.clip(_TARGET_SWAPPED_STEPS // len(tracks), _MIN_COPIES, _MAX_COPIES))
        copy_weight = weight * (1 if interacts.all() else 0.5) / copies
        for _ in range(copies):
            negatives.append((*swap_tracks(tracks, pairs.lengths, rng)[:2], copy_weight))
        negatives.append((others.get_tracks(steps), others.lengths, weight / 2))
    return _to_sequences(positives, step), _to_sequences(negatives, step), has_labelled_negatives


def _to_sequences(groups: Sequence[_WeightedTracks], step: float) -> Sequences:
    """Return the observations of all `groups`, with weights whose mean is 1."""
    tracks, lengths, totals = zip(*groups, strict=True)
    sizes = np.array([(group_lengths - 1).sum() for group_lengths in lengths])
    weights = np.repeat(np.array(totals, np.float64) / np.maximum(sizes, 1), sizes)
    motion, _ = compute_relative_motion(np.concat(tracks), np.concat(lengths), step)
    return Sequences(motion, np.concat(lengths) - 1, weights / weights.mean())


def _resolve_labels(clips: Clips, y: Any) -> BoolArray:
    """Return whether each clip's pairs interact: by `y`, by the fact `interacting`, or all."""
    y = clips.facts.get("interacting") if y is None else y
    if y is None:
        logging.getLogger(__name__).info("With no labels, every pair is assumed to interact.")
    labels = np.ones(len(clips)) if y is None else np.asarray(y)
    if labels.dtype.kind not in "biuf":  # strings from a table
        strings = np.strings.lower(labels.astype(str))
        labels = np.select([strings == "false", strings == "true"], [0, 1], 2)
    if labels.shape != (len(clips),) or not np.isin(labels, (0, 1)).all():
        expected = f"{len(clips)} labels of 0 or 1, one for each clip"
        raise make_value_error("y or the fact interacting", expected, np.asarray(y).tolist())
    return np.asarray(labels == 1)
