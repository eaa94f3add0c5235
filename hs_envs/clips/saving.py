"""Saving of clips as Parquet or CSV. `hs_envs.clips.schema` describes the files."""

import base64
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hs_envs.clips import schema
from hs_envs.clips.base import SAMPLE_FILL_VALUES, BaseClips
from hs_envs.clips.units import split_unit
from hs_envs.common import ragged
from hs_envs.common.csv_io import encode_csv, normalize_label
from hs_envs.common.errors import InputError
from hs_envs.common.filesystem import check_writable, write_atomically
from hs_envs.common.typing import Array, IndexArray, PathLike
from hs_envs.scenarios.room import Room


def check_can_save(path: PathLike, overwrite: bool = False) -> Path:
    """Return `path` if it is writable and has the suffix of a format that clips are saved in."""
    if Path(path).suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"Clips are saved as .parquet or .csv, and {path} has neither suffix.")
    return check_writable(path, overwrite)


def save_clips(
    clips: BaseClips | Iterable[BaseClips], path: PathLike, overwrite: bool = False
) -> None:
    """Write one file from `clips`, or from the chunks of one recording.

    Chunks share their frame rate, and the first decides which columns the file has.
    """
    path = check_can_save(path, overwrite)
    if isinstance(clips, BaseClips):
        template, chunks = clips, clips.iter_chunks()
    else:
        template = next(chunks := iter(clips))
        chunks = chain([template], chunks)
    with write_atomically(path, overwrite) as temporary_path, temporary_path.open("wb") as file:
        if path.suffix.lower() == ".csv":
            _write_csv(template, chunks, file)
        else:
            _write_parquet(template, chunks, file, is_whole=template is clips)


def _build_standard_table(clips: BaseClips) -> pa.Table:
    frame = clips.frame_index_per_sample
    entity_codes, entity_names = pd.factorize(clips.entities)
    return pa.table(
        {
            "clip": _encode_names(ragged.compute_segment_ids(clips.n_samples), clips.names),
            "frame": clips.frames[frame],
            "entity": _encode_names(entity_codes[clips.entity_index_per_sample], entity_names),
            "x": clips.positions[:, 0],
            "y": clips.positions[:, 1],
            "time": clips.times[frame],
        }
    )


def _encode_names(codes: IndexArray, names: Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(names, pa.string()))


def _append_body_columns(
    table: pa.Table, clips: BaseClips, has_radii: bool, has_headings: bool
) -> pa.Table:
    if has_radii:
        radii = np.full(len(clips.entities), np.nan) if clips.radii is None else clips.radii
        table = table.append_column("radius", [radii[clips.entity_index_per_sample]])
    if has_headings:
        table = table.append_column("heading", [_get_sample_array(clips, "headings")])
    return table


def _get_sample_array(clips: BaseClips, name: str) -> Array:
    """Return one of `clips.sample_arrays`, or its fill value for each sample if it is None."""
    if (values := clips.sample_arrays.get(name)) is None:
        values = np.repeat([SAMPLE_FILL_VALUES[name]], len(clips.positions), axis=0)
    return np.asarray(values)


def _has_stated_scale(clips: BaseClips) -> bool:
    """Return whether some clip's scale differs from the one that a reader would estimate."""
    first = clips.take(np.arange(min(len(clips), 1)))  # which usually decides
    return any(
        not np.allclose(part.scales, part.estimate_scales(), rtol=1e-9, atol=0)
        for part in chain([first], clips.iter_chunks())
    )


def _write_csv(template: BaseClips, chunks: Iterator[BaseClips], file: BinaryIO) -> None:
    """Write the standard table, with a column for each fact of `template`."""
    fact_names = template.facts.columns.drop("clip")
    # A fact such as a pair's `entity` must not be read back as a column of the standard table.
    reserved = (*schema.COLUMNS, *schema.BODY_LABELS, schema.SCALE_COLUMN, "z")
    new_names = {
        name: f"fact {name}"
        for name in fact_names
        if normalize_label(split_unit(str(name))[0]) in reserved
    }
    has_radii, has_headings = template.radii is not None, template.headings is not None
    has_scales = _has_stated_scale(template)
    is_plausible = schema.MIN_PLAUSIBLE_FPS * 1.5 <= template.fps <= schema.MAX_PLAUSIBLE_FPS / 1.5
    for index, clips in enumerate(chunks):
        standard_table = _build_standard_table(clips)
        table = _append_body_columns(standard_table, clips, has_radii, has_headings).to_pandas()
        facts = clips.facts.reindex(columns=fact_names).rename(columns=new_names)
        texts = facts.select_dtypes(exclude=["number", "bool"])
        facts[texts.columns] = texts.astype(str).astype("category")
        clip_indices = ragged.compute_segment_ids(clips.n_samples)
        if has_scales:
            table[schema.SCALE_COLUMN] = clips.scales[clip_indices]
        table[facts.columns] = facts.take(clip_indices).reset_index(drop=True)
        table = table.rename(columns={"heading": "heading (rad)"})
        if not is_plausible:
            table = table.rename(columns={"time": "time (s)"})
        header_size = len(encode_csv(table[:0])) if index else 0
        file.write(memoryview(encode_csv(table))[header_size:])


def _write_parquet(
    template: BaseClips, chunks: Iterator[BaseClips], file: BinaryIO, is_whole: bool
) -> None:
    """Write `chunks`. `template` is all of them if `is_whole`, and otherwise the first."""
    radius, metadata = _find_common_radius(template), _Metadata()
    has_radii = radius is None and template.radii is not None

    def build_table(clips: BaseClips) -> pa.Table:
        if clips.pushes is not None and template.pushes is None:
            raise InputError(
                "A policy's first continuous action came after the first chunk; record fewer clips."
            )
        table = _build_standard_table(clips)
        table = _append_body_columns(table, clips, has_radii, template.headings is not None)
        for name, labels in schema.ROLLOUT_COLUMNS.items():
            if name in template.sample_arrays:
                values = _get_sample_array(clips, name).reshape(len(table), len(labels))
                for label, column in zip(labels, values.T, strict=True):
                    table = table.append_column(label, [column])
        return table

    fields = build_table(template.take(np.arange(0))).schema
    # These columns have too many distinct values to gain from a dictionary or from statistics.
    continuous = ("x", "y", "heading", *schema.ROLLOUT_COLUMNS["velocities"])
    encoded = [name for name in fields.names if name not in continuous]
    # With no Arrow schema in the file, other programs read names as plain text.
    with pq.ParquetWriter(
        file, fields, store_schema=False, write_page_checksum=True, use_dictionary=encoded,
        write_statistics=encoded,
    ) as writer:  # fmt: skip
        for clips in chunks:
            writer.write_table(build_table(clips))
            if not is_whole:
                metadata.append(clips)
        if is_whole:
            metadata.append(template)
        writer.add_key_value_metadata(metadata.encode(template.fps, radius))


def _find_common_radius(clips: BaseClips) -> float | None:
    radii = clips.radii
    return float(radii[0]) if radii is not None and (radii == radii[0]).all() else None


class _Metadata:
    """Collects what a Parquet file stores for each clip."""

    def __init__(self) -> None:
        self._facts: list[pd.DataFrame] = []
        self._events: list[pd.DataFrame] = []
        self._scales: list[Array] = []
        self._room_indices: list[Array] = []
        self._rooms: dict[Room | None, int] = {}

    def append(self, clips: BaseClips) -> None:
        codes, rooms = clips.factorize_rooms()
        indices = [self._rooms.setdefault(room, len(self._rooms)) for room in rooms]
        self._room_indices.append(np.array(indices, np.int64)[codes])
        self._scales.append(clips.scales)
        self._facts.append(clips.facts)
        if clips.encoded_events is not None:
            self._events.append(clips.events)

    def encode(self, fps: float, radius: float | None) -> dict[bytes, bytes]:
        facts, scales = pd.concat(self._facts, ignore_index=True), np.concat(self._scales)
        rooms = [schema.encode_room(room) for room in self._rooms]
        description: dict[str, Any] = {"version": schema.FORMAT_VERSION, "fps": fps}
        description["scale"] = scales[0] if len(scales) and (scales == scales[0]).all() else None
        description |= {"room": rooms[0] if len(rooms) == 1 else None, "radius": radius}
        tables = {schema.FACTS_KEY: facts}
        if len(rooms) > 1 or description["scale"] is None:
            description["rooms"], indices = rooms, np.concat(self._room_indices)
            tables[schema.CLIPS_KEY] = facts[["clip"]].assign(scale=scales, room_index=indices)
        if self._events:
            tables[schema.EVENTS_KEY] = pd.concat(self._events, ignore_index=True)
        encoded = {key: _encode_table(table) for key, table in tables.items()}
        return encoded | {schema.DESCRIPTION_KEY: json.dumps(description).encode()}


def _encode_table(table: pd.DataFrame) -> bytes:
    try:
        return base64.b64encode(table.to_parquet(index=False, compression="zstd"))
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"facts can't be saved; give each column one type ({error}).") from None
