"""Writes output directories under a lock, and replaces only the files that `hs` wrote."""

import logging
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path, PurePosixPath

from hs_envs.common.filesystem import check_output_directory, check_writable, lock_directory
from hs_envs.common.input_guard import is_input, register_output, unregister_file
from hs_envs.common.typing import PathLike
from hs_lab.output.manifest import FileRecord, get_file_status, read_manifest, write_manifest

_STAGING_DIRECTORY = ".new.partial"


def check_output_files(directory: Path, overwrite: bool, file_names: Collection[str]) -> None:
    """Raise early if `stage_directory` would refuse to write `file_names` into `directory`."""
    check_output_directory(directory, overwrite)
    _check_destinations(directory, file_names, read_manifest(directory, file_names, ""))


@contextmanager
def stage_directory(
    output_directory: PathLike,
    completion_marker: str = "",
    overwrite: bool = False,
    producer: str = "",
) -> Iterator[Path]:
    """Yield an empty staging directory, whose files then move into `output_directory`.

    A recorded file that was edited is moved to `backup-N/` before it is replaced. Unedited files
    that an earlier run of `producer` wrote, and this run does not, are deleted.

    Args:
        output_directory: The destination, which is created if necessary.
        completion_marker: The top-level entry that is removed first and added last, so that a
            directory that has it is complete.
        overwrite: Accept a directory that is not empty.
        producer: Identifies the runs that supersede each other. By default, those with the same
            top-level entries.

    Yields:
        The staging directory.

    Raises:
        FileExistsError: If a destination holds a file that `hs` did not write. Nothing is changed.
        InputError: If a file to replace is an input of the command, or another run has the lock.
    """
    with lock_directory(output_directory, overwrite) as directory:
        staging = directory / _STAGING_DIRECTORY
        shutil.rmtree(staging, ignore_errors=True)  # left by a killed run
        staging.mkdir()
        try:
            yield staging
            entries = sorted(entry.name for entry in staging.iterdir())
            _commit_files(staging, directory, completion_marker, producer or ",".join(entries))
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _commit_files(staging: Path, directory: Path, completion_marker: str, producer: str) -> None:
    files = (path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file())
    names = sorted(files, key=lambda name: (name.partition("/")[0] == completion_marker, name))
    new = {name: FileRecord.from_file(staging / name, producer) for name in names}
    old = read_manifest(directory, names, producer)
    # Replacing a file with identical content loses nothing, whoever wrote it.
    identical = {
        name: record
        for name, record in new.items()
        if get_file_status(directory / name, record) == "unchanged"
    }
    _check_destinations(directory, names, old | identical)
    stale = [
        name
        for name, record in old.items()
        if name not in new and record.producer == producer and not is_input(directory / name)
    ]
    statuses = {
        name: get_file_status(directory / name, identical.get(name) or old.get(name))
        for name in [*reversed(names), *stale]
    }
    # A stale file that is known to be edited now belongs to the user, and is not moved.
    backup_candidates = [*names, *(name for name in stale if not old[name].digests)]
    _back_up_files(directory, [name for name in backup_candidates if statuses[name] == "edited"])
    # Until every file has moved, both versions are recorded, so a killed run can be repeated.
    pending = {
        name: FileRecord(producer, record.digests + old[name].digests) if name in old else record
        for name, record in new.items()
        if name not in old or old[name].digests or statuses[name] != "unchanged"
    }
    write_manifest(directory, old | pending)
    for name, status in statuses.items():
        if status == "unchanged":
            unregister_file(directory / name)
            (directory / name).unlink()
    for name in names:
        (directory / name).parent.resolve().mkdir(parents=True, exist_ok=True)
        shutil.move(staging / name, directory / name)  # a subdirectory may link to another disk
    _remove_empty_parents(directory, stale)
    write_manifest(directory, {name: old[name] for name in old.keys() - stale} | new)


def _check_destinations(
    directory: Path, names: Iterable[str], records: Mapping[str, FileRecord]
) -> None:
    for name in names:
        register_output(path := directory / name)
        if get_file_status(path, records.get(name)) == "unrecorded":
            raise FileExistsError(
                f"{path} is not recorded as a file that hs wrote, so --force does not replace it;"
                " move it, or choose another output directory."
            )
        check_writable(path, overwrite=True)


def _back_up_files(directory: Path, names: Collection[str]) -> None:
    """Move the files to `backup-N/NAME.bak`, where they are neither published nor read as data."""
    if not names:
        return
    candidates = (directory / f"backup-{number}" for number in count(1))
    backup = next(path for path in candidates if not path.exists(follow_symlinks=False))
    for name in reversed(list(names)):
        (backup / name).parent.mkdir(parents=True, exist_ok=True)
        unregister_file(directory / name)
        shutil.move(directory / name, backup / f"{name}.bak")
    logging.getLogger(__name__).warning(
        "Files that may have been edited were moved to %s: %s.", backup, ", ".join(names)
    )


def _remove_empty_parents(directory: Path, names: Iterable[str]) -> None:
    parents = {parent for name in names for parent in PurePosixPath(name).parents[:-1]}
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):
            (directory / parent).rmdir()
