"""Transforms of clips: slicing, the control conditions, and the dot display of Shu et al. 2018."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from hs_envs import Clips, InputError, Room
from hs_envs.clips.base import NO_ROLLOUT_ARRAYS
from hs_envs.common.ragged import compute_group_means, compute_local_indices, concatenate_ranges
from hs_envs.common.typing import IndexArray
from hs_observers.pairing import swap_partners

_SMOOTHING_RADIUS = 2  # frames on each side, for the paper's window of five


def slice_frames(
    clips: Clips,
    max_frames: IndexArray | int,
    start: IndexArray | int = 0,
    clip_indices: IndexArray | None = None,
) -> Clips:
    """Return up to `max_frames` frames of each clip, from its frame index `start`.

    `clip_indices` selects the clips, and may repeat one. The results are then named 0, 1, ...
    """
    indices = np.arange(len(clips)) if clip_indices is None else clip_indices
    n_frames = np.minimum(clips.n_frames[indices] - start, max_frames)
    sliced = clips.take_frames(indices, start, n_frames)
    if clip_indices is None:
        return sliced
    return replace(sliced, facts=sliced.facts.assign(clip=sliced.facts.index.astype(str)))


def reverse(clips: Clips) -> Clips:
    """Reverse each clip in time.

    Args:
        clips: Any clips.

    Returns:
        The reversed clips, with times from 0 and without actions, rewards, velocities or events.
    """
    clip = clips.clip_index_per_frame
    n_entities = clips.n_entities[clip]
    frame = clips.n_frames[clip] - 1 - compute_local_indices(clips.n_frames)
    samples = concatenate_ranges(clips.sample_offsets[clip] + frame * n_entities, n_entities)
    end_times = clips.times[clips.frame_offsets + clips.n_frames - 1]
    times = end_times[clip] - clips.times[clips.frame_offsets[clip] + frame]
    positions = clips.positions[samples]
    headings = None if clips.headings is None else clips.headings[samples]
    return replace(clips, positions=positions, headings=headings, times=times, **NO_ROLLOUT_ARRAYS)


def mirror(clips: Clips) -> Clips:
    """Reflect the clips and their rooms about the line x = 0.

    Args:
        clips: Any clips.

    Returns:
        The mirrored clips, without actions, rewards, velocities or events.
    """
    room_indices, rooms = clips.factorize_rooms()
    return replace(
        clips,
        positions=clips.positions * (-1, 1),
        headings=None if clips.headings is None else np.pi - clips.headings,
        rooms=np.array([room and _mirror_room(room) for room in rooms], object)[room_indices],
        **NO_ROLLOUT_ARRAYS,
    )


def _mirror_room(room: Room) -> Room:
    parts = (room.corners, room.doors, room.extra_walls)
    return Room(*((np.array(part) * (-1, 1) + 0.0).tolist() if part else () for part in parts))


def swap(clips: Clips, seed: int = 0) -> Clips:
    """Replace the trajectory of each clip's second entity with that of another clip.

    With no room, the new trajectory is translated to the start of the original, as in Shu et al.
    (2018). That would move it through walls, so in a room it is taken without translation from the
    clip whose start is nearest.

    Args:
        clips: Two or more clips, each with two entities.
        seed: The seed for choosing the other clip, if there is no room.

    Returns:
        Clips with the same names. The fact `donor` names the source of the new trajectory.
    """
    if len(clips) < 2 or (clips.n_entities != 2).any():
        received = f"{len(clips)} with {np.unique(clips.n_entities).tolist()} entities"
        raise InputError(f"swap requires two or more clips of two entities each, got {received}.")
    if not any(clips.rooms):
        swapped = swap_partners(clips, seed=seed)
        facts = swapped.facts.assign(clip=swapped.facts["source"]).drop(columns="source")
        return replace(swapped, facts=facts)
    if clips.room is None:
        raise InputError("swap requires clips that share one room, or that have none.")
    starts = np.nan_to_num(clips.positions[clips.sample_offsets + 1])
    nearest, second_nearest = np.transpose(KDTree(starts).query(starts, 2)[1])
    donors = np.where(nearest == np.arange(len(clips)), second_nearest, nearest)
    truncated = slice_frames(clips, clips.n_frames[donors])
    donor_frames = concatenate_ranges(clips.frame_offsets[donors], truncated.n_frames)
    arrays = {}
    for name, rows in ("positions", donor_frames), ("headings", donor_frames), ("radii", donors):
        if (values := getattr(truncated, name)) is not None:
            arrays[name] = values.copy()
            arrays[name][1::2] = getattr(clips, name)[1::2][rows]
    facts = clips.facts.assign(donor=clips.names[donors], interacting=False)
    return replace(truncated, facts=facts, **arrays, **NO_ROLLOUT_ARRAYS)


def as_dots(clips: Clips) -> Clips:
    """Convert clips to the dot display of Shu et al. (2018).

    Args:
        clips: Any clips.

    Returns:
        Clips with no room, smoothed by a moving average of five frames, and translated so that the
        entities' initial centroid is the origin. Near an end or a gap the window shrinks on both
        sides, which preserves motion at constant velocity.
    """
    sums, counts = clips.positions.copy(), np.ones((len(clips.positions), 1))
    for lag in range(1, _SMOOTHING_RADIUS + 1):
        earlier, later = clips.get_sample_pairs(lag)
        before, after = np.full((2, *sums.shape), np.nan)
        before[later], after[earlier] = clips.positions[earlier], clips.positions[later]
        sums += np.nan_to_num(pair_sums := before + after)
        counts += 2 * ~np.isnan(pair_sums[:, :1])
    smoothed, frame, frame_count = sums / counts, clips.frame_index_per_sample, len(clips.frames)
    centroids = np.column_stack([compute_group_means(frame, v, frame_count) for v in smoothed.T])
    # The reference is the first of the frames with the most visible entities.
    visible_counts = np.bincount(frame, ~np.isnan(smoothed[:, 0]), frame_count)
    references = np.lexsort((-visible_counts, clips.clip_index_per_frame))[clips.frame_offsets]
    origins = np.repeat(centroids[references], clips.n_samples, axis=0)
    return replace(clips, positions=smoothed - origins, room=None, **NO_ROLLOUT_ARRAYS)
