"""Tables in the sheets of an Excel workbook."""

import zlib
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import pandas as pd
import pyarrow as pa

from hs_envs.clips.io.formats.delimited import parse_table
from hs_envs.clips.io.options import ReadOptions
from hs_envs.clips.io.tables.concatenation import concatenate_tables
from hs_envs.common.csv_io import NoHeaderError
from hs_envs.common.errors import InputError, convert_to_input_error
from hs_envs.common.extras import require_extra

MAX_UNCOMPRESSED_BYTES = 500_000_000
_ARCHIVE_ERRORS = (BadZipFile, EOFError, NotImplementedError, OSError, zlib.error)
_PARSE_ERRORS = (KeyError, ParseError, ValueError)


def convert_sheets_to_csv(path: Path) -> dict[str, bytes]:
    """Return the cells of each sheet as CSV, by the sheet's name."""
    with require_extra():
        import openpyxl  # noqa: F401 - pandas' own error would not name the extra

    message = "It is truncated, or is not a workbook; save it as .xlsx."
    with convert_to_input_error(message, *_ARCHIVE_ERRORS, *_PARSE_ERRORS), path.open("rb") as file:
        if sum(entry.file_size for entry in ZipFile(file).infolist()) > MAX_UNCOMPRESSED_BYTES:
            raise InputError(f"It unpacks to over {MAX_UNCOMPRESSED_BYTES:,} bytes; use CSV.")
        sheets = pd.read_excel(
            file, None, header=None, dtype=str, na_filter=False, engine="openpyxl"
        )
    return {name: rows.to_csv(header=False, index=False).encode() for name, rows in sheets.items()}


def read_table(path: Path, options: ReadOptions) -> pa.Table:
    """Read the sheets that hold a table. If several do, `clip` defaults to the sheet's name."""
    tables, last_error = {}, InputError("It has no sheets.")
    for name, content in convert_sheets_to_csv(path).items():
        try:
            tables[name] = parse_table(content, options)
        except NoHeaderError as error:
            last_error = error
        except InputError as error:
            clause, is_subject = error.clause.removeprefix("it "), error.clause.startswith("it ")
            prefix = f"Its sheet {name}" if is_subject else f"In its sheet {name},"
            raise InputError(f"{prefix} {clause}") from None
    if not tables:
        raise last_error
    if len(tables) == 1:
        return next(iter(tables.values()))
    for name, table in tables.items():
        if "clip" not in table.column_names:
            tables[name] = table.append_column("clip", pa.repeat(name, len(table)))
    return concatenate_tables(tables, "sheet")
