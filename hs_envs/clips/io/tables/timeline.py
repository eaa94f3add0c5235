"""Derives each clip's frames from the frame numbers and times in a table's rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hs_envs.clips.base import validate_sample_count
from hs_envs.clips.io.tables.timestamps import (
    TIME_TOLERANCE,
    estimate_rate,
    find_resolutions,
    restore_regular_times,
)
from hs_envs.clips.sampling import Intervals, classify_intervals, select_frames
from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.typing import BoolArray, FloatArray, IndexArray

_MAX_MISSING_FRAMES = 1_000_000  # a longer gap indicates a wrong frame number
_MAX_SKEW = 0.1  # of a step: rows of one frame whose times differ by more are asynchronous


class Rows(NamedTuple):
    """Each row's clip index and track index, and each clip's number of entities."""

    clip: IndexArray
    track: IndexArray
    n_entities: IndexArray


class Timeline(NamedTuple):
    """The frames of all clips, concatenated.

    Attributes:
        frame_index_per_row: An index into `frames` and `times`.
        n_frames: The number of frames in each clip.
        frames: Frame numbers.
        times: In seconds.
        fps: The typical number of samples per second.
        frame_step: The typical difference between consecutive frame numbers.
        intervals: None if no track needs interpolation.
    """

    frame_index_per_row: IndexArray
    n_frames: IndexArray
    frames: IndexArray
    times: FloatArray
    fps: float
    frame_step: float
    intervals: Intervals | None


def find_frame_step(track: IndexArray, frames: IndexArray) -> int:
    """Return the most frequent positive step between a track's frame numbers, or 0 if none is."""
    order = np.lexsort((frames, track))
    _, steps = ragged.compute_segment_diffs(track[order], frames[order])
    return int(pd.Series(steps[steps > 0]).mode().get(0, 0))


def build_numbered_timeline(
    rows: Rows,
    frame_numbers: FloatArray,
    times: FloatArray | None,
    fps: float | None,
    saved_fps: float | None,
) -> Timeline:
    """Build frames from `frame_numbers`. Their times follow from `fps`, or else from `times`.

    `saved_fps` is the rate of saved `Clips`, whose frames and times are used unchanged.
    """
    frame, frames, n_frames = _build_grid(rows, frame_numbers)
    has_row, clip = np.bincount(frame) > 0, ragged.compute_segment_ids(n_frames)
    _, frame_steps = ragged.compute_segment_diffs(clip[has_row], frames[has_row])
    frame_step = np.quantile(frame_steps, 0.5, method="lower") if len(frame_steps) else 1
    if fps is not None or times is None:
        frame_times, rate = frames / (fps or 1), (fps or 1) / frame_step
    else:
        frame_times = np.full(len(frames), np.nan)
        np.fmin.at(frame_times, frame, times)
        if (
            saved_fps is None
            and (is_own := _find_asynchronous_rows(rows, frame, times, frame_times, clip)).any()
        ):
            times = np.where(is_own, times, frame_times[frame])
            return build_timed_timeline(
                rows, _restore_track_times(rows, times, frame_numbers), None
            )
        _complete_times(frame_times, frames, n_frames, is_rounded=saved_fps is None)
        step_clips, steps = ragged.compute_segment_diffs(clip[has_row], frame_times[has_row])
        rate = estimate_rate(steps, step_clips, len(n_frames)) if saved_fps is None else saved_fps

    intervals, is_kept = None, has_row
    if saved_fps is None and len(frame) < n_frames @ rows.n_entities:
        intervals = classify_intervals(rows.clip, rows.track, frame)
        is_kept = select_frames(intervals, frame)
    if not is_kept.all():
        frame, n_frames = np.cumsum(is_kept)[frame] - 1, np.bincount(clip[is_kept])
        frames, frame_times = frames[is_kept], frame_times[is_kept]
    return Timeline(frame, n_frames, frames, frame_times, rate, float(frame_step), intervals)


def _build_grid(rows: Rows, values: FloatArray) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Return each row's index in an even grid, the grid's frame numbers, and its size per clip."""
    if (is_invalid := (values != np.rint(values)) | (np.abs(values) > 2**53)).any():
        raise InputError(f"A frame number must be an integer, got {values[is_invalid][0]:g}.")
    numbers, clip = values.astype(np.int64), rows.clip
    first, last, steps = (np.full(len(rows.n_entities), start) for start in (2**53, -(2**53), 0))
    np.minimum.at(first, clip, numbers)
    np.maximum.at(last, clip, numbers)
    numbers -= first[clip]
    np.gcd.at(steps, clip, numbers)
    # Two frames alone are no evidence that a clip has a longer step than the others.
    steps = np.where(last - first > steps, steps, np.gcd.reduce(steps) or 1)
    n_frames = (last - first) // steps + 1
    missing_counts = np.maximum(n_frames - np.bincount(clip), steps * (last > first))
    if (is_sparse := missing_counts > _MAX_MISSING_FRAMES).any():
        raise InputError(
            f"Its frames run from {first[is_sparse][0]:,} to {last[is_sparse][0]:,}, with over"
            f" {_MAX_MISSING_FRAMES:,} missing; is one number wrong, or are they timestamps?"
        )
    validate_sample_count(n_frames.sum())
    offsets = ragged.compute_local_indices(n_frames) * np.repeat(steps, n_frames)
    frames = np.repeat(first, n_frames) + offsets
    return ragged.compute_offsets(n_frames)[clip] + numbers // steps[clip], frames, n_frames


def _find_asynchronous_rows(
    rows: Rows, frame: IndexArray, times: FloatArray, frame_times: FloatArray, clip: IndexArray
) -> BoolArray:
    """Return whether each row's clip has entities with different times at one frame number.

    `frame` indexes `frame_times`, which has the earliest time of each frame, and `clip`.
    """
    skews, clip_count = times - frame_times[frame], len(rows.n_entities)
    if not skews.any() or np.isnan(skews).any():
        return np.zeros(len(frame), bool)
    has_row = ~np.isnan(frame_times)
    step_clips, steps = ragged.compute_segment_diffs(clip[has_row], frame_times[has_row])
    mean_steps = ragged.compute_group_means(step_clips, np.abs(steps), clip_count)
    shared_counts = np.bincount(rows.clip) - np.bincount(
        clip[has_row]
    )  # beyond a frame's first row
    is_asynchronous = np.bincount(rows.clip, skews) > _MAX_SKEW * mean_steps * shared_counts
    if is_asynchronous.any() and pd.Series(rows.track * len(clip) + frame).duplicated().any():
        is_asynchronous[:] = False  # the caller rejects duplicate rows, and names them
    return np.asarray(is_asynchronous[rows.clip])


def _restore_track_times(rows: Rows, times: FloatArray, frame_numbers: FloatArray) -> FloatArray:
    """Undo rounding in each track's own clock, given each row's frame number."""
    order, restored = np.lexsort((frame_numbers, rows.track)), np.empty_like(times)
    frames = frame_numbers[order].astype(int)
    resolutions = np.repeat(find_resolutions(*_rank_times(rows.clip, times)[1:]), rows.n_entities)
    restored[order], _ = restore_regular_times(
        times[order], np.bincount(rows.track), resolutions, frames
    )
    if (ragged.compute_segment_diffs(rows.track[order], restored[order])[1] <= 0).any():
        raise InputError(
            "Its entities have different times in one frame, which go backward or are too coarse"
            " to distinguish frames; give fps (--fps)."
        )
    return restored


def _complete_times(
    times: FloatArray, frames: IndexArray, n_frames: IndexArray, is_rounded: bool
) -> None:
    """Undo rounding in `times`, and interpolate those that are NaN, in place."""
    offsets, is_known = ragged.compute_offsets(n_frames), ~np.isnan(times)
    if not (is_known[offsets] & is_known[offsets + n_frames - 1]).all():
        raise InputError("A clip's first or last frame has no time; add it, or give fps (--fps).")
    if is_rounded:
        counts = np.bincount(ragged.compute_segment_ids(n_frames)[is_known])
        known, resolutions = times[is_known], find_resolutions(times[is_known], counts)
        times[is_known], _ = restore_regular_times(known, counts, resolutions, frames[is_known])
    if not is_known.all():
        indices = np.arange(len(times))
        times[~is_known] = np.interp(indices[~is_known], indices[is_known], times[is_known])


def build_timed_timeline(rows: Rows, times: FloatArray, fps: float | None) -> Timeline:
    """Build a frame for each distinct time of a clip, and an empty frame in each pause.

    `fps` is the rate to report if no track has two rows.
    """
    frame, frame_times, n_frames = _rank_times(rows.clip, _restore_times(rows, times))
    times = frame_times[frame]
    intervals = classify_intervals(rows.clip, rows.track, frame, times)
    start, end = intervals.start_rows, intervals.end_rows
    steps = times[end] - times[start]
    if fps is not None and not steps.any():
        rate = fps
    elif (steps == 0).any():
        rate = 1.0  # the caller rejects duplicate rows, and names them
    else:
        rate = estimate_rate(steps, rows.clip[start], len(n_frames))

    is_unmarked = intervals.is_pause & (frame[end] - frame[start] == 1)
    pause_frames, pause_indices = np.unique(frame[start[is_unmarked]], return_index=True)
    marker_times = frame_times[pause_frames] + intervals.steps[is_unmarked][pause_indices]
    pause_clips = ragged.compute_segment_ids(n_frames)[pause_frames]
    n_frames = n_frames + np.bincount(pause_clips, minlength=len(n_frames))
    frame_times = np.insert(frame_times, pause_frames + 1, marker_times)
    frame = frame + np.searchsorted(pause_frames, frame)
    frames = ragged.compute_local_indices(n_frames)
    return Timeline(frame, n_frames, frames, frame_times, rate, 1, intervals)


def _restore_times(rows: Rows, times: FloatArray) -> FloatArray:
    """Undo rounding with one clock for each clip, or with a track's own where that differs."""

    def restore_groups(
        ranked: tuple[IndexArray, FloatArray, IndexArray], resolutions: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return each row's time and each group's step, which is NaN if it is irregular."""
        rank, distinct, counts = ranked
        restored, is_regular = restore_regular_times(distinct, counts, resolutions)
        diffs = ragged.compute_segment_diffs(ragged.compute_segment_ids(counts), restored)
        steps = ragged.compute_group_quantiles(*diffs, len(counts), 0.5)
        return restored[rank], np.where(is_regular, steps, np.nan)

    _, distinct_times, n_frames = by_clip = _rank_times(rows.clip, times)
    if not (resolutions := find_resolutions(distinct_times, n_frames)).any():
        return times
    clip_times, clip_steps = restore_groups(by_clip, resolutions)
    if len(times) == n_frames @ rows.n_entities:
        return clip_times
    by_track = _rank_times(rows.track, times)
    track_times, track_steps = restore_groups(by_track, np.repeat(resolutions, rows.n_entities))
    clip_steps, track_steps = clip_steps[rows.clip], track_steps[rows.track]
    ratios = track_steps / clip_steps
    has_own_clock = np.isnan(clip_steps) | (np.abs(ratios - np.rint(ratios)) > 0.01 * ratios)
    return np.where(has_own_clock, track_times, clip_times)


def _rank_times(groups: IndexArray, times: FloatArray) -> tuple[IndexArray, FloatArray, IndexArray]:
    """Return each row's index into the distinct times by group, those times, and their counts."""
    order = np.lexsort((times, groups))
    is_step = (np.diff(times[order]) > TIME_TOLERANCE) | (np.diff(groups[order]) > 0)
    is_new, ranks = np.append(True, is_step), np.empty_like(order)
    ranks[order] = np.cumsum(is_new) - 1
    return ranks, times[order[is_new]], np.bincount(groups[order[is_new]])
