"""Parsing of a table's columns, typed or textual, into numbers, labels and facts."""

from __future__ import annotations

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hs_envs.clips.units import SECONDS_PER_UNIT
from hs_envs.common.csv_io import unescape_formulas
from hs_envs.common.errors import InputError
from hs_envs.common.typing import FloatArray, IndexArray

MISSING_VALUES = ("", "-", "--", ".", "na", "<na>", "n/a", "#n/a", "nan", "-nan", "none", "null")
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_GROUPED_THOUSANDS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"


def is_text(column: pa.ChunkedArray) -> bool:
    """Return whether `column` has any of Arrow's string types."""
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def is_number(cell: str) -> bool:
    """Return whether a cell's text is a number, with either decimal mark, or a clock time."""
    text = cell.strip().lower().replace("−", "-").replace(",", ".")
    return bool(re.match(_NUMBER, text) or re.match(r"\d.*:\d", text))


def parse_numbers(
    name: str, column: pa.ChunkedArray, infinite_is_missing: bool = False
) -> FloatArray:
    """Return a column as floats, with NaN for a missing value.

    Args:
        name: The column's name, for errors.
        column: Numbers, text, durations or timestamps. The last two are converted to seconds.
        infinite_is_missing: Whether an infinite value becomes NaN. Otherwise it is an error.
    """
    if pa.types.is_nested(kind := column.type) or pa.types.is_date(kind):
        raise InputError(f"The column {name} holds {kind}, not numbers.")
    if pa.types.is_temporal(kind):
        ticks = column.cast(pa.int32() if pa.types.is_time32(kind) else pa.int64())
        if pa.types.is_timestamp(kind):
            ticks = pc.subtract(ticks, pc.min(ticks))
        return np.asarray(ticks.to_numpy() / float(round(1 / SECONDS_PER_UNIT[kind.unit])))
    try:
        values: FloatArray = column.cast(pa.float64()).to_numpy()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if kind == pa.binary():
            raise InputError(f"The column {name} holds {kind}, not numbers.") from None
        values = _parse_text(name, column.cast(pa.string())).to_numpy()
    if (is_infinite := np.isinf(values)).any():
        if infinite_is_missing:
            return np.where(is_infinite, np.nan, values)
        raise InputError(f"The column {name} holds an infinite number; leave a missing one empty.")
    return values


def _parse_text(name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), "−", "-")
    text = pc.if_else(pc.is_in(text, pa.array(MISSING_VALUES)), None, text)
    if len(with_comma := text.filter(pc.match_substring(text, ","))):
        may_be_grouped = pc.all(pc.match_substring_regex(with_comma, _GROUPED_THOUSANDS)).as_py()
        if may_be_grouped or pc.any(pc.match_substring(text, ".")).as_py():
            raise InputError(
                f"In the column {name}, the comma in {with_comma[0].as_py()!r} could mark decimals"
                " or thousands; save numbers with a decimal point and no grouping."
            )
        text = pc.replace_substring(text, ",", ".")
    if len(invalid := cells.filter(pc.invert(pc.match_substring_regex(text, _NUMBER)))):
        raise InputError(
            f"The column {name} holds {invalid[0].as_py()[:40]!r}, which is not a number."
        )
    return text.cast(pa.float64())


def encode_labels(name: str, column: pa.ChunkedArray) -> tuple[IndexArray, list[str]]:
    """Return each row's code, and the labels as text (`007` stays `007`) in order of appearance."""
    if pa.types.is_nested(column.type):
        raise InputError(f"The column {name} holds {column.type}, not names.")
    encoded = column.dictionary_encode().combine_chunks()
    if not encoded.null_count:
        codes, used_codes = pd.factorize(encoded.indices.to_numpy())
        if all(labels := encoded.dictionary.take(used_codes).cast(pa.string()).to_pylist()):
            return codes, labels
    raise InputError(f"The column {name} has an empty cell; every row needs its {name}.")


def normalize_name(name: str) -> str:
    """Return a key that is equal for names that differ in case, Unicode form or a final period."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def merge_spellings(
    codes: IndexArray, names: list[str], other_keys: list[Any]
) -> tuple[IndexArray, list[str]]:
    """Merge spellings such as `Circle` and `circle.` into the most frequent one.

    Nothing is merged if two rows would then agree in their code and in all columns of `other_keys`.
    """
    groups, keys = pd.factorize(np.array([normalize_name(name) for name in names], object))
    if (
        len(keys) == len(names)
        or pd.DataFrame(dict(enumerate([groups[codes], *other_keys]))).duplicated().any()
    ):
        return codes, names
    most_frequent = pd.Series(np.bincount(codes)).groupby(groups).idxmax()
    return groups[codes], [names[index] for index in most_frequent]


def parse_fact_values(column: pa.ChunkedArray) -> pd.Series[Any]:
    """Convert text that is all numbers or all Booleans, unless that would lose a leading zero."""
    values: pd.Series[Any] = (unescape_formulas(column) if is_text(column) else column).to_pandas()
    if not is_text(column) or values.str.match(r"0\d").any():
        return values
    if values.str.lower().isin(["true", "false"]).all():
        return values.str.lower() == "true"
    try:
        return pd.to_numeric(values)
    except ValueError:
        return values
