"""Runs a resumable job as numbered shards on any joblib backend, with one Parquet file each."""

import json
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, wrap_non_picklable_objects
from joblib.parallel import LokyBackend, get_active_backend

from hs_envs.clips.io.formats import shards
from hs_envs.common import filesystem
from hs_envs.common.errors import InputError
from hs_envs.common.typing import PathLike
from hs_envs.common.workers import get_worker_options
from hs_observers.coverage import EmptyResultError

_MAX_FAILURES = 3  # consecutive attempts that finish no shard


def run_shards(
    write_shard: Callable[[int, Path], object],
    shard_count: int,
    output_directory: PathLike,
    plan: Mapping[str, Any],
    jobs: int | None,
    progress_callback: Callable[[float], object],
    validate: Callable[[list[Path]], object] = lambda paths: None,
) -> list[Path]:
    """Write the shards that are missing from `output_directory`.

    Args:
        write_shard: Called with a shard's index and path. It must write the file atomically.
        shard_count: The total number of shards.
        output_directory: The directory of the data set.
        plan: JSON values that determine the results. It must match any in the directory.
        jobs: The number of workers, or None for the value in `joblib.parallel_config`.
        progress_callback: Called with the fraction of shards that are finished.
        validate: Called with the paths of all shards. If it raises `EmptyResultError`, the data
            set is deleted.

    Returns:
        The absolute paths of all shards.
    """
    paths = shards.get_shard_paths(Path(output_directory).absolute(), shard_count)
    task = delayed(wrap_non_picklable_objects(write_shard))  # some backends can't pickle a closure
    failure_count, previously_missing = 0, 0
    with filesystem.lock_directory(output_directory, overwrite=True) as directory:
        header = {"format_version": shards.FORMAT_VERSION, "shards": shard_count}
        _write_or_verify_plan(directory, {**header, **plan})
        while missing := [index for index, path in enumerate(paths) if not path.exists()]:
            failure_count = failure_count + 1 if len(missing) == previously_missing else 0
            previously_missing = len(missing)
            if failure_count == _MAX_FAILURES:
                raise InputError(
                    f"Workers repeatedly crashed, perhaps out of memory, or can't write {directory}"
                    "; run the command again with fewer jobs or smaller shards."
                )
            (directory / shards.SUCCESS_FILE).unlink(missing_ok=True)
            backend = get_active_backend()[0]
            # Ray's backend returns no generator. Only loky's workers are child processes.
            return_as = "generator_unordered" if backend.supports_return_generator else "list"
            options = get_worker_options() if isinstance(backend, LokyBackend) else {}
            parallel = Parallel(jobs, return_as=return_as, batch_size=1, **options)
            try:
                results = parallel(task(index, paths[index]) for index in missing)
                for finished_count, _ in enumerate(results, shard_count - len(missing) + 1):
                    progress_callback(finished_count / shard_count)
            except BrokenExecutor:
                continue
        filesystem.remove_partial_files(directory)
        try:
            validate(paths)
        except EmptyResultError:
            for path in *paths, directory / shards.PLAN_FILE:
                path.unlink()
            raise
        filesystem.write_bytes(directory / shards.SUCCESS_FILE, b"", overwrite=True)
        return paths


def _write_or_verify_plan(directory: Path, plan: Mapping[str, Any]) -> None:
    path, text = directory / shards.PLAN_FILE, json.dumps(plan, indent=2)
    if not path.exists():
        if filesystem.has_user_files(directory):
            raise FileExistsError(f"{directory} is not empty; choose a new or empty directory.")
        filesystem.write_bytes(path, text.encode())
    stored_plan = shards.read_plan(directory)
    for key, value in json.loads(text).items():
        if stored_plan.get(key) != value:
            raise InputError(
                f"{directory} was started with a different value of {key}; use the same options"
                " to resume, or a new directory."
            )
