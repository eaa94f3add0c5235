"""Reading of delimited text in any common dialect, and writing of CSV without formula injection."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import product

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hs_envs.common.errors import InputError

type LinePredicate = Callable[[list[str]], bool]
"""A predicate on the cells of one line."""

_SEPARATORS = ",;\t| "
_MAX_HEADER_BYTES = 100_000
_MAX_HEADER_LINES = 100
# Excel's encodings, in order of precedence. A table has too few words to detect other code pages.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]
# Text that a spreadsheet evaluates, other than a plain number, after any escaping apostrophes.
_FORMULA = r"'*(?![-+]?[\d.]+$)[-+=@\t\r]"


class NoHeaderError(InputError):
    """The text has no line that can be its header."""


def decode_text(content: bytes) -> str:
    """Decode UTF-8, Windows-1252, or UTF-16 or UTF-32 with a byte order mark, which is removed.

    Raises:
        InputError: If `content` is valid in none of these encodings.
    """
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    if not matches:
        raise InputError("It is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8.")
    return str(min(matches, key=lambda match: _ENCODINGS.index(match.encoding)))


def normalize_label(label: str) -> str:
    """Return a column's label in lower case, without surrounding whitespace."""
    return label.strip().lower()


class CsvText:
    """Delimited text, with its first lines available for a search of the header.

    Attributes:
        content: The text in UTF-8.
        lines: The first lines of `content`, with their terminators.
    """

    def __init__(self, content: bytes) -> None:
        self.content = decode_text(content).encode()
        self.lines = self.content[:_MAX_HEADER_BYTES].splitlines(keepends=True)[:_MAX_HEADER_LINES]

    def split_line(self, index: int, separator: str) -> list[str]:
        """Return a line's cells, without the `# ` that NumPy writes before a header."""
        return next(csv.reader([self._decode_line(index, separator)], delimiter=separator))

    def iter_rows(self, first_line: int, separator: str) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's last line index and cells. A quoted cell may span several lines."""
        lines = (self._decode_line(i, separator) for i in range(first_line, len(self.lines)))
        for cells in (reader := csv.reader(lines, delimiter=separator)):
            yield first_line + reader.line_num - 1, cells

    def _decode_line(self, index: int, separator: str) -> str:
        line = self.lines[index].decode(errors="ignore").rstrip("\r\n").removeprefix("# ")
        return " ".join(line.split()) if separator == " " else line

    def find_line(self, *predicates: LinePredicate) -> tuple[int, str, list[str]] | None:
        """Return the index, separator and cells of the first match of the earliest predicate."""
        for predicate, index, separator in product(predicates, range(len(self.lines)), _SEPARATORS):
            if predicate(cells := self.split_line(index, separator)):
                return index, separator, cells
        return None

    def starts_with_numbers(self) -> bool:
        """Return whether the first line that is not blank consists mostly of numbers."""
        cells = re.findall(rb"[^\s,;|]+", next(filter(bytes.strip, self.lines), b""))
        return 2 * sum(bool(re.fullmatch(rb'[-+.\deE"]+', cell)) for cell in cells) > len(cells)

    def make_header_error(self, expected: str) -> NoHeaderError:
        """Return the error for text that has no header with the `expected` columns."""
        if not self.content.strip():
            return NoHeaderError("It is empty.")
        return NoHeaderError(f"No line near the top names the columns {expected}.")

    def read_rows(self, first_line: int, separator: str, is_numeric: list[bool]) -> pa.Table:
        """Parse the lines from `first_line` on. See `parse_rows`."""
        offset = sum(map(len, self.lines[:first_line]))
        return parse_rows(memoryview(self.content)[offset:], separator, is_numeric)


def read_csv(
    content: bytes,
    header_predicates: Iterable[LinePredicate],
    expected: str,
    is_numeric: Callable[[str], bool] = lambda label: False,
) -> pa.Table:
    """Return the non-blank rows under a header, with the whitespace of each cell trimmed.

    Args:
        content: The file's bytes.
        header_predicates: Identify the header, in order of preference.
        expected: Names the required columns, in the error if no line is a header.
        is_numeric: Given a label, whether to convert that column if it holds only plain numbers.
    """
    text = CsvText(content)
    if (header := text.find_line(*header_predicates)) is None:
        raise text.make_header_error(expected)
    index, separator, labels = header
    table = text.read_rows(index + 1, separator, [*map(is_numeric, labels)])
    return drop_blank_rows(table).rename_columns(labels)


def parse_rows(content: bytes | memoryview, separator: str, is_numeric: list[bool]) -> pa.Table:
    """Parse UTF-8 rows that have no header.

    A column is converted if its item of `is_numeric` is true and it holds only plain numbers.
    """
    invalid_rows: list[str] = []

    def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(_SEPARATORS + '"'):
            invalid_rows.append(row.text)
            return "error"
        return "skip"

    if separator == " ":
        content = b"\n".join(b" ".join(line.split()) for line in bytes(content).splitlines())
    names = [str(index) for index in range(len(is_numeric))]
    types = {name: pa.string() for name in names if not is_numeric[int(name)]}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content or b"\n"),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=handle_invalid_row
            ),
            pyarrow.csv.ConvertOptions(column_types=types, true_values=[], false_values=[]),
        )
    except pa.ArrowInvalid as error:
        if not invalid_rows:
            raise InputError(f"{error}.") from None
        raise InputError(
            f"The row {invalid_rows[0][:80]!r} doesn't have the header's {len(names)} cells;"
            " the file may be truncated."
        ) from None
    # Arrow reads 10:30 as hours and minutes, and has no option to stop inferring times.
    is_temporal = np.array([pa.types.is_temporal(column.type) for column in table.columns])
    if is_temporal.any():
        return parse_rows(content, separator, list(~is_temporal & is_numeric))
    return table


def drop_blank_rows(table: pa.Table, only_trailing: bool = False) -> pa.Table:
    """Trim the text in all cells, and remove the rows that are then empty."""
    cells = [pc.utf8_trim_whitespace(c) if c.type == pa.string() else c for c in table.columns]
    has_value = (pc.not_equal(c, "") if c.type == pa.string() else c.is_valid() for c in cells)
    is_kept, table = reduce(pc.or_, has_value), pa.table(cells, table.column_names)
    if only_trailing:
        is_kept = pa.array(np.logical_or.accumulate(is_kept.to_numpy()[::-1])[::-1])
    return table.filter(is_kept) if pc.any(pc.invert(is_kept)).as_py() else table


def encode_csv(table: pd.DataFrame, separator: str = ",") -> bytes:
    """Return `table` as UTF-8 CSV, with a `'` before any text that a spreadsheet would evaluate."""
    columns = {_escape_formula(str(label)): _convert_column(table[label]) for label in table}
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(columns)
    texts = (c.dictionary for c in columns.values() if isinstance(c, pa.DictionaryArray))
    is_quoted = any(re.search(rf'[",\r\n{separator}]', "".join(t.to_pylist())) for t in texts)
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if is_quoted else "none"
    )
    rows = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns), rows, options)
    return b"".join([header.getvalue().encode(), rows.getvalue()])


def _convert_column(values: pd.Series[str]) -> pa.Array:
    if pd.api.types.is_numeric_dtype(values):
        return pa.array(values)
    codes, texts = pd.factorize(values)
    escaped = pa.array([_escape_formula(str(text)) for text in texts.tolist()], pa.string())
    return pa.DictionaryArray.from_arrays(codes, escaped, mask=codes < 0)


def _escape_formula(text: str) -> str:
    return f"'{text}" if re.match(_FORMULA, text) else text


def unescape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Remove the apostrophes that `encode_csv` added to a text column."""
    if not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    texts = [t.removeprefix("'") if re.match(_FORMULA, t) else t for t in column.to_pylist()]
    return pa.chunked_array([texts])
