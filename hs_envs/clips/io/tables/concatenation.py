"""Concatenation of the standard tables from several sheets or files."""

from collections.abc import Mapping

import pyarrow as pa

from hs_envs.common.errors import InputError, convert_to_input_error


def concatenate_tables(tables: Mapping[str, pa.Table], noun: str) -> pa.Table:
    """Concatenate standard tables that agree in their key columns and in their length unit.

    Args:
        tables: By the name of their sheet or file.
        noun: "sheet" or "file", for errors.
    """
    for column in "entity", "frame", "time", "clip":
        missing_in = [name for name, table in tables.items() if column not in table.column_names]
        if 0 < len(missing_in) < len(tables):
            raise InputError(f"The {noun} {missing_in[0]} has no column {column}, as others do.")
    units = {(t.field("x").metadata or {}).get(b"unit", b"").decode() for t in tables.values()}
    if len(units := units - {""}) > 1:
        raise InputError(f"The {noun}s mix the units {' and '.join(sorted(units))}; use one unit.")
    metadata = {k: v for t in tables.values() for k, v in (t.schema.metadata or {}).items()}
    message = f"The {noun}s can't be concatenated: a column is repeated, or time formats differ."
    with convert_to_input_error(message, pa.ArrowException):
        table = pa.concat_tables(map(_cast_columns, tables.values()), promote_options="permissive")
    return table.replace_schema_metadata(metadata)


def _cast_columns(table: pa.Table) -> pa.Table:
    """Drop the unnamed columns, and cast those whose type may differ between tables to text."""
    table = table.select([index for index, name in enumerate(table.column_names) if name])
    fields = [f if f.name in ("time", "x", "y") else f.with_type(pa.string()) for f in table.schema]
    return table.cast(pa.schema(fields))
