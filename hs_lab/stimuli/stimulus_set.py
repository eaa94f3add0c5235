"""A stimulus set: selected clips with their names, sets, colours and scores."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import groupby, islice
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from hs_envs import Clips
from hs_envs.common.csv_io import encode_csv
from hs_envs.common.ragged import compute_local_indices
from hs_envs.common.typing import IndexArray, PathLike
from hs_envs.rendering.style import PALETTE
from hs_lab.output.directory import stage_directory
from hs_lab.stimuli.condition import Condition
from hs_lab.stimuli.design import Design
from hs_lab.stimuli.matching import compute_motion_measures
from hs_lab.stimuli.scoring import score_groups
from hs_lab.stimuli.sources import present_clips
from hs_lab.stimuli.stored import FORMAT_VERSION, MANIFEST_FILE
from hs_lab.stimuli.videos import write_videos
from hs_lab.video.rendering import get_entity_shapes


class ClipGroup(NamedTuple):
    """Clips of one condition. Groups with the same `episode_seed` may show the same episodes."""

    condition: Condition
    clips: Clips
    episode_seed: int


@dataclass(frozen=True)
class StimulusSet:
    """Clips and their tables, which share one random order. The clip names follow that order.

    Attributes:
        design: The design that the set was generated from.
        groups: The clips, grouped by condition.
        clips: The motion exactly as the videos show it. It has a room only if all clips share one.
        manifest: For each clip, its `file`, `set`, `condition`, factors, facts and scores.
        entities: For each entity, its `colour`, `shape` and scores.
        frames: For each frame, its `time` in seconds and scores.
    """

    design: Design
    groups: Sequence[ClipGroup]
    clips: Clips
    manifest: pd.DataFrame
    entities: pd.DataFrame
    frames: pd.DataFrame

    @classmethod
    def from_groups(cls, groups: Sequence[ClipGroup], design: Design) -> Self:
        """Name, counterbalance and score selected clips.

        Args:
            groups: The clips, as their sources give them. Groups with the same condition name
                must be adjacent.
            design: Provides the seed, the number of sets and the observers.

        Returns:
            The stimulus set.
        """
        rng = np.random.default_rng(design.seed)
        numbers = rng.permutation(sum(len(group.clips) for group in groups)) + 1
        names = (f"clip-{number:0{max(len(str(len(numbers))), 4)}}" for number in numbers)
        counterbalancer, labelled = _Counterbalancer(design.sets), []
        for _, adjacent in groupby(groups, lambda group: group.condition.name):
            # A search samples one condition from several sources.
            parts = [g._replace(clips=present_clips(g.clips, g.condition)) for g in adjacent]
            sets = counterbalancer.assign_sets(parts)
            # Within each set, every colour is assigned to every entity equally often.
            rotations = np.lexsort((rng.random(len(sets)), sets)).argsort() + rng.integers(2**16)
            assignments = zip(sets, rotations, names, strict=False)
            labelled += [part._replace(clips=_label_clips(part, assignments)) for part in parts]
        clips = concat_conditions([group.clips for group in labelled])[np.argsort(numbers)]
        scored = [(a.condition, a.clips, b.clips) for a, b in zip(groups, labelled, strict=True)]
        return cls(design, labelled, clips, *score_groups(scored, design.observers))

    @property
    def conditions(self) -> list[str]:
        """The names of the conditions, in the order of the design."""
        return list(dict.fromkeys(group.condition.name for group in self.groups))

    def summarize(self, *scores: str) -> pd.DataFrame:
        """Compute the means of each condition.

        Args:
            *scores: Further columns of the manifest to average.

        Returns:
            For each condition, its number of clips, and its mean duration, motion and `scores`.
        """
        motion = (f"kinematics.{name}" for name in ("speed", "distance", *self.design.match))
        names = [c for c in dict.fromkeys(["duration", *motion, *scores]) if c in self.manifest]
        grouped = self.manifest.groupby("condition")
        table = pd.concat([grouped.size().rename("clips"), grouped[names].mean().round(3)], axis=1)
        return table.loc[self.conditions].reset_index()

    def save(
        self,
        directory: PathLike,
        overwrite: bool = False,
        progress_callback: Callable[[float], object] = lambda fraction: None,
    ) -> None:
        """Render the videos, and write them with the tables.

        Args:
            directory: The output directory.
            overwrite: Whether to accept a non-empty directory, and replace an earlier set in it.
            progress_callback: Called with the fraction of videos that are finished.
        """
        metadata = {
            "format_version": FORMAT_VERSION,
            "release": version("heider-simmel"),
            "seed": self.design.seed,
            "conditions": self.conditions,
            "factors": list(dict.fromkeys(key for g in self.groups for key in g.condition.levels)),
        }
        with stage_directory(directory, MANIFEST_FILE, overwrite, "stimuli") as staging:
            write_videos([(g.condition, g.clips) for g in self.groups], staging, progress_callback)
            self.clips.save(staging / "clips.parquet")
            self.frames.to_parquet(staging / "frames.parquet", index=False)
            (staging / "entities.csv").write_bytes(encode_csv(self.entities))
            (staging / MANIFEST_FILE).write_bytes(encode_csv(self.manifest))
            (staging / "set.json").write_text(json.dumps(metadata, indent=2), encoding="utf-8")


def concat_conditions(parts: Sequence[Clips]) -> Clips:
    """Concatenate clips that may differ in room and frame rate. Each keeps its own times."""
    room = parts[0].room if len({part.room for part in parts}) == 1 else None
    fps = max(part.fps for part in parts)
    return Clips.concat(replace(part, room=room, fps=fps) for part in parts)


class _Counterbalancer:
    """Assigns clips to sets in serpentine order of speed, so that the sets have similar speeds.

    Conditions with the same episodes form a Latin square: the next level gets the next set.
    """

    def __init__(self, set_count: int) -> None:
        self._set_count, self._levels = set_count, dict[str, list[Any]]()
        self._sets: dict[frozenset[tuple[int, str]], dict[tuple[int, str], int]] = {}

    def assign_sets(self, parts: Sequence[ClipGroup]) -> IndexArray:
        """Return the set number, from 1, of each clip of one condition."""
        episodes = [(part.episode_seed, name) for part in parts for name in part.clips.names]
        if (key := frozenset(episodes)) not in self._sets:
            speeds = np.concat([compute_motion_measures(p.clips, ["speed"])[:, 0] for p in parts])
            blocks, offsets = np.divmod(speeds.argsort(kind="stable").argsort(), self._set_count)
            sets = np.where(blocks % 2, self._set_count - 1 - offsets, offsets)
            self._sets[key] = dict(zip(episodes, sets.tolist(), strict=True))
        shift = 0
        for factor, level in parts[0].condition.levels.items():
            if level not in (levels := self._levels.setdefault(factor, [])):
                levels.append(level)
            shift += levels.index(level)
        return np.array([(self._sets[key][e] + shift) % self._set_count + 1 for e in episodes])


def _label_clips(group: ClipGroup, assignments: Iterator[tuple[int, int, str]]) -> Clips:
    """Add the manifest's facts, consuming one (set, colour rotation, name) for each clip."""
    condition, clips, _ = group
    sets, rotations, names = zip(*islice(assignments, len(clips)), strict=True)
    colours, shapes = [], []
    for index, n in enumerate(clips.n_entities.tolist()):
        shift = rotations[index] * condition.shuffle_colours
        colours.append(",".join(np.resize(np.roll(condition.colours or [*PALETTE][:n], shift), n)))
        shapes.append(",".join(np.resize(condition.shapes or get_entity_shapes(clips, index), n)))
    facts = pd.DataFrame(
        {
            "clip": names,
            "file": [f"videos/{name}.mp4" for name in names],
            "set": sets,
            "condition": condition.name,
            **condition.levels,
            "source": clips.names,
            "frames": clips.n_frames,
            "duration": clips.n_frames / clips.fps,
            "colours": colours,
            "shapes": shapes,
        }
    )
    other_facts = clips.facts.drop(columns=facts.columns, errors="ignore")
    facts = facts.join(other_facts.rename(columns=lambda name: name.replace(".", "_")))
    frames = compute_local_indices(clips.n_frames)
    return replace(clips, facts=facts, frames=frames, times=clips.elapsed_times)
