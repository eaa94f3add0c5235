"""Reads a BIDS `events.tsv`, which gives the onset and duration of each clip in a run."""

import difflib
import logging
import mimetypes
import re
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd
import pyarrow as pa

from hs_envs import Clips, InputError
from hs_envs.clips.io.tables.columns import MISSING_VALUES, normalize_name, parse_numbers
from hs_envs.clips.units import SECONDS_PER_UNIT, split_unit
from hs_envs.common.errors import add_error_context
from hs_envs.common.filesystem import require_file
from hs_envs.common.typing import FloatArray, PathLike
from hs_observers.datasets.clip_tables import find_clip_indices, read_clip_keyed_table

TIMING_COLUMNS = ["onset", "duration", "clip", "frame"]
_BASELINE_NAME = re.compile(
    r"(?i)(?<![a-z])(fix|fixation|cross|crosshair|rest|baseline|blank|iti|isi|instructions?)(?![a-z])"
)
_MAX_LISTED_NAMES = 5
_TIME_TOLERANCE = 1e-6  # seconds


def read_events(path: PathLike, clips: Clips) -> pd.DataFrame:
    """Read the rows that show a clip, and log how many others there are.

    Args:
        path: A table with the columns `onset`, optionally `duration`, and `clip`, `stim_file`,
            `file` or `trial_type`, which holds a clip's name or the path of its video.
        clips: The clips that the rows may name.

    Returns:
        The columns `clip`, `onset` and `duration`, in seconds. An unavailable duration is NaN.

    Raises:
        InputError: If a row names a video or clip that is not in `clips`, no row names a clip, an
            onset is missing, or a duration is negative.
    """
    with add_error_context(file := require_file(path)):
        table = read_clip_keyed_table(file, ("stim_file", "stim file", "file", "trial_type"))
        if not _find_labels(table, "onset"):
            raise InputError("Expected one column onset, got none.")
        cells = table["clip"].to_pylist()
        clip_names = _match_clips(list(dict.fromkeys(cells)), clips)
        skipped = [cell or "n/a" for cell in cells if cell not in clip_names]
        skipped_names = ", ".join(list(dict.fromkeys(skipped))[:_MAX_LISTED_NAMES])
        if not clip_names:
            raise InputError(f"No row names a clip, got {skipped_names or 'no rows'}.")
        table = table.filter(np.array([cell in clip_names for cell in cells], bool))
        events = pd.DataFrame(
            {
                "clip": [clip_names[cell] for cell in cells if cell in clip_names],
                "onset": _parse_seconds(table, "onset"),
                "duration": _parse_seconds(table, "duration"),
            }
        )
        if len(invalid := events[events["onset"].isna() | (events["duration"] < 0)]):
            clip, onset, duration = invalid.iloc[0]
            received = f"onset={onset:g}, duration={duration:g}"
            raise InputError(f"The clip {clip} has no onset or a negative duration: {received}.")
    if skipped:
        logging.getLogger(__name__).info(
            f"Skipped {len(skipped)} of {len(cells)} events that name no clip: {skipped_names}."
        )
    return events


def _find_labels(table: pa.Table, name: str) -> list[str]:
    """Return the labels that are `name`, or if there are none, those that add a unit to it."""
    labels = [label for label in table.column_names if split_unit(label)[0] == name]
    return [label for label in labels if label == name] or labels


def _parse_seconds(table: pa.Table, name: str) -> FloatArray:
    """Return the column `name` in seconds, given any unit in its label, or NaNs if it is absent."""
    if not (labels := _find_labels(table, name)):
        return np.full(len(table), np.nan)
    if len(labels) > 1 or (unit := split_unit(labels[0])[1] or "s") not in SECONDS_PER_UNIT:
        raise InputError(f"Expected one column {name} in a unit of time, got {', '.join(labels)}.")
    return parse_numbers(name, table[labels[0]]) * SECONDS_PER_UNIT[unit]


def _match_clips(cells: list[str], clips: Clips) -> dict[str, str]:
    """Return the clip's name for each of `cells` that is not an image, sound or baseline."""
    known_names, matches = set(map(normalize_name, clips.names)), {}
    for cell in cells:
        path = PureWindowsPath(cell)
        media_type = mimetypes.guess_file_type(path.name)[0] or ""
        is_other_medium = re.match(r"image(?!/gif)|audio|text", media_type)
        spellings = [cell] if is_other_medium else [cell, path.name, path.stem]
        if match := next((name for name in spellings if normalize_name(name) in known_names), None):
            matches[cell] = match
        elif not (is_other_medium or cell.lower() in MISSING_VALUES):
            similar = difflib.get_close_matches(path.stem, clips.names.tolist(), 1, 0.8)
            if similar or not _BASELINE_NAME.search(path.stem):
                hint = f"did you mean {similar[0]!r}?" if similar else "write n/a to skip a row."
                raise InputError(f"No clip is named {cell!r}; {hint}")
    indices = find_clip_indices(list(matches.values()), clips)
    return dict(zip(matches, clips.names[indices], strict=True))


def align_to_events(frames: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `frames` that each event shows, sorted by their onset in the run.

    Args:
        frames: `TIMING_COLUMNS` and scores for each frame, with each clip's onsets starting at 0.
        events: `clip`, `onset` and optionally `duration`. An event shorter than its clip truncates
            it, and a longer one adds a row without scores. A duration of 0 gives one row with the
            clip's mean scores, and NaN gives the whole clip.
    """
    score_columns = frames.columns.drop(TIMING_COLUMNS)
    frames_by_clip = dict(list(frames.groupby("clip")))
    parts, overlong_count = [], 0
    for clip, onset, duration in events.reindex(columns=["clip", "onset", "duration"]).to_numpy():
        rows = frames_by_clip[clip]
        last_onset, last_duration = rows.iloc[-1][["onset", "duration"]]
        if duration == 0:
            rows = rows[:1].assign(duration=0.0, **{c: rows[c].mean() for c in score_columns})
        elif duration > last_onset + 2 * last_duration:
            end = last_onset + last_duration
            remainder = rows[TIMING_COLUMNS][-1:].assign(onset=end, duration=duration - end)
            rows, overlong_count = pd.concat([rows, remainder]), overlong_count + 1
        elif duration > 0:
            rows = rows[: max(rows["onset"].searchsorted(duration - _TIME_TOLERANCE), 1)]
            rows = rows.assign(duration=np.diff(rows["onset"], append=duration))
        parts.append(rows.assign(onset=onset + rows["onset"]))
    if overlong_count:
        logging.getLogger(__name__).info(
            f"{overlong_count} of {len(events)} events last longer than their clips; the extra"
            " time counts as stimulus and has no scores."
        )
    return pd.concat(parts).sort_values("onset", kind="stable", ignore_index=True)
