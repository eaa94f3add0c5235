"""The motion of a pair in the coordinate frame of each of its entities (the paper's Fig. 2).

The *reference* entity is at the origin and heads along +y. An *observation* is five numbers for one
step: the partner's position x̃ and relative velocity ṽ in that frame, and the reference's speed
|v₁|. A pair that is visible for n consecutive steps gives a sequence of n − 1 observations.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hs_envs.clips.dataset import Clips
from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.jit import kernel
from hs_envs.common.typing import FloatArray, IndexArray
from hs_observers.base import check_clips
from hs_observers.models.cif.steps import resample_to_steps
from hs_observers.pairing import PairIntervals

_MIN_SPEED = 0.1  # scales per second; a slower entity keeps its previous heading
_EPSILON = 1e-9
_BATCH_PAIRS, _BATCH_STEPS = 512, 2**15


class MotionBatch(NamedTuple):
    """The observations of some pairs, concatenated.

    Attributes:
        intervals: The pair and the steps of each sequence.
        tracks: Shape (steps, 2 entities, 2), in scales.
        counts: The number of observations in each sequence.
        motion: Shape (2 references, observations, 5).
        headings: Shape (2 references, observations, 2), unit vectors in world coordinates.
    """

    intervals: PairIntervals
    tracks: FloatArray
    counts: IndexArray
    motion: FloatArray
    headings: FloatArray

    @property
    def step_indices(self) -> IndexArray:
        """The step at which each observation ends."""
        return ragged.concatenate_ranges(self.intervals.starts + 1, self.counts)


class MotionBatches:
    """Iterates over all pairs of some clips in batches, so that memory use is bounded.

    Attributes:
        clips: The original clips.
        step: The interval between steps, in seconds.
        steps: The clips resampled to those steps.
        latest_steps: For each original frame, the index of the latest step up to it.
    """

    def __init__(self, clips: Clips, step: float) -> None:
        check_clips(clips)
        if len(clips) and clips.n_entities.max() < 2:
            raise InputError("Interactivity needs two entities in a clip, but each clip has one.")
        self.clips, self.step = clips, step
        self.steps, self.latest_steps = resample_to_steps(clips, step)

    def __iter__(self) -> Iterator[MotionBatch]:
        intervals = PairIntervals.from_clips(self.steps, min_frame_count=2)
        batch_ids = np.cumsum(intervals.lengths / _BATCH_STEPS + 1 / _BATCH_PAIRS).astype(np.int64)
        bounds = [*np.flatnonzero(np.diff(batch_ids, prepend=-1)), len(batch_ids)]
        for start, stop in pairwise(bounds):
            batch = intervals.take(slice(start, stop))
            tracks = batch.get_tracks(self.steps)
            motion, headings = compute_relative_motion(tracks, batch.lengths, self.step)
            yield MotionBatch(batch, tracks, batch.lengths - 1, motion, headings)


def compute_relative_motion(
    tracks: FloatArray, lengths: IndexArray, step: float, last_headings: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """Return the observations of some pairs, with each entity as the reference.

    Args:
        tracks: Shape (steps, 2 entities, 2), the pairs' positions concatenated, in scales.
        lengths: The number of steps of each pair.
        step: The interval between steps, in seconds.
        last_headings: Shape (pairs, 2 entities, 2), zero for an entity that has not moved yet.
            Updated in place, so that a later call can continue the sequences.

    Returns:
        The observations, of shape (2 references, observations, 5), and the references' headings, of
        shape (2 references, observations, 2).
    """
    last_headings = np.zeros((len(lengths), 2, 2)) if last_headings is None else last_headings
    count = len(tracks) - len(lengths)
    motion, headings = np.empty((2, count, 5)), np.empty((2, count, 2))
    _fill_motion(np.ascontiguousarray(tracks), lengths, step, last_headings, motion, headings)
    return motion, headings


@kernel
def _fill_motion(
    tracks: FloatArray,
    lengths: IndexArray,
    step: float,
    last_headings: FloatArray,
    motion: FloatArray,
    headings: FloatArray,
) -> None:
    offset = 0
    for pair in range(len(lengths)):
        for reference in range(2):
            last_x, last_y = last_headings[pair, reference]
            for t in range(offset + 1, offset + lengths[pair]):
                current, previous, partner = tracks[t], tracks[t - 1], 1 - reference
                vx = (current[reference, 0] - previous[reference, 0]) / step
                vy = (current[reference, 1] - previous[reference, 1]) / step
                x = current[partner, 0] - current[reference, 0]
                y = current[partner, 1] - current[reference, 1]
                ux = (current[partner, 0] - previous[partner, 0]) / step - vx
                uy = (current[partner, 1] - previous[partner, 1]) / step - vy
                speed = math.sqrt(vx * vx + vy * vy)
                if speed > _MIN_SPEED * (1 + _EPSILON):
                    last_x, last_y = vx / speed, vy / speed
                cos, sin = last_x, last_y
                if cos == sin == 0:  # until it first moves, the reference faces its partner
                    cos, sin = (x, y) if x * x + y * y > _EPSILON**2 else (ux, uy)
                    norm = math.sqrt(cos * cos + sin * sin)
                    cos, sin = (cos / norm, sin / norm) if norm else (0.0, 1.0)
                row, heading = motion[reference, t - pair - 1], headings[reference, t - pair - 1]
                row[0], row[1] = x * sin - y * cos, x * cos + y * sin
                row[2], row[3], row[4] = ux * sin - uy * cos, ux * cos + uy * sin, speed
                heading[0], heading[1] = cos, sin
            last_headings[pair, reference, 0], last_headings[pair, reference, 1] = last_x, last_y
        offset += lengths[pair]


def rotate_to_world(vectors: FloatArray, headings: FloatArray) -> FloatArray:
    """Rotate `vectors`, of shape (..., 2), out of the frame of a reference with `headings`."""
    right = headings[..., ::-1] * (1, -1)
    return vectors[..., :1] * right + vectors[..., 1:] * headings
