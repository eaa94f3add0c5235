"""Prevents a command from replacing a file that it reads, whichever path or link names the file.

`hs_envs.common.filesystem` registers every file that it opens or is asked to replace, so a command
needs no code of its own. Outside `protect_inputs`, registration does nothing.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from hs_envs.common.errors import InputError


def _get_file_id(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


class _FileSet:
    """Existing files, keyed by device and inode."""

    def __init__(self) -> None:
        self._paths: dict[tuple[int, int] | None, Path] = {}

    def add(self, path: Path) -> None:
        """Add the file at `path`, if it exists."""
        if file_id := _get_file_id(path):
            self._paths[file_id] = path

    def discard(self, path: Path) -> None:
        """Remove the file at `path`, if it was added."""
        self._paths.pop(_get_file_id(path), None)

    def find_path(self, path: Path) -> Path | None:
        """Return the path under which the same file was added."""
        added = self._paths.get(file_id := _get_file_id(path))
        # The inode of a deleted file may have been reused.
        return added if added and _get_file_id(added) == file_id else None


@dataclass(frozen=True)
class _Registry:
    inputs: _FileSet = field(default_factory=_FileSet)
    outputs: _FileSet = field(default_factory=_FileSet)


_registry: ContextVar[_Registry | None] = ContextVar("registry", default=None)


@contextmanager
def protect_inputs() -> Iterator[None]:
    """Raise `InputError` in this block as soon as one file is both an input and an output."""
    token = _registry.set(_Registry())
    try:
        yield
    finally:
        _registry.reset(token)


def register_input(path: Path) -> None:
    """Record that `path` is read. Raises `InputError` if it is a registered output."""
    if registry := _registry.get():
        _check_conflict(path, registry.outputs.find_path(path))
        registry.inputs.add(path)


def register_output(path: Path) -> None:
    """Record that the file at `path`, if any, will be replaced. Raises if it is an input."""
    if registry := _registry.get():
        _check_conflict(registry.inputs.find_path(path) or _find_imported_module(path), path)
        registry.outputs.add(path)


def unregister_file(path: Path) -> None:
    """Unregister an output that is about to be replaced, or a file that is updated in place."""
    if registry := _registry.get():
        registry.inputs.discard(path)
        registry.outputs.discard(path)


def is_input(path: Path) -> bool:
    """Return whether `path` is the same file as a registered input."""
    registry = _registry.get()
    return bool(registry and registry.inputs.find_path(path))


def _find_imported_module(path: Path) -> Path | None:
    """Return the source file of a plug-in that is the same file as `path`.

    Python's import system opens plug-ins, so they are not registered. `path` can only be one if it
    is, or links to, a `.py` file, or has other hard links.
    """
    if not path.is_file() or (path.resolve().suffix != ".py" and path.stat().st_nlink == 1):
        return None
    modules = _FileSet()
    for module in list(sys.modules.values()):
        if isinstance(source := getattr(module, "__dict__", {}).get("__file__"), str):
            modules.add(Path(source))
    return modules.find_path(path)


def _check_conflict(input_path: Path | None, output_path: Path | None) -> None:
    if input_path and output_path:
        raise InputError(
            f"The output {output_path} would replace the input {input_path}; choose another output."
        )
