"""The construction of interaction tasks from real and swapped pairs."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hs_envs
from hs_envs import Clips
from hs_observers.benchmark.swapped_pairs import append_swapped_pairs, build_interaction_task


@pytest.fixture
def pairs():
    """Return ten clips of different lengths."""
    rng = np.random.default_rng(0)
    return Clips.from_arrays([rng.normal(size=(n, 2, 2)) for n in range(5, 15)], 10, scale=2)


def test_real_pairs_are_truncated_to_length_of_swapped_pairs(pairs):
    clips = append_swapped_pairs(pairs, copies=2)
    assert clips.facts["interacting"].tolist() == [True] * 20 + [False] * 20
    assert_array_equal(clips.n_frames[:20], clips.n_frames[20:])
    for clip, name in zip(clips[:20], clips.facts["original"][:20], strict=True):
        assert_array_equal(clip.positions, pairs[name].positions[: len(clip.positions)])


def test_each_fold_is_normalized_by_its_scale(pairs):
    clips = append_swapped_pairs(pairs)
    enlarged = replace(clips, positions=3 * clips.positions, scale=6.0)
    task = build_interaction_task("", "", {0: clips, 1: enlarged})
    for fold in 0, 1:
        positions = task.clips[task.folds == fold].positions
        assert_allclose(np.sort(positions, axis=None), np.sort(clips.positions, axis=None) / 2)


def test_real_pair_and_its_swapped_pair_form_one_bootstrap_group(pairs):
    task = build_interaction_task("", "", {0: append_swapped_pairs(pairs)})
    for name in pairs.names:
        assert sorted(task.truth[task.groups == name]) == [False, True]


def test_rollouts_keep_their_room_and_scale():
    rollouts = hs_envs.record("leave_block", 4)
    task = build_interaction_task("", "", {0: append_swapped_pairs(rollouts)})
    assert (task.clips.room, task.clips.scale) == (rollouts.room, rollouts.scale)
