"""Factorial designs, and their TOML format."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from hs_envs.common import config
from hs_envs.common.errors import InputError, add_error_context
from hs_envs.common.filesystem import require_file
from hs_envs.common.typing import PathLike
from hs_envs.common.validation import as_tuple, make_value_error, validate_choice, validate_string
from hs_lab.stimuli.condition import SCENARIO_KEYS, Condition

FORMAT_VERSION = 1
MAX_CONDITIONS = 1000
MOTION_MEASURES = ("speed", "acceleration", "jerk", "distance", "contact")
DEFAULT_OBSERVERS = (
    "kinematics", "physics", "intention", "space", "planner",
    "cif", "cif-paper", "cif-hmm", "cif-single",
)  # fmt: skip

# Columns of the manifest and of a study's analysis, which are invalid as factor names.
_RESERVED_NAMES = ("file", "clip", "set", "condition", "source", "donor", "frames", "participant")
# Facts that the analysis reads. A factor with such a name gets the suffix `_level`.
_FACT_NAMES = ("animacy", "class", "colours", "duration", "shapes", "simulated")
_TABLE_KEYS = ("policies", "entities", "where", "reader")
_CONDITION_KEYS = (
    *(field.name for field in fields(Condition) if field.name not in ("name", "levels", "changes")),
    *SCENARIO_KEYS,
)

type KeyPath = tuple[str, ...]
type Levels = list[tuple[Any, dict[str, Any]]]
"""The label of each level of a factor, and the condition keys that it sets."""


@dataclass(frozen=True)
class Design:
    """The complete specification of a stimulus set.

    Attributes:
        conditions: One or more conditions with distinct names.
        seed: The random seed.
        sets: The number of sets, for different participants, into which each condition is divided.
        match: The measures on which each clip has a matching clip in every other condition:
            `"speed"`, `"acceleration"`, `"jerk"`, `"distance"` or `"contact"`.
        tolerance: The maximum relative difference between matching clips. For `"contact"` it is
            the absolute difference.
        observers: The observers whose scores the manifest includes, where they are applicable.
    """

    conditions: tuple[Condition, ...]
    seed: Annotated[int, Meta(ge=0)] = 0
    sets: Annotated[int, Meta(ge=1, le=1000)] = 1
    match: tuple[str, ...] = ()
    tolerance: Annotated[float, Meta(ge=1e-4, le=1)] = 0.05
    observers: tuple[str, ...] = DEFAULT_OBSERVERS

    def __post_init__(self) -> None:
        config.validate_fields(self)
        vars(self).update(
            match=tuple(validate_choice("match", m, MOTION_MEASURES) for m in as_tuple(self.match)),
            observers=tuple(validate_string("observers", o) for o in as_tuple(self.observers)),
        )
        names = [condition.name for condition in self.conditions]
        if len(set(names)) < len(names) or not names:
            raise make_value_error("conditions", "non-empty, with distinct names", names)


_DESIGN_KEYS = tuple(field.name for field in fields(Design))[1:]


def load_design(source: Design | PathLike | Mapping[str, Any]) -> Design:
    """Load a design, with one condition for each combination of its factors' levels.

    Args:
        source: A `Design`, a TOML file, or a mapping with the keys of such a file.

    Returns:
        The design. Paths in a file are resolved relative to its directory.
    """
    if isinstance(source, Design):
        return source
    if isinstance(source, Mapping):
        return _parse_design(source, Path())
    table = config.read_toml(path := require_file(source), FORMAT_VERSION)
    with add_error_context(path):
        return _parse_design(table, path.parent)


def _parse_design(table: Mapping[str, Any], directory: Path) -> Design:
    defaults = config.validate_keys(table, (*_DESIGN_KEYS, "factors", *_CONDITION_KEYS))
    design_keys = {key: defaults.pop(key) for key in _DESIGN_KEYS if key in defaults}
    with add_error_context("factors"):
        factors = _parse_factors(defaults.pop("factors", {}))
    if (count := math.prod(map(len, factors.values()))) > MAX_CONDITIONS:
        raise make_value_error("The number of conditions", f"at most {MAX_CONDITIONS}", count)
    conditions = []
    for combination in product(*factors.values()):
        levels = {factor: label for factor, (label, _) in zip(factors, combination, strict=True)}
        # A numeric label is ambiguous without the name of its factor.
        name = ", ".join(v if isinstance(v, str) else f"{k} {v}" for k, v in levels.items())
        with add_error_context(f"condition {name}" if levels else "condition"):
            overrides: dict[str, Any] = {}
            for _, level_keys in combination:
                overrides = _merge_tables(overrides, level_keys, overwrite=False)
            keys = _merge_tables(defaults, overrides, overwrite=True)
            for key in keys.keys() & {"scenario", "policies", "reader"}:
                keys[key] = config.resolve_relative_paths(directory, keys[key])
            if "clips" in keys:
                file_names = as_tuple(keys["clips"]) or [""]
                paths = tuple(directory / validate_string("clips", file) for file in file_names)
                keys["clips"] = paths[0] if len(paths) == 1 else paths
            changes = {key: keys.pop(key) for key in SCENARIO_KEYS if key in keys}
            conditions.append(Condition(name or "all", levels, changes=changes, **keys))
    return Design(tuple(conditions), **config.resolve_relative_paths(directory, design_keys))


def _parse_factors(table: Any) -> dict[str, Levels]:
    if not isinstance(table, Mapping):
        raise make_value_error("The value", "a table, headed [factors]", table)
    entries: list[tuple[KeyPath, Levels]] = []
    for name, value in table.items():
        (key,) = config.normalize_keys({name: value})
        if isinstance(value, Mapping) and key not in _TABLE_KEYS:
            entries.append(((name,), [_parse_level(name, *item) for item in value.items()]))
        else:
            config.validate_keys({key: value}, _CONDITION_KEYS)
            entries += _parse_level_lists((key,), value)
    last_keys = [path[-1] for path, _ in entries]
    factors: dict[str, Levels] = {}
    for path, levels in entries:
        name = path[-1] if last_keys.count(path[-1]) == 1 else "_".join(path[-2:])
        name += "_level" * (name.lower() in _FACT_NAMES)
        if name.lower() in (*_RESERVED_NAMES, *map(str.lower, factors)) or "." in name:
            raise InputError(f"The factor name {name!r} is reserved, repeated or contains a dot.")
        labels = [label for label, _ in levels]
        if len(set(map(str, labels))) < len(labels) or not labels:
            raise make_value_error(name, "one or more distinct levels", labels)
        is_mixed = len({isinstance(label, str) for label in labels}) > 1
        factors[name] = [(str(label) if is_mixed else label, keys) for label, keys in levels]
    return factors


def _parse_level(factor: str, label: str, keys: Any) -> tuple[str, dict[str, Any]]:
    with add_error_context(f"{factor}.{label}"):
        return validate_string("A level's name", label), config.validate_keys(keys, _CONDITION_KEYS)


def _parse_level_lists(path: KeyPath, value: Any) -> Iterator[tuple[KeyPath, Levels]]:
    """Yield the key path and the levels of each list in a nested table."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _parse_level_lists((*path, key), item)
    elif isinstance(value, list):
        labels = ["-".join(map(str, item)) if isinstance(item, list) else item for item in value]
        yield path, list(zip(labels, (_nest_value(path, item) for item in value), strict=True))
    else:
        raise make_value_error(".".join(path), "a list of levels, or outside [factors]", value)


def _nest_value(path: KeyPath, value: Any) -> Any:
    return {path[0]: _nest_value(path[1:], value)} if path else value


def _merge_tables(base: Any, updates: Mapping[str, Any], overwrite: bool) -> dict[str, Any]:
    merged = dict(base)
    for key, value in updates.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            value = _merge_tables(merged[key], value, overwrite)
        elif key in merged and not overwrite:
            raise InputError(f"Two factors both set {key}.")
        merged[key] = value
    return merged
