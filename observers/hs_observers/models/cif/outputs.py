"""Turns a model's results for each observation into scores and tables."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hs_envs.common import ragged
from hs_envs.common.typing import Array, FloatArray
from hs_observers.base import Judgement
from hs_observers.models.cif.chain import Chain
from hs_observers.models.cif.fields import Gaussians, compress_motion, expand_motion
from hs_observers.models.cif.motion import MotionBatch, MotionBatches, rotate_to_world

type DensityFunction = Callable[[FloatArray], FloatArray]
"""Maps observations, of shape (n, 5), to log densities, of shape (n, fields)."""


def aggregate_scores(
    batches: MotionBatches, score_batch: Callable[[MotionBatch], FloatArray]
) -> Judgement:
    """Return the mean interactivity of each clip, frame and pair, and each entity's maximum."""
    clips, steps = batches.clips, batches.steps
    by_step = np.zeros((2, len(steps.frames)))  # sums and counts
    parts: list[tuple[Any, ...]] = [(*np.zeros((3, 0), np.int64), np.zeros(0))]
    for batch in batches:
        scores, step_indices = score_batch(batch), batch.step_indices
        np.add.at(by_step[0], step_indices, scores)
        np.add.at(by_step[1], step_indices, 1.0)
        sums = np.add.reduceat(scores, ragged.compute_offsets(batch.counts))
        parts.append((batch.intervals.first, batch.intervals.second, batch.counts, sums))
    first, second, counts, sums = map(np.concat, zip(*parts, strict=True))
    _, rows, pair_ids = np.unique(first * len(clips.entities) + second, True, True)
    by_pair = np.bincount(pair_ids, sums) / np.bincount(pair_ids, counts)
    by_entity = np.full(len(clips.entities), np.nan)
    for entities in (pairs := (first[rows], second[rows])):
        np.fmax.at(by_entity, entities, by_pair)
    totals = [np.bincount(steps.clip_index_per_frame, row, len(clips)) for row in by_step]
    with np.errstate(invalid="ignore"):
        by_clip, by_frame = totals[0] / totals[1], (by_step[0] / by_step[1])[batches.latest_steps]
    columns: list[Any] = [{"interactivity": v} for v in (by_clip, by_entity, by_frame, by_pair)]
    return Judgement(*columns, pairs=pairs)  # type: ignore[misc]


def tabulate_steps(
    batches: MotionBatches,
    names: Sequence[str],
    compute_columns: Callable[[MotionBatch], Iterable[Array]],
) -> pd.DataFrame:
    """Return a row for each observation, with `clip`, `entity`, `partner`, `time` and `names`."""
    clips, header, tables = batches.clips, ["clip", "entity", "partner", "time", *names], []
    for batch in batches:
        pairs, times = batch.intervals, batches.steps.times[batch.step_indices]
        keys = [clips.names[pairs.clip], *clips.entities[[pairs.first, pairs.second]]]
        columns = [*(key.repeat(batch.counts) for key in keys), times, *compute_columns(batch)]
        tables.append(pd.DataFrame(dict(zip(header, columns, strict=True))))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=header)


def tabulate_segments(
    batches: MotionBatches, chain: Chain, compute_log_densities: DensityFunction
) -> pd.DataFrame:
    """Return a row for each segment of each pair's Viterbi path. See `FieldObserver.parse`."""

    def decode_batch(batch: MotionBatch) -> list[Array]:
        labels, _ = chain.decode_viterbi(compute_log_densities(batch.motion[0]), batch.counts)
        is_first = ragged.compute_local_indices(batch.counts) == 0
        return [labels, is_first | (np.diff(labels, prepend=-1) != 0)]

    table = tabulate_steps(batches, ["field", "is_start"], decode_batch)
    times, is_start = table.pop("time"), table.pop("is_start")
    ends = times.groupby(is_start.cumsum()).transform("last")
    table = table.assign(start=times - batches.step, end=ends)
    return table[is_start.astype(bool)].reset_index(drop=True)


def tabulate_predictions(
    batches: MotionBatches, fields: Gaussians, chain: Chain, compute_log_densities: DensityFunction
) -> pd.DataFrame:
    """Return each pair's predicted positions at the next step. See `predict_motion`."""

    def predict_batch(batch: MotionBatch) -> FloatArray:
        offsets = ragged.compute_offsets(batch.intervals.lengths)
        rows = ragged.concatenate_ranges(offsets + 1, batch.counts)
        previous = batch.tracks[rows] - batch.tracks[rows - 1]
        displacements = previous.copy()
        for reference, motion in enumerate(batch.motion):
            _, weights = chain.filter_forward(compute_log_densities(motion), batch.counts)
            _, means = fields.condition_on_position(compress_motion(motion)[:, :2])
            expected = np.einsum("ns,nsi->ni", weights, expand_motion(means)[..., 2:4])
            relative = rotate_to_world(expected, batch.headings[reference]) * batches.step
            residual = relative - (previous[:, 1 - reference] - previous[:, reference])
            displacements[:, 1 - reference] += residual / 4
        scales = batches.clips.scales[batch.intervals.clip].repeat(batch.counts)
        return np.asarray((batch.tracks[rows] + displacements).reshape(-1, 4).T * scales)

    return tabulate_steps(batches, ["x", "y", "partner_x", "partner_y"], predict_batch)
