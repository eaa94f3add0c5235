"""Tables in delimited text, which may have a title, rows of units, or no header."""

from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path

import pyarrow as pa

from hs_envs.clips.io.options import ReadOptions
from hs_envs.clips.io.tables.columns import MISSING_VALUES, is_number
from hs_envs.clips.io.tables.labels import NUMERIC_COLUMNS, group_axes, resolve_names, split_axis
from hs_envs.clips.io.tables.layouts import normalize_table
from hs_envs.clips.io.tables.time_column import FRAME_UNITS
from hs_envs.clips.schema import COLUMNS
from hs_envs.clips.units import is_known_unit, normalize_unit, split_unit
from hs_envs.common.csv_io import (
    CsvText,
    NoHeaderError,
    drop_blank_rows,
    normalize_label,
    unescape_formulas,
)


def read_table(path: Path, options: ReadOptions) -> pa.Table:
    """Read a file as the standard table."""
    return parse_table(path.read_bytes(), options)


def parse_table(content: bytes, options: ReadOptions) -> pa.Table:
    """Parse delimited text into the standard table. Raises `NoHeaderError` if it has no header."""
    text = CsvText(content)
    index, separator, labels = _find_header(text, options.column_labels)
    names = resolve_names(labels, options.column_labels, by_number=True)
    is_numeric = [
        name in NUMERIC_COLUMNS or (name not in COLUMNS and split_axis(label) is not None)
        for name, label in zip(names, labels, strict=True)
    ]
    has_time_key = not {"frame", "time"}.isdisjoint(names)
    first_row, units = _skip_subheaders(text, index + 1, separator, is_numeric, has_time_key)
    cells_above = text.split_line(index - 1, separator) if index else []
    if len(cells_above) == len(labels):  # units may also be above the labels
        units_above = enumerate(normalize_unit(cell.strip("()[] ")) for cell in cells_above)
        units = {column: unit for column, unit in units_above if is_known_unit(unit)} | units
    # Where rows are frames, a row of empty cells is a frame in which everything is missing.
    rows_are_frames = not has_time_key and {"entity", "clip"}.isdisjoint(names)
    table = drop_blank_rows(text.read_rows(first_row, separator, is_numeric), rows_are_frames)
    table = normalize_table(table.rename_columns(labels), options, units)
    for index, name in enumerate(table.column_names):
        if name in ("clip", "entity"):
            table = table.set_column(index, name, unescape_formulas(table[name]))
    return table


def _find_header(text: CsvText, overrides: Mapping[str, str]) -> tuple[int, str, list[str]]:
    """Return the index of the header's line, the separator and the labels."""

    def parse_names(labels: list[str]) -> set[str]:
        """Return the names that a line gives as a header. Wide columns count as x and y."""
        is_data = 2 * sum(map(is_number, labels)) > len(labels)
        if is_data and set(COLUMNS).isdisjoint(map(normalize_label, labels)):
            return set()
        return {*resolve_names(labels, overrides, False), *("xy" if group_axes(labels) else "")}

    def is_complete(labels: list[str]) -> bool:
        """Return whether a line names the coordinates, a key column and all overrides."""
        names = parse_names(labels)
        return names >= {"x", "y", *overrides} and bool(names & {"frame", "time", "entity"})

    if header := text.find_line(is_complete):
        return header
    if numbers := {name: int(label) for name, label in overrides.items() if label.isdecimal()}:
        return _find_numbered_header(text, numbers)
    # A header that lacks a column is accepted too, so that the error can name that column.
    if header := text.find_line(
        lambda labels: parse_names(labels) >= {"x", "y"},
        lambda labels: len(parse_names(labels) & set(COLUMNS)) > 1,
    ):
        return header
    if text.starts_with_numbers():
        raise NoHeaderError(
            "It has no header and is in no known format; give columns (--columns) by number, as"
            " in frame=1,entity=2,x=3,y=4."
        )
    raise text.make_header_error("x and y; for other names, use columns (--columns)")


def _find_numbered_header(text: CsvText, numbers: dict[str, int]) -> tuple[int, str, list[str]]:
    """Find the first row with numeric cells at the 1-based `numbers`, and any header above it."""
    min_width = max(*numbers.values(), 2)

    def is_data(cells: list[str]) -> bool:
        """Return whether each numbered numeric column holds a number or a missing value."""
        if len(cells) < min_width or not any(map(is_number, cells)):
            return False
        values = (cells[number - 1] for name, number in numbers.items() if name in NUMERIC_COLUMNS)
        return all(is_number(v) or normalize_label(v) in MISSING_VALUES for v in values)

    if not min(numbers.values()) or not (row := text.find_line(is_data)):
        raise NoHeaderError(
            f"No row near the top has {min_width} cells with numbers where columns (--columns)"
            " expects them; columns are numbered from 1."
        )
    index, separator, cells = row
    lines_above = ((i, text.split_line(i, separator)) for i in reversed(range(index)))
    non_blank = (line for line in lines_above if any(map(str.strip, line[1])))
    candidates = [*takewhile(lambda line: len(line[1]) == len(cells), non_blank)]
    for header_index, labels in reversed(candidates):
        if 2 * sum(map(bool, labels)) > len(labels):  # a padded title has empty cells
            return header_index, separator, labels
    return index - 1, separator, [str(number + 1) for number in range(len(cells))]


def _skip_subheaders(
    text: CsvText, start: int, separator: str, is_numeric: list[bool], has_time_key: bool
) -> tuple[int, dict[int, str]]:
    """Return the first data line from `start` on, and the units that the skipped lines state.

    `has_time_key` is whether there is a frame or time column. If so, empty rows are skipped too.
    """
    first_row, units = start, dict[int, str]()
    for index, row in text.iter_rows(start, separator):
        cells = zip(is_numeric, row, strict=False)
        values = {i: cell.strip() for i, (numeric, cell) in enumerate(cells) if numeric}
        if any(map(is_number, values.values())):
            return first_row, units
        has_text = any(value.lower() not in MISSING_VALUES for value in values.values())
        if has_time_key or has_text or text.lines[index].startswith(b"#"):
            first_row = index + 1
        for column, value in values.items():
            unit = split_unit(value, may_be_wide=False)[1] or normalize_unit(value)
            if is_known_unit(unit) or unit in FRAME_UNITS:
                units[column] = unit
    return start, {}
