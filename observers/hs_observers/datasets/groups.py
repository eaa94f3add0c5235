"""Pairs of pedestrians who walk in a group, and pairs of strangers who are near each other."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from hs_envs.clips.dataset import Clips
from hs_envs.common.typing import BoolArray
from hs_envs.common.validation import make_value_error
from hs_observers.pairing import compute_mean_distances, pairs_of

_MAX_MEAN_DISTANCE = 2.0  # metres between strangers
_MIN_DURATION = 4.0  # seconds


def has_groups(clips: Clips) -> bool:
    """Return whether the fact `groups` exists and has the format that `read_eth_ucy` gives it."""
    groups = clips.facts.get("groups")
    return groups is not None and bool(groups.astype(str).str.fullmatch(r"[\d,]+ [\d ,]+").all())


def walking_pairs(scene: Clips) -> Clips:
    """Extract the pairs who walk in a group, and the pairs of nearby strangers, from a scene.

    Nearby strangers share no group, even through another pedestrian, and are within 2 m on average.
    Every pair is visible together for 4 s or more.

    Args:
        scene: One clip from `read_eth_ucy`, with the fact `groups`.

    Returns:
        A clip for each pair. The fact `interacting` is true for the members of a group.
    """
    if len(scene) != 1 or not has_groups(scene):
        raise make_value_error("scene", "one clip that was read with its groups.txt", scene)
    groups = [set(group.split()) for group in scene.facts["groups"][0].split(",")]
    merged = [set().union(*(other for other in groups if other & group)) for group in groups]
    pairs = pairs_of(scene, min_frame_count=round(_MIN_DURATION * scene.fps) + 1)
    members = [frozenset(pair) for pair in pairs.facts[["entity", "partner"]].to_numpy()]

    def find_grouped_pairs(groups: list[set[str]]) -> BoolArray:
        related = {frozenset(pair) for group in groups for pair in combinations(group, 2)}
        return np.array([pair in related for pair in members], bool)

    is_near = compute_mean_distances(pairs) <= _MAX_MEAN_DISTANCE
    are_strangers = is_near & ~find_grouped_pairs(merged)
    facts = pairs.facts.drop(columns="groups").assign(interacting=find_grouped_pairs(groups))
    return replace(pairs, facts=facts)[np.flatnonzero(facts["interacting"] | are_strangers)]
