"""Conversion of a table's time column from any unit, or from clock times, to seconds."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hs_envs.clips.io.options import ReadOptions
from hs_envs.clips.io.tables.columns import is_text, parse_numbers
from hs_envs.clips.schema import SCALE_COLUMN
from hs_envs.clips.units import SECONDS_PER_UNIT
from hs_envs.common.errors import InputError
from hs_envs.common.typing import FloatArray

FRAME_UNITS = ("frame", "frames")
# In a table's schema metadata, this key means that nothing stated the unit of the time column.
ASSUMED_SECONDS_KEY = b"assumed_seconds"
_CLOCK = (
    r"^(?:(?P<days>\d+) days?,? +|(?P<date>\d+[-/.]\d+[-/.]\d+),? +)?(?:(?P<hours>\d+):)?"
    r"(?P<minutes>\d+):(?P<seconds>[0-5]?\d(?:[.,]\d+)?) *(?P<meridiem>[AaPp][Mm])?$"
)


def convert_time_column(table: pa.Table, unit: str, options: ReadOptions) -> pa.Table:
    """Return `table` with its time column in seconds or as timestamps.

    If frame numbers determine the times, the column is renamed to "", which later steps ignore.

    Args:
        table: It has a column `time`.
        unit: The unit that the header states, or "".
        options: Only `fps` and `time_unit` are used.
    """
    index, column = table.column_names.index("time"), table["time"]
    if options.fps is not None and {"frame", SCALE_COLUMN} <= set(table.column_names):
        return table  # a saved file, whose scale is converted from the clock of these times
    if "frame" in table.column_names and (options.fps is not None or unit in FRAME_UNITS):
        return table.set_column(index, "", column)
    if unit in FRAME_UNITS:
        return table.set_column(index, "frame", column)
    if pa.types.is_time(column.type):
        column = column.cast(pa.string())
    elif pa.types.is_temporal(column.type):
        return table
    if is_text(column) and pc.any(pc.match_substring(column, ":")).as_py():
        last_unit = {"mm:ss": "s", "hh:mm": "min"}.get(unit, options.time_unit)
        return table.set_column(index, "time", _parse_clock_times(column, last_unit))
    if unit in SECONDS_PER_UNIT and options.time_unit not in (None, unit):
        raise InputError(
            f"Its header gives time in {unit}, but time_unit (--time-unit) is {options.time_unit}."
        )
    if not (unit := options.time_unit or unit):
        table = table.replace_schema_metadata({ASSUMED_SECONDS_KEY: ""})
    elif unit not in SECONDS_PER_UNIT:
        raise InputError(f"Its time is in the unknown unit {unit!r}; give time_unit (--time-unit).")
    seconds = parse_numbers("time", column) / round(1 / SECONDS_PER_UNIT[unit or "s"], 15)
    if not unit and options.fps not in (None, 1) and np.ptp(seconds) and not (seconds % 1).any():
        raise InputError(
            "Its time column has only integers and no unit; give time_unit (--time-unit) or, if"
            " they are frame numbers, name that column as frame in columns (--columns)."
        )
    return table.set_column(index, "time", [seconds])


def _parse_clock_times(cells: pa.ChunkedArray, last_unit: str | None) -> pa.Array:
    """Parse times of day, durations or ISO 8601 dates with times into timestamps.

    `last_unit` is the unit of the last field in a time with two fields, such as 10:30.
    """
    codes, distinct = pd.factorize(cells.to_pandas().replace("", None))
    texts = pd.Series(distinct).str.strip()
    if texts.str.match(r"\d{4}-\d\d-\d\d").all():
        dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        _reject_invalid(texts[dates.isna() | ~dates.dt.year.between(1700, 2200)])
        nanoseconds = dates.dt.as_unit("ns").astype("int64").to_numpy()
    else:
        nanoseconds = np.rint(_parse_clock_seconds(texts, last_unit) * 1e9).astype(np.int64)
    return pa.array(nanoseconds[codes], pa.timestamp("ns"), mask=codes < 0)


def _parse_clock_seconds(texts: pd.Series[str], last_unit: str | None) -> FloatArray:
    fields = texts.str.extract(_CLOCK)
    _reject_invalid(texts[fields["seconds"].isna()])
    if fields["date"].nunique() > 1:
        raise InputError("The column time has ambiguous dates; write them as 2024-12-31.")
    days, hours, minutes, seconds = (
        fields[name].str.replace(",", ".").astype(float).fillna(0).to_numpy()
        for name in ("days", "hours", "minutes", "seconds")
    )
    meridiem = fields["meridiem"].str.lower()
    hours = np.where(meridiem.notna(), hours % 12 + 12 * (meridiem == "pm"), hours)
    total: FloatArray = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    _reject_invalid(texts[total > 1e9])
    if fields["hours"].isna().all() and not (seconds % 1).any():
        if last_unit not in ("s", "min"):
            raise InputError(
                f"The time {texts[0]!r} could be hh:mm or mm:ss; give time_unit (--time-unit) as"
                " min or s."
            )
        total = total * SECONDS_PER_UNIT[last_unit]
    # A recording that passes midnight has most of a day between its two parts.
    ordered, day = np.sort(total), SECONDS_PER_UNIT["d"]
    if ordered[-1] < day and (jumps := np.flatnonzero(np.diff(ordered) > day / 2)).size:
        total = total + day * (total <= ordered[jumps[0]])
    return total


def _reject_invalid(texts: pd.Series[str]) -> None:
    if len(texts):
        raise InputError(
            f"The column time holds {texts.iloc[0][:40]!r}, which is not a time such as 10:00:02.5."
        )
