"""Pairs of entities that are visible together, and negative examples with swapped partners."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from hs_envs.clips.base import NO_ROLLOUT_ARRAYS, deduplicate_names, validate_sample_count
from hs_envs.clips.dataset import Clips
from hs_envs.clips.resampling import resample_clips
from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.typing import FloatArray, IndexArray
from hs_envs.common.validation import validate_int
from hs_observers.base import check_clips, enumerate_pairs
from hs_observers.coverage import MAX_GAP


class PairIntervals(NamedTuple):
    """Runs of consecutive frames in which two entities are both visible, sorted by entity.

    Attributes:
        clip: Shape (intervals,). The index of the clip.
        first: Shape (intervals,). The lower of the two indices in `Clips.entities`.
        second: Shape (intervals,). The higher of the two.
        starts: Shape (intervals,). The index in `Clips.frames` of the first frame.
        lengths: Shape (intervals,). The number of frames.
    """

    clip: IndexArray
    first: IndexArray
    second: IndexArray
    starts: IndexArray
    lengths: IndexArray

    @classmethod
    def from_clips(cls, clips: Clips, min_frame_count: int = 1) -> Self:
        """Find the intervals of `min_frame_count` frames or more.

        The cost grows with the number of pairs that overlap in time, not with all possible pairs.
        """
        entities, starts, ends = _find_visible_runs(clips)
        overlap_ends = np.searchsorted(starts, ends)
        validate_sample_count((overlap_ends - np.arange(len(starts)) - 1).sum())
        earlier, later = enumerate_pairs(overlap_ends)
        first, second = np.sort([entities[earlier], entities[later]], axis=0)
        lengths = np.minimum(ends[earlier], ends[later]) - starts[later]
        order = np.lexsort((starts[later], second, first))
        order = order[lengths[order] >= min_frame_count]
        clip_indices = ragged.compute_segment_ids(clips.n_entities)[first]
        return cls(clip_indices, first, second, starts[later], lengths).take(order)

    def take(self, indices: slice | IndexArray) -> Self:
        """Return the intervals at `indices`."""
        return type(self)(*(column[indices] for column in self))

    @property
    def frames(self) -> IndexArray:
        """The indices in `Clips.frames` of the frames of all intervals, concatenated."""
        return ragged.concatenate_ranges(self.starts, self.lengths)

    def get_tracks(self, clips: Clips) -> FloatArray:
        """Return both entities' positions, with shape (frames of all intervals, 2 entities, 2)."""
        return clips.positions[self.get_sample_indices(clips)]

    def get_sample_indices(self, clips: Clips) -> IndexArray:
        """Return indices into `clips.positions`, of shape (frames of all intervals, 2 entities)."""
        validate_sample_count(2 * self.lengths.sum())
        clip, interval = self.clip, ragged.compute_segment_ids(self.lengths)
        local_frames = self.frames - clips.frame_offsets[clip][interval]
        strides = clips.n_entities[clip][interval]
        rows = clips.sample_offsets[clip][interval] + local_frames * strides
        columns = np.column_stack([self.first, self.second]) - clips.entity_offsets[clip][:, None]
        return np.asarray(rows[:, None] + columns[interval])


def _find_visible_runs(clips: Clips) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Return the entity, start frame and end frame (exclusive) of each run, sorted by start."""
    is_visible = ~np.isnan(clips.positions[:, 0])
    is_first, is_last = is_visible.copy(), is_visible.copy()
    earlier, later = clips.get_sample_pairs()
    is_first[later] &= ~is_visible[earlier]
    is_last[earlier] &= ~is_visible[later]
    entities, frames = clips.entity_index_per_sample, clips.frame_index_per_sample
    ends = np.empty_like(frames[is_first])
    first_order, last_order = (np.argsort(entities[m], stable=True) for m in (is_first, is_last))
    ends[first_order] = frames[is_last][last_order] + 1
    return entities[is_first], frames[is_first], ends


def pairs_of(clips: Clips, min_frame_count: int = 2) -> Clips:
    """Split clips into one clip for each interval in which two entities are both visible.

    Args:
        clips: Clips with any number of entities.
        min_frame_count: The length of the shortest interval to keep.

    Returns:
        Clips of two entities. Each has the scale, room and facts of its source clip, that clip's
        name as `source`, and the entities' names as `entity` and `partner`.
    """
    intervals = PairIntervals.from_clips(clips, min_frame_count)
    first, second = clips.entities[intervals.first], clips.entities[intervals.second]
    facts = clips.facts.iloc[intervals.clip].reset_index(drop=True)
    names = [f"{c}:{a}+{b}" for c, a, b in zip(facts["clip"], first, second, strict=True)]
    facts = facts.assign(source=facts["clip"], entity=first, partner=second)
    entities = np.column_stack([intervals.first, intervals.second]).ravel()
    samples = intervals.get_sample_indices(clips).ravel()
    return replace(
        clips,
        facts=facts.assign(clip=list(deduplicate_names(names))),
        n_frames=intervals.lengths,
        n_entities=np.full(len(names), 2),
        entities=clips.entities[entities],
        frames=clips.frames[intervals.frames],
        times=clips.times[intervals.frames],
        positions=clips.positions[samples],
        scales=clips.scales[intervals.clip],
        rooms=clips.rooms[intervals.clip],
        radii=None if clips.radii is None else clips.radii[entities],
        headings=None if clips.headings is None else clips.headings[samples],
        **NO_ROLLOUT_ARRAYS,
    )


def swap_tracks(
    tracks: FloatArray, lengths: IndexArray, rng: np.random.Generator
) -> tuple[FloatArray, IndexArray, IndexArray]:
    """Replace each pair's second track with another pair's, translated to the same start.

    Args:
        tracks: Shape (frames of all pairs, 2 entities, 2).
        lengths: Shape (pairs,). The frame count of each pair.
        rng: Selects each pair's donor, which is the pair that supplies the track.

    Returns:
        The new tracks, each truncated to the shorter of the pair and its donor, their lengths,
        and the donors' indices.
    """
    pair_count = len(lengths)
    donors = (np.arange(pair_count) + rng.integers(1, pair_count, pair_count)) % pair_count
    offsets, new_lengths = ragged.compute_offsets(lengths), np.minimum(lengths, lengths[donors])
    swapped = tracks[ragged.concatenate_ranges(offsets, new_lengths)]
    shift = np.repeat(tracks[offsets, 1] - tracks[offsets[donors], 1], new_lengths, axis=0)
    swapped[:, 1] = tracks[ragged.concatenate_ranges(offsets[donors], new_lengths), 1] + shift
    return swapped, new_lengths, donors


def swap_partners(clips: Clips, copies: int = 1, seed: int = 0) -> Clips:
    """Create non-interactive clips by swapping partners, as in Shu et al. (2018).

    Each clip keeps its first entity. Its second entity gets the trajectory and radius of another
    clip's second entity, translated to its own start position. A new clip begins at the first frame
    in which both entities are visible.

    Args:
        clips: Two or more clips of two entities each.
        copies: The number of new clips for each clip.
        seed: Seeds the choice of partners.

    Returns:
        The new clips. Their facts name the first entity's clip as `source` and the second
        entity's as `donor`, and `interacting` is false.
    """
    check_clips(clips)
    if (clips.n_entities != 2).any() or len(clips) < 2:
        raise InputError(
            f"clips must hold two or more clips of two entities, got {len(clips)} with entity"
            f" counts {np.unique(clips.n_entities).tolist()}; pairs_of splits larger groups."
        )
    resampled = resample_clips(clips, clips.fps, max_bridged_gap=MAX_GAP)
    intervals = PairIntervals.from_clips(resampled)
    usable, first_intervals = np.unique(intervals.clip, return_index=True)
    if len(usable) < 2:
        expected = "two or more clips in which both entities are visible at once"
        raise InputError(f"clips must hold {expected}, got {len(usable)}.")
    starts = intervals.starts[first_intervals]
    lengths = (resampled.frame_offsets + resampled.n_frames)[usable] - starts
    tracks = resampled.positions.reshape(-1, 2, 2)[ragged.concatenate_ranges(starts, lengths)]
    rng = np.random.default_rng(validate_int("seed", seed, 0))
    sources, parts = resampled[usable], []
    for _ in range(validate_int("copies", copies, 1, 1000)):
        swapped, new_lengths, donors = swap_tracks(tracks, lengths, rng)
        names, frames = sources.facts["clip"], ragged.compute_local_indices(new_lengths)
        facts = sources.facts.assign(
            clip=names + "-swapped", source=names, donor=sources.names[donors], interacting=False
        )
        arrays: dict[str, Any] = {"frames": frames, "times": frames / sources.fps}
        arrays |= {"n_frames": new_lengths, "positions": swapped.reshape(-1, 2)}
        if sources.radii is not None:
            arrays["radii"] = np.column_stack(
                [sources.radii[::2], sources.radii[1::2][donors]]
            ).ravel()
        if resampled.headings is not None:
            own, donated = (
                ragged.concatenate_ranges(s, new_lengths) for s in (starts, starts[donors])
            )
            arrays["headings"] = resampled.headings[
                np.column_stack([2 * own, 2 * donated + 1]).ravel()
            ]
        parts.append(replace(sources, facts=facts, **arrays, **NO_ROLLOUT_ARRAYS))
    return Clips.concat(parts)


def compute_mean_distances(pairs: Clips) -> FloatArray:
    """Return the mean distance between the two entities of each clip, with shape (clips,)."""
    distances = np.linalg.norm(pairs.positions[::2] - pairs.positions[1::2], axis=1)
    return ragged.compute_group_means(pairs.clip_index_per_frame, distances, len(pairs))
