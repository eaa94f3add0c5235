"""A sharded data set: a directory of Parquet shards, a settings file and a completion marker."""

from pathlib import Path
from typing import Any

from hs_envs.clips.base import validate_sample_count
from hs_envs.clips.dataset import Clips
from hs_envs.clips.io.formats import parquet
from hs_envs.clips.io.options import ReadOptions
from hs_envs.common.errors import InputError
from hs_envs.common.filesystem import open_versioned_json
from hs_envs.common.typing import PathLike
from hs_envs.common.validation import validate_int

FORMAT_VERSION = 1
MAX_SHARDS = 1_000_000
# Readers of Parquet data sets skip names that begin with an underscore or a dot.
PLAN_FILE, SUCCESS_FILE = "_plan.json", "_SUCCESS"


def get_shard_paths(directory: Path, shard_count: int) -> list[Path]:
    """Return the path of each shard, whether or not it exists."""
    validate_int("The number of shards", shard_count, 1, MAX_SHARDS)
    return [directory / f"part-{index:06}.parquet" for index in range(shard_count)]


def is_sharded_dataset(path: PathLike) -> bool:
    """Return whether `path` is a directory that contains `PLAN_FILE`."""
    return (Path(path) / PLAN_FILE).is_file()


def read_plan(directory: PathLike) -> dict[str, Any]:
    """Read the settings with which the data set is recorded."""
    with open_versioned_json(Path(directory) / PLAN_FILE, FORMAT_VERSION) as plan:
        return plan


def list_finished_shards(directory: PathLike) -> list[Path]:
    """Return the path of each shard, or raise `InputError` if any is missing."""
    paths = get_shard_paths(Path(directory), read_plan(directory).get("shards", 0))
    if missing_count := sum(not path.exists() for path in paths):
        raise InputError(
            f"{directory} lacks {missing_count:,} of its {len(paths):,} shards; rerun the command"
            " that created it to resume."
        )
    return paths


def read_clips(directory: Path, options: ReadOptions) -> Clips:
    """Read and concatenate all shards."""
    paths = list_finished_shards(directory)
    validate_sample_count(sum(parquet.read_metadata(path).num_rows for path in paths))
    return Clips.concat(parquet.read_clips(path, options) for path in paths)
