"""Scores stimuli with several observers, in columns named `observer.score`."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

import hs_observers
from hs_envs import Clips, InputError
from hs_envs.clips.base import deduplicate_names
from hs_envs.clips.resampling import find_nearest_frames
from hs_lab.stimuli.condition import Condition
from hs_lab.stimuli.sources import present_clips
from hs_lab.video.transforms import mirror
from hs_observers import Scores, SupportsObserve
from hs_observers.coverage import Coverage, suppress_coverage_logging


def get_column_prefix(source: str) -> str:
    """Return the name of an observer in column names, which for a file is its stem."""
    return Path(source).stem if source.endswith(".safetensors") else source


def load_observers(sources: Iterable[str]) -> dict[str, SupportsObserve]:
    """Load each distinct observer, keyed by a unique column prefix."""
    sources = list(dict.fromkeys(sources))
    prefixes = deduplicate_names([get_column_prefix(source) for source in sources])
    return dict(zip(prefixes, map(hs_observers.load, sources), strict=True))


def prepare_for_scoring(clips: Clips, condition: Condition) -> Clips:
    """Present a source's clips at their original frame rate, and undo mirroring in a room."""
    clips = present_clips(clips, condition, resample=False)
    # No model is fitted to the mirrored room.
    return mirror(clips) if condition.control == "mirrored" and clips.room else clips


def score_groups(
    groups: Iterable[tuple[Condition, Clips, Clips]], sources: Iterable[str]
) -> list[pd.DataFrame]:
    """Score the clips of all conditions, and log once for each observer how many have no score.

    Args:
        groups: Each condition with its original motion, which is scored, and the same clips at the
            videos' frame rate, which have the facts of the manifest.
        sources: The observers. One that is not applicable to a group leaves its cells empty.

    Returns:
        The tables of clips, entities and frames, each sorted by clip.
    """
    observers, tables, coverages = load_observers(sources), [], defaultdict[str, Coverage](Coverage)
    for condition, original, clips in groups:
        prepared, scores = prepare_for_scoring(original, condition), {}
        for name, observer in observers.items():
            try:
                with suppress_coverage_logging():
                    scores[name] = observer.observe(prepared)
            except InputError as error:
                subject = f"some clips: {error.clause}" if clips.room else "clips with no room."
                logging.getLogger(__name__).info("%s doesn't score %s", name, subject)
            else:
                coverages[name] += scores[name].compute_coverage()
        rows = _create_rows(clips)
        by_frame = append_scores(pd.DataFrame(index=range(len(prepared.frames))), scores, "frame")
        by_frame = by_frame.iloc[find_nearest_frames(clips, prepared)].reset_index(drop=True)
        tables.append([append_scores(rows[per], scores, per) for per in ("clip", "entity")])
        tables[-1].append(rows["frame"].join(by_frame))
    for name, coverage in coverages.items():
        coverage.log_missing(f"{name}: ")
    return [_concat_tables(parts) for parts in zip(*tables, strict=True)]


def append_scores(rows: pd.DataFrame, scores: Mapping[str, Scores], per: str) -> pd.DataFrame:
    """Append each observer's score columns to `rows`, one row `per` clip, entity or frame."""
    tables = (
        getattr(result, f"per_{per}").drop(columns=["clip", per]).add_prefix(f"{name}.")
        for name, result in scores.items()
    )
    return pd.concat([rows, *tables], axis=1)


def _create_rows(clips: Clips) -> dict[str, pd.DataFrame]:
    """Return the tables of clips, entities and frames, without scores."""
    entities = {"clip": clips.names.repeat(clips.n_entities), "entity": clips.entities}
    styles = {key: ",".join(clips.facts[f"{key}s"]).split(",") for key in ("colour", "shape")}
    frames = {"clip": clips.names.repeat(clips.n_frames), "frame": clips.frames}
    return {
        "clip": clips.facts[["file", *clips.facts.columns.drop("file")]],
        "entity": pd.DataFrame(entities).assign(**styles),
        "frame": pd.DataFrame(frames).assign(time=clips.times),
    }


def _concat_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate tables, sorted by clip and with the score columns last."""
    table = pd.concat(tables).sort_values("clip", kind="stable", ignore_index=True)
    return table[sorted(table.columns, key=lambda name: "." in name)]
