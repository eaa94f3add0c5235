"""The intention index (Shu et al. 2019, Eq. 4 and 5)."""

import math

import numpy as np

from hs_envs.clips.dataset import Clips
from hs_envs.common import ragged
from hs_envs.common.jit import force_inline, kernel
from hs_envs.common.typing import FloatArray, IndexArray
from hs_envs.common.validation import validate_float
from hs_observers.base import Judgement, Observer
from hs_observers.coverage import find_clips_outside_room

_RELATIVE_EPSILON = 1e-6  # a distance or displacement below this fraction of a clip's scale is zero
_COSINE_SUM, _COSINE_COUNT, _VISIBLE_COUNT = range(3)  # the columns of each goal's totals


class Intention(Observer):
    """Measures how consistently an entity moves toward its most likely goal. It needs no fitting.

    The candidate goals are the other entities and the centres of the doors. An entity's
    `intention`, from 0 to 1, is the largest mean cosine between its velocity and the direction to
    a goal. Steps with zero speed, zero distance or a missing sample are excluded.

    A goal that is visible for less than half of the entity's steps is downweighted in proportion,
    since a mean over a few steps is often high by chance. A frame's score, from −1 to 1, is the
    mean over the entities of the cosine toward each one's goal.

    Args:
        min_distance: Also exclude steps that are shorter than this, or closer than this to the
            goal, in position units. Their direction may be only noise.
    """

    def __init__(self, min_distance: float = 0.0) -> None:
        self.min_distance = min_distance

    def judge(self, clips: Clips) -> Judgement:
        """Compute the index.

        Args:
            clips: Clips with any number of entities. Doors count only if the room is known.

        Returns:
            The column `intention` for clips, entities and frames.
        """
        doors = np.empty((0, 2)) if clips.room is None else clips.room.door_centres
        scores, cosines = np.empty(len(clips.entities)), np.full(len(clips.positions), np.nan)
        totals = np.empty((clips.n_entities.max(initial=0) + len(doors), 3))
        arrays = clips.positions, clips.n_frames, clips.n_entities
        min_distance = validate_float("min_distance", self.min_distance, 0, 1e300)
        epsilons = np.maximum(_RELATIVE_EPSILON * clips.scales, min_distance)
        _score_entities(*arrays, doors, epsilons, totals, scores, cosines)
        if len(doors) and (is_outside := find_clips_outside_room(clips)).any():
            scores[np.repeat(is_outside, clips.n_entities)] = np.nan
            cosines[np.repeat(is_outside, clips.n_samples)] = np.nan
        by_frame = ragged.compute_group_means(
            clips.frame_index_per_sample, cosines, len(clips.frames)
        )
        return Judgement.from_entity_scores(clips, {"intention": scores}, {"intention": by_frame})


@force_inline
def _compute_heading_cosine(
    clip: FloatArray, entity_count: int, doors: FloatArray, sample: int, goal: int, eps: float
) -> float:
    """Return the cosine between a sample's velocity and the direction to `goal` (Eq. 4).

    `clip` has shape (frames × entities, 2), and `goal` indexes the entities, then the doors. The
    result is NaN if a sample is missing, and infinite if the distance or speed is below `eps`.
    """
    goals, row, next_sample = doors, goal - entity_count, sample + entity_count
    if goal < entity_count:
        goals, row = clip, sample - sample % entity_count + goal
    x, y = goals[row, 0] - clip[sample, 0], goals[row, 1] - clip[sample, 1]
    vx, vy = clip[next_sample, 0] - clip[sample, 0], clip[next_sample, 1] - clip[sample, 1]
    distance, speed = math.sqrt(x * x + y * y), math.sqrt(vx * vx + vy * vy)
    if distance < eps or speed < eps:
        return math.inf + distance + speed  # the sum propagates NaN
    return float(x * vx + y * vy) / (distance * speed)


@kernel
def _score_entities(
    positions: FloatArray,
    frame_counts: IndexArray,
    entity_counts: IndexArray,
    doors: FloatArray,
    epsilons: FloatArray,
    totals: FloatArray,
    scores: FloatArray,
    cosines: FloatArray,
) -> None:
    """Write each entity's index (Eq. 5) to `scores`, and each sample's cosine to `cosines`.

    `epsilons` has one item for each clip. `totals` is scratch space of shape (goals, 3).
    """
    sample_offset = entity_offset = 0
    for clip_index, entity_count in enumerate(entity_counts):
        clip = positions[sample_offset : sample_offset + frame_counts[clip_index] * entity_count]
        goal_count, last_frame_start = entity_count + len(doors), len(clip) - entity_count
        eps = epsilons[clip_index]
        for entity in range(entity_count):
            totals[:goal_count].fill(0.0)
            step_count = 0
            for sample in range(entity, last_frame_start, entity_count):
                if math.isnan(clip[sample, 0] + clip[sample + entity_count, 0]):
                    continue
                step_count += 1
                for goal in range(goal_count):
                    cosine = _compute_heading_cosine(clip, entity_count, doors, sample, goal, eps)
                    if math.isfinite(cosine):
                        totals[goal, _COSINE_SUM] += cosine
                        totals[goal, _COSINE_COUNT] += 1
                    totals[goal, _VISIBLE_COUNT] += not math.isnan(cosine)
            best, best_mean = -1, -math.inf
            for goal in range(goal_count):
                if goal != entity and totals[goal, _VISIBLE_COUNT]:
                    mean = totals[goal, _COSINE_SUM] / max(totals[goal, _COSINE_COUNT], 1)
                    mean *= min(2 * totals[goal, _VISIBLE_COUNT] / step_count, 1.0)
                    if mean > best_mean:
                        best, best_mean = goal, mean
            scores[entity_offset + entity] = min(max(best_mean, 0.0), 1.0) if best >= 0 else np.nan
            for sample in range(entity, last_frame_start if best >= 0 else 0, entity_count):
                cosine = _compute_heading_cosine(clip, entity_count, doors, sample, best, eps)
                cosines[sample_offset + sample] = cosine if math.isfinite(cosine) else np.nan
        sample_offset, entity_offset = sample_offset + len(clip), entity_offset + entity_count
