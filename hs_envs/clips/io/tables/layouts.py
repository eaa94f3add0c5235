"""Converts a table with other labels, units, a z axis or wide columns to the standard table."""

import logging
import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from hs_envs.clips.io.options import ReadOptions
from hs_envs.clips.io.tables.bodies import normalize_body_columns
from hs_envs.clips.io.tables.columns import parse_numbers
from hs_envs.clips.io.tables.completion import find_entity_column
from hs_envs.clips.io.tables.concatenation import concatenate_tables
from hs_envs.clips.io.tables.labels import (
    Axes,
    find_body_columns,
    group_axes,
    resolve_names,
    split_axis,
)
from hs_envs.clips.io.tables.time_column import convert_time_column
from hs_envs.clips.schema import COLUMNS, REQUIRED_COLUMNS
from hs_envs.clips.units import METRES_PER_UNIT, is_known_unit, normalize_unit, split_unit
from hs_envs.common.errors import InputError

_MAX_RELATIVE_DEPTH = 0.05  # the spread of z over that of x and y, up to which motion is planar
# In a pair such as `vel_x` and `vel_y`, these name a quantity or a box's corner, not an entity.
_QUANTITY_NAME = r"(?i)(.*[ _.])?(vel|velocity|speed|acc|accel|acceleration|force|size|min|max)"


def normalize_table(
    table: pa.Table, options: ReadOptions, header_units: Mapping[int, str] | None = None
) -> pa.Table:
    """Return `table` with the standard table's names, a row for each sample, and time in seconds.

    Args:
        table: With the file's own labels.
        options: The caller's column labels, time unit and plane.
        header_units: The units from a row under the header, by column index.
    """
    labels = table.column_names
    table = _rename_columns(table, options)
    names = table.column_names
    is_wide = set(names).isdisjoint(REQUIRED_COLUMNS)
    units = [
        split_unit(label, is_wide)[1] or (header_units or {}).get(index, "")
        for index, label in enumerate(labels)
    ]
    if "time" in names:
        label_unit = normalize_unit(labels[index := names.index("time")])  # as in `ms`
        unit = units[index] or (label_unit if is_known_unit(label_unit) else "")
        table = convert_time_column(table, unit, options)
    entities = group_axes(labels)
    if is_wide and entities:
        _validate_wide_table(table, labels, entities)
        tables = _project_to_plane(table, labels, entities, units, options)
        parts = []
        for entity, part in zip(entities, tables, strict=True):
            part_units = dict(zip(names, units, strict=True))
            for name, index in find_body_columns(labels, entity).items():
                if name not in names:
                    part, part_units[name] = part.append_column(name, table[index]), units[index]
            part = normalize_body_columns(part, part_units)
            parts.append(part.append_column("entity", pa.repeat(entity, len(table))))
        if all(part.schema == parts[0].schema for part in parts):
            return pa.concat_tables(parts)
        return concatenate_tables(dict(zip(entities, parts, strict=True)), "entity")
    if "entity" not in names and "x" not in options.column_labels:
        _reject_pairs(labels, entities, r"\d+", "another entity")
    axes = {axis: names.index(axis) for axis in "xyz" if axis in names}
    table = _project_to_plane(table, labels, {"": axes}, units, options)[0]
    return normalize_body_columns(table, dict(zip(names, units, strict=True)))


def _rename_columns(table: pa.Table, options: ReadOptions) -> pa.Table:
    """Apply `resolve_names`. Duplicates and unlabelled columns get the name "" and are ignored."""
    names = resolve_names(table.column_names, options.column_labels, by_number=True)
    for name, label in options.column_labels.items():
        if name not in names:
            labels = ", ".join(table.column_names)
            raise InputError(f"It has no column {label} for {name}; its columns are {labels}.")
    if not len(table):
        raise InputError("It has no rows.")
    for index, name in enumerate(names):
        is_duplicate = name in COLUMNS and (first := names.index(name)) < index
        if is_duplicate and not table[index].equals(table[first]):
            raise InputError(f"It has two columns named {name}; choose with columns (--columns).")
        if is_duplicate or name == str(index + 1):
            names[index] = ""
    return table.rename_columns(names).replace_schema_metadata()


def _validate_wide_table(table: pa.Table, labels: list[str], entities: dict[str, Axes]) -> None:
    used_indices = {index for axes in entities.values() for index in axes.values()}
    for index, label in enumerate(labels):
        if index not in used_indices and (split := split_axis(label)) and split[1] != "z":
            raise InputError(f"Its column {label} is repeated, or lacks the other of x and y.")
    _reject_pairs(labels, entities, _QUANTITY_NAME, "something other than an entity")
    if (name := find_entity_column(table, min_count=1)) is not None:
        x, y = (labels[next(iter(entities.values()))[axis]] for axis in "xy")
        raise InputError(
            f"Both its column {name} and its columns such as {x} name entities; set columns"
            f" (--columns) to 'entity={name},x={x},y={y}' or 'clip={name}'."
        )


def _reject_pairs(labels: list[str], entities: dict[str, Axes], pattern: str, meaning: str) -> None:
    """Raise if the name in a pair of wide columns matches `pattern`."""
    for name, axes in entities.items():
        if re.fullmatch(pattern, name):
            raise InputError(
                f"Its columns {labels[axes['x']]} and {labels[axes['y']]} may describe {meaning};"
                " choose x and y with columns (--columns), or keep only pairs such as red_x, red_y."
            )


def _project_to_plane(
    table: pa.Table,
    labels: list[str],
    entities: dict[str, Axes],
    units: list[str],
    options: ReadOptions,
) -> list[pa.Table]:
    """Return a table for each entity, with x and y in the chosen plane and in one unit."""
    plane = options.plane or "xy"
    for axis in plane:
        if any(axis not in axes for axes in entities.values()):
            raise InputError(f"It has no column {axis}; for another name, use columns (--columns).")
    plane_units = {units[axes[axis]] for axes in entities.values() for axis in plane}
    unit, factors = _unify_length_units(plane_units)
    axis_indices = {index for axes in entities.values() for index in axes.values()}
    shared = table.select([i for i in range(table.num_columns) if i not in axis_indices])
    is_plane_chosen = options.plane or not {"x", "y"}.isdisjoint(options.column_labels)
    parts = []
    for axes in entities.values():
        part = shared
        for name, index in zip("xy", (axes[axis] for axis in plane), strict=True):
            values = parse_numbers(labels[index], table[index], infinite_is_missing=True)
            factor = factors[units[index]]
            field = pa.field(name, pa.float64(), metadata={"unit": unit})
            part = part.append_column(field, [values if factor == 1 else values * factor])
        if "z" in axes and not is_plane_chosen:
            _validate_planar(part, labels[axes["z"]], table[axes["z"]])
        parts.append(part)
    return parts


def _unify_length_units(units: set[str]) -> tuple[str, dict[str, float]]:
    """Return the smallest of `units`, and the factor that converts each to it."""
    stated = sorted(units - {""})
    if len(stated) < 2:
        return "".join(stated), dict.fromkeys(units, 1)
    if not units <= METRES_PER_UNIT.keys():
        raise InputError(f"Its coordinates mix the units {' and '.join(stated)}; use one unit.")
    smallest = min(stated, key=METRES_PER_UNIT.__getitem__)
    logging.getLogger(__name__).info("The coordinates' units differ; all are now in %s.", smallest)
    return smallest, {u: round(METRES_PER_UNIT[u] / METRES_PER_UNIT[smallest], 9) for u in units}


def _validate_planar(table: pa.Table, label: str, z: pa.ChunkedArray) -> None:
    depths = pa.array(parse_numbers(label, z, infinite_is_missing=True))
    x_spread, y_spread, z_spread = (
        pc.stddev(pc.filter(values, pc.is_finite(values))).as_py() or 0
        for values in (table["x"], table["y"], depths)
    )
    if z_spread > _MAX_RELATIVE_DEPTH * max(x_spread, y_spread):
        raise InputError(
            f"Its motion is three-dimensional (column {label}); give plane (--plane) as xy, xz"
            " or yz."
        )
