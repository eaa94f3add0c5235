"""Text files that hold only rows of numbers, separated by whitespace."""

from pathlib import Path

import numpy as np

from hs_envs.common.errors import InputError
from hs_envs.common.filesystem import read_text
from hs_envs.common.typing import FloatArray


def parse_first_rows(head: bytes, column_count: int) -> FloatArray:
    """Return the leading lines of `head` that have `column_count` numbers, at most 100."""
    rows = []
    for line in filter(bytes.strip, head.splitlines()[:100]):
        try:
            rows.append(np.array(line.split(), np.float64).reshape(column_count))
        except ValueError:
            break
    return np.reshape(rows, (-1, column_count))


def read_numbers(path: Path, column_count: int) -> FloatArray:
    """Return a file's finite numbers, with shape (rows, `column_count`) and at least one row."""
    lines = [line for line in read_text(path).splitlines() if line.strip()]
    error = InputError(
        f"{path} must have {column_count} numbers on each line; it may be truncated."
    )
    try:
        rows = np.loadtxt(lines or ["?"], ndmin=2)
    except ValueError:
        raise error from None
    if rows.shape[1] != column_count or not np.isfinite(rows).all():
        raise error
    return rows
