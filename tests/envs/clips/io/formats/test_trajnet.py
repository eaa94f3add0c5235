"""TrajNet++'s scenes and tracks."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hs_envs import load_clips


def test_times_follow_from_frame_numbers_and_scene_fps(load_text):
    lines = [{"scene": {"id": 0, "fps": 2.5}}]
    lines += [{"track": {"f": 10 * k, "p": 7, "x": k, "y": 0}} for k in range(1, 4)]
    assert_allclose(load_text("\n".join(map(json.dumps, lines)), None).times, [0.4, 0.8, 1.2])


@pytest.mark.parametrize(("fps", "expected"), [(None, 2), (2, 2), (12, 2), (4, 4)])
def test_fps_is_the_row_rate_unless_it_matches_the_frame_rate(tmp_path, fps, expected):
    lines = [{"scene": {"fps": 2}}]
    lines += [{"track": {"f": 6 * k, "p": 1, "x": k, "y": 0}} for k in range(4)]
    (path := tmp_path / "scene.ndjson").write_text("\n".join(map(json.dumps, lines)))
    clips = load_clips(path, fps)
    assert clips.fps == expected
    assert_allclose(clips.times, np.arange(4) / expected)
