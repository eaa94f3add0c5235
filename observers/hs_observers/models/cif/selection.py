"""Decides whether a clip moves like a rollout, from what is known by its second frame.

In the paper's rollouts a disc covers 20 radii in a second, so an interaction is over within a few
steps of the general model. Nothing later in a clip counts, so a stream can make the same decision.
"""

import numpy as np

from hs_envs.clips.dataset import Clips
from hs_envs.common import ragged
from hs_envs.common.typing import BoolArray, FloatArray
from hs_envs.scenarios.scenario import TICK

_MIN_RELATIVE_SCALE, _MAX_RELATIVE_SCALE = 15, 40  # in radii per second
_TOLERANCE = 1e-3  # relative


def has_rollout_speed(
    scales: FloatArray, radii: FloatArray, first_intervals: FloatArray
) -> BoolArray:
    """Return whether entities move about as many radii per second as those of the rollouts.

    Args:
        scales: The typical speeds, in position units per second.
        radii: The typical radii in position units, or NaN if unknown.
        first_intervals: The seconds between the first two frames. If that is one tick, an unknown
            radius is assumed to be the simulator's unit of length.
    """
    is_tick = np.abs(first_intervals / TICK - 1) < _TOLERANCE
    speeds = scales / np.where(np.isnan(radii) & is_tick, 1, radii)
    return np.asarray(
        (speeds > _MIN_RELATIVE_SCALE * (1 - _TOLERANCE))
        & (speeds < _MAX_RELATIVE_SCALE * (1 + _TOLERANCE))
    )


def find_rollout_like_clips(clips: Clips) -> BoolArray:
    """Apply `has_rollout_speed` to each clip. In a room, an unknown radius is 1."""
    clip_indices = ragged.compute_segment_ids(clips.n_entities)
    radii = ragged.compute_group_means(clip_indices, clips.resolve_radii(), len(clips))
    first = clips.frame_offsets
    intervals = clips.times[first + (clips.n_frames > 1)] - clips.times[first]
    return has_rollout_speed(clips.scales, radii, intervals)
