"""The baselines' features."""

import numpy as np
import pytest

import hs_observers
from hs_envs import Clips


def test_kinematics_match_analytic_values():
    t = np.arange(6) / 2
    positions = np.stack([np.c_[t**2, 0 * t], np.c_[t**2, 0 * t + 2]], axis=1)
    row = (
        hs_observers.load("kinematics")
        .observe(Clips.from_arrays(positions, 2, room="paper"))
        .per_clip
    )
    assert row.iloc[0, 1:].to_dict() == pytest.approx(
        {"speed": 2.5, "acceleration": 2, "jerk": 0, "distance": 2, "contact": 1}
    )
