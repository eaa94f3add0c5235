"""Synthetic clips and metrics that the tests of interactive fields share."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import roc_auc_score

import hs_observers
from hs_envs import Clips
from hs_observers.pretrained import CIF_NAMES

MODELS = {name: hs_observers.load(name) for name in CIF_NAMES}
cif = MODELS["cif"]


def make_walking_pairs(count, seed=0, frame_count=80):
    """Return pairs who walk side by side along curved paths, at 10 frames per second."""
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 7, (count, 1)) + rng.normal(0, 0.12, (count, frame_count)).cumsum(1)
    path = 0.1 * np.stack([np.cos(angles), np.sin(angles)], axis=-1).cumsum(axis=1)
    offset = 0.7 * np.stack([-np.sin(angles[:, :1]), np.cos(angles[:, :1])], axis=-1)
    noise = rng.normal(0, 0.01, (count, frame_count, 2, 2))
    return Clips.from_arrays(np.stack([path, path + offset], axis=2) + noise, 10, scale=1.0)


def make_irregular_clip(seed, entity_count=3, frame_count=70):
    """Return a clip with uneven times, a long gap, missing samples, a late entity and pauses."""
    rng = np.random.default_rng(seed)
    is_moving = rng.random((frame_count // 10, entity_count, 1)).repeat(10, axis=0) > 0.3
    positions = (rng.normal(0, 0.12, (frame_count, entity_count, 2)) * is_moving).cumsum(axis=0)
    positions += rng.normal(size=(entity_count, 2))
    positions[rng.random((frame_count, entity_count)) < 0.08] = np.nan
    positions[: rng.integers(20), -1] = np.nan
    probabilities = [0.02, 0.3, 0.3, 0.3, 0.06, 0.02]
    gaps = rng.choice([0, 0.03, 0.07, 0.11, 0.5, 9], frame_count, p=probabilities)
    return replace(Clips.from_arrays([positions], 10, scale=0.8), times=3 + gaps.cumsum())


def add_negatives(clips, copies=1):
    """Label `clips` as interacting, and append copies with swapped partners."""
    positives = replace(clips, facts=clips.facts.assign(interacting=True))
    return Clips.concat([positives, hs_observers.swap_partners(positives, copies)])


def score_frames(model, clips):
    """Return the interactivity of each frame."""
    return model.observe(clips).per_frame["interactivity"].to_numpy()


def compute_auc(model, clips):
    """Return the area under the ROC curve for the fact `interacting`."""
    return roc_auc_score(clips.facts["interacting"], model.predict_proba(clips)[:, 1])
