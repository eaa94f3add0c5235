"""Resamples clips of two entities at steps of equal distance, instead of equal time.

A network that has seen objects at one speed and frame rate cannot judge others. A *step* is the
time in which a clip's entities move a fixed distance at the clip's typical speed, so the result
does not depend on the playback speed, and barely on the frame rate.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from hs_envs.clips.dataset import Clips
from hs_envs.common import ragged
from hs_envs.common.jit import device_function, kernel
from hs_envs.common.typing import Array, FloatArray, IndexArray
from hs_observers.coverage import REPEATED_FRAMES, find_clips_with_repeated_frames, select_reasons
from hs_observers.models.physics.denoising import SCRATCH_WIDTH, estimate_noise, filter_trend

MAX_INTERVAL = 2.5
"""The longest interval between frames, in steps, across which positions are interpolated."""
MAX_NOISE = 0.2
"""The largest standard deviation of position noise, in step lengths."""
MIN_STEP_COUNT = 3
TOO_LITTLE_MOTION = "the entities move too little"
LOW_FRAME_RATE = "the entities move too far between frames to show their changes in velocity"
TOO_NOISY = "the positions are too noisy to show changes in velocity"
_NEGLIGIBLE_NOISE = 0.002  # step lengths
_PENALTY_PER_NOISE = 0.4
_SPEED_LAG = 2.0  # step lengths: long enough that noise does not count as speed
_SPEED_ITERATION_COUNT = 6


class RetimedClips(NamedTuple):
    """The result of `retime_clips`.

    Attributes:
        clips: One frame for each step, with NaN in gaps and in the clips that have a reason.
        nearest_steps: For each original frame, an index into `clips.frames`.
        speeds: For each clip, the number of steps in one frame at `fps`.
        noise: For each clip, the standard deviation of its position noise, in step lengths.
        missing_reasons: For each clip, why it cannot be retimed, or None.
    """

    clips: Clips
    nearest_steps: IndexArray
    speeds: FloatArray
    noise: FloatArray
    missing_reasons: Array


def retime_clips(clips: Clips, step_length: float, fps: float) -> RetimedClips:
    """Remove position noise, and resample each clip by its own speed.

    Args:
        clips: Clips of two entities.
        step_length: The distance of one step, in position units.
        fps: The nominal frame rate of the result.
    """
    positions, frame_clips = clips.positions.reshape(-1, 4), clips.clip_index_per_frame
    is_kept = ~np.isnan(positions[:, 0] + positions[:, 2])
    is_kept[1:] &= (np.diff(clips.times) > 0) | (np.diff(frame_clips) > 0)
    paths, kept_clips = positions[is_kept] / step_length, frame_clips[is_kept]
    counts = np.bincount(kept_clips, minlength=len(clips))
    times = clips.times[is_kept]
    differences = ragged.compute_segment_diffs(kept_clips, times)
    intervals = ragged.compute_group_quantiles(*differences, len(clips), 0.5)
    noise = estimate_noise(times, paths, counts, np.ones_like(counts))
    # Interpolating a noisy clip to a higher frame rate hides its noise from adjacent frames.
    strides = np.rint(np.fmin(1 / (fps * intervals), counts)).astype(np.int64)
    if (strides > 1).any():
        noise = np.maximum(noise, estimate_noise(times, paths, counts, np.maximum(strides, 1)))
    scratch = np.empty((counts.max(initial=0) + 2, SCRATCH_WIDTH))
    steps, (speeds, lengths) = times.copy(), np.empty((2, len(clips)))
    _convert_to_steps(steps, paths, counts, intervals, noise, scratch, speeds, lengths)
    conditions = {
        REPEATED_FRAMES: find_clips_with_repeated_frames(clips),
        LOW_FRAME_RATE: intervals * speeds > MAX_INTERVAL,
        TOO_NOISY: noise > MAX_NOISE,
        TOO_LITTLE_MOTION: lengths < MIN_STEP_COUNT,
    }
    reasons = select_reasons(conditions)
    is_usable = pd.isna(reasons)
    reasons[counts < MIN_STEP_COUNT] = None  # `Scores` diagnoses missing positions itself

    # One axis holds all clips. A clip's last step is followed by less than one step of its frames.
    n_frames = np.where(is_usable, np.floor(lengths + 1e-9), 0).astype(np.int64) + 1
    offsets, is_used = ragged.compute_offsets(n_frames), is_usable[kept_clips]
    axis, grid = (steps + offsets[kept_clips])[is_used], np.arange(n_frames.sum())
    retimed = np.full((len(grid), 4), np.nan)
    if len(axis):
        later = np.minimum(np.searchsorted(axis, grid - 1e-9), len(axis) - 1)
        spans = axis[later] - axis[np.maximum(later - 1, 0)]
        is_valid = np.repeat(is_usable, n_frames)
        is_valid &= (spans <= MAX_INTERVAL) | (axis[later] <= grid + 1e-9)
        columns = [np.interp(grid[is_valid], axis, column) for column in paths[is_used].T]
        retimed[is_valid] = step_length * np.column_stack(columns)
    frame_steps = np.zeros(len(frame_clips), np.int64)
    frame_steps[is_kept] = np.minimum(np.rint(steps), n_frames[kept_clips] - 1)
    frames = ragged.compute_local_indices(n_frames)
    result = Clips(
        facts=clips.facts, n_frames=n_frames, n_entities=clips.n_entities, entities=clips.entities,
        frames=frames, times=frames / fps, positions=retimed.reshape(-1, 2), fps=fps,
        scale=step_length * fps, rooms=clips.rooms,
    )  # fmt: skip
    return RetimedClips(result, offsets[frame_clips] + frame_steps, speeds / fps, noise, reasons)


@device_function
def _estimate_speed(times: FloatArray, paths: FloatArray, interval: float) -> float:
    """Return a mean speed that weights each displacement by its square, and so ignores rest."""
    max_lag, speed = (times[-1] - times[0]) / 2, 0.0
    lag = min(interval, max_lag)
    for _ in range(_SPEED_ITERATION_COUNT):
        weights, weighted_squares, j = 0.0, 0.0, 0
        for i in range(len(times)):
            end = times[i] + lag
            if end > times[-1]:
                break
            while j < len(times) - 2 and times[j + 1] < end:
                j += 1
            fraction = (end - times[j]) / (times[j + 1] - times[j])
            for x in 0, 2:
                square = 0.0
                for k in x, x + 1:
                    later = paths[j, k] + fraction * (paths[j + 1, k] - paths[j, k])
                    square += (later - paths[i, k]) ** 2
                weights, weighted_squares = weights + square, weighted_squares + square**2
        if not weights:
            return 0.0
        speed = math.sqrt(weighted_squares / weights) / lag
        lag = min(_SPEED_LAG / speed, max_lag)
    return speed


@kernel
def _convert_to_steps(
    times: FloatArray,
    paths: FloatArray,
    frame_counts: IndexArray,
    intervals: FloatArray,
    noise: FloatArray,
    scratch: FloatArray,
    speeds: FloatArray,
    lengths: FloatArray,
) -> None:
    """Convert `times` from seconds to steps, and denoise `paths`, both in place.

    `paths` has shape (frames, 4), in step lengths. Each clip's steps per second and total steps are
    written to `speeds` and `lengths`.
    """
    stop = 0
    for clip, count in enumerate(frame_counts):
        stop += count
        t, path = times[stop - count : stop], paths[stop - count : stop]
        speed = _estimate_speed(t, path, intervals[clip]) if count >= MIN_STEP_COUNT else 0.0
        step, previous_time = 0.0, t[0] if count else 0.0
        for i in range(count):  # a gap needs only enough steps to be recognised
            step += min((t[i] - previous_time) * speed, 2 * MAX_INTERVAL)
            previous_time, t[i] = t[i], step
        speeds[clip], lengths[clip] = speed, step
        if speed and noise[clip] > _NEGLIGIBLE_NOISE:
            for x in 0, 2:
                filter_trend(t, path[:, x : x + 2], _PENALTY_PER_NOISE * noise[clip], scratch)
