"""Adds the `entity` or `frame` column to a table that has none."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hs_envs.clips.io.tables.columns import encode_labels, is_number, is_text
from hs_envs.clips.schema import COLUMNS
from hs_envs.common.errors import InputError
from hs_envs.common.typing import IndexArray

ENTITY_NOUNS = (
    "agent|animal|body|cell|entity|fish|fly|individual|mouse|obj|object|particle|ped|pedestrian"
    "|person|player|rat|track|tracklet|trajectory|vehicle"
)
_ENTITY_LABEL = rf"id|identity|({ENTITY_NOUNS})[ _.]*(id|idx|index|name|no|number)?"
_GROUP_LABEL = r"name|(participant|session|subject|trial|video)[ _.]*(id|name|no|number)?"
_INDEX_LABEL = r"|unnamed: 0|index|idx|i|n|no|sample|slice|image"
_TIME_LABEL = (
    r".*(time|frame|stamp|tick|elapsed).*|(.*[ _])?(t|ts|f|s|ms|secs?|seconds|step)(\W.*)?"
)


def complete_table(table: pa.Table, entity_name: str) -> pa.Table:
    """Add a constant `entity` column, and row numbers as `frame`, where they are missing.

    Args:
        table: From `normalize_table`.
        entity_name: The entity's name, if the table has no such column.

    Raises:
        InputError: If another column seems to hold the entities or the times.
    """
    if "entity" not in table.column_names:
        name = find_entity_column(table, 2, f"{_ENTITY_LABEL}|{_GROUP_LABEL}")
        if (name := name or _find_grouping_column(table)) is not None:
            name = name or "N"  # an unlabelled column is selected by its number
            raise InputError(
                f"It has no column entity, but {name} seems to separate tracks; set columns"
                f" (--columns) to 'entity={name}' or 'clip={name}'."
            )
        table = table.append_column("entity", pa.repeat(entity_name, len(table)))
    if {"frame", "time"}.isdisjoint(table.column_names):
        table = table.append_column("frame", [_compute_row_numbers(table)])
    return table


def encode_clips(table: pa.Table, default_name: str = "") -> tuple[IndexArray, list[str]]:
    """Return each row's clip index and the clips' names. With no such column there is one clip."""
    if "clip" in table.column_names:
        return encode_labels("clip", table["clip"])
    return np.zeros(len(table), np.int64), [default_name]


def find_entity_column(table: pa.Table, min_count: int, pattern: str = _ENTITY_LABEL) -> str | None:
    """Return a column whose name matches `pattern` and that has `min_count` or more identifiers."""
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name not in COLUMNS and re.fullmatch(pattern, name):
            count = _count_distinct_values(table, column)
            if count >= min_count and not 1 < count == len(table):  # not row numbers
                return str(name)
    return None


def _count_distinct_values(table: pa.Table, column: pa.ChunkedArray) -> int:
    """Return the maximum over clips of the number of distinct values in `column`."""
    if pa.types.is_nested(column.type):
        return 0
    return int(column.to_pandas().groupby(encode_clips(table)[0]).nunique().max())


def _find_grouping_column(table: pa.Table) -> str | None:
    """Return the name of a text column whose few distinct values alternate from row to row.

    Without a `frame`, `time` or `clip` column, a second track causes no duplicate frame error, so
    any column that divides the rows into equal groups is returned too.
    """
    rows_are_frames = {"frame", "time", "clip"}.isdisjoint(table.column_names)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in (*COLUMNS, "heading") or pa.types.is_nested(column.type):
            continue
        if rows_are_frames:
            sizes = pc.value_counts(column).field("counts").to_numpy()
            if len(sizes) > 1 and sizes.min() == sizes.max() > 2:
                return str(name)
        if is_text(column) and not is_number(column[0].as_py() or "0"):
            change_count = pc.sum(pc.not_equal(column[1:], column[:-1])).as_py() or 0
            if change_count > len(table) / 2 >= _count_distinct_values(table, column) > 1:
                return str(name)
    return None


def _is_sparse_index(name: str, column: pa.ChunkedArray) -> bool:
    """Return whether a column is an index that skips numbers, which implies missing frames."""
    if not re.fullmatch(_INDEX_LABEL, name):
        return False
    steps = pd.to_numeric(column.to_pandas(), errors="coerce").diff()[1:]
    return bool((steps % 1 == 0).all() and steps.median() >= 1 and (steps > 1).any())


def _compute_row_numbers(table: pa.Table) -> IndexArray:
    """Return each row's index among the rows of its clip and entity."""
    for name, column in zip(table.column_names, table.columns, strict=True):
        if re.fullmatch(_TIME_LABEL, name) or _is_sparse_index(name, column):
            name = name or "N"  # an unlabelled column is selected by its number
            raise InputError(
                f"It has no column frame and no column time; if {name} is one, set columns"
                f" (--columns) to 'time={name}' or 'frame={name}'."
            )
    keys = [encode_clips(table)[0], encode_labels("entity", table["entity"])[0]]
    tracks = pd.Series(keys[0]).groupby(keys)
    if (tracks.size().groupby(level=0).nunique() > 1).any():
        raise InputError(
            "It has no column frame and no column time, and its entities differ in row count."
        )
    return np.asarray(tracks.cumcount(), np.int64)
