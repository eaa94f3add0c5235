"""Index arithmetic for ragged arrays: segments of different lengths, concatenated in one array."""

import numpy as np

from hs_envs.common.typing import Array, FloatArray, IndexArray

_BLOCK_SIZE = 2**16


def compute_offsets(lengths: IndexArray) -> IndexArray:
    """Return the index of each segment's first item: lengths [2, 3] give [0, 2]."""
    return np.cumsum(lengths) - lengths


def compute_segment_ids(lengths: IndexArray) -> IndexArray:
    """Return the index of each item's segment: lengths [2, 3] give [0, 0, 1, 1, 1]."""
    return np.repeat(np.arange(len(lengths)), lengths)


def compute_local_indices(lengths: IndexArray) -> IndexArray:
    """Return each item's index within its segment: lengths [2, 3] give [0, 1, 0, 1, 2]."""
    return concatenate_ranges(np.zeros_like(lengths), lengths)


def concatenate_ranges(starts: IndexArray, lengths: IndexArray) -> IndexArray:
    """Return the concatenation of `range(start, start + length)` over all segments."""
    items = np.repeat(starts - compute_offsets(lengths), lengths)
    for start in range(0, len(items), _BLOCK_SIZE):  # avoids a second array of the full size
        items[start : start + _BLOCK_SIZE] += np.arange(start, min(start + _BLOCK_SIZE, len(items)))
    return items


def compute_segment_diffs(segment_ids: IndexArray, values: Array) -> tuple[IndexArray, Array]:
    """Return the segment and the difference of each pair of consecutive values in one segment."""
    is_same_segment = segment_ids[1:] == segment_ids[:-1]
    return segment_ids[1:][is_same_segment], np.diff(values)[is_same_segment]


def compute_group_means(
    groups: IndexArray, values: Array, group_count: int, weights: Array | None = None
) -> FloatArray:
    """Return each group's mean over the values that are not NaN, or NaN if it has none."""
    is_valid = ~np.isnan(values)
    weighted = values if weights is None else values * weights
    valid_weights = is_valid if weights is None else np.where(is_valid, weights, 0)
    sums = np.bincount(groups, np.where(is_valid, weighted, 0), group_count)
    total_weights = np.bincount(groups, valid_weights, group_count)
    return sums / np.where(total_weights > 0, total_weights, np.nan)


def compute_group_quantiles(
    groups: IndexArray, values: Array, group_count: int, quantile: float | FloatArray
) -> FloatArray:
    """Return each group's lower quantile, or NaN for an empty group. `values` must hold no NaN."""
    counts = np.bincount(groups, minlength=group_count)
    ordered = np.append(values[np.lexsort((values, groups))], np.nan)
    indices = compute_offsets(counts) + ((counts - 1) * quantile).astype(np.int64)
    return ordered[np.where(counts > 0, indices, -1)]
