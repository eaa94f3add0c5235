"""Scores groups of clips separately, and merges the results into the clips' order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hs_envs.clips.dataset import Clips
from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array, IndexArray


def judge_by_room[J](judge: Callable[[Clips], J], clips: Clips) -> J:
    """Call `judge` on the clips of each room, so that it can rely on `clips.room`."""
    room_indices, rooms = clips.factorize_rooms()
    return judge_groups([judge] * max(len(rooms), 1), room_indices, clips)


def judge_two_entity_clips[J](judge: Callable[[Clips], J], clips: Clips) -> J:
    """Call `judge` separately on any clips without two entities, so that it rejects only those."""
    values, group_indices = np.unique(clips.n_entities == 2, return_inverse=True)
    return judge_groups([judge] * max(len(values), 1), group_indices, clips)


def judge_groups[J](
    judges: Sequence[Callable[[Clips], J]], group_indices: IndexArray, clips: Clips
) -> J:
    """Score each group of clips with its own function.

    Args:
        judges: For each group, a function that returns a `Judgement`.
        group_indices: Shape (clips,), the group of each clip.
        clips: The clips to score.

    Returns:
        One `Judgement` of all clips. The clips of a group whose function raises `InputError` have
        no scores, and the error is their reason.

    Raises:
        InputError: The function of every group raised it.
    """
    if len(judges) == 1:
        return judges[0](clips)
    order, parts, errors = np.argsort(group_indices, stable=True), [], []
    groups = np.split(order, np.cumsum(np.bincount(group_indices, minlength=len(judges)))[:-1])
    reasons = np.full(len(clips), None, object)
    for judge, indices in zip(judges, groups, strict=True):
        try:
            parts.append((indices, judge(clips.take(indices))))
        except InputError as error:
            reasons[indices] = error.clause.rstrip(".")
            errors.append(error)
    if not parts:
        raise errors[0]
    merged: J = _merge_judgements(clips, parts, reasons)
    return merged


def _merge_judgements(clips: Clips, parts: list[tuple[IndexArray, Any]], reasons: Array) -> Any:
    """Merge the judgements in `parts`, each of which comes with the indices of its clips."""
    fields: dict[str, Any] = {}
    layouts = {
        "by_clip": (np.arange(len(clips)), np.ones(len(clips), np.int64)),
        "by_frame": (clips.frame_offsets, clips.n_frames),
        "by_entity": (clips.entity_offsets, clips.n_entities),
        "by_entity_frame": (clips.sample_offsets, clips.n_samples),
    }
    rows = {
        name: [ragged.concatenate_ranges(offsets[i], counts[i]) for i, _ in parts]
        for name, (offsets, counts) in layouts.items()
    }
    row_counts = {name: int(counts.sum()) for name, (_, counts) in layouts.items()}
    judgements = [judgement for _, judgement in parts]
    if all(judgement.pairs is not None for judgement in judgements):
        pairs = [e[np.array(j.pairs)] for e, j in zip(rows["by_entity"], judgements, strict=True)]
        first, second = np.concat(pairs, axis=1)
        order = np.lexsort((second, first))
        fields["pairs"], row_counts["by_pair"] = (first[order], second[order]), len(order)
        rows["by_pair"] = np.split(np.argsort(order), np.cumsum([p.shape[1] for p in pairs])[:-1])
    for name, row_count in row_counts.items():
        tables = [getattr(judgement, name) for judgement in judgements]
        fields[name] = _scatter_columns(tables, rows[name], row_count)
    for indices, judgement in parts:
        if judgement.missing_reasons is not None:
            reasons[indices] = judgement.missing_reasons
    return replace(judgements[0], missing_reasons=reasons, **fields)


def _scatter_columns(
    tables: list[Mapping[str, Array]], rows: list[IndexArray], row_count: int
) -> dict[str, Array]:
    """Write each table to its `rows`. A row that no table has is NaN, or None in a text column."""
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        parts = [(r, table[name]) for r, table in zip(rows, tables, strict=True) if name in table]
        is_text = any(values.dtype.kind in "OUT" for _, values in parts)
        columns[name] = np.full(row_count, None, object) if is_text else np.full(row_count, np.nan)
        for indices, values in parts:
            columns[name][indices] = values
    return columns
