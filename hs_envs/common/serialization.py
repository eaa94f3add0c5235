"""The file format of agents and fitted observers: safetensors, with a JSON description."""

import json
import zlib
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from hs_envs.common.errors import InputError
from hs_envs.common.filesystem import check_version, require_file, write_bytes
from hs_envs.common.typing import Array, PathLike

type Arrays = dict[str, Array]

_METADATA_KEY = "heider_simmel"


def _compute_checksum(arrays: Arrays) -> int:
    return reduce(lambda total, key: zlib.crc32(arrays[key].tobytes(), total), sorted(arrays), 0)


def save_model(
    path: PathLike,
    kind: str,
    version: int,
    description: Mapping[str, Any],
    arrays: Arrays,
    overwrite: bool = False,
) -> None:
    """Write a model atomically, with a checksum of its arrays.

    Args:
        path: The output file.
        kind: The type of model, such as "agent", which `load_model` checks.
        version: The format version of that type.
        description: JSON-serializable metadata.
        arrays: The model's arrays, by name.
        overwrite: Whether to replace an existing file.
    """
    contiguous = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    header = {"format": kind, "version": version, "checksum": _compute_checksum(contiguous)}
    metadata = {_METADATA_KEY: json.dumps({**header, **description}, default=np.generic.item)}
    write_bytes(path, safetensors.numpy.save(contiguous, metadata), overwrite)


def load_model(path: PathLike, kind: str, max_version: int) -> tuple[dict[str, Any], Arrays]:
    """Return the description and the arrays that `save_model` wrote.

    Raises:
        InputError: If the file is corrupt, holds another `kind`, or is newer than `max_version`.
    """
    path = require_file(path)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = dict(json.loads((file.metadata() or {})[_METADATA_KEY]))
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is truncated, or is not a saved {kind}.") from None
    if (stored_kind := description.pop("format", None)) != kind:
        raise InputError(f"{path} holds a saved {stored_kind}, not a saved {kind}.")
    check_version(path, description.pop("version", None), max_version)
    if description.pop("checksum", None) != _compute_checksum(arrays):
        raise InputError(f"{path} is corrupt: its arrays do not match their checksum.")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError(f"{path} is corrupt: some of its values are not finite.")
    return description, arrays
