import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import hs_envs
from hs_envs import Worlds

START = {"positions": [[4, -4], [-6, 2]], "velocities": [[0, 0], [0, 0]]}


@pytest.mark.parametrize("name", ["leave_block", "house"])
@pytest.mark.parametrize("side", [64, 86, 240])
def test_pixels_match_cropped_and_downscaled_canvas(name, side):
    env = hs_envs.parallel_env(name, observation="pixels", image_size=side, render_mode="rgb_array")
    for seed in range(5):
        observation = env.reset(seed=seed)[0][env.agents[0]].astype(int)
        image = Image.fromarray(env.render()).crop((80, 0, 560, 480))
        expected = np.asarray(image.resize((side, side), Image.Resampling.BOX)).astype(int)
        assert np.abs(observation - expected).sum() < 0.3 * (255 - expected).sum()
        assert np.abs(observation - expected).mean() < 2


def test_each_agent_observes_itself_in_red():
    observations, _ = hs_envs.parallel_env(observation="pixels", image_size=48).reset(options=START)
    for agent, centre in ("leaver_0", (31.5, 31.5)), ("blocker_0", (19.5, 11.5)):
        image = observations[agent].astype(int)
        assert_allclose(np.argwhere(image[..., 0] - image[..., 1] > 90).mean(axis=0), centre)


def test_entity_outside_image_is_not_drawn():
    worlds = Worlds("leave_block", 4, observation="pixels")
    positions = [[[0, 0], offset] for offset in ([-30, 0], [30, 0], [0, 30], [0, -30])]
    frames = worlds.reset(positions=positions)[0]
    assert (frames == frames[0]).all()
    assert not (frames[..., 1] > frames[..., 0]).any()
