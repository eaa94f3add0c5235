"""Resampling of clips to another frame rate."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from hs_envs.clips.base import ROLLOUT_FILL_VALUES, BaseClips, validate_sample_count
from hs_envs.clips.sampling import PAUSE_FACTOR, PAUSE_QUANTILE, interpolate_angles
from hs_envs.common import ragged
from hs_envs.common.typing import IndexArray

STEP_TOLERANCE = 1e-6  # the fraction of a step within which two times are equal


def resample_clips[C: BaseClips](clips: C, fps: float, max_bridged_gap: float = 0) -> C:
    """Implement `Clips.resample`. Intervals of up to `max_bridged_gap` seconds are never gaps."""
    old_clip = clips.clip_index_per_frame
    old_steps = clips.elapsed_times * fps  # in new steps since each clip's start
    deviations = np.abs(old_steps - ragged.compute_local_indices(clips.n_frames))
    if deviations.max(initial=0) < STEP_TOLERANCE:
        return clips if fps == clips.fps else replace(clips, fps=fps)
    last_frames = clips.frame_offsets + clips.n_frames - 1
    frame_counts = np.floor(old_steps[last_frames] + STEP_TOLERANCE) + 1
    validate_sample_count(frame_counts @ clips.n_entities)
    n_frames = frame_counts.astype(np.int64)
    clip, frames = ragged.compute_segment_ids(n_frames), ragged.compute_local_indices(n_frames)

    # For each old frame the first new frame at or after it, and for each new the last old one.
    following = np.ceil(old_steps - STEP_TOLERANCE).astype(np.int64)
    following += ragged.compute_offsets(n_frames)[old_clip]
    preceding = ragged.compute_segment_ids(np.diff(following, append=len(frames)))
    # Among n asynchronous entities, as few as one interval in n has the length of their period.
    quantiles = np.maximum(PAUSE_QUANTILE, 1 - 0.5 / clips.n_entities)
    periods = ragged.compute_group_quantiles(
        *ragged.compute_segment_diffs(old_clip, old_steps), len(clips), quantiles
    )
    intervals = np.diff(old_steps, append=np.nan)
    intervals[last_frames] = np.nan
    is_gap = intervals[preceding] > np.maximum(PAUSE_FACTOR * periods[clip], max_bridged_gap * fps)
    delays = frames - old_steps[preceding]
    is_interpolated = delays > STEP_TOLERANCE
    fractions = np.where(is_gap, np.nan, delays / intervals[preceding])
    fractions[~is_interpolated] = 0

    widths = clips.n_entities[clip]
    offsets = clips.sample_offsets[clip] + (preceding - clips.frame_offsets[clip]) * widths
    earlier = ragged.concatenate_ranges(offsets, widths)
    later = ragged.concatenate_ranges(offsets + is_interpolated * widths, widths)
    start, fractions = clips.positions[earlier], np.repeat(fractions, widths)
    headings = clips.headings
    if headings is not None:
        headings = interpolate_angles(headings[earlier], headings[later], fractions)
    return replace(
        clips,
        n_frames=n_frames,
        frames=frames,
        times=clips.times[clips.frame_offsets][clip] + frames / fps,
        positions=start + fractions[:, None] * (clips.positions[later] - start),
        headings=headings,
        fps=fps,
        **dict.fromkeys(ROLLOUT_FILL_VALUES, cast(Any, None)),
    )


def find_nearest_frames(clips: BaseClips, target: BaseClips) -> IndexArray:
    """Return, for each frame of `clips`, the index of the nearest frame of `target`.

    `target` holds the same clips, evenly sampled at its own frame rate.
    """
    clip_indices = clips.clip_index_per_frame
    steps = np.rint(clips.elapsed_times * target.fps).astype(np.int64)
    return target.frame_offsets[clip_indices] + np.minimum(steps, target.n_frames[clip_indices] - 1)
