"""Interaction tasks: distinguish real pairs from swapped partners or from strangers."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from hs_envs.clips.base import NO_ROLLOUT_ARRAYS
from hs_envs.clips.dataset import Clips
from hs_envs.clips.scaling import divide_lengths
from hs_envs.common import ragged
from hs_observers.benchmark.tasks import SUITE_SEED, Task, anonymize_clips
from hs_observers.pairing import swap_partners


def append_swapped_pairs(clips: Clips, copies: int = 1, seed: int = SUITE_SEED) -> Clips:
    """Return real pairs, followed by equally many with swapped partners.

    Each real pair is truncated to the length of its swapped counterpart, so that a clip's length
    does not predict its label.

    Args:
        clips: Clips of two interacting entities.
        copies: The number of swapped pairs, and so of truncated real pairs, for each clip.
        seed: The seed for choosing the partners.

    Returns:
        Clips with the facts `interacting` and `original`, the name of the real clip.
    """
    swapped = swap_partners(clips, copies, seed)
    sources = swapped.facts["source"]
    indices = pd.Index(clips.names).get_indexer(pd.Index(sources))
    real = clips.take_frames(indices, 0, np.minimum(swapped.n_frames, clips.n_frames[indices]))
    frames = ragged.compute_local_indices(real.n_frames)
    real = replace(real, frames=frames, times=frames / clips.fps, **NO_ROLLOUT_ARRAYS)
    facts = {
        "clip": np.arange(2 * len(swapped)).astype(str),
        "interacting": np.repeat([True, False], len(swapped)),
        "original": np.tile(sources, 2),
    }
    return replace(Clips.concat([real, swapped]), facts=pd.DataFrame(facts))


def build_interaction_task(name: str, prefix: str, folds: Mapping[int, Clips]) -> Task:
    """Build the task of predicting the fact `interacting`.

    Args:
        name: The task's name.
        prefix: The start of the anonymized clips' names.
        folds: The clips of each fold. Unless they are in a room, their positions are divided by
            their scale. Clips with the same fact `original` form a bootstrap group.
    """
    parts = [
        part if part.room else divide_lengths(part, part.scales[:, None]) for part in folds.values()
    ]
    fold_indices = np.repeat(list(folds), [len(part) for part in parts])
    groups = np.concat([part.facts.get("original", part.names) for part in parts])
    labels = np.concat([part.facts["interacting"].to_numpy(bool) for part in parts])
    clips, order, _ = anonymize_clips(Clips.concat(parts), prefix)
    return Task(
        name, "interaction", "label", clips, labels[order], fold_indices[order], groups[order]
    )
