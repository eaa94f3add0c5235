"""The optional columns that give an entity's size and heading."""

import logging
import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from hs_envs.clips.io.tables.columns import is_number, parse_numbers
from hs_envs.clips.schema import SIZE_LABELS
from hs_envs.clips.units import METRES_PER_UNIT, normalize_unit
from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.typing import FloatArray, IndexArray

_MAX_RADIANS = 2 * np.pi + 0.01


def normalize_body_columns(table: pa.Table, units: Mapping[str, str]) -> pa.Table:
    """Convert the sizes to a column `radius` in the unit of x, and `heading` to radians.

    Args:
        table: With the standard table's names. The field `x` has its unit as metadata.
        units: The stated units, by column name.
    """
    heading_unit = units.get("heading", "")
    if (headings := _parse_column(table, "heading", logs_errors=True)) is not None:
        is_degrees = heading_unit == "deg"
        if heading_unit not in ("deg", "rad") and (np.abs(headings) > _MAX_RADIANS).any():
            logging.getLogger(__name__).info("The column heading exceeds 2π, so it is in degrees.")
            is_degrees = True
        table = _set_column(table, "heading", np.radians(headings) if is_degrees else headings)
    position_unit = (table.field("x").metadata or {}).get(b"unit", b"").decode()
    for name in SIZE_LABELS:
        unit = units.get(name, "")
        if (sizes := _parse_column(table, name, logs_errors=True)) is None:
            continue
        sizes = np.where(sizes > 0, sizes, np.nan)  # trackers write 0 or −1 for a lost entity
        if name == "area":
            sizes, unit = np.sqrt(sizes / np.pi), normalize_unit(re.sub(r"\^?2$|^sq\S* ", "", unit))
        if {unit, position_unit} <= METRES_PER_UNIT.keys():
            sizes *= METRES_PER_UNIT[unit] / METRES_PER_UNIT[position_unit]
        elif unit and position_unit and unit != position_unit:
            message = "The column %s is ignored, because it is in %s and x is in %s."
            logging.getLogger(__name__).info(message, name, unit, position_unit)
            table = table.drop_columns(name)
            continue
        if name != "radius":
            logging.getLogger(__name__).info("The radii are computed from the column %s.", name)
        return _set_column(table, "radius", sizes / 2 if name == "diameter" else sizes)
    return table


def compute_radii(table: pa.Table, track: IndexArray, track_count: int) -> FloatArray | None:
    """Return each track's median `radius`, or None if the table has no such numbers."""
    if (values := _parse_column(table, "radius")) is None:
        return None
    radii = np.full(track_count, np.nan)
    radii[track] = values
    if (radii[track] == values).all():  # which spares a sort
        return radii
    is_known = ~np.isnan(values)
    return ragged.compute_group_quantiles(track[is_known], values[is_known], track_count, 0.5)


def parse_headings(table: pa.Table) -> FloatArray | None:
    """Return each row's `heading`, or None if the table has no such numbers."""
    return _parse_column(table, "heading")


def _parse_column(table: pa.Table, name: str, logs_errors: bool = False) -> FloatArray | None:
    """Return None for a column that is absent or holds words, such as an `area` named north.

    With `logs_errors`, a column that mixes numbers and words gets a warning.
    """
    if table.column_names.count(name) != 1:
        return None
    try:
        return parse_numbers(name, table[name], infinite_is_missing=True)
    except InputError as error:
        if logs_errors and any(is_number(str(cell)) for cell in table[name][:100].to_pylist()):
            logging.getLogger(__name__).warning("%s The column is ignored.", error)
        return None


def _set_column(table: pa.Table, name: str, values: FloatArray) -> pa.Table:
    kept = [index for index, label in enumerate(table.column_names) if label != name]
    return table.select(kept).append_column(name, [values])
