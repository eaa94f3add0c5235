import gymnasium as gym
import numpy as np
import pytest

LEAVE = "HeiderSimmel/Leave-v0"


@pytest.fixture(autouse=True)
def use_dummy_video_driver(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


def test_rendered_image_matches_paper_geometry():
    env = gym.make(LEAVE, render_mode="rgb_array")
    env.reset(options={"positions": [[4, -4], [-6, 2]]})
    image = env.render().astype(int)
    assert image.shape == (480, 640, 3)
    red, green = (image[..., a] - image[..., b] > 70 for a, b in ((0, 1), (1, 0)))
    for mask, centre in (red, (320, 400)), (green, (200, 200)):
        assert np.argwhere(mask).mean(axis=0) == pytest.approx(centre, abs=1)
        assert mask.sum() == pytest.approx(np.pi * 20**2, rel=0.06)
    wall, door = image[240, 160], image[110, 160]
    assert (wall.tolist(), door.tolist()) == ([0, 0, 0], [255, 255, 255])
