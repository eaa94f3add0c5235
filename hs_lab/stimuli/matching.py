"""Selects clips so that each has a match, with similar motion measures, in every other group."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from hs_envs import Clips, InputError
from hs_envs.common.typing import FloatArray, IndexArray
from hs_observers import Kinematics
from hs_observers.coverage import suppress_coverage_logging


def compute_motion_measures(clips: Clips, measures: Sequence[str]) -> FloatArray:
    """Return the named scores of `Kinematics`, with shape (clips, measures)."""
    with suppress_coverage_logging():  # these are candidates, not results
        return Kinematics().observe(clips).per_clip[list(measures)].to_numpy()


def to_tolerance_units(values: FloatArray, measures: Sequence[str], tolerance: float) -> FloatArray:
    """Rescale values of shape (..., measures), so that matching clips differ by at most 1."""
    log_values = np.log(np.maximum(values, 1e-9)) / np.log1p(tolerance)
    return np.where(np.array(measures) == "contact", values / tolerance, log_values)


def select_matches(
    pools: Sequence[FloatArray], counts: Sequence[int], measures: Sequence[str], tolerance: float
) -> list[IndexArray] | None:
    """Select matching candidates from each group, preferring the first rows.

    Args:
        pools: For each group, the candidates' values with shape (candidates, measures).
        counts: The number of rows to select from each pool.
        measures: The names of the columns.
        tolerance: As in `Design`.

    Returns:
        The row indices for each pool, or None if too few candidates match.
    """
    scaled_pools = [to_tolerance_units(pool, measures, tolerance) for pool in pools]
    if (matches := _find_matches(scaled_pools, max(counts))) is None:
        return None
    matches = matches[np.argsort(pools[0][matches[:, 0], 0])]
    # A smaller group takes evenly spaced quantiles of the matches.
    selected = [
        rows[((np.arange(count) + 0.5) * len(rows) / count).astype(int)]
        for rows, count in zip(matches.T, counts, strict=True)
    ]
    means = np.array([pool[rows].mean(axis=0) for pool, rows in zip(pools, selected, strict=True)])
    mean_ranges = np.ptp(to_tolerance_units(means, measures, tolerance), axis=0)
    return selected if mean_ranges.max() <= 1 else None


def _find_matches(pools: Sequence[FloatArray], n: int) -> IndexArray | None:
    """Return indices of shape (n, pools). Each row is within 0.5 of one candidate, its anchor."""
    masks = [np.isfinite(pool).all(axis=1) for pool in pools]  # true while a candidate is available
    order = np.argsort(np.concat([np.flatnonzero(mask) for mask in masks]), kind="stable")
    anchors = np.concat([pool[mask] for pool, mask in zip(pools, masks, strict=True)])[order]
    trees = [KDTree(np.nan_to_num(pool, nan=1e12)) for pool in pools]
    for tree in trees:
        anchors = anchors[tree.query(anchors, p=np.inf)[0] <= 0.5]
    rows = []
    for anchor in anchors:
        row = []
        for tree, mask in zip(trees, masks, strict=True):
            near = np.array(tree.query_ball_point(anchor, 0.5, p=np.inf, return_sorted=True), int)
            if not (near := near[mask[near]]).size:
                break
            row.append(near[np.abs(tree.data[near] - anchor).max(axis=1).round(9).argmin()])
        else:
            for mask, index in zip(masks, row, strict=True):
                mask[index] = False
            rows.append(row)
            if len(rows) == n:
                return np.array(rows)
    return None


def make_matching_error(
    pools: Mapping[str, FloatArray], measures: Sequence[str], tolerance: float
) -> InputError:
    """Return the error that names the measure and the two groups with the least overlap."""
    for group, pool in pools.items():
        for measure in np.array(measures)[np.isnan(pool).all(axis=0)]:
            return InputError(f"The clips can't be matched on {measure}: {group} has no value.")
    ranges = np.array([np.nanquantile(pool, [0.05, 0.95], axis=0) for pool in pools.values()])
    lows, highs = to_tolerance_units(ranges, measures, tolerance).swapaxes(0, 1)
    worst = int((lows.max(axis=0) - highs.min(axis=0)).argmax())
    extremes = dict.fromkeys([int(highs[:, worst].argmin()), int(lows[:, worst].argmax())])
    intervals = " and ".join(
        f"{ranges[k, 0, worst]:.3g} to {ranges[k, 1, worst]:.3g} in {[*pools][k]}" for k in extremes
    )
    return InputError(
        f"The clips can't be matched on {' and '.join(measures)} to within {100 * tolerance:g}%:"
        f" among {sum(map(len, pools.values())):,} candidates, the central 90% of {measures[worst]}"
        f" is {intervals}; increase tolerance, reduce count, or make the conditions more similar."
    )
