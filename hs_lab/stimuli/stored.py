"""Reads a saved stimulus set. Clips whose rows were deleted from the manifest are excluded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from hs_envs.clips.io.tables.columns import parse_numbers
from hs_envs.common.csv_io import unescape_formulas
from hs_envs.common.errors import InputError, add_error_context
from hs_envs.common.filesystem import open_versioned_json, require_file
from hs_envs.common.typing import PathLike
from hs_envs.common.validation import make_value_error
from hs_observers.datasets.clip_tables import read_clip_keyed_table

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.csv"
DATA_FILES = (MANIFEST_FILE, "entities.csv", "frames.parquet", "clips.parquet", "set.json")
_NUMERIC_COLUMNS = ("set", "frames", "duration", "animacy")


@dataclass(frozen=True)
class StoredStimulusSet:
    """The tables of a saved set, with lower-case column names.

    The scores, `set`, `frames`, `duration` and `animacy` are numbers, and other columns are text.

    Attributes:
        directory: The directory of the set.
        conditions: The names of the conditions that have clips, in the order of the design.
        factors: The columns of `manifest` that are factors.
        manifest: One row for each clip, indexed by the clip's name.
        entities: One row for each entity.
    """

    directory: Path
    conditions: list[str]
    factors: list[str]
    manifest: pd.DataFrame
    entities: pd.DataFrame

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """Read and validate the set in the directory `path`."""
        directory = Path(path)
        if not (manifest_path := directory / MANIFEST_FILE).is_file():
            raise InputError(f"{directory} has no {MANIFEST_FILE}; create a set with hs stimuli.")
        with open_versioned_json(directory / "set.json", FORMAT_VERSION) as metadata:
            order = dict.fromkeys(metadata["conditions"])
            factors = list(map(str.lower, metadata["factors"]))
        entities = _read_table(directory / "entities.csv", ("entity", "colour", "shape"))
        required_columns = ("file", "set", "condition", "source", "frames", "duration")
        manifest = _read_table(manifest_path, required_columns)
        manifest = manifest[manifest["clip"] != ""]
        with add_error_context(manifest_path):
            is_invalid = manifest["clip"].duplicated() | ~manifest["clip"].isin(entities["clip"])
            for clip in manifest["clip"][is_invalid]:
                raise InputError(f"The clip {clip} is listed twice, or is not in entities.csv.")
            if manifest.empty or not (manifest["set"] % 1 == 0).all():
                received = manifest["set"].unique().tolist()
                raise make_value_error("set", "an integer for each of one or more clips", received)
        present = dict.fromkeys(manifest["condition"])
        conditions = [condition for condition in order | present if condition in present]
        factors = [name for name in factors if name in manifest]
        manifest = manifest.astype({"set": int}).set_index("clip").sort_index()
        return cls(directory, conditions, factors, manifest, entities)

    @property
    def labels(self) -> pd.Series[str]:
        """Each entity's label for participants: its colour, and its shape if the shapes differ."""
        colours, shapes = self.entities["colour"], self.entities["shape"]
        has_one_shape = shapes.groupby(self.entities["clip"]).transform("nunique") == 1
        return colours.where(has_one_shape, colours + " " + shapes.str.replace("_", " "))


def _read_table(path: Path, required_columns: tuple[str, ...]) -> pd.DataFrame:
    with add_error_context(require_file(path)):
        table, columns = read_clip_keyed_table(path), {}
        for name in required_columns:
            if (count := table.column_names.count(name)) != 1:
                raise InputError(f"Expected one column named {name}, got {count}.")
        for name, cells in zip(table.column_names, table.columns, strict=True):
            if name in _NUMERIC_COLUMNS or ("." in name and not name.endswith(".goal")):
                columns[name] = parse_numbers(name, cells)
            else:
                columns[name] = unescape_formulas(cells).to_pylist()
        return pd.DataFrame(columns)
