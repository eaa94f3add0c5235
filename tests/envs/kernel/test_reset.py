import numpy as np
import pytest

from hs_envs import Worlds


def test_initial_states_are_uniform_with_configured_speeds():
    worlds = Worlds("block_object", 20_000)
    worlds.reset(0)
    positions, velocities = worlds.positions, worlds.velocities
    assert 5.99 < np.abs(positions).max() <= 6
    assert positions[:, 0].std() == pytest.approx(12 / np.sqrt(12), rel=0.02)
    to_door = np.array([-8, 6.5]) - positions[:, 0]
    speeds = np.linalg.norm(velocities[:, 0], axis=1)
    assert speeds.mean() == pytest.approx(15, abs=0.1)
    assert np.allclose(
        velocities[:, 0], to_door * (speeds / np.linalg.norm(to_door, axis=1))[:, None]
    )
    assert np.abs(velocities[:, 1].mean(axis=0)).max() < 0.3
