"""The body parts that a pose file lists, in a form that is common to all pose formats."""

from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hs_envs.clips.base import validate_sample_count
from hs_envs.common.errors import InputError
from hs_envs.common.typing import FloatArray

DEFAULT_ANIMAL = "animal"
MAX_BODY_PARTS = 2000


@dataclass(frozen=True)
class Keypoints:
    """A row for each animal in each frame.

    Attributes:
        rows: The standard table's columns `frame` and `entity`, and `clip` for several videos.
        part_names: The names of the body parts.
        values: Shape (rows, parts, axes + 1): two or three coordinates, which are NaN for a missing
            part, and then the confidence, which is NaN for a manually placed point.
    """

    rows: pd.DataFrame
    part_names: list[str]
    values: FloatArray

    @property
    def axis_count(self) -> int:
        """The number of coordinates of a body part."""
        return int(self.values.shape[2]) - 1


def allocate_keypoints(rows: pd.DataFrame, part_names: list[str], axis_count: int) -> Keypoints:
    """Return keypoints whose values are all NaN.

    Raises:
        InputError: If there are no rows or parts, or more than the limits allow.
    """
    if not (len(rows) and (part_count := len(part_names))):
        raise InputError("It has no rows, or no body part of an animal.")
    if part_count > MAX_BODY_PARTS:
        raise InputError(f"It has {part_count:,} body parts; the limit is {MAX_BODY_PARTS:,}.")
    validate_sample_count(len(rows) * part_count)
    values = np.full((len(rows), part_count, axis_count + 1), np.nan)
    return Keypoints(rows.reset_index(drop=True), part_names, values)


def allocate_animals(
    frames: pd.DataFrame, animal_names: list[str], part_names: list[str], axis_count: int
) -> tuple[Keypoints, FloatArray]:
    """Allocate keypoints in which each animal has a copy of the rows `frames`.

    Returns:
        The keypoints, and a view of their values with shape (animals, frames, parts, axes + 1).
    """
    validate_sample_count(len(animal_names) * len(frames))
    rows = frames.take(np.tile(np.arange(len(frames)), len(animal_names)))
    rows["entity"] = pd.Index(animal_names, dtype=str).repeat(len(frames))
    keypoints = allocate_keypoints(rows, part_names, axis_count)
    return keypoints, keypoints.values.reshape(len(animal_names), len(frames), len(part_names), -1)


def build_frame_table(frames: FloatArray, videos: pa.ChunkedArray | None = None) -> pd.DataFrame:
    """Return the column `frame`, and `clip` if `videos` holds several paths.

    A clip's name is the stem of its video's path, unless two stems are equal.
    """
    columns: dict[str, Any] = {"frame": frames}
    if videos is not None and len(paths := videos.unique().to_pylist()) > 1:
        stems = {path: PureWindowsPath(path).stem for path in paths}
        clips = videos.to_pandas()
        columns["clip"] = clips.map(stems) if len({*stems.values()}) == len(paths) else clips
    return pd.DataFrame(columns)
