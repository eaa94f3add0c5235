"""The sampling protocol of Shu et al. (2019)."""

import numpy as np
import pytest

from hs_envs.simulation.paper_protocol import OBJECT_PAIRS, ROLES, sample_classes


def measure_speed(clips):
    speeds = [np.linalg.norm(np.diff(clip.positions, axis=0), axis=2).mean() for clip in clips]
    return np.mean(speeds) * clips.fps


@pytest.mark.parametrize("match_each_pair", [False, True])
def test_classes_are_balanced_and_object_speed_matches_two_agents(match_each_pair):
    clips = sample_classes(dict.fromkeys(ROLES, "scripted"), 80, 0, match_each_pair=match_each_pair)
    assert clips.facts["class"].tolist() == ["hh"] * 80 + ["ho"] * 80 + ["oo"] * 80
    assert set(clips.n_frames) <= set(range(21, 32))
    for scenarios in [[name] for name in OBJECT_PAIRS] if match_each_pair else [OBJECT_PAIRS]:
        objects = clips[clips.facts["scenario"].isin(scenarios)]
        assert measure_speed(objects) == pytest.approx(measure_speed(clips[:80]), rel=0.05)
