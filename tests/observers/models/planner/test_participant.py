"""The model of a participant."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hs_envs
import hs_observers
from hs_envs import Clips, InputError
from hs_observers import Participant


def compute_responses(observer, clips):
    return observer.observe(clips).per_clip.set_index("clip")


def test_response_depends_only_on_clip_and_seed():
    clips, participant = hs_envs.record("leave_block", 3, 2027), hs_observers.load("participant")
    together = compute_responses(participant, clips[::-1]).loc[clips.names]
    assert_array_equal(compute_responses(participant, clips[[1]]), together[1:2])
    assert_allclose(together.sum(axis=1), 1)
    assert not np.allclose(compute_responses(Participant(seed=1), clips), together)


def test_lapses_and_overlooked_links_set_responses_to_rod():
    angles = 0.3 * np.arange(30)[:, None] + [0, np.pi]  # two discs that orbit their midpoint
    rod = Clips.from_arrays(3 * np.stack([np.cos(angles), np.sin(angles)], -1), 20, room="paper")
    p_oo = compute_responses(Participant(0.1, lapse_rate=0.3, link_rate=0.5, exponent=1), rod)[
        "p_oo"
    ]
    assert_allclose(p_oo, 0.3 / 3 + 0.7 * 0.5, atol=0.02)


def test_participant_gives_reason_for_missing_score_and_validates_rates():
    clips = Clips.from_arrays([np.full((5, 2, 2), np.nan)], 20, room="paper")
    assert Participant().observe(clips).missing_reasons.tolist() == ["every position is missing"]
    with pytest.raises(InputError, match="lapse_rate"):
        Participant(lapse_rate=2).observe(clips)
