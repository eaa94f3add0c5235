"""Writes named values into the structured arrays that kernels read."""

from typing import Any

from hs_envs.common.typing import Array

type Fields = dict[str, Any]


def write_fields(struct: Array, fields: Fields) -> None:
    """Fill an array of one struct. A list of `Fields` fills the start of an array of structs."""
    for name, value in fields.items():
        if not isinstance(value, list):
            struct[name][0] = value
        elif value:
            column = struct[name][0]
            column[: len(value)] = [_to_tuple(column.dtype, row) for row in value]


def _to_tuple(dtype: Any, fields: Fields) -> tuple[Any, ...]:
    """Order named values, which may be nested, as the fields of `dtype` are."""
    return tuple(
        _to_tuple(dtype[name], fields[name]) if isinstance(fields[name], dict) else fields[name]
        for name in dtype.names
    )
