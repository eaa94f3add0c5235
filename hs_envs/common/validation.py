"""Argument validation. Each function returns the normalised value or raises `InputError`."""

import math
import re
import reprlib
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from hs_envs.common.errors import InputError, make_unknown_name_error

MAX_COORDINATE = 1e6


def make_value_error(name: str, expected: str, value: object) -> InputError:
    """Return the error that names a parameter, what it must be, and the abbreviated value."""
    received = value.tolist() if isinstance(value, np.generic) else value
    return InputError(f"{name} must be {expected}, got {_REPR.repr(received)}.")


_REPR = reprlib.Repr(maxstring=80, maxother=80)


def validate_choice(name: str, value: object, choices: Iterable[str]) -> str:
    """Return the choice that matches `value`, ignoring case and word separators."""
    key = re.sub("[- ]", "_", value.strip().lower()) if isinstance(value, str) else ""
    if key not in choices:
        raise make_unknown_name_error(name, value, choices)
    return key


def validate_int(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    """Return `value` as an integer within the inclusive bounds."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if minimum <= number and (maximum is None or number <= maximum):
            return number
    bounds = f">= {minimum}" if maximum is None else f"in [{minimum}, {maximum}]"
    raise make_value_error(name, f"an integer {bounds}", value)


def to_float(value: object) -> float:
    """Return a real number as a float. A boolean, another type or an overflow gives NaN."""
    try:
        return float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    except OverflowError:
        return math.nan


def validate_positive(name: str, value: object) -> float:
    """Return `value` as a finite positive float."""
    if 0 < (number := to_float(value)) < math.inf:
        return number
    raise make_value_error(name, "a positive number", value)


def validate_float(name: str, value: object, minimum: float, maximum: float) -> float:
    """Return `value` as a float within the inclusive bounds."""
    if minimum <= (number := to_float(value)) <= maximum:
        return number
    raise make_value_error(name, f"a number in [{minimum:g}, {maximum:g}]", value)


def validate_bool(name: str, value: object) -> bool:
    """Return `value` as a Python boolean."""
    if not isinstance(value, bool | np.bool_):
        raise make_value_error(name, "true or false", value)
    return bool(value)


def validate_string(name: str, value: object) -> str:
    """Return `value` as a non-empty string without surrounding whitespace."""
    if not isinstance(value, str) or not value.strip():
        raise make_value_error(name, "a non-empty string", value)
    return value.strip()


def validate_word(name: str, value: object, example: str) -> str:
    """Return `value` if it is an identifier, in which hyphens are allowed too."""
    if not isinstance(value, str) or not value.replace("-", "_").isidentifier():
        raise make_value_error(name, f"one word, such as {example}", value)
    return value


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Return a list or tuple as a tuple, and wrap any other value in one."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def validate_coordinates(
    name: str, value: Any, shapes: Sequence[tuple[int, ...]], expected: str
) -> Any:
    """Return `value` as nested tuples of floats, which compare and hash by value.

    Args:
        name: The parameter's name.
        value: A number or nested sequences of numbers.
        shapes: The valid shapes. A leading -1 matches any length.
        expected: Describes the valid shapes in the error message.
    """
    try:
        array = np.array(value)
    except ValueError:  # ragged
        array = np.array(None)
    has_shape = array.shape in shapes or (array.ndim and (-1, *array.shape[1:]) in shapes)
    has_shape = has_shape or (not array.size and shapes[0][:1] == (-1,))
    if not has_shape or array.dtype.kind not in "iuf" or not (abs(array) <= MAX_COORDINATE).all():
        raise make_value_error(name, f"{expected}, within ±{MAX_COORDINATE:,.0f}", value)
    return _to_nested_tuples(array.astype(np.float64).tolist())


def _to_nested_tuples(value: Any) -> Any:
    return tuple(map(_to_nested_tuples, value)) if isinstance(value, list) else value
