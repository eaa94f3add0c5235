"""Low-level motion features, which serve as a baseline and as control variables."""

import math

import numpy as np

from hs_envs.clips.dataset import Clips
from hs_envs.common.jit import kernel
from hs_envs.common.ragged import compute_group_means
from hs_envs.common.typing import FloatArray, IndexArray
from hs_observers.base import Judgement, Observer
from hs_observers.coverage import find_clips_outside_room

_CONTACT_MARGIN = 1.05  # times the sum of two radii
_DEFAULT_CONTACT_DISTANCE = 0.25  # a fraction of a clip's scale, for entities of unknown size


class Kinematics(Observer):
    """Computes mean `speed`, `acceleration` and `jerk`, in the clips' length unit and seconds.

    `distance` is the mean distance to the nearest other entity. `contact` is the fraction of time
    for which another entity is within 1.05 times the sum of their radii. An unknown radius is 1 in
    a room. Without a room, two such entities are in contact within a quarter of their clip's scale.
    """

    needs_common_room = False

    def judge(self, clips: Clips) -> Judgement:
        """Compute the features.

        Args:
            clips: Clips with any number of entities.

        Returns:
            The five columns for clips, entities and frames.
        """
        frames, entities = clips.frame_index_per_sample, clips.entity_index_per_sample
        earlier, later = clips.get_sample_pairs()
        values, times = clips.positions, clips.times[frames]
        # Means are weighted by duration, so that they do not depend on the sampling density.
        durations = np.full(len(frames), 1 / clips.fps)
        steps = times[later] - times[earlier]
        is_step = ~np.isnan(values[earlier, 0] + values[later, 0])
        # A sample with no visible predecessor takes the next step, as `fps` may be other clips'.
        durations[later] = steps
        durations[earlier] = steps
        durations[later[is_step]] = steps[is_step]
        by_entity, by_frame = {}, {}

        def add_column(name: str, column: FloatArray, weights: FloatArray) -> None:
            by_entity[name] = compute_group_means(entities, column, len(clips.entities), weights)
            by_frame[name] = compute_group_means(frames, column, len(clips.frames))

        for name in "speed", "acceleration", "jerk":  # each is the derivative of the previous one
            intervals, differences = times[later] - times[earlier], values[later] - values[earlier]
            midpoints, weights = times[later] - intervals / 2, np.zeros_like(times)
            values, times = np.full_like(values, np.nan), np.full_like(times, np.nan)
            values[later] = differences / np.where(intervals > 0, intervals, np.nan)[:, None]
            times[later], weights[later] = midpoints, intervals
            add_column(name, np.hypot(*values.T), weights)
        distances, contacts = np.full((2, len(frames)), np.nan)
        entity_counts = np.repeat(clips.n_entities, clips.n_frames)
        scratch = np.empty(entity_counts.max(initial=0), np.int64)
        radii = _compute_contact_radii(clips)[entities]
        _compare_entities(clips.positions, radii, entity_counts, scratch, distances, contacts)
        add_column("distance", distances, durations)
        add_column("contact", contacts, durations)
        return Judgement.from_entity_scores(clips, by_entity, by_frame)


def _compute_contact_radii(clips: Clips) -> FloatArray:
    """Return each entity's part of the distance at which it is in contact with another."""
    radii = clips.resolve_radii()
    # A room defines the unit only for positions that are in it.
    is_outside = np.repeat(find_clips_outside_room(clips), clips.n_entities)
    radii = np.where(is_outside, np.nan if clips.radii is None else clips.radii, radii)
    defaults = np.repeat(_DEFAULT_CONTACT_DISTANCE / 2 * clips.scales, clips.n_entities)
    return np.where(np.isnan(radii), defaults, _CONTACT_MARGIN * radii)


@kernel
def _compare_entities(
    positions: FloatArray,
    radii: FloatArray,
    entity_counts: IndexArray,
    visible: IndexArray,
    distances: FloatArray,
    contacts: FloatArray,
) -> None:
    """Write each sample's distance to the nearest other entity, and 1 or 0 for contact with any.

    Both outputs start as NaN. `radii` has one item for each sample, and `entity_counts` one for
    each frame. `visible` is scratch space for one frame's samples.
    """
    offset = 0
    for entity_count in entity_counts:
        visible_count = 0
        for sample in range(offset, offset + entity_count):
            x, y = positions[sample, 0], positions[sample, 1]
            if not math.isnan(x):
                for other in visible[:visible_count]:
                    distance = math.hypot(x - positions[other, 0], y - positions[other, 1])
                    contact = 1.0 if distance <= radii[sample] + radii[other] else 0.0
                    for index in sample, other:
                        if not distances[index] <= distance:  # also true for NaN
                            distances[index] = distance
                        if not contacts[index] >= contact:
                            contacts[index] = contact
                visible[visible_count], visible_count = sample, visible_count + 1
        offset += entity_count
