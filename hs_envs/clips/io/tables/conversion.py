"""Conversion of the standard table to `Clips`."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from hs_envs.clips.base import ROLLOUT_FILL_VALUES, validate_sample_count
from hs_envs.clips.dataset import Clips
from hs_envs.clips.events import retime_events
from hs_envs.clips.io.tables.bodies import compute_radii, parse_headings
from hs_envs.clips.io.tables.columns import (
    encode_labels,
    merge_spellings,
    parse_fact_values,
    parse_numbers,
)
from hs_envs.clips.io.tables.completion import encode_clips
from hs_envs.clips.io.tables.time_column import ASSUMED_SECONDS_KEY
from hs_envs.clips.io.tables.timeline import Rows, build_numbered_timeline, build_timed_timeline
from hs_envs.clips.io.tables.timestamps import validate_rate
from hs_envs.clips.sampling import interpolate_angles, interpolate_intervals
from hs_envs.clips.schema import COLUMNS, ROLLOUT_COLUMNS, SCALE_COLUMN
from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array, BoolArray, FloatArray, IndexArray

_SUMMARY_LABEL = r"(?i)((grand |sub)?totals?|sum|mean|average)\W*"


class Saved(NamedTuple):
    """The metadata of saved `Clips`.

    Attributes:
        fps: Their frame rate.
        load_fields: Maps a table of the clips' names, and the total number of entities, to the
            keywords of `Clips` that the metadata holds.
    """

    fps: float
    load_fields: Callable[[pd.DataFrame, int], dict[str, Any]]


def build_clips(
    table: pa.Table, clip_name: str, fps: float | None, saved: Saved | None = None
) -> Clips:
    """Build clips from the standard table, whose rows may be in any order.

    An entity with its own sampling is interpolated at the other entities' frames. Any other sample
    that has no row, or is not finite, is missing.

    Args:
        table: It has the columns `entity`, `x` and `y`, and `frame` or `time`.
        clip_name: The clip's name, if the table has no `clip` column.
        fps: The rate at which frame numbers count. With a `frame` column, it overrides `time`.
        saved: For saved `Clips`. Their table lists every frame, so its names and times are used
            unchanged.
    """
    time_key = "frame" if "frame" in table.column_names else "time"
    if fps is None and "time" not in table.column_names:
        raise InputError("Its frame rate is unknown; give fps (--fps) or a time column.")
    clip, clip_names = encode_clips(table, clip_name)
    codes, entity_names = encode_labels("entity", table["entity"])
    if not saved:
        _reject_summary_rows(codes, entity_names)
        codes, entity_names = merge_spellings(codes, entity_names, [clip, table[time_key]])
        clip, clip_names = merge_spellings(clip, clip_names, [codes, table[time_key]])
    entity, entities, n_entities = _index_entities(clip, len(clip_names), codes, entity_names)
    rows = Rows(clip, ragged.compute_offsets(n_entities)[clip] + entity, n_entities)
    if np.isnan(keys := parse_numbers(time_key, table[time_key])).any():
        row = np.isnan(keys).argmax() + 1
        raise InputError(f"The column {time_key} has an empty cell, {row} rows under the header.")
    if time_key == "time":
        timeline = build_timed_timeline(rows, keys, fps)
    else:
        times = parse_numbers("time", table["time"]) if fps is None else None
        timeline = build_numbered_timeline(rows, keys, times, fps, saved.fps if saved else None)

    n_frames, frame = timeline.n_frames, timeline.frame_index_per_row
    validate_sample_count(n_frames @ n_entities)
    n_samples = n_frames * n_entities
    local_frame = frame - ragged.compute_offsets(n_frames)[clip]
    sample = ragged.compute_offsets(n_samples)[clip] + local_frame * n_entities[clip] + entity
    row_per_sample = np.full(n_samples.sum(), -1)
    row_per_sample[sample] = row_indices = np.arange(len(table))
    if (is_duplicate := row_per_sample[sample] != row_indices).any():
        raise _make_duplicate_error(table, time_key, int(is_duplicate.argmax()))
    if ASSUMED_SECONDS_KEY in (table.schema.metadata or {}) and (n_frames > 1).any():
        validate_rate(timeline.fps, timeline.fps * timeline.frame_step)

    points = np.full((len(table) + 1, 2), np.nan)  # the last row is for samples that have none
    for index, axis in enumerate("xy"):
        points[:-1, index] = parse_numbers(axis, table[axis], infinite_is_missing=True)
    positions = points.take(row_per_sample, axis=0)
    row_headings = parse_headings(table)
    headings = None if row_headings is None else np.append(row_headings, np.nan)[row_per_sample]
    if (intervals := timeline.intervals) is not None:
        starts, offsets, values = interpolate_intervals(intervals, frame, timeline.times, points)
        new_samples = sample[starts] + offsets * n_entities[clip[starts]]
        positions[new_samples] = values
        if row_headings is not None and headings is not None:
            next_rows, row_times = row_indices.copy(), timeline.times[frame]
            next_rows[intervals.start_rows] = intervals.end_rows
            ends, elapsed = next_rows[starts], timeline.times[frame[starts] + offsets]
            fractions = (elapsed - row_times[starts]) / (row_times[ends] - row_times[starts])
            angles = interpolate_angles(row_headings[starts], row_headings[ends], fractions)
            headings[new_samples] = angles

    names = pd.DataFrame({"clip": pd.array(clip_names, str)})
    radii = compute_radii(table, rows.track, len(entities))
    fields: dict[str, Any] = {"radii": radii, "headings": headings}
    if saved:
        fields |= saved.load_fields(names, len(entities))
        fields |= _gather_rollout_arrays(table, row_per_sample)
    else:
        facts = _extract_facts(table, clip, len(clip_names))
        for name, column in ("radii", "radius"), ("headings", "heading"):
            if fields[name] is not None:
                facts.pop(column, None)
        if SCALE_COLUMN in table.column_names:
            fields["scales"] = _parse_scales(table, clip, len(clip_names))
            facts.pop(SCALE_COLUMN, None)
        fields["facts"] = pd.concat([names, pd.DataFrame(facts)], axis=1)
    clips = Clips(
        n_frames=n_frames,
        n_entities=n_entities,
        entities=entities,
        frames=timeline.frames,
        times=timeline.times,
        positions=positions,
        fps=timeline.fps,
        **fields,
    )
    is_retimed = fps is not None and {"frame", "time"} <= set(table.column_names)
    if is_retimed and (saved or "scales" in fields):
        is_stated = np.ones(len(clips), bool) if saved else ~np.isnan(fields["scales"])
        return _convert_stored_times(clips, parse_numbers("time", table["time"]), clip, is_stated)
    return clips


def _parse_scales(table: pa.Table, clip: IndexArray, clip_count: int) -> Any:
    """Return each clip's stated scale, or NaN if its cells are empty."""
    values, scales = parse_numbers(SCALE_COLUMN, table[SCALE_COLUMN]), np.full(clip_count, np.nan)
    np.fmax.at(scales, clip, values)
    if ((values <= 0) | (values < scales[clip])).any():
        raise InputError(f"The column {SCALE_COLUMN} must hold one positive number for each clip.")
    return scales


def _convert_stored_times(
    clips: Clips, row_times: FloatArray, clip: IndexArray, has_stated_scale: BoolArray
) -> Clips:
    """Convert the stored speeds and events from the table's clock, `row_times`, to the clips'."""
    first, last = np.full((2, len(clips)), np.nan)
    np.fmin.at(first, clip, row_times)
    np.fmax.at(last, clip, row_times)
    new_first = clips.times[clips.frame_offsets]
    durations = clips.times[clips.frame_offsets + clips.n_frames - 1] - new_first
    factors = np.divide(durations, last - first, out=np.ones(len(clips)), where=last > first)
    velocities = clips.velocities
    if velocities is not None:
        velocities = (velocities / np.repeat(factors, clips.n_samples)[:, None]).astype(np.float32)
    # Rounding keeps equal scales equal.
    ratios = np.where(has_stated_scale, 2 ** np.log2(factors).round(12), 1)
    events = retime_events(clips.encoded_events, first, factors, new_first)
    return replace(
        clips, scales=clips.scales / ratios, velocities=velocities, encoded_events=events
    )


def _reject_summary_rows(codes: IndexArray, names: list[str]) -> None:
    """Reject an entity such as `Total` that has one row, among entities that have more."""
    for code, name in enumerate(names if len(codes) > len(names) else []):
        if re.fullmatch(_SUMMARY_LABEL, name) and (codes == code).sum() == 1:
            raise InputError(f"Its row {name!r} seems to summarise the others; delete that row.")


def _index_entities(
    clip: IndexArray, clip_count: int, codes: IndexArray, names: list[str]
) -> tuple[IndexArray, Array, IndexArray]:
    """Return each row's index among its clip's entities, `Clips.entities` and `n_entities`."""
    track, track_keys = pd.factorize(clip * len(names) + codes)
    track_clips, track_codes = np.divmod(track_keys, max(len(names), 1))
    order = np.argsort(track_clips, kind="stable")
    n_entities = np.bincount(track_clips, minlength=clip_count)
    local_indices = np.empty_like(order)
    local_indices[order] = ragged.compute_local_indices(n_entities)
    return local_indices[track], np.array(names, object)[track_codes[order]], n_entities


def _make_duplicate_error(table: pa.Table, time_key: str, row: int) -> InputError:
    clip = f" of clip {table['clip'][row]}" if "clip" in table.column_names else ""
    hint = " or, if times are rounded, a frame column" if time_key == "time" else ""
    return InputError(
        f"It has two rows for {table['entity'][row]} at {time_key} {table[time_key][row]}{clip}; it"
        f" needs a column (see --columns) that distinguishes their clips or entities{hint}."
    )


def _gather_rollout_arrays(table: pa.Table, row_per_sample: IndexArray) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name, labels in ROLLOUT_COLUMNS.items():
        if set(labels) <= set(table.column_names):
            fill = ROLLOUT_FILL_VALUES[name]
            values = np.empty((len(table) + 1, len(labels)), fill.dtype)
            values[-1] = fill  # for samples that have no row
            for index, label in enumerate(labels):
                values[:-1, index] = table[label].to_numpy()
            arrays[name] = values.take(row_per_sample, axis=0).reshape(-1, *fill.shape)
    return arrays


def _extract_facts(table: pa.Table, clip: IndexArray, clip_count: int) -> dict[str, Any]:
    """Return the other columns that are constant within each clip, with one value for each clip."""
    last_rows = np.empty(clip_count, np.int64)
    last_rows[clip] = np.arange(len(clip))
    return {
        name: parse_fact_values(column.take(last_rows))
        for name, column in zip(table.column_names, table.columns, strict=True)
        if name and name not in COLUMNS and column.take(last_rows[clip]).equals(column)
    }
