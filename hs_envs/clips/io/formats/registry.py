"""The supported formats: each one's reader, and the options that it accepts."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from hs_envs.clips.dataset import Clips
from hs_envs.clips.io.formats import (
    charades,
    deeplabcut,
    delimited,
    eth_ucy,
    excel,
    mot,
    parquet,
    shards,
    sleap_csv,
    sleap_hdf5,
    trajnet,
)
from hs_envs.clips.io.options import ReadOptions

TABLE_OPTIONS = ("columns", "time_unit", "plane")
POSE_OPTIONS = ("min_confidence", "body_part", "plane")


class Format(NamedTuple):
    """A file format.

    Attributes:
        name: For errors.
        options: The fields of `ReadOptions` that it accepts, other than `fps`.
        read_table: Returns the standard table, from which the loader builds the clips.
        read_clips: Returns the clips, if the file has information that a table cannot carry.
        get_clip_name: Returns the name of the clip in a table with no `clip` column.
        stores_scale: Whether the file states the scale, which is otherwise estimated.
    """

    name: str
    options: tuple[str, ...] = ()
    read_table: Callable[[Path, ReadOptions], pa.Table] | None = None
    read_clips: Callable[[Path, ReadOptions], Clips] | None = None
    get_clip_name: Callable[[Path], str] = lambda path: path.stem
    stores_scale: bool = False


DELIMITED = Format("table", TABLE_OPTIONS, delimited.read_table)
PARQUET = Format("Parquet", TABLE_OPTIONS, parquet.read_table)
SAVED_CLIPS = PARQUET._replace(read_clips=parquet.read_clips, stores_scale=True)
SHARDS = Format("shards", ("time_unit", "plane"), read_clips=shards.read_clips, stores_scale=True)
EXCEL = Format("Excel", TABLE_OPTIONS, excel.read_table)
DEEPLABCUT = Format("DeepLabCut", POSE_OPTIONS, deeplabcut.read_table)
SLEAP_CSV = Format("SLEAP CSV", POSE_OPTIONS, sleap_csv.read_table)
SLEAP_HDF5 = Format("SLEAP HDF5", POSE_OPTIONS, sleap_hdf5.read_table)
MOT = Format("MOT", read_table=mot.read_table, get_clip_name=mot.get_sequence_name)
TRAJNET = Format("TrajNet", read_clips=trajnet.read_clips)
ETH_UCY = Format(
    "ETH/UCY", read_clips=lambda path, options: eth_ucy.read_eth_ucy(path, options.fps)
)
CHARADES = Format("Charades", read_clips=charades.read_clips)
# A directory with a file for each individual. The loader reads each file in its own format.
INDIVIDUAL_FILES = Format("individual files", TABLE_OPTIONS + POSE_OPTIONS)
