"""Interpretation of a table's column labels."""

import re
from collections.abc import Mapping

from hs_envs.clips.schema import BODY_LABELS, SCALE_COLUMN
from hs_envs.clips.units import split_unit
from hs_envs.common.csv_io import normalize_label

NUMERIC_COLUMNS = ("frame", "time", "x", "y", "z")
_WIDE_LABELS = (
    r"(?P<entity>.+?)[ _.:-]+(?P<axis>[xyz])",
    r"(?P<axis>[xyz])([ _.:-]+|(?=\d))(?P<entity>.+)",
)

type Axes = dict[str, int]
"""The column index of each axis of one entity."""


def resolve_names(labels: list[str], overrides: Mapping[str, str], by_number: bool) -> list[str]:
    """Return each column's name: one of the standard table's, or else its label in lower case.

    Args:
        labels: The table's header.
        overrides: `ReadOptions.column_labels`.
        by_number: Whether an override that matches no label may be a 1-based column number.
    """
    full_labels = [normalize_label(label) for label in labels]
    may_be_wide = "entity" not in (*full_labels, *overrides)
    unitless_labels = [normalize_label(split_unit(label, may_be_wide)[0]) for label in labels]
    stems = ["time" if label == "times" else label for label in unitless_labels]
    is_in_seconds = [split_unit(label)[1] == "s" for label in labels]
    # Of several time columns, use the one in seconds.
    if ("time", True) in (pairs := [*zip(stems, is_in_seconds, strict=True)]):
        stems = ["" if pair == ("time", False) else pair[0] for pair in pairs]
    names = [
        stem if stem in (*NUMERIC_COLUMNS, *BODY_LABELS) and stem not in full_labels else label
        for label, stem in zip(full_labels, stems, strict=True)
    ]
    names = [SCALE_COLUMN if re.sub(r"[ -]", "_", n) == SCALE_COLUMN else n for n in names]
    names = [f"other {name}" if name in overrides else name for name in names]
    for name, label in overrides.items():
        candidates = full_labels if label in full_labels else unitless_labels
        indices = [index for index, candidate in enumerate(candidates) if candidate == label]
        if by_number and not indices and label.isdecimal() and 0 < int(label) <= len(labels):
            indices = [int(label) - 1]
        for index in indices:
            names[index] = name
    return names


def split_axis(label: str) -> tuple[str, str] | None:
    """Return the entity and the axis in a label such as `red_x`, `x_red (px)` or `x1`."""
    for pattern in _WIDE_LABELS:
        if match := re.fullmatch(pattern, split_unit(label)[0], re.IGNORECASE):
            return match["entity"], match["axis"].lower()
    return None


def group_axes(labels: list[str]) -> dict[str, Axes]:
    """Return the entities of a wide table that have both x and y."""
    entities: dict[str, tuple[str, Axes]] = {}
    for index, label in enumerate(labels):
        if split := split_axis(label):
            entity, axis = split
            entities.setdefault(entity.casefold(), (entity, {}))[1].setdefault(axis, index)
    return {entity: axes for entity, axes in entities.values() if {"x", "y"} <= axes.keys()}


def find_body_columns(labels: list[str], entity: str) -> dict[str, int]:
    """Return the index of each of `BODY_LABELS` that a wide table has, as in `red_heading`."""
    stems, escaped = [split_unit(label)[0] for label in labels], re.escape(entity)
    return {
        name: index
        for name in BODY_LABELS
        for index, stem in enumerate(stems)
        if re.fullmatch(rf"{escaped}[ _.:-]+{name}|{name}[ _.:-]*{escaped}", stem, re.IGNORECASE)
    }
