"""The anonymization of a task's clips."""

from numpy.testing import assert_allclose

import hs_envs
from hs_observers.benchmark.tasks import anonymize_clips


def test_anonymization_preserves_positions_and_reports_entity_permutation():
    rollouts = hs_envs.record("leave_block", 40)
    clips, order, first_indices = anonymize_clips(rollouts, "x")
    assert 10 < first_indices.sum() < 30
    for clip, source, index in zip(clips, order, first_indices, strict=True):
        assert_allclose(clip.positions[:, [index, 1 - index]], rollouts[int(source)].positions)
