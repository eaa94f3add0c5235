"""The loader of trajectories, for every supported format."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hs_envs.clips.base import deduplicate_names
from hs_envs.clips.calibration import place_in_room
from hs_envs.clips.dataset import Clips
from hs_envs.clips.io.formats.detection import detect_format, list_track_files
from hs_envs.clips.io.formats.registry import INDIVIDUAL_FILES, Format
from hs_envs.clips.io.options import ReadOptions
from hs_envs.clips.io.tables.columns import encode_labels
from hs_envs.clips.io.tables.completion import complete_table
from hs_envs.clips.io.tables.concatenation import concatenate_tables
from hs_envs.clips.io.tables.conversion import build_clips
from hs_envs.clips.schema import SCALE_COLUMN
from hs_envs.common.errors import InputError
from hs_envs.common.filesystem import add_read_error_context
from hs_envs.common.typing import PathLike
from hs_envs.common.validation import make_value_error, validate_positive
from hs_envs.scenarios.loading import load_room
from hs_envs.scenarios.room import Room


def load_clips(
    path: PathLike,
    fps: float | None = None,
    *,
    room: Room | PathLike | None = None,
    scale: float | None = None,
    radius: float | None = None,
    columns: Mapping[str, str | int] | None = None,
    time_unit: str | None = None,
    plane: str | None = None,
    min_confidence: float | None = None,
    body_part: str | None = None,
) -> Clips:
    """Read clips from a file or a directory, whose format is detected from its content.

    The formats are saved `Clips` and their shards, tables (CSV, TSV, Parquet and Excel),
    DeepLabCut, SLEAP, MOT Challenge, TrajNet++, ETH/UCY and Triangle Charades. A directory of files
    named like `fish0.csv` and `fish1.csv` is one clip of those individuals. Excel and the pose
    formats need the `all` extra. `hs_observers.read_clips` is the same function.

    `fps`, `room`, `scale` and `radius` override the values in the file.

    Args:
        path: The file or directory.
        fps: The rate at which frame numbers count. Required if the file has no times.
        room: `"paper"`, a TOML file or a `Room`, in the file's units. Clips that `trace_video` gave
            in pixels are converted to its units, in which `scale` and `radius` then are.
        scale: The typical speed, in the file's units per second. If the file states none, each
            clip's is estimated from that clip alone.
        radius: The radius of every entity, in the file's units.
        columns: For a table, its own label or 1-based column number for any of `clip`, `frame`,
            `time`, `entity`, `x`, `y`, `radius`, `diameter`, `area` and `heading`, as in
            `{"entity": "animal"}`.
        time_unit: "s", "ms", "us", "ns", "min", "h" or "d", for a time column that states no unit.
        plane: "xy", "xz" or "yz", the projection of 3D coordinates.
        min_confidence: In a pose file, a body part with a lower confidence is missing. The default
            is 0.6 for DeepLabCut, and no threshold for SLEAP, whose scores are not probabilities.
        body_part: In a pose file, the part that represents each animal. By default the centroid
            of all parts does.

    Returns:
        The clips, in seconds and in the length unit of the file or of `room`.

    Raises:
        InputError: If the file is malformed or ambiguous, its format lacks a given option, or a
            tracked video does not fit `room`.
    """
    options = ReadOptions(fps, columns, time_unit, plane, min_confidence, body_part)
    path = Path(path)
    if (file_format := detect_format(path, options)) is INDIVIDUAL_FILES:
        return _set_geometry(_read_individuals([path], options), room, scale, radius)
    is_scale_stored = file_format.stores_scale
    with add_read_error_context(path):
        if file_format.read_clips is not None:
            clips = file_format.read_clips(path, options)
        else:
            table = _read_table(path, file_format, options)
            clips = build_clips(table, file_format.get_clip_name(path), options.fps)
            is_scale_stored = SCALE_COLUMN in table.column_names
    return _set_geometry(clips, room, scale, radius, is_scale_stored)


def read_clip_files(
    paths: Sequence[PathLike],
    *,
    one_clip: bool = False,
    room: Room | PathLike | None = None,
    scale: float | None = None,
    radius: float | None = None,
    **options: Any,
) -> Clips:
    """Read several files as one `Clips`.

    Args:
        paths: One or more files or directories.
        one_clip: Whether the files, or those in the directories, hold the individuals of one
            recording. An entity with no unique name is named after its file.
        room: As for `load_clips`.
        scale: As for `load_clips`.
        radius: As for `load_clips`.
        **options: The other keywords of `load_clips`.

    Returns:
        The clips of all files, in order.
    """
    if not paths:
        raise make_value_error("paths", "at least one path", paths)
    if one_clip:
        clips = _read_individuals([Path(path) for path in paths], ReadOptions(**options))
        return _set_geometry(clips, room, scale, radius)
    parts = [load_clips(path, room=room, scale=scale, radius=radius, **options) for path in paths]
    return parts[0] if len(parts) == 1 else concat_at_median_fps(parts)


def concat_at_median_fps(parts: Sequence[Clips]) -> Clips:
    """Concatenate clips of any frame rates. Each keeps its times, and `fps` is the median."""
    fps = float(np.median([part.fps for part in parts]))
    return Clips.concat(part if part.fps == fps else replace(part, fps=fps) for part in parts)


def _read_table(path: Path, file_format: Format, options: ReadOptions) -> pa.Table:
    if file_format.read_table is None:
        raise InputError(
            f"{path} is a whole {file_format.name} scene, so one_clip (--one-clip) does not apply."
        )
    with add_read_error_context(path):
        return complete_table(file_format.read_table(path, options), path.stem)


def _read_individuals(paths: list[Path], options: ReadOptions) -> Clips:
    """Read files that each hold some of the entities of one recording."""
    files = [file for p in paths for file in (list_track_files(p) if p.is_dir() else [p])]
    if not files:
        raise InputError(f"{paths[0]} contains no track files.")
    tables = [_read_table(file, detect_format(file, options), options) for file in files]
    entities = [encode_labels("entity", table["entity"]) for table in tables]
    file_counts = Counter(name for _, names in entities for name in names)
    stems, named_tables = deduplicate_names([file.stem for file in files]), {}
    for stem, table, (codes, names) in zip(stems, tables, entities, strict=True):
        if any(file_counts[name] > 1 for name in names):
            names = [f"{stem}:{name}" for name in names] if len(names) > 1 else [stem]
        index = table.column_names.index("entity")
        named_tables[stem] = table.set_column(index, "entity", pa.array(names).take(codes))
    directory = files[0].absolute().parent
    with add_read_error_context(directory):
        return build_clips(concatenate_tables(named_tables, "file"), directory.name, options.fps)


def _log_estimated_scales(clips: Clips) -> None:
    low, high = f"{clips.scales.min():.4g}", f"{clips.scales.max():.4g}"
    value = f"at {low}" if low == high else f"for each clip, from {low} to {high}"
    logging.getLogger(__name__).info(
        "The scale is estimated %s units a second; scale (--scale) sets it.", value
    )


def _set_geometry(
    clips: Clips,
    room: Room | PathLike | None,
    scale: float | None,
    radius: float | None,
    is_scale_stored: bool = False,
) -> Clips:
    if room is not None:
        clips = place_in_room(clips, load_room(room))
    if radius is not None:
        radii = np.full(len(clips.entities), validate_positive("radius", radius))
        clips = replace(clips, radii=radii)
    if scale is not None:
        return replace(clips, scale=scale)
    if not is_scale_stored:
        _log_estimated_scales(clips)
    return clips
