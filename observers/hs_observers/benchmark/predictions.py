"""Reads an external model's predictions for exported clips."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hs_envs.clips.dataset import Clips
from hs_envs.clips.io.tables.columns import parse_numbers
from hs_envs.common import ragged
from hs_envs.common.errors import InputError, add_error_context
from hs_envs.common.filesystem import require_file
from hs_envs.common.typing import Array, BoolArray, IndexArray, PathLike
from hs_observers.base import Judgement, Observer, Scores
from hs_observers.datasets.clip_tables import read_clip_keyed_table


class Predictions(Observer):
    """An observer that looks up its scores by clip name in a file.

    Args:
        path: A CSV file with `clip`, optionally `entity`, and numeric or string score columns.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = require_file(path)
        with add_error_context(self.path):
            table = read_clip_keyed_table(self.path)
            table = table.filter(pc.not_equal(table["clip"], ""))  # drops a row of totals
            names = pd.Index([name for name in table.column_names if name])
            if names.has_duplicates:
                raise InputError(f"The table has two columns named {names[names.duplicated()][0]}.")
            keys = [key for key in ("clip", "entity") if key in names]
            index = pd.MultiIndex.from_arrays(
                [[cell.lower() for cell in table[key].to_pylist()] for key in keys]
            )
            if index.has_duplicates:
                duplicate = ", ".join(map(str, index[index.duplicated()][0]))
                raise InputError(f"The table has two rows for {duplicate}.")
            values = {name: _parse_column(name, table[name]) for name in names.drop(keys)}
        self._table = pd.DataFrame(values, index)

    def has_rows(self, clips: Clips) -> BoolArray:
        """Return, for each clip, whether the file has a row for it."""
        return pd.Index(clips.names).isin(self._table.index.get_level_values(0))

    def observe(self, clips: Clips) -> Scores:
        """Look up the scores. Unlike other observers, this one receives the clips' names."""
        return Scores(clips, self.judge(clips))

    def judge(self, clips: Clips) -> Judgement:
        if not self.has_rows(clips).any():
            raise InputError(
                f"The file has no rows for these clips, such as {clips.names[0]}; use the names"
                " that --export writes for the same clips and ratings."
            )
        clip_indices = ragged.compute_segment_ids(clips.n_entities)
        is_by_entity = self._table.index.nlevels > 1
        keys = [clips.names[clip_indices], clips.entities] if is_by_entity else [clips.names]
        index = pd.MultiIndex.from_arrays(keys)
        if not index.isin(self._table.index).any():
            raise InputError("The column entity must hold the exported entity names (0, 1, ...).")
        # A file may cover several suites, each with columns that are empty for the others.
        rows = self._table.reindex(index).dropna(axis=1, how="all")
        if rows.columns.empty:
            raise InputError("Every value in the file's rows for these clips is empty.")
        columns = {name: rows[name].to_numpy() for name in rows.columns}
        if not is_by_entity:
            return Judgement(columns)
        by_clip = {name: _aggregate_entities(rows[name], clip_indices) for name in rows.columns}
        return Judgement(by_clip, columns)


def _parse_column(name: str, cells: pa.ChunkedArray) -> Array:
    """Parse a column as numbers, or else as strings. A mostly numeric column must be numeric."""
    try:
        return parse_numbers(name, cells)
    except InputError:
        nonempty = cells.filter(pc.not_equal(cells, ""))
        if pc.mean(pc.match_substring_regex(nonempty, r"^[-+−]?[.,]?\d[^ ]*$")).as_py() > 0.5:
            raise
        return np.array([cell or None for cell in cells.to_pylist()], object)


def _aggregate_entities(values: pd.Series[Any], clip_indices: IndexArray) -> Array:
    """Return each clip's mean or, for strings, the value that all its entities' rows share."""
    by_clip = values.groupby(clip_indices)
    if pd.api.types.is_numeric_dtype(values):
        return by_clip.mean().to_numpy()
    return by_clip.first().where(by_clip.nunique() == 1).to_numpy()
