"""Reads TOML files into dataclasses, and validates the constraints that their fields declare."""

import difflib
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, field, fields
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

from hs_envs.common.errors import InputError, add_error_context, make_unknown_name_error
from hs_envs.common.filesystem import check_version, read_text
from hs_envs.common.validation import make_value_error, to_float

MAX_FILE_SIZE = 1_000_000  # bytes
_TYPE_NAMES = {
    "array": "a list", "bool": "true or false", "float": "a number", "int": "an integer",
    "object": "a table", "str": "a string",
}  # fmt: skip


def validate_fields(config: Any) -> None:
    """Validate and convert, in place, a dataclass's `bool` and `Annotated[..., Meta(...)]` fields.

    Call it first in `__post_init__`. A field may also be such a type or None.
    """
    config_type: type = type(config)
    for name, annotation in _get_constrained_fields(config_type).items():
        value = vars(config)[name]
        builtin = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        if isinstance(builtin, Real) and not isinstance(builtin, Integral):
            builtin = to_float(builtin)  # msgspec rejects other real types, such as Fraction
        try:
            vars(config)[name] = msgspec.convert(builtin, annotation)
        except msgspec.ValidationError as error:
            expected = str(error).removeprefix("Expected ").partition(", got")[0]
            expected = re.sub(r"`(\w+)[^`]*`", lambda match: _TYPE_NAMES[match[1]], expected)
            raise make_value_error(name, expected, value) from None


@cache
def _get_constrained_fields(config_type: type) -> dict[str, Any]:
    def is_constrained(annotation: Any) -> bool:
        return annotation is bool or get_origin(annotation) is Annotated

    return {
        name: annotation
        for name, annotation in get_type_hints(config_type, include_extras=True).items()
        if is_constrained(annotation)
        or (get_args(annotation)[1:] == (type(None),) and is_constrained(get_args(annotation)[0]))
    }


def get_stored_fields(config: Any) -> dict[str, Any]:
    """Return a dataclass's fields, without those that have the value that older files imply.

    Plans, checkpoints and hashes use this, so that a new field does not invalidate stored ones.
    """
    return {
        item.name: getattr(config, item.name)
        for item in fields(config)
        if "implied" not in item.metadata or getattr(config, item.name) != item.metadata["implied"]
    }


def make_optional_field(default: Any, implied: Any = MISSING) -> Any:
    """Declare a field that `get_stored_fields` omits while it is `implied`, or else `default`."""
    return field(default=default, metadata={"implied": default if implied is MISSING else implied})


def read_toml(path: Path, latest_version: int) -> dict[str, Any]:
    """Return a file's table with normalised keys, without `version`, which defaults to 1."""
    try:
        table = tomllib.loads(read_text(path, MAX_FILE_SIZE))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    with add_error_context(path):
        table = normalize_keys(table)
    check_version(path, table.pop("version", 1), latest_version)
    return table


def resolve_relative_paths(directory: Path, value: Any) -> Any:
    """Return `value` with every TOML or safetensors file name in it resolved in `directory`."""
    if isinstance(value, dict):
        return {key: resolve_relative_paths(directory, item) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve_relative_paths(directory, item) for item in value]
    is_file = isinstance(value, str) and value.lower().endswith((".toml", ".safetensors"))
    return str((directory / value).absolute()) if is_file else value


def normalize_keys(table: Any) -> dict[str, Any]:
    """Return a table with its keys in lower case and hyphens replaced by underscores."""
    if not isinstance(table, Mapping):
        raise make_value_error("The value", "a table of keys", table)
    result = {str(key).lower().replace("-", "_"): value for key, value in table.items()}
    if len(result) < len(table):
        raise InputError(f"A key is given twice, in two spellings, among {', '.join(table)}.")
    return result


def validate_keys(table: Any, valid_keys: Sequence[str]) -> dict[str, Any]:
    """Return a table with normalised keys, all of which must be in `valid_keys`."""
    table = normalize_keys(table)
    for key in table:
        if key not in valid_keys:
            if matches := difflib.get_close_matches(key, valid_keys, 1):
                raise InputError(f"Unknown key {key!r}; did you mean {matches[0]}?")
            raise make_unknown_name_error("key", key, valid_keys)
    return dict(table)


def validate_dataclass_keys(config_type: Any, table: Any) -> dict[str, Any]:
    """Return a table whose keys are fields of the dataclass, including all the required ones."""
    keywords = validate_keys(table, [item.name for item in fields(config_type)])
    for item in fields(config_type):
        if item.default is item.default_factory is MISSING and item.name not in keywords:
            raise InputError(f"The key {item.name} is missing.")
    return keywords


def parse_table_array[T](
    key: str, tables: Any, config_type: type[T], factory: Callable[..., T] | None = None
) -> list[T]:
    """Build a dataclass from each table under `key`, by calling `factory` or else the class."""
    if not isinstance(tables, list | tuple):
        raise make_value_error(key, f"a list of tables, each headed [[{key}]]", tables)
    items = []
    for index, table in enumerate(tables):
        with add_error_context(f"{key}[{index}]"):
            items.append((factory or config_type)(**validate_dataclass_keys(config_type, table)))
    return items
