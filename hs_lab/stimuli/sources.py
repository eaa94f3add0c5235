"""Sources of a condition's candidate clips, at their original frame rate."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hs_envs import Clips, InputError, Scenario, record
from hs_envs.clips.io.loading import read_clip_files
from hs_envs.clips.resampling import STEP_TOLERANCE
from hs_envs.clips.scaling import divide_lengths
from hs_envs.common.config import normalize_keys
from hs_envs.common.errors import add_error_context, make_unknown_name_error
from hs_envs.common.validation import as_tuple
from hs_envs.policies.pool import load_agent_pools
from hs_envs.policies.protocols import get_policy_name
from hs_envs.scenarios.scenario import FPS
from hs_envs.simulation.paper_protocol import scale_start_speeds
from hs_lab.stimuli.condition import Condition
from hs_lab.stimuli.hashing import hash_values
from hs_lab.video.rendering import find_blank_clips
from hs_lab.video.transforms import as_dots, mirror, reverse, slice_frames, swap

DEFAULT_COUNT = 20
_SAMPLES_PER_BATCH = 2**17
_MIN_ATTEMPTED_SAMPLES = 2**23  # the acceptance rate is tested only after this many samples
_MAX_ATTEMPTS_PER_CLIP = 500
_BATCHES_PER_SHARD = 2**20  # the stride between the batch indices of different shards


class _Batch(NamedTuple):
    clips: Clips  # the accepted ones
    attempt_count: int
    max_duration: float  # of all attempts, in seconds


class ClipSource(ABC):
    """A deterministic sequence of batches of clips, from which short clips are rejected.

    Attributes:
        condition: The condition that the clips belong to.
        episode_seed: Equal for conditions that differ only in how they process the same episodes.
        count: The number of clips that the condition requires.
        is_finite: Whether there is only one batch, as for files, or an unlimited number.
    """

    episode_seed: int
    count: int
    is_finite = False

    def __init__(self, condition: Condition) -> None:
        self.condition = condition
        self._cache: list[_Batch] = []

    def take_clips(self, n: int) -> Clips:
        """Return the first `n` clips, or all if there are fewer. The batches are cached.

        Raises:
            InputError: If fewer than `count` clips are accepted.
        """
        with add_error_context(f"Condition {self.condition.name}"):
            return self._collect_clips(self._cache, 0, n, self.count)

    def take_shard(self, shard_index: int, n: int, rank: int, rank_count: int) -> Clips:
        """Return up to `n` clips that no other shard or rank has.

        `rank` distinguishes the `rank_count` sources that have the same `episode_seed`.
        """
        if self.is_finite:
            return self._collect_clips([], 0, n * rank_count, rank_count)[rank::rank_count]
        return self._collect_clips([], (shard_index * rank_count + rank) * _BATCHES_PER_SHARD, n, n)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": []}

    @abstractmethod
    def _load_raw_clips(self, batch_index: int) -> Clips: ...

    @abstractmethod
    def _is_exhausted(self, accepted_count: int, attempt_count: int) -> bool: ...

    def _collect_clips(
        self, batches: list[_Batch], first_index: int, n: int, minimum: int
    ) -> Clips:
        accepted = sum(len(batch.clips) for batch in batches)
        attempts = sum(batch.attempt_count for batch in batches)
        while accepted < n and not self._is_exhausted(accepted, attempts):
            batches.append(batch := self._create_batch(first_index + len(batches)))
            accepted, attempts = accepted + len(batch.clips), attempts + batch.attempt_count
        if accepted < minimum:
            seconds = (self.condition.seconds or [0])[0]
            criterion = f"last {seconds:g} s" if seconds else "are usable"
            raise InputError(
                f"{minimum:,} clips are required, but {accepted:,} of {attempts:,} candidates"
                f" {criterion}, and the longest lasts {max(b.max_duration for b in batches):.3g} s."
            )
        return Clips.concat(batch.clips for batch in batches)[:n]

    def _create_batch(self, index: int) -> _Batch:
        condition, raw = self.condition, self._load_raw_clips(index)
        clips = self._limit_durations(raw.resample(raw.fps))
        if condition.look == "dots":
            clips = replace(clips, room=None)
        if condition.control == "swapped" and (len(clips) > 1 or len(raw) < 2):
            clips = self._limit_durations(swap(clips, self.episode_seed + index))
        elif condition.control == "swapped":
            clips = clips[:0]
        return _Batch(clips, len(raw), raw.elapsed_times.max())

    def _limit_durations(self, clips: Clips) -> Clips:
        """Keep the frames that `present_clips` needs, of the clips that are long enough."""
        fps = self.condition.fps or clips.fps
        if self.condition.seconds is None:
            durations = clips.elapsed_times[clips.frame_offsets + clips.n_frames - 1]
            return clips[durations * fps > 1 - STEP_TOLERANCE]
        # A video of n frames lasts n / fps, but its first and last frames are (n − 1) / fps apart.
        minimum, maximum = (count_frames(s, clips.fps) for s in self.condition.seconds)
        last_time = (count_frames(self.condition.seconds[1], fps) - 1) / fps
        maximum = max(maximum, math.ceil(last_time * clips.fps - STEP_TOLERANCE) + 1)
        return slice_frames(clips[clips.n_frames >= min(minimum + 1, maximum)], maximum)


def count_frames(seconds: float, fps: float) -> int:
    """Return the number of frames in a video that lasts `seconds`, which is at least 2."""
    return max(round(seconds * fps), 2)


def present_clips(clips: Clips, condition: Condition, resample: bool = True) -> Clips:
    """Apply a condition's duration, control and look to the clips of its source.

    Args:
        clips: From a `ClipSource`, which has already swapped any partners.
        condition: The source's condition.
        resample: Whether to convert to the videos' frame rate first.
    """
    if resample and condition.fps:
        clips = clips.resample(condition.fps)
    if condition.seconds is not None:
        clips = slice_frames(clips, count_frames(condition.seconds[1], clips.fps))
    if condition.control in ("reversed", "mirrored"):
        clips = reverse(clips) if condition.control == "reversed" else mirror(clips)
    return as_dots(clips) if condition.look == "dots" else clips


class RolloutSource(ClipSource):
    """Records episodes of a condition's scenario.

    Args:
        condition: A condition with the key `scenario`.
        seed: The seed of the design.
        scenario: Replaces the condition's scenario, without changing `episode_seed`.
    """

    def __init__(self, condition: Condition, seed: int, scenario: Scenario | None = None) -> None:
        super().__init__(condition)
        self._seed, self.count = seed, condition.count or DEFAULT_COUNT
        base = condition.build_scenario()
        self._pools = load_agent_pools(base, condition.policies)
        names = {agent: list(map(get_policy_name, p.members)) for agent, p in self._pools.items()}
        overrides = condition.changes, condition.entities
        self.episode_seed = hash_values(seed, base.name, names, *overrides)
        self.scenario = scenario or base
        if condition.seconds is not None:
            max_ticks = math.ceil(condition.seconds[1] * FPS - 1e-9)
            self.scenario = replace(self.scenario, max_ticks=max_ticks)
        self._samples_per_clip = (self.scenario.max_ticks + 1) * len(base.entities)

    @property
    def has_scalable_speeds(self) -> bool:
        """Whether the scenario has no agent, and the condition sets no `start_speed`."""
        tables = map(normalize_keys, self.condition.entities.values())
        return not self.scenario.agents and not any("start_speed" in table for table in tables)

    def scale_start_speeds(self, factor: float) -> RolloutSource:
        """Return a source of the same episodes, with start speeds multiplied by `factor`."""
        return RolloutSource(self.condition, self._seed, scale_start_speeds(self.scenario, factor))

    def _load_raw_clips(self, batch_index: int) -> Clips:
        n = max(_SAMPLES_PER_BATCH // self._samples_per_clip, 64)
        first = batch_index * n
        return record(self.scenario, n, self.episode_seed, policies=self._pools, first_world=first)

    def _is_exhausted(self, accepted_count: int, attempt_count: int) -> bool:
        is_rate_reliable = attempt_count * self._samples_per_clip >= _MIN_ATTEMPTED_SAMPLES
        return is_rate_reliable and attempt_count > _MAX_ATTEMPTS_PER_CLIP * accepted_count


class FileSource(ClipSource):
    """Reads a condition's files as one batch, in a random order that depends on `seed`."""

    is_finite = True

    def __init__(self, condition: Condition, seed: int) -> None:
        super().__init__(condition)
        clips = read_clip_files(as_tuple(condition.clips), **condition.reader)
        for fact, values in condition.where.items():
            if fact not in clips.facts:
                raise make_unknown_name_error("fact", fact, clips.facts.columns)
            clips = clips[clips.facts[fact].isin(as_tuple(values)).to_numpy()]
        if not len(clips):
            raise InputError(f"No clip in {condition.clips} satisfies where = {condition.where}.")
        is_blank, coverage = find_blank_clips(clips, condition.look)
        coverage.check_not_empty()
        coverage.log_missing(f"Excluded from the condition {condition.name}: ")
        clips = clips[~is_blank]
        if condition.magnify != 1 or condition.y_down:
            if clips.room and condition.look == "room":
                raise InputError('magnify and y_down do not transform a room; use look = "dots".')
            signs = np.array([1, -1 if condition.y_down else 1])
            clips = divide_lengths(clips, signs / condition.magnify)
        self.episode_seed = hash_values(seed, clips.names.tolist())
        self.count = condition.count or len(clips)
        self._clips = clips[np.random.default_rng(self.episode_seed).permutation(len(clips))]

    def _load_raw_clips(self, batch_index: int) -> Clips:
        return self._clips

    def _is_exhausted(self, accepted_count: int, attempt_count: int) -> bool:
        return attempt_count > 0
