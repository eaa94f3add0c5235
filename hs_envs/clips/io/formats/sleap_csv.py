"""SLEAP's CSV exports, in the layouts sleap, instances, frames and points."""

import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hs_envs.clips.io.options import ReadOptions
from hs_envs.clips.io.poses.keypoints import (
    DEFAULT_ANIMAL,
    Keypoints,
    allocate_animals,
    allocate_keypoints,
    build_frame_table,
)
from hs_envs.clips.io.poses.reduction import reduce_keypoints
from hs_envs.clips.io.tables.columns import parse_numbers
from hs_envs.common.csv_io import normalize_label, read_csv
from hs_envs.common.errors import InputError
from hs_envs.common.typing import FloatArray

UNTRACKED_MESSAGE = "It has several animals in a frame and no tracks; track it in SLEAP"
_VIDEO_COLUMNS = ("video_path", "video_idx", "video")
_TRACK_COLUMN = r"(inst\d+\.|)track"
_TEXT_COLUMN = "|".join([_TRACK_COLUMN, "node", *_VIDEO_COLUMNS])
_MIN_UNTRACKED_FRACTION = 0.1  # of the frames: rarer untracked instances are false detections

type _Columns = dict[str, pa.ChunkedArray]
"""A table's columns by their lower-case labels."""


def is_sleap_csv(head: str) -> bool:
    """Return whether a line at the start of a file is the header of one of the layouts."""
    lines = (line for line in head.splitlines() if "frame_idx" in line.lower())
    return any(_is_header(re.split(r'[,;|\s"]+', line)) for line in lines)


def _is_header(labels: list[str]) -> bool:
    names = set(map(normalize_label, labels))
    return (
        "frame_idx" in names
        and any(re.fullmatch(_TRACK_COLUMN, name) for name in names)
        and ({"node", "x", "y"} <= names or any(name.endswith(".x") for name in names))
    )


def read_table(path: Path, options: ReadOptions) -> pa.Table:
    """Read any layout as the standard table. A correction replaces its track's prediction."""
    table = read_csv(
        path.read_bytes(),
        [_is_header],
        "track and frame_idx",
        lambda label: not re.fullmatch(_TEXT_COLUMN, normalize_label(label)),
    )
    columns = dict(zip(map(normalize_label, table.column_names), table.columns, strict=True))
    videos = next((columns[name] for name in _VIDEO_COLUMNS if name in columns), None)
    frames = build_frame_table(_parse_column(columns, "frame_idx"), videos)
    if "node" in columns:
        keypoints = _gather_points(columns, frames)
    else:
        keypoints = _gather_instances(columns, frames, [*map(str.strip, table.column_names)])
    return reduce_keypoints(_resolve_tracks(keypoints), options)


def _get_column(columns: _Columns, name: str) -> pa.ChunkedArray:
    if name not in columns:
        raise InputError(f"It has no column {name}.")
    return columns[name]


def _parse_column(columns: _Columns, name: str) -> FloatArray:
    return parse_numbers(name, _get_column(columns, name))


def _parse_scores(columns: _Columns, *names: str) -> FloatArray:
    """Return the first of the columns `names` that exists, or NaNs."""
    name = next((name for name in names if name in columns), None)
    return _parse_column(columns, name) if name else np.full(len(columns["frame_idx"]), np.nan)


def _gather_instances(columns: _Columns, frames: pd.DataFrame, labels: list[str]) -> Keypoints:
    """Read one instance a row or, in the frames layout, one for each prefix `inst0.`, `inst1.`."""
    prefixes = [match[1] for name in columns if (match := re.fullmatch(_TRACK_COLUMN, name))]
    part_names = list(
        dict.fromkeys(
            label[len(prefix) : -2]
            for label in labels
            for prefix in prefixes
            if label.lower().startswith(prefix) and label.lower().endswith(".x")
        )
    )
    axes = "xyz" if any(name.endswith(".z") for name in columns) else "xy"
    keypoints, blocks = allocate_animals(frames, prefixes, part_names, len(axes))
    for prefix, block in zip(prefixes, blocks, strict=True):
        for index, stem in enumerate(prefix + part.lower() for part in part_names):
            coordinates = [_parse_column(columns, f"{stem}.{axis}") for axis in axes]
            confidences = _parse_scores(columns, f"{stem}.score")
            block[:, index] = np.column_stack([*coordinates, confidences])
    tracks = [columns[f"{prefix}track"].to_pandas() for prefix in prefixes]
    scores = [_parse_scores(columns, f"{prefix}score", "instance.score") for prefix in prefixes]
    keypoints.rows["entity"] = pd.concat(tracks, ignore_index=True)
    keypoints.rows["is_manual"] = np.isnan(np.concat(scores))
    return keypoints


def _gather_points(columns: _Columns, frames: pd.DataFrame) -> Keypoints:
    """Read one body part per row. A part's nth row in a track and frame is of instance n."""
    part_ids, part_names = pd.factorize(columns["node"].to_pandas())
    rows = frames.assign(
        entity=_get_column(columns, "track").to_pandas(),
        is_manual=np.isnan(_parse_scores(columns, "instance_score")),
    )
    occurrences = rows.groupby([*rows, part_ids], dropna=False).cumcount()
    instance_ids = rows.groupby([*rows, occurrences], sort=False, dropna=False).ngroup().to_numpy()
    first_rows = rows.take(np.unique(instance_ids, return_index=True)[1])
    axes = "xyz" if "z" in columns else "xy"
    keypoints = allocate_keypoints(first_rows, list(part_names), len(axes))
    keypoints.values[instance_ids, part_ids] = np.column_stack(
        [*(_parse_column(columns, axis) for axis in axes), _parse_scores(columns, "score")]
    )
    return keypoints


def _resolve_tracks(keypoints: Keypoints) -> Keypoints:
    """Keep one instance for each track and frame, and name the track of untracked instances.

    `keypoints.rows` has the further column `is_manual`, true where an instance has no score.
    """
    rows, is_nan = keypoints.rows, np.isnan(keypoints.values)
    rows = rows.assign(is_manual=rows["is_manual"] & is_nan[..., -1].all(axis=1))
    # A frame with no instance is written as a row with no track and no coordinates.
    rows = rows[(rows["entity"] != "") | ~is_nan[..., :-1].all(axis=(1, 2))]
    if rows.empty:
        raise InputError("It has no instance in any frame.")
    tracked, untracked = rows[rows["entity"] != ""], rows[rows["entity"] == ""]
    if len(duplicates := tracked[tracked.duplicated()]):
        raise InputError(
            f"It has two instances of track {duplicates['entity'].iloc[0]} in frame"
            f" {duplicates['frame'].iloc[0]:.0f}; export one video at a time, with its scores."
        )
    has_several_animals = untracked.duplicated().any()
    if has_several_animals and tracked.empty:
        raise InputError(f"{UNTRACKED_MESSAGE}.")
    frame_count = len(rows.drop(columns=["entity", "is_manual"]).drop_duplicates())
    if has_several_animals or 0 < len(untracked) < _MIN_UNTRACKED_FRACTION * frame_count:
        logging.getLogger(__name__).info(f"Left out {len(untracked)} instances that have no track.")
        rows = tracked
    rows = rows.sort_values("is_manual", kind="stable").drop(columns="is_manual")
    rows = rows.drop_duplicates(keep="last").sort_index().replace({"entity": {"": DEFAULT_ANIMAL}})
    values = keypoints.values[rows.index]
    return Keypoints(rows.reset_index(drop=True), keypoints.part_names, values)
