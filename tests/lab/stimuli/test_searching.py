"""Searches for stimuli with given scores."""

import numpy as np
import pandas as pd
import pytest

from hs_envs import InputError
from hs_lab import stimuli

SMALL_DESIGN = {"observers": ["kinematics"], "count": 4, "seconds": 1}


def test_search_selects_no_episode_twice():
    design = SMALL_DESIGN | {"scenario": "follow", "factors": {"background": ["white", "black"]}}
    stimulus_set = stimuli.search(design, stimuli.At({"kinematics.distance": 4}, 1), 200, 6)
    assert stimulus_set.manifest["source"].nunique() == 6


def test_search_satisfies_each_objective_and_matches_speed():
    design = {"scenario": "leave_block", "seconds": 0.5, "match": "speed", "observers": []}
    score = "intention.intention"

    def search_groups(objective):
        stimulus_set = stimuli.search(design | {"observers": ["kinematics"]}, objective, 6000, 10)
        return stimulus_set.manifest.groupby("condition")

    at = search_groups(stimuli.At({score: [0.7, 0.8]}, within=0.01))
    assert at[score].agg(["min", "max"]).to_numpy() == pytest.approx(
        np.array([[0.7, 0.7], [0.8, 0.8]]), abs=0.01
    )
    split = search_groups(stimuli.Split(score, "kinematics.distance"))
    means = split[[score, "kinematics.distance"]].mean()
    assert means.idxmax().tolist() == [f"{name} higher" for name in means]
    for groups in at, split:
        speeds = groups["kinematics.speed"].mean()
        assert speeds.max() <= 1.05 * speeds.min()
    spread = search_groups(stimuli.Span(score)).get_group("spread")
    gaps = np.diff(np.sort(spread[score]))
    assert gaps.min() > 0.5 * gaps.mean() > 0.02
    assert spread["kinematics.speed"].max() <= 1.05 * spread["kinematics.speed"].min()
    with pytest.raises(InputError, match="but 0 qualify"):
        search_groups(stimuli.At({score: 2}))
    with pytest.raises(InputError, match="Unknown score"):
        search_groups(stimuli.Span("intention.nothing"))


def test_search_result_is_independent_of_worker_count():
    design = {"factors": {"scenario": ["leave_block", "block_object"]}, "observers": []}

    objective = stimuli.Span("intention.intention")
    serial, parallel = (
        stimuli.search(design, objective, 600, 5, jobs=jobs).manifest for jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(serial, parallel)


def test_search_resumes_only_from_shards_of_the_same_design_and_objective(tmp_path):
    def run_search(target=4, **keys):
        design = SMALL_DESIGN | {"scenario": "follow"} | keys
        objective, fractions = stimuli.At({"kinematics.distance": target}, 1), []
        stimuli.search(
            design, objective, 200, 2, directory=tmp_path, progress_callback=fractions.append
        )
        return fractions

    assert [run_search(), run_search()] == [[1], []]
    assert run_search(target=4.5) == run_search(background="black") == [1]


def test_at_rejects_a_tolerance_of_zero():
    with pytest.raises(InputError, match=r"within must be a number > 0\.0, got 0\."):
        stimuli.At({"kinematics.speed": 1}, within=0)
