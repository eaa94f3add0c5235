import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hs_envs
from hs_envs import InputError, load_clips, record

LEAVE = "HeiderSimmel/Leave-v0"
START = {"positions": [[4, -4], [-6, 2]], "velocities": [[0, 0], [0, 0]]}


@pytest.mark.parametrize(
    ("push", "expected"), [([0.3, -0.6], [4, -8]), ([3, 4], [8, 32 / 3]), ([0, 0], [0, 0])]
)
def test_continuous_push_scales_full_push(push, expected):
    env = gym.make(LEAVE, continuous=True)
    env.reset(options=START)
    assert_allclose(40 * env.step(push)[0][2:4], expected, atol=1e-5)
    assert_allclose(40 * env.step([0, 0])[0][2:4], expected, atol=1e-5)


@pytest.mark.parametrize("push", [3, [np.nan, 0], [1, 1, 1], "up"])
def test_invalid_push_raises(push):
    env = gym.make(LEAVE, continuous=True)
    env.reset()
    with pytest.raises(InputError, match="finite numbers of shape"):
        env.step(push)


def test_continuous_policy_pushes_are_recorded_and_saved(tmp_path):
    clips = record("leave_block", 3, policies={"blocker": lambda o: np.tile([0.5, 0], (len(o), 1))})
    clips.save(tmp_path / "c.parquet")
    clip = hs_envs.Clips.concat([record("rod"), load_clips(tmp_path / "c.parquet")])[2]
    assert (clip.actions[:-1, 1] == 9).all()
    assert_array_equal(
        clip.pushes[:-1], np.broadcast_to([[0, 0], [0.5, 0]], clip.pushes[:-1].shape)
    )
