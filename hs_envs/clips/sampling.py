"""Classifies the intervals between a track's samples, and interpolates tracks at common frames.

A track is one entity in one clip. Each may have its own rate, phase and jitter.
"""

from typing import NamedTuple

import numpy as np

from hs_envs.common import ragged
from hs_envs.common.typing import Array, BoolArray, Float32Array, FloatArray, IndexArray

PAUSE_FACTOR, PAUSE_QUANTILE = 2.5, 0.9  # a pause exceeds this multiple of this quantile of steps
_MAX_STEP_RATIO = 20  # an interval over this many median steps is a pause
_GAP_FACTOR = 1.5  # in a regular track, an interval over this many steps has a missing sample
_MAX_JITTER = 0.1  # two steps with a smaller relative difference are equal
_MIN_INTERVAL_COUNT = 3  # a track with fewer intervals uses its clip's step
_MIN_RUN_LENGTH = 8  # this many consecutive equal intervals are a change of rate, not gaps
_SPLINE_ITERATIONS = 30  # each Jacobi iteration at least halves the error
_MAX_DEVIATION = 0.25  # of the spline from a chord, relative to the chord's length


class Intervals(NamedTuple):
    """The intervals between consecutive rows of each track, in order of track and time.

    Attributes:
        start_rows: The table row at which each begins.
        end_rows: The table row at which each ends.
        steps: The track's median interval.
        is_continuous: Whether it is a normal step of its track, with no sample missing.
        is_pause: Whether it is too long to measure motion across.
    """

    start_rows: IndexArray
    end_rows: IndexArray
    steps: FloatArray
    is_continuous: BoolArray
    is_pause: BoolArray


def classify_intervals(
    clip: IndexArray, track: IndexArray, frame: IndexArray, times: FloatArray | None = None
) -> Intervals:
    """Classify the intervals of all tracks.

    Args:
        clip: Each row's clip index.
        track: Each row's track index, over all clips.
        frame: Each row's frame index, over all clips.
        times: Each row's time, or None if `frame` indexes an evenly spaced grid.
    """
    order = np.argsort(track * (frame.max() + 1) + frame)
    is_same_track = track[order[1:]] == track[order[:-1]]
    start, end = order[:-1][is_same_track], order[1:][is_same_track]
    coordinates = frame.astype(np.float64) if times is None else times
    durations, track_ids = coordinates[end] - coordinates[start], track[start]
    track_count, clip_count = int(track.max()) + 1, int(clip.max()) + 1

    def compute_quantile(quantile: float) -> FloatArray:
        """Return the quantile of each interval's track, or of its clip if the track is short."""
        quantiles = ragged.compute_group_quantiles(track_ids, durations, track_count, quantile)
        values: FloatArray = quantiles[track_ids]
        if is_short.any():
            pooled = ragged.compute_group_quantiles(clip[start], durations, clip_count, quantile)
            if times is None:
                pooled[np.bincount(clip[start], minlength=clip_count) < _MIN_INTERVAL_COUNT] = 1
            values[is_short] = pooled[clip[start[is_short]]]
        return values

    def compute_track_mean(values: Array) -> FloatArray:
        """Return, for each interval, the mean of `values` over its track."""
        return np.asarray(ragged.compute_group_means(track_ids, values, track_count)[track_ids])

    is_short = np.bincount(track_ids)[track_ids] < _MIN_INTERVAL_COUNT
    steps = compute_quantile(0.5)
    limits = np.minimum(PAUSE_FACTOR * compute_quantile(PAUSE_QUANTILE), _MAX_STEP_RATIO * steps)
    is_uniform = _find_uniform_runs(durations, track_ids)
    is_pause = (durations > limits) & ~is_uniform

    is_regular = compute_track_mean(np.abs(durations - steps) <= _MAX_JITTER * steps) >= 0.6
    is_regular |= is_short | (steps == 1 if times is None else False)
    # If an irregular track shares its frames with other tracks, a skipped frame is a gap.
    row_counts = np.bincount(frame)
    rank = np.cumsum(row_counts > 0)
    skipped_counts = rank[frame[end]] - rank[frame[start]] - 1
    is_synchronous = compute_track_mean(row_counts[frame[end]] > 1) >= 0.9
    is_synchronous &= compute_track_mean(skipped_counts) <= 3
    typical_skips = ragged.compute_group_quantiles(track_ids, skipped_counts, track_count, 0.25)
    is_continuous = is_uniform | np.where(
        is_regular,
        durations <= _GAP_FACTOR * steps,
        ~is_pause & ~(is_synchronous & (skipped_counts > typical_skips[track_ids])),
    )
    return Intervals(start, end, steps, is_continuous, is_pause)


def _find_uniform_runs(durations: FloatArray, track: IndexArray) -> BoolArray:
    starts_run = np.ones(len(durations), bool)
    starts_run[1:] = np.abs(np.diff(durations)) > _MAX_JITTER * durations[1:]
    starts_run[1:] |= np.diff(track) != 0
    run = np.cumsum(starts_run)
    return np.asarray(np.bincount(run)[run] >= _MIN_RUN_LENGTH)


def select_frames(intervals: Intervals, frame: IndexArray) -> BoolArray:
    """Return which frames of an even grid to keep: those with a row, and those that mark a gap."""
    has_row = np.bincount(frame) > 0
    start, end, rank = frame[intervals.start_rows], frame[intervals.end_rows], np.cumsum(has_row)

    def find_covered(is_selected: BoolArray) -> BoolArray:
        """Return whether each frame lies in one of the selected intervals."""
        starts, ends = (np.bincount(f[is_selected], minlength=len(has_row)) for f in (start, end))
        return np.cumsum(starts - ends) > 0

    is_unmarked_gap = ~intervals.is_continuous & (rank[end] - rank[start] == 1)
    return has_row | ~find_covered(intervals.is_continuous) | find_covered(is_unmarked_gap)


def interpolate_intervals(
    intervals: Intervals, frame: IndexArray, times: FloatArray, points: FloatArray
) -> tuple[IndexArray, IndexArray, FloatArray]:
    """Interpolate each track at the frames of other tracks that fall in its continuous intervals.

    A cubic spline preserves acceleration and jerk, which straight segments would distort.

    Args:
        intervals: From `classify_intervals`.
        frame: Each row's index into `times`.
        times: Each frame's time.
        points: Shape (rows, 2), with NaN for a missing sample.

    Returns:
        For each new sample, the preceding row of its track, the number of frames since that row,
        and its position (samples, 2).
    """
    start, end = intervals.start_rows, intervals.end_rows
    durations, chords = times[frame[end]] - times[frame[start]], points[end] - points[start]
    is_usable = intervals.is_continuous & (durations > 0) & ~np.isnan(chords).any(axis=1)
    start, end = start[is_usable], end[is_usable]
    durations, chords = durations[is_usable], chords[is_usable]
    counts = frame[end] - frame[start] - 1
    interval = ragged.compute_segment_ids(counts)
    frame_offsets = ragged.compute_local_indices(counts) + 1
    rows = start[interval]
    if not len(rows):
        return rows, frame_offsets, np.empty((0, 2))
    left, right = _solve_spline(durations[:, None], chords, end[:-1] == start[1:])
    duration = durations[interval, None]
    fraction = (times[frame[rows] + frame_offsets] - times[frame[rows]])[:, None] / duration
    deviations = (2 - fraction) * left[interval] + (1 + fraction) * right[interval]
    deviations *= fraction * (fraction - 1) * duration**2 / 6
    # Without this bound, a spline would overshoot at an abrupt stop and amplify noise.
    limits, norms = _MAX_DEVIATION * np.hypot(*chords.T)[interval], np.hypot(*deviations.T)
    deviations *= np.divide(limits, norms, out=np.ones_like(norms), where=norms > limits)[:, None]
    return rows, frame_offsets, points[rows] + fraction * chords[interval] + deviations


def interpolate_angles(start: Array, end: Array, fractions: FloatArray) -> Float32Array:
    """Return the angles at `fractions` of the shorter turn from `start` to `end`, in radians."""
    turns = (end - start + np.pi) % (2 * np.pi) - np.pi
    return np.asarray(start + fractions * turns, np.float32)


def _solve_spline(
    durations: FloatArray, chords: FloatArray, is_connected: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return the second derivatives at each interval's ends, by Jacobi iteration.

    `is_connected` is true where an interval adjoins the next. End intervals are parabolas.
    """
    left_durations, right_durations = durations[:-1], durations[1:]
    slope_changes = 6 * np.diff(chords / durations, axis=0)
    has_left_neighbor = np.append(False, is_connected)
    has_right_neighbor = np.append(is_connected, False)
    left, right = np.zeros_like(chords), np.zeros_like(chords)
    for _ in range(_SPLINE_ITERATIONS):
        sums = slope_changes - left_durations * left[:-1] - right_durations * right[1:]
        knots = sums / (2 * (left_durations + right_durations))
        left[1:] = right[:-1] = knots * is_connected[:, None]
        left[~has_left_neighbor] = right[~has_left_neighbor]
        right[~has_right_neighbor] = left[~has_right_neighbor]
    return left, right
