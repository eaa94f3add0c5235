"""File access with size limits, atomic writes, and protection against accidental overwriting."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hs_envs.common.errors import InputError, convert_to_input_error
from hs_envs.common.input_guard import register_input, register_output, unregister_file
from hs_envs.common.typing import PathLike

MAX_FILE_BYTES = 2_000_000_000  # for a file that is read into memory at once
OUTPUT_MANIFEST = ".hs-outputs"
_LOCK_FILE = ".hs-lock"
_PARTIAL_FILE = re.compile(r"\.[0-9a-f]{32}\.partial")
# This package's metadata, and what file managers and Git leave in an otherwise empty directory.
_IGNORED_ENTRY = re.compile(
    r"\.hs-outputs|\.hs-lock|\.lock|\..*\.partial|\._.*|\.DS_Store|\.localized|Icon\r"
    r"|(eh)?Thumbs\.db|desktop\.ini|\.directory|\.gitkeep",
    re.IGNORECASE,
)
_OVERWRITE_OPTION = "--force (overwrite=True in Python)"


def require_file(path: PathLike) -> Path:
    """Return the path of a file to read, and register it as an input of the running command."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a directory, not a file.")
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    register_input(path)
    return path


def require_bounded_file(path: PathLike, max_bytes: int = MAX_FILE_BYTES) -> Path:
    """Return `require_file(path)`, or raise `InputError` if the file exceeds `max_bytes`."""
    path = require_file(path)
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path} is over {max_bytes:,} bytes, the limit for its file type.")
    return path


def read_text(path: PathLike, max_bytes: int = MAX_FILE_BYTES) -> str:
    """Return the text of a UTF-8 file, without any byte order mark."""
    with convert_to_input_error(f"{path} is not UTF-8 text; save it as UTF-8.", UnicodeDecodeError):
        return require_bounded_file(path, max_bytes).read_text(encoding="utf-8-sig")


@contextmanager
def add_read_error_context(path: Path) -> Iterator[None]:
    """Name `path` in the message of any `InputError` that does not already begin with it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith((f"{path} ", f"{path}{os.sep}")):
            raise
        raise InputError(f"{path} can't be read: {error.clause}") from None


@contextmanager
def open_versioned_json(path: PathLike, max_version: int) -> Iterator[dict[str, Any]]:
    """Yield the content of a JSON file that has a `format_version`.

    Raises:
        InputError: If the version is unsupported, the JSON is invalid, or the `with` block fails
            on a missing key or a value of the wrong type.
    """
    text = read_text(path)
    error_types = AttributeError, LookupError, RecursionError, TypeError, ValueError
    with convert_to_input_error(f"{path} is truncated or corrupt.", *error_types):
        content = json.loads(text)
        check_version(path, content["format_version"], max_version)
        yield content


def check_version(path: PathLike, version: object, max_version: int) -> None:
    """Raise `InputError` unless the format `version` of the file is in [1, `max_version`]."""
    if not isinstance(version, int) or not 1 <= version <= max_version:
        raise InputError(
            f"{path} has format version {version}, but this release reads up to {max_version};"
            " upgrade heider-simmel."
        )


def check_writable(path: PathLike, overwrite: bool = False) -> Path:
    """Return `path` if a file may be written there. Call it before computing the content."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a directory; give a file name.")
    if (path.exists() and not path.is_file()) or _resolve_links(path).is_symlink():
        raise InputError(f"{path} is not a regular file or a link to one; choose another output.")
    if path.exists() and not overwrite:
        raise FileExistsError(
            f"{path} already exists; choose another name, or replace it with {_OVERWRITE_OPTION}."
        )
    register_output(path)
    _check_can_create(_resolve_links(path).parent)
    return path


def check_output_directory(path: PathLike, overwrite: bool = False) -> Path:
    """Return `path` if it is a writable directory that is new or empty, or `overwrite` is set."""
    path = Path(path)
    _check_can_create(_resolve_links(path))
    if not overwrite and has_user_files(path):
        raise FileExistsError(
            f"{path} already holds other work; choose a new or empty directory, or write into it"
            f" with {_OVERWRITE_OPTION}."
        )
    return path


@contextmanager
def lock_directory(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Create the output directory `path`, and yield it while holding an exclusive lock on it."""
    import filelock

    directory = check_output_directory(path, overwrite)
    _resolve_links(directory).mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(directory / _LOCK_FILE, blocking=False).acquire()
    except filelock.Timeout:
        raise InputError(f"Another run is writing to {directory}.") from None
    with lock:
        try:
            yield check_output_directory(directory, overwrite)
        finally:
            # Unlinking under the lock is safe, since filelock rejects a lock on a deleted file.
            # It fails on Windows, which does not delete open files.
            with suppress(OSError):
                (directory / _LOCK_FILE).unlink()


def remove_partial_files(directory: Path) -> None:
    """Delete the temporary files that a killed `write_atomically` left in `directory`."""
    for path in directory.iterdir():
        if _PARTIAL_FILE.fullmatch(path.name):
            path.unlink(missing_ok=True)


def has_user_files(directory: Path) -> bool:
    """Return whether `directory` has entries other than temporary files and system metadata."""
    return not all(_IGNORED_ENTRY.fullmatch(entry.name) for entry in directory.glob("*"))


def _resolve_links(path: Path) -> Path:
    """Return the target of a symbolic link, which need not exist. A loop stays a link."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def _check_can_create(directory: Path) -> None:
    ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not ancestor.is_dir():
        raise InputError(f"{ancestor} is a file, not a directory.")
    if not os.access(ancestor, os.W_OK):
        raise PermissionError(f"The directory {ancestor} is not writable.")


@contextmanager
def write_atomically(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` or its link's target if the block succeeds."""
    target = _resolve_links(path := check_writable(path, overwrite))
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        check_writable(path, overwrite)
        with suppress(OSError):  # the target is new, or the file system has no modes
            shutil.copymode(target, temporary_path)
        unregister_file(path)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_bytes(path: PathLike, content: bytes, overwrite: bool = False) -> None:
    """Write `content` to `path` atomically."""
    with write_atomically(path, overwrite) as temporary_path:
        temporary_path.write_bytes(content)
