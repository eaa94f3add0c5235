"""Reduction of keypoints to the standard table, with one position for each animal."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hs_envs.clips.io.options import ReadOptions
from hs_envs.clips.io.poses.centroids import Points, estimate_centroids
from hs_envs.clips.io.poses.individuals import split_individuals
from hs_envs.clips.io.poses.keypoints import Keypoints
from hs_envs.common.errors import InputError, make_unknown_name_error


def reduce_keypoints(
    keypoints: Keypoints, options: ReadOptions, default_min_confidence: float = -np.inf
) -> pa.Table:
    """Return the standard table of each animal's centroid, or of `options.body_part`.

    Raises:
        InputError: If no body part is visible, or the file is in 3D and `options.plane` is None.
    """
    threshold = default_min_confidence if options.min_confidence is None else options.min_confidence
    points = _extract_points(keypoints, threshold, options.plane)
    selection, name = keypoints, options.body_part
    if name is None or _find_part(keypoints, name) is None:
        selection = split_individuals(keypoints, points)
    if name is not None:
        if (index := _find_part(selection, name)) is None:
            raise make_unknown_name_error("body part", name, selection.part_names)
        selection = replace(selection, part_names=[name], values=selection.values[:, [index]])
    if selection is not keypoints:
        points = _extract_points(selection, threshold, options.plane)
    return _build_centroid_table(selection, points)


def _find_part(keypoints: Keypoints, name: str) -> int | None:
    """Return the index of the body part `name`, in the same letter case if possible."""
    if name in keypoints.part_names:
        return keypoints.part_names.index(name)
    parts = enumerate(keypoints.part_names)
    return next((index for index, part in parts if part.casefold() == name.casefold()), None)


def _extract_points(keypoints: Keypoints, min_confidence: float, plane: str | None) -> Points:
    """Return x + iy in `plane`, of shape (rows, parts), with NaN where a part is not visible."""
    coordinates, confidences = keypoints.values[..., :-1], keypoints.values[..., -1]
    is_placeholder = (keypoints.values == 0).all(axis=2)
    is_present = np.isfinite(coordinates[..., :2]).all(axis=2) & ~is_placeholder
    depths = coordinates[..., 2:][is_present]
    depths = depths[np.isfinite(depths)]
    if plane is None and len(depths) and np.ptp(depths):
        raise InputError("It has 3D coordinates; give plane (--plane) as xy, xz or yz.")
    if "z" in (plane := plane or "xy") and not len(depths):
        raise InputError(f"It has no z coordinates, so plane (--plane) can't be {plane}.")
    horizontal, vertical = (coordinates[..., "xyz".index(axis)] for axis in plane)
    is_present &= np.isfinite(vertical)
    if not is_present.any():
        raise InputError("Every body part is missing in every frame.")
    is_visible = is_present & ~(confidences < min_confidence)
    if not is_visible.any():
        raise InputError(
            f"No body part reaches a confidence of {min_confidence:g}, and the highest is"
            f" {confidences[is_present].max():g}; lower min_confidence (--min-confidence)."
        )
    points = np.full(is_present.shape, complex(np.nan, np.nan))
    np.copyto(points.real, horizontal, where=is_visible)
    np.copyto(points.imag, vertical, where=is_visible)
    return points


def _build_centroid_table(keypoints: Keypoints, points: Points) -> pa.Table:
    rows, centroids = keypoints.rows, np.empty(len(points), complex)
    track_keys = [key for key in ("clip", "entity") if key in rows]
    for _, frames in rows.sort_values("frame", kind="stable").groupby(track_keys)["frame"]:
        centroids[frames.index] = estimate_centroids(frames.to_numpy(), points[frames.index])
    rows = rows.assign(x=centroids.real, y=centroids.imag)
    position_counts = rows.groupby("entity", sort=False)["x"].count()
    if len(missing := position_counts.index[position_counts == 0]):
        logging.getLogger(__name__).info(
            f"{len(missing)} of the animals, such as {missing[0]}, have no position: their body"
            " parts are always missing or below min_confidence (--min-confidence)."
        )
    return pa.Table.from_pandas(rows, preserve_index=False)
