"""Searches many candidate clips, in shards, for those that best satisfy an objective."""

import math
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from hs_envs import Clips, InputError, load_clips
from hs_envs.common.errors import add_error_context, make_unknown_name_error
from hs_envs.common.typing import FloatArray, IndexArray, PathLike
from hs_envs.common.validation import make_value_error, validate_int
from hs_lab.output.shards import run_shards
from hs_lab.stimuli import generation, scoring
from hs_lab.stimuli.design import Design, load_design
from hs_lab.stimuli.hashing import hash_values
from hs_lab.stimuli.matching import (
    compute_motion_measures,
    make_matching_error,
    select_matches,
    to_tolerance_units,
)
from hs_lab.stimuli.objectives import Objective, Span
from hs_lab.stimuli.sources import ClipSource, present_clips
from hs_lab.stimuli.stimulus_set import ClipGroup, StimulusSet, concat_conditions
from hs_observers.coverage import compute_table_coverage, suppress_coverage_logging

MAX_KEEP = 10_000
_CALIBRATION_CLIPS = 2000  # for estimating the means and standard deviations of the scores
_SAMPLES_PER_SHARD = 1_000_000
_RETAINED_FRACTION = 0.1  # of a shard, for each group
_MAX_CANDIDATES = 20_000  # from all shards, for each group


def search(
    design: Design | PathLike | Mapping[str, Any],
    objective: Objective,
    n: int = 100_000,
    keep: int = 40,
    *,
    directory: PathLike | None = None,
    jobs: int | None = None,
    progress_callback: Callable[[float], object] = lambda fraction: None,
) -> StimulusSet:
    """Score many candidate clips, and select the best for each group of an objective.

    Args:
        design: A `Design`, a TOML file, or a mapping with the keys of such a file. Candidates are
            sampled equally from its conditions, whose `count` is ignored.
        objective: A `Span`, `At` or `Split`.
        n: The number of candidates.
        keep: The number of clips in each group.
        directory: A directory for the shards, from which an interrupted search resumes. The
            default is a temporary directory.
        jobs: The number of workers. The default is the value in `joblib.parallel_config`.
        progress_callback: Called with the fraction of shards that are finished.

    Returns:
        A set whose conditions are the groups, matched on the measures in the design's `match`.
    """
    design = load_design(design)
    validate_int("n", n, validate_int("keep", keep, 1, MAX_KEEP))
    generation.validate_counts({"each group": keep}, design.sets)
    sources = generation.match_object_speeds(design, generation.create_sources(design))
    sample_size = math.ceil(min(n, _CALIBRATION_CLIPS) / len(sources))
    samples = [source.take_clips(sample_size) for source in sources]
    ranker = _Ranker(design, objective, keep, sources, samples)
    shards = _plan_shards(sources, samples, n)

    def write_shard(index: int, path: Path) -> None:
        source, shard_index, size = shards[index]
        peers = [other for other in sources if other.episode_seed == source.episode_seed]
        clips = source.take_shard(shard_index, size, peers.index(source), len(peers))
        scores = ranker.compute_scores(clips, source)
        rows = ranker.retain_rows(scores, max(keep, round(_RETAINED_FRACTION * size)))
        # Row 0 is always saved, because a file of clips can't be empty.
        retained = replace(clips, facts=clips.facts.assign(**scores))[np.union1d(rows, [0])]
        retained.save(path, overwrite=True)

    key = f"{hash_values(design, objective, n, keep, ranker.sample.round(4).to_csv()):x}"
    with nullcontext(directory) if directory else tempfile.TemporaryDirectory() as root:
        plan = {"search": key}
        paths = run_shards(write_shard, len(shards), Path(root, key), plan, jobs, progress_callback)
        candidates, groups = pd.DataFrame(), []
        for index, path in enumerate(paths):
            scores = load_clips(path).facts[ranker.sample.columns]
            scores = scores.assign(shard=index, row=scores.index)
            candidates = pd.concat([candidates, scores], ignore_index=True)
            if len(candidates) > 10 * _MAX_CANDIDATES:
                candidates = candidates.iloc[ranker.retain_rows(candidates, _MAX_CANDIDATES)]
        for name, selected in ranker.select_groups(candidates).items():
            shard_indices, rows = candidates[["shard", "row"]].to_numpy()[selected].T
            for index in np.unique(shard_indices):
                clips = load_clips(paths[index])[rows[shard_indices == index]]
                groups.append(_create_group(name, shards[index][0], clips, ranker))
    observers = (*design.observers, *ranker.observer_sources)
    return StimulusSet.from_groups(groups, replace(design, observers=observers))


class _Ranker:
    """Scores and ranks clips consistently in all shards, calibrated on a sample of each source.

    Attributes:
        observer_sources: The observers that the objective's scores refer to.
        sample: The scores of the calibration sample.
    """

    def __init__(
        self,
        design: Design,
        objective: Objective,
        keep: int,
        sources: Sequence[ClipSource],
        samples: Sequence[Clips],
    ) -> None:
        self._design, self._objective, self._keep = design, objective, keep
        self._measure_columns = [f"kinematics.{name}" for name in design.match]
        prefixes = [score.rpartition(".")[0] for score in objective.scores]
        if not prefixes or not all(prefixes):
            raise make_value_error("scores", "named observer.score", objective.scores)
        # A prefix refers to one of the design's observers, or else is an observer's name.
        by_prefix = {scoring.get_column_prefix(source): source for source in design.observers}
        self.observer_sources = [by_prefix.get(prefix, prefix) for prefix in prefixes]
        motion_sources = ["kinematics"] if design.match else []
        self._observers = scoring.load_observers(self.observer_sources + motion_sources)
        clips = concat_conditions(samples)
        tables = map(self.compute_scores, samples, sources, strict=True)
        self.sample = pd.concat(tables, ignore_index=True)
        for score in objective.scores:
            coverage = compute_table_coverage(self.sample[[score]].assign(clip=clips.names), clips)
            coverage.report_missing(f"{score}, in a sample: ")
        self._centre = self._find_motion_centre() if design.match else None

    def compute_scores(self, clips: Clips, source: ClipSource) -> pd.DataFrame:
        """Return the objective's scores and the matched measures, with one row for each clip."""
        original, clips = clips, scoring.prepare_for_scoring(clips, source.condition)
        with add_error_context(f"Condition {source.condition.name}"), suppress_coverage_logging():
            scores = {name: observer.observe(clips) for name, observer in self._observers.items()}
        table = scoring.append_scores(clips.facts[[]], scores, "clip").select_dtypes("number")
        for score in set(self._objective.scores) - set(table):
            raise make_unknown_name_error("score", score, table.columns)
        if source.condition.fps and self._design.match:  # matching is of what the videos show
            shown = present_clips(original, source.condition)
            table[self._measure_columns] = compute_motion_measures(shown, self._design.match)
        return table[list(dict.fromkeys([*self._objective.scores, *self._measure_columns]))]

    def retain_rows(self, scores: pd.DataFrame, n: int) -> IndexArray:
        """Return the sorted indices of the rows that are among the best `n` of any group."""
        return np.unique(np.concat(list(self._rank_rows(scores, n).values())))

    def select_groups(self, candidates: pd.DataFrame) -> dict[str, IndexArray]:
        """Return the indices of the `keep` final rows of each group, matched between groups."""
        measures, tolerance, keep = self._design.match, self._design.tolerance, self._keep
        groups = self._rank_rows(candidates, _MAX_CANDIDATES)
        for name, rows in groups.items():
            if len(rows) < keep:
                limits = self.sample[list(self._objective.scores)].agg(["min", "max"])
                ranges = ", ".join("{} from {:.3g} to {:.3g}".format(s, *limits[s]) for s in limits)
                matched = "" if self._centre is None else f" matched on {' and '.join(measures)}"
                raise InputError(
                    f"The group {name} needs {keep:,} clips{matched}, but {len(rows):,} qualify;"
                    f" a sample had {ranges}."
                )
        if len(groups) == 1 or not measures:
            return {name: rows[:keep] for name, rows in groups.items()}
        values, size = candidates[self._measure_columns].to_numpy(), keep
        while True:
            pools = {name: values[rows[:size]] for name, rows in groups.items()}
            if found := select_matches([*pools.values()], [keep] * len(pools), measures, tolerance):
                return {name: groups[name][rows] for name, rows in zip(groups, found, strict=True)}
            if size >= max(map(len, groups.values())):
                raise make_matching_error(pools, measures, tolerance)
            size = math.ceil(1.5 * size)

    def _find_motion_centre(self) -> FloatArray | None:
        """Return the mode of the matched measures, or None if the objective has several groups.

        A single group has no other to be matched with, so its clips must be near this mode.
        """
        n = _CALIBRATION_CLIPS // 10
        rows, *other_groups = self._objective.rank(self.sample, self.sample, n).values()
        if other_groups:
            return None
        motion = self._compute_motion(self.sample.iloc[rows] if len(rows) else self.sample)
        if not len(motion := motion[np.isfinite(motion).all(axis=1)]):
            raise InputError(f"The clips can't be matched: they have no {self._design.match[-1]}.")
        counts = KDTree(motion).query_ball_point(motion, 0.5, p=np.inf, return_length=True)
        return np.asarray(motion[np.argmax(counts)])

    def _compute_motion(self, scores: pd.DataFrame) -> FloatArray:
        values = scores[self._measure_columns].to_numpy()
        return to_tolerance_units(values, self._design.match, self._design.tolerance)

    def _rank_rows(self, scores: pd.DataFrame, n: int) -> dict[str, IndexArray]:
        eligible = np.arange(len(scores))
        if self._centre is not None:
            eligible = eligible[np.abs(self._compute_motion(scores) - self._centre).max(1) <= 0.5]
        # Ranking by `Span` is expensive, and its single group needs no extra clips for matching.
        n = self._keep if isinstance(self._objective, Span) else n
        groups = self._objective.rank(scores.iloc[eligible], self.sample, n)
        return {name: eligible[rows] for name, rows in groups.items()}


def _plan_shards(
    sources: Sequence[ClipSource], samples: Sequence[Clips], n: int
) -> list[tuple[ClipSource, int, int]]:
    """Return each shard's source, index within that source, and size. A file is one shard."""
    shards, quota = [], math.ceil(n / len(sources))
    for source, sample in zip(sources, samples, strict=True):
        size = max(int(_SAMPLES_PER_SHARD / sample.n_samples.mean()), 1)
        size = quota if source.is_finite else size
        validate_int("n", n, 1, size * 10**5 * len(sources))
        starts = enumerate(range(0, quota, size))
        shards += [(source, index, min(size, quota - start)) for index, start in starts]
    return shards


def _create_group(name: str, source: ClipSource, clips: Clips, ranker: _Ranker) -> ClipGroup:
    provenance = {"drawn_from": source.condition.name, **source.condition.levels}
    facts = clips.facts.drop(columns=ranker.sample.columns).assign(**provenance)
    clips = replace(clips, facts=facts)
    return ClipGroup(replace(source.condition, name=name, levels={}), clips, source.episode_seed)
