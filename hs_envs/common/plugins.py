"""Resolves a policy, observer or scenario from an entry point, a file or `module:name`."""

import inspect
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import Any

from hs_envs.common.errors import InputError, convert_to_input_error, make_unknown_name_error
from hs_envs.common.filesystem import require_file
from hs_envs.common.typing import PathLike


@cache
def get_entry_points(group: str) -> EntryPoints:
    """Return the installed entry points of the group `heider_simmel.<group>`."""
    return entry_points(group=f"heider_simmel.{group}")


def resolve_plugin(
    source: PathLike,
    kind: str,
    group: str,
    load_file: Callable[[Path], Any],
    builtin_names: Iterable[str] = (),
) -> Any:
    """Return the object that `source` names.

    Args:
        source: An entry point's name, a path or `module:name`.
        kind: What is being resolved, for the error message.
        group: The entry point group, without its prefix.
        load_file: Loads the object from a path.
        builtin_names: Further valid names, for the error message.
    """
    names = get_entry_points(group).names
    if isinstance(source, str) and source in names:
        return get_entry_points(group)[source].load()
    path = Path(source)
    if isinstance(source, str) and re.fullmatch(r"[\w.]+:[\w.]+", source) and not path.exists():
        return _import_object(source)
    if isinstance(source, os.PathLike) or path.is_file() or path.suffix or len(path.parts) > 1:
        return load_file(require_file(path))
    unversioned = sorted({re.sub(r"-v\d+$", "", name) for name in names})
    choices = [*builtin_names, *unversioned, "a saved file or module:name"]
    raise make_unknown_name_error(kind, source, choices)


def instantiate_class(plugin_class: type) -> Any:
    """Return a new instance of a class whose constructor needs no arguments."""
    message = f"The class {plugin_class.__name__} needs arguments; pass an instance of it."
    with convert_to_input_error(message, TypeError, ValueError):
        inspect.signature(plugin_class).bind()
    return plugin_class()


def _import_object(reference: str) -> Any:
    # A console script does not search the working directory, where users keep their modules.
    directory = str(Path.cwd())
    sys.path.append(directory)
    try:
        return pkgutil.resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{reference} can't be imported: {error}.") from error
    finally:
        sys.path.remove(directory)
