"""Causal resampling of frames to evenly spaced time steps.

Only past frames are used, and their summary is kept in an array, so that a stream can resample one
frame at a time with the same result.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hs_envs.clips.base import NO_ROLLOUT_ARRAYS, validate_sample_count
from hs_envs.clips.dataset import Clips
from hs_envs.clips.resampling import STEP_TOLERANCE
from hs_envs.common import ragged
from hs_envs.common.jit import force_inline, kernel
from hs_envs.common.typing import FloatArray, IndexArray
from hs_observers.coverage import MAX_GAP

INITIAL_TRACK_STATE = (-np.inf, 0, 0, np.nan, np.nan)
"""The time, x, y, vx and vy of an entity's last sample, before it has one."""
_MAX_EXTRAPOLATED_STEPS = 2.5  # for which a missing entity is assumed to keep its velocity


def count_steps(elapsed: FloatArray, step: float) -> IndexArray:
    """Return the number of steps in `elapsed` seconds, including the step at time 0."""
    return np.floor(elapsed / step + STEP_TOLERANCE).astype(np.int64) + 1


def resample_to_steps(clips: Clips, step: float) -> tuple[Clips, IndexArray]:
    """Resample `clips` to one frame every `step` seconds, each in units of its scale.

    Returns:
        The resampled clips, and for each original frame the index of the latest step up to it.
    """
    clip_indices = clips.clip_index_per_frame
    last_frames = clips.frame_offsets + clips.n_frames - 1
    start_times = clips.times[clips.frame_offsets]
    validate_sample_count((clips.times[last_frames] - start_times) / step @ clips.n_entities)
    elapsed_steps = count_steps(clips.times - start_times[clip_indices], step)
    step_counts = elapsed_steps[last_frames]
    step_indices = ragged.compute_local_indices(step_counts)
    times = np.repeat(start_times, step_counts) + step_indices * step
    latest_steps = ragged.compute_offsets(step_counts)[clip_indices] + elapsed_steps - 1
    positions = np.empty((step_counts @ clips.n_entities, 2))
    states = np.tile(INITIAL_TRACK_STATE, (len(clips.entities), 1))
    frames = clips.positions, clips.times, clips.n_frames, clips.n_entities
    interpolate_steps(frames, latest_steps, times, step, states, positions)
    arrays: dict[str, Any] = {"n_frames": step_counts, "frames": step_indices, "times": times}
    positions /= np.repeat(clips.scales, step_counts * clips.n_entities)[:, None]
    arrays |= {"positions": positions, "radii": None, "headings": None, **NO_ROLLOUT_ARRAYS}
    return replace(clips, fps=1 / step, scale=1.0, **arrays), latest_steps


@force_inline
def _update_track_state(state: FloatArray, time: float, x: float, y: float, step: float) -> None:
    """Record a sample. The velocity is averaged over about a step, to suppress tracker noise."""
    gap = time - state[0]
    if gap > MAX_GAP * (1 + STEP_TOLERANCE):
        state[3] = state[4] = math.nan
    elif gap > 0:
        vx, vy, decay = (x - state[1]) / gap, (y - state[2]) / gap, math.exp(-gap / step)
        if not math.isnan(state[3]):
            vx, vy = vx + decay * (state[3] - vx), vy + decay * (state[4] - vy)
        state[3], state[4] = vx, vy
    state[0], state[1], state[2] = time, x, y


@kernel
def interpolate_steps(
    frames: tuple[FloatArray, FloatArray, IndexArray, IndexArray],
    latest_steps: IndexArray,
    step_times: FloatArray,
    step: float,
    states: FloatArray,
    output: FloatArray,
) -> None:
    """At each frame, write the positions at the steps since the previous frame.

    An entity that is missing from the frame is extrapolated, since its next sample is a future one.

    Args:
        frames: The `positions`, `times`, `n_frames` and `n_entities` of some clips.
        latest_steps: For each frame, the index of the latest step up to it.
        step_times: The time of each step, in seconds.
        step: The interval between steps, in seconds.
        states: Shape (entities, 5), with rows like `INITIAL_TRACK_STATE`. Updated in place.
        output: Shape (samples, 2), laid out like `Clips.positions`.
    """
    positions, times, frame_counts, entity_counts = frames
    frame = step_index = entity_offset = input_row = output_row = 0
    for clip in range(len(frame_counts)):
        entity_count = entity_counts[clip]
        for _ in range(frame_counts[clip]):
            time = times[frame]
            while step_index <= latest_steps[frame]:
                for entity in range(entity_count):
                    last_time, x, y, vx, vy = states[entity_offset + entity]
                    new_x, new_y = positions[input_row + entity]
                    gap = step_times[step_index] - last_time
                    if math.isnan(new_x):
                        if gap > step * (_MAX_EXTRAPOLATED_STEPS + STEP_TOLERANCE):
                            x = y = math.nan
                        elif abs(gap) > step * STEP_TOLERANCE:
                            x, y = x + gap * vx, y + gap * vy
                    elif time - step_times[step_index] < step * STEP_TOLERANCE:
                        x, y = new_x, new_y
                    elif time - last_time <= MAX_GAP * (1 + STEP_TOLERANCE):
                        fraction = gap / (time - last_time)
                        x, y = x + fraction * (new_x - x), y + fraction * (new_y - y)
                    else:
                        x = y = math.nan
                    output[output_row + entity, 0], output[output_row + entity, 1] = x, y
                step_index, output_row = step_index + 1, output_row + entity_count
            for entity in range(entity_count):
                x, y = positions[input_row + entity]
                if not math.isnan(x):
                    _update_track_state(states[entity_offset + entity], time, x, y, step)
            frame, input_row = frame + 1, input_row + entity_count
        entity_offset += entity_count
