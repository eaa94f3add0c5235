"""Separates animals that one skeleton lists as body parts, as in `A_nose` and `B_nose`."""

import logging
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from hs_envs.clips.io.poses.centroids import Points
from hs_envs.clips.io.poses.keypoints import Keypoints, allocate_animals

type Grouping = dict[str, dict[str, int]]
"""The index in the file's body parts, by animal and then by that animal's body part."""

_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+")
_SIDE = r"left|right|l|r"
_MODIFIER = (
    r"top|bottom|upper|lower|up|down|front|fore|back|hind|rear|mid|middle|cent(er|re)|tip|base"
    r"|start|end|inner|outer|side|dorsal|ventral|anterior|posterior|proximal|distal"
)
_SPECIES = r"mouse|rat|fly|fish|bird|animal|individual|subject"
_UNIQUE_PART = rf"nose|snout|beak|head|thorax|centroid|{_SPECIES}"
_MIN_SEPARATION = 3.0  # distance between two groups of parts, over the extent of either
_MAX_SAMPLE_ROWS = 1000


def split_individuals(keypoints: Keypoints, points: Points) -> Keypoints:
    """Return an animal for each label that the names of the body parts share, if there are any.

    Names such as `left_ear` and `tail_2` have the same form, so a grouping needs evidence: each
    group has a part of which an animal has only one, or the groups are far apart.

    Args:
        keypoints: A file's rows. They are returned unchanged if they list several animals.
        points: Shape (rows, parts), as x + iy, with NaN where a part is not visible.
    """
    if keypoints.rows["entity"].nunique() == 1:
        for grouping in _propose_groupings(keypoints.part_names):
            if _has_name_evidence(grouping) or _has_distance_evidence(grouping, points):
                return _apply_grouping(keypoints, grouping)
    return keypoints


def _propose_groupings(part_names: list[str]) -> Iterator[Grouping]:
    """Yield the ways to take a label of one or two tokens from the start or end of most names."""
    tokens = [list(_TOKEN.finditer(name)) for name in part_names]
    for boundary in 1, -1, 2, -2:
        grouping: Grouping = {}
        for index, (name, matches) in enumerate(zip(part_names, tokens, strict=True)):
            if len(matches) > abs(boundary):
                prefix = name[: matches[boundary - 1].end()]
                suffix = name[matches[boundary].start() :]
                label, part = (prefix, suffix) if boundary > 0 else (suffix, prefix)
                grouping.setdefault(label, {})[part] = index
        counts = Counter(part for parts in grouping.values() for part in parts)
        grouping = {
            label: parts
            for label, parts in grouping.items()
            if any(counts[part] > 1 for part in parts) and not _consists_of(label, _MODIFIER)
        }
        if len(grouping) > 1 and 2 * sum(map(len, grouping.values())) >= len(part_names):
            yield grouping


def _consists_of(name: str, pattern: str) -> bool:
    return all(re.fullmatch(pattern, token, re.IGNORECASE) for token in _TOKEN.findall(name))


def _get_common_parts(grouping: Grouping) -> set[str]:
    return set.intersection(*map(set, grouping.values()))


def _has_name_evidence(grouping: Grouping) -> bool:
    parts = _get_common_parts(grouping)
    if all(_consists_of(label, _SIDE) for label in grouping):
        return False
    # One part under several labels, as in head_1 and head_2, may be several points on one head.
    return any(
        _consists_of(part, _UNIQUE_PART if len(parts) > 1 else _SPECIES) for part in parts
    ) or all(re.fullmatch(rf"(?i)({_SPECIES})[\W_]*(\d+|[a-z])", label) for label in grouping)


def _has_distance_evidence(grouping: Grouping, points: Points) -> bool:
    parts = _get_common_parts(grouping)
    if sum(not _consists_of(part, rf"{_SIDE}|{_MODIFIER}|\d+|\w") for part in parts) < 2:
        return False
    sample = points[:: len(points) // _MAX_SAMPLE_ROWS + 1]
    groups = [sample[:, [indices[part] for part in sorted(parts)]] for indices in grouping.values()]
    extent = max(pd.DataFrame(np.abs(group - group[:, :1])).median().max() for group in groups)
    distances = pd.DataFrame(np.abs(groups[0] - groups[1])).median(axis=1)
    return bool(distances.quantile(0.9) > _MIN_SEPARATION * extent)


def _apply_grouping(keypoints: Keypoints, grouping: Grouping) -> Keypoints:
    part_names = list(dict.fromkeys(part for parts in grouping.values() for part in parts))
    result, blocks = allocate_animals(keypoints.rows, [*grouping], part_names, keypoints.axis_count)
    for block, parts in zip(blocks, grouping.values(), strict=True):
        indices = [part_names.index(part) for part in parts]
        block[:, indices] = keypoints.values[:, [*parts.values()]]
    omitted_count = len(keypoints.part_names) - sum(map(len, grouping.values()))
    logging.getLogger(__name__).info(
        f"The names of the body parts label {len(grouping)} animals: {', '.join(grouping)}."
        + (f" Left out {omitted_count} body parts with no label." if omitted_count else "")
    )
    return result
