"""Tables that are keyed by clip name, such as ratings, predictions and manifests."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from hs_envs.clips.dataset import Clips
from hs_envs.clips.io.formats.excel import convert_sheets_to_csv
from hs_envs.clips.io.tables.columns import normalize_name
from hs_envs.common.csv_io import normalize_label, read_csv, unescape_formulas
from hs_envs.common.errors import InputError
from hs_envs.common.filesystem import require_bounded_file


def read_clip_keyed_table(file: Path, aliases: Sequence[str] = ()) -> pa.Table:
    """Read a table that has a `clip` column, as strings with normalized column names.

    Args:
        file: A CSV file, or an Excel workbook of which the first sheet is read.
        aliases: Other names for the `clip` column, in order of precedence.
    """
    key_names = ("clip", *aliases)

    def is_header(labels: Sequence[str]) -> bool:
        return len(labels) > 1 and not set(key_names).isdisjoint(map(normalize_label, labels))

    if file.suffix.lower() == ".xlsx":
        content = next(iter(convert_sheets_to_csv(file).values()))
    else:
        content = require_bounded_file(file).read_bytes()
    table = read_csv(content, [is_header], "clip and a value")
    names = [normalize_label(label) for label in table.column_names]
    key_index = next(names.index(name) for name in key_names if name in names)
    names[key_index] = "clip"
    if names.count("clip") > 1:
        raise InputError("The table has two columns named clip.")
    keys = unescape_formulas(table[key_index])
    return table.rename_columns(names).set_column(key_index, "clip", keys)


def find_clip_indices(names: list[str], clips: Clips) -> list[int]:
    """Return the index in `clips` of each name: the exact match, or a unique normalized match.

    Raises:
        InputError: A name matches no clip.
    """
    exact = {name: index for index, name in enumerate(clips.names)}
    normalized = pd.Series(range(len(clips)), [normalize_name(name) for name in clips.names])
    unambiguous = normalized[~normalized.index.duplicated(keep=False)].to_dict()
    indices = [exact.get(name, unambiguous.get(normalize_name(name), -1)) for name in names]
    if -1 in indices:
        name = names[indices.index(-1)]
        raise InputError(f"The column clip holds {name!r}, but no clip has that name.")
    return indices
