"""The ETH and UCY pedestrian scenes."""

import pytest
from numpy.testing import assert_allclose

from hs_envs import InputError, load_clips
from hs_observers import walking_pairs


def write_scene(directory, groups):
    """Write a scene in which 1 and 2 walk together, 3 is near them and 4 is far away."""
    rows = [
        f" {780 + 6 * k:e} {person:e} {0.5 * k:e} 0 {y:e} 0 0 0"
        for k in range(12)
        for person, y in enumerate([0, 0.6, 1.5, 9], 1)
    ]
    (directory / "obsmat.txt").write_bytes("\r\n".join(rows).encode())
    (directory / "groups.txt").write_text(groups)


def test_scene_has_positions_rate_and_groups(tmp_path):
    write_scene(tmp_path, "\n 2  1 2\n\n4")
    scene = load_clips(tmp_path)
    assert (scene.fps, scene.scale) == pytest.approx((2.5, 1.25))
    assert_allclose(scene[0].positions[2], [[1, 0], [1, 0.6], [1, 1.5], [1, 9]])
    pairs = walking_pairs(scene).facts
    labels = zip(pairs["entity"] + pairs["partner"], pairs["interacting"], strict=True)
    assert dict(labels) == {"12": True, "13": False, "23": False}


def test_truncated_scene_is_rejected(tmp_path):
    write_scene(tmp_path, "")
    file = tmp_path / "obsmat.txt"
    file.write_bytes(file.read_bytes()[:-12])
    with pytest.raises(InputError, match="truncated"):
        load_clips(file)
