"""The options that control how a file is parsed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from hs_envs.clips.schema import BODY_LABELS, COLUMNS
from hs_envs.clips.units import SECONDS_PER_UNIT, normalize_unit
from hs_envs.common.csv_io import normalize_label
from hs_envs.common.errors import make_unknown_name_error
from hs_envs.common.validation import validate_choice, validate_float, validate_positive


@dataclass(frozen=True)
class ReadOptions:
    """The parsing options of `load_clips`, which documents them, in their canonical spelling."""

    fps: float | None = None
    columns: Mapping[str, str | int] | None = None
    time_unit: str | None = None
    plane: str | None = None
    min_confidence: float | None = None
    body_part: str | None = None

    def __post_init__(self) -> None:
        fields = vars(self)
        for name in self.column_labels.keys() - {*COLUMNS, *BODY_LABELS}:
            raise make_unknown_name_error("column", name, COLUMNS + BODY_LABELS)
        if self.fps is not None:
            fields["fps"] = validate_positive("fps", self.fps)
        if self.time_unit is not None:
            unit = normalize_unit(str(self.time_unit))
            fields["time_unit"] = validate_choice("time_unit", unit, SECONDS_PER_UNIT)
        if self.plane is not None:
            fields["plane"] = validate_choice("plane", self.plane, ("xy", "xz", "yz"))
        if self.min_confidence is not None:
            validate_float("min_confidence", self.min_confidence, 0, 1)

    @cached_property
    def column_labels(self) -> dict[str, str]:
        """`columns`, with its keys and values as lower-case strings."""
        items = (self.columns or {}).items()
        return {normalize_label(name): normalize_label(str(label)) for name, label in items}
