"""Finds the clips that the planner's hypotheses cannot describe, and gives the reason."""

import numpy as np

from hs_envs.clips.dataset import Clips
from hs_envs.common import ragged
from hs_envs.common.typing import Array, BoolArray, FloatArray
from hs_envs.scenarios.room import Room
from hs_observers.coverage import (
    OUTSIDE_ROOM,
    REPEATED_FRAMES,
    find_clips_with_repeated_frames,
    select_reasons,
)
from hs_observers.models.planner.steps import Steps, compute_wall_offsets

TOO_FAST = "the entities move too far between frames for their bounces to be followed"
OVERLAPPING = (
    "the entities overlap each other or a wall, so they are not discs of radius 1 in this room"
)
OTHER_SIZE = "an entity's radius is not 1, as the hypotheses assume"
TOO_NOISY = "the positions are noisier than any hypothesis allows"
UNEXPLAINED = "the positions jump in ways that no hypothesis explains"
UNDECIDED = "the frames do not show enough to tell the classes apart"

_LONG_STEP, _MAX_LONG_STEP_FRACTION = 5.2, 0.1  # a step's length in disc radii, and of the steps
_OVERLAP_TOLERANCE, _OVERLAP_NOISE_FACTOR = 0.3, 4.0  # disc radii, and standard deviations
_MAX_OVERLAP_FRACTION = 0.15  # of the steps. Interpolation cuts through a corner only briefly.
_MAX_NOISE_FRACTION = 0.93  # of the highest possible estimate
_MAX_UNEXPLAINED_FRACTION = 0.15  # of the steps
_RADIUS_TOLERANCE = 0.3  # a tracker's estimate is rough
_NEGLIGIBLE_NOISE, _MAX_EXACT_NOISE = 0.02, 0.08  # disc radii
_MIN_EXACT_CONFIDENCE = 0.95
# An agent can make several contacts within a step this long, in disc radii. The probability of
# error that is accepted for a class with an agent is then raised to this power.
_COARSE_STEP, _COARSE_EXPONENT = 3.0, 3


def _find_clips_outside(steps: Steps, room: Room) -> BoolArray:
    """Return whether both entities are beyond the walls' bounding box in each clip's first step."""
    is_outside, has_steps = np.zeros(len(steps.counts), bool), steps.counts > 0
    starts = steps.records["position"][ragged.compute_offsets(steps.counts)[has_steps]]
    left, bottom, right, top = room.extent
    excess = [left - starts.real, starts.real - right, bottom - starts.imag, starts.imag - top]
    is_outside[has_steps] = (np.max(excess, axis=0) > 1).all(axis=1)
    return is_outside


def diagnose_misfits(
    clips: Clips, steps: Steps, room: Room, walls: Array, final: Array, max_noise: float
) -> Array:
    """Return why the hypotheses do not apply to each clip.

    Args:
        clips: Clips of two entities.
        steps: Their steps.
        room: Their room.
        walls: Its walls, as an array of `WALL`.
        final: Shape (clips,). The `POSTERIOR` after each clip's last step.
        max_noise: The highest estimate of the noise that a filter can make, in disc radii.

    Returns:
        Shape (clips,). A reason, or None if they apply, or "" if the clip has no three
        consecutive steps, which `diagnose_clips` can explain.
    """
    records, step_clips = steps.records, ragged.compute_segment_ids(steps.counts)

    def compute_clip_means(values: Array) -> FloatArray:
        return ragged.compute_group_means(step_clips, values, len(final))

    points = records["position"]
    depths = 2 - np.abs(points[:, 0] - points[:, 1])
    for wall in walls:
        depths = np.maximum(depths, 1 - np.abs(compute_wall_offsets(points, wall)).min(axis=1))
    is_overlap = depths > _OVERLAP_TOLERANCE + _OVERLAP_NOISE_FACTOR * final["noise"][step_clips]
    radii = np.ones(2 * len(clips)) if clips.radii is None else clips.radii
    conditions = {
        OUTSIDE_ROOM: _find_clips_outside(steps, room),
        "": ~(compute_clip_means(1.0 * (records["age"] > 1)) > 0),
        REPEATED_FRAMES: find_clips_with_repeated_frames(clips),
        OTHER_SIZE: (np.abs(radii - 1) > _RADIUS_TOLERANCE).reshape(-1, 2).any(axis=1),
        TOO_FAST: compute_clip_means(1.0 * (records["length"] > _LONG_STEP))
        > _MAX_LONG_STEP_FRACTION,
        OVERLAPPING: compute_clip_means(1.0 * is_overlap) > _MAX_OVERLAP_FRACTION,
        TOO_NOISY: final["noise"] > _MAX_NOISE_FRACTION * max_noise,
        UNEXPLAINED: final["unexplained_count"] > 0.5 + _MAX_UNEXPLAINED_FRACTION * steps.counts,
    }
    return select_reasons(conditions)


def find_undecided_clips(final: Array, classes: FloatArray, min_confidence: float) -> BoolArray:
    """Return whether each clip's most probable class is too uncertain to report.

    The filters are approximate, and so overconfident, the more so the longer the steps are. They
    are calibrated where they match the simulation: with the paper's pushes at the frames' times,
    and little noise. There only the class `ho` has a minimum, as noise can hide an agent's pushes.

    Args:
        final: Shape (clips,). The `POSTERIOR` after each clip's last step.
        classes: Shape (clips, 3). Its probabilities of `hh`, `ho` and `oo`.
        min_confidence: The lowest probability that is reported, if the steps are short.
    """
    is_exact = (final["paper_probability"] > 0.9) & (final["noise"] < _MAX_EXACT_NOISE)
    is_coarse = (final["longest_step"] > _COARSE_STEP) & (classes.argmax(axis=1) < 2)
    minimum = 1 - (1 - min_confidence) ** np.where(is_coarse, _COARSE_EXPONENT, 1)
    can_hide_pushes = (classes.argmax(axis=1) == 1) & (final["noise"] > _NEGLIGIBLE_NOISE)
    exact_minimum = min(min_confidence, _MIN_EXACT_CONFIDENCE) * can_hide_pushes
    is_undecided: BoolArray = classes.max(axis=1) < np.where(is_exact, exact_minimum, minimum)
    return is_undecided
