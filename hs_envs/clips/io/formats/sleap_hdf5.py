"""SLEAP's analysis HDF5 export."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hs_envs.clips.base import validate_sample_count
from hs_envs.clips.io.formats.sleap_csv import UNTRACKED_MESSAGE
from hs_envs.clips.io.options import ReadOptions
from hs_envs.clips.io.poses.keypoints import (
    DEFAULT_ANIMAL,
    Keypoints,
    allocate_animals,
    build_frame_table,
)
from hs_envs.clips.io.poses.reduction import reduce_keypoints
from hs_envs.common.errors import InputError, convert_to_input_error
from hs_envs.common.extras import require_extra
from hs_envs.common.typing import FloatArray

_DEFAULT_DIMENSIONS = ("track", "xy", "node", "frame")
# At a swap, a speed exceeds the typical one, and that from another track, by this factor.
_MIN_SWAP_RATIO = 4.0


def read_table(path: Path, options: ReadOptions) -> pa.Table:
    """Read an analysis file as the standard table."""
    with require_extra():
        import h5py

    message = "It is truncated, or its arrays do not have SLEAP's layout."
    error_types = AttributeError, KeyError, OSError, RuntimeError, TypeError, ValueError
    with convert_to_input_error(message, *error_types), h5py.File(path) as file:
        keypoints = _read_keypoints(file)
    return reduce_keypoints(keypoints, options)


def _read_keypoints(file: Any) -> Keypoints:
    if "tracks" not in file:
        raise InputError("It is not a SLEAP analysis file; export one, or use DeepLabCut's CSV.")
    tracks = _read_array(file["tracks"], ["track", "frame", "node", "xy"])
    track_count, frame_count, _, axis_count = tracks.shape
    names, part_names = ([s.decode() for s in file[key]] for key in ("track_names", "node_names"))
    if not names and track_count > 1:
        raise InputError(f"{UNTRACKED_MESSAGE}.")
    if axis_count not in (2, 3):
        raise ValueError(tracks.shape)
    frames = build_frame_table(np.arange(frame_count, dtype=float))
    keypoints, values = allocate_animals(frames, names or [DEFAULT_ANIMAL], part_names, axis_count)
    # `reshape` rejects a mismatch with the names, which assignment alone might broadcast.
    values[..., :-1] = tracks.reshape(values[..., :-1].shape)
    if "point_scores" in file:
        scores = _read_array(file["point_scores"], ["track", "frame", "node"])
        values[..., -1] = scores.reshape(values.shape[:3])
    # sleap-io generates these names for the instances of a project that has no tracks.
    if (
        "sleap_io_version" in file.attrs
        and names == [f"track_{index}" for index in range(track_count)]
        and not (_read_array(file["tracking_scores"], ["track", "frame"]) > 0).any()
    ):
        _check_identities(tracks)
    return keypoints


def _read_array(dataset: Any, dimensions: list[str]) -> FloatArray:
    """Return the array with its axes, which its `dims` attribute names, ordered as `dimensions`."""
    validate_sample_count(dataset.size / 4)
    default = [name for name in _DEFAULT_DIMENSIONS if name in dimensions]
    stored = json.loads(dataset.attrs["dims"]) if "dims" in dataset.attrs else default
    return np.asarray(dataset, np.float64).transpose([stored.index(name) for name in dimensions])


def _check_identities(tracks: FloatArray) -> None:
    """Reject `tracks`, of shape (tracks, frames, parts, axes), if they are untracked instances.

    The file does not record that. The evidence is that every frame fills the tracks from the
    first, and that some track moves to another track's previous position.
    """
    is_occupied = np.isfinite(tracks).any(axis=(2, 3))
    frames = np.flatnonzero(is_occupied[0])
    if (is_occupied[1:] & ~is_occupied[:-1]).any() or len(tracks) < 2 or len(frames) < 2:
        return
    points = np.ma.masked_invalid(tracks[:, frames, :, 0] + 1j * tracks[:, frames, :, 1])
    track_speeds, min_speeds = np.empty((2, len(points), len(frames) - 1))
    for index, track in enumerate(points):
        speeds = abs((track[1:] - points[:, :-1]).mean(axis=2)).filled(np.nan) / np.diff(frames)
        track_speeds[index], min_speeds[index] = speeds[index], np.fmin.reduce(speeds)
    typical_speed = pd.Series(min_speeds[np.isfinite(track_speeds)]).quantile(0.75)
    is_swap = (track_speeds > _MIN_SWAP_RATIO * np.maximum(min_speeds, typical_speed)).any(axis=0)
    if is_swap.any():
        frame = frames[1 + is_swap.argmax()]
        raise InputError(f"{UNTRACKED_MESSAGE} (identities swap at frame {frame}).")
