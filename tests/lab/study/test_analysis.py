"""The analysis of simulated responses."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hs_envs import InputError
from hs_lab.study.analysis import analyse_study


def list_trial_records(sessions):
    return [record for session in sessions for record in session["records"][:-1]]


def test_analysis_recovers_the_observer_that_generated_the_answers(study, hs):
    hs(f"study analyse {study.directory} {study.directory / 'simulated'} -o out")
    fits = pd.read_csv("out/fits.csv").set_index(["question", "observer", "how"])["r"].sort_index()
    assert fits["class", "space", "as it is"] > 0.97
    assert fits["class", "space", "as it is"] == fits["class"].max()
    assert fits["agent", "planner", "as it is"] == fits["agent"].max() > 0.5
    assert fits["yes_no", "cif", "as it is"] > 0.8
    tests = pd.read_csv("out/tests.csv").query("question == 'class'").set_index("of")
    clip_means = pd.read_csv("out/clips.csv").query("question == 'class' & measure == 'oo'")
    rod, rope = (clip_means["mean"][clip_means["condition"] == name] for name in ("rod", "rope"))
    assert tests["p"]["kinds of object pair"] == pytest.approx(stats.ttest_ind(rod, rope).pvalue)
    assert pd.read_csv("out/fits.csv")["rmse"].max() <= 1
    answers = pd.read_csv("out/answers.csv")
    entities = answers.query("question == 'agent' & condition == 'block_object'")["entity"]
    assert entities.value_counts(normalize=True)["blocker_0"] > 0.8
    assert tests["df"]["two agents' clips − chance"] == "5"

    scores = pd.read_csv(io.StringIO(hs("benchmark --suite out --only --observer space").out))
    assert set(scores["suite"]) == {"out (simulated)"}
    row = scores.query("observer == 'space' & task == 'class: oo'").iloc[0]
    assert (row["note"], row["behind_best"], row["score"] > 0.8) == ("as it is", 0, True)
    assert "agent" in set(scores["task"])
    hs("benchmark --suite out --export exported")
    assert "simulated-" not in Path("out/ratings.csv").read_text()


def test_each_exclusion_rule_matches_only_its_case(study, sessions, tmp_path):
    for index, session in enumerate(sessions):
        session |= {"participant": f"p{index}", "started": f"{index}", "simulated": index == 7}
    sessions[1]["records"].pop()
    sessions[2]["participant"] = "p1"
    del sessions[3]["records"][:4]
    for record in sessions[3]["records"][:3]:
        record["hidden"] = True
    first, second, third, *_ = sessions[4]["records"]
    first["dropped_frames"], second["dropped_frames"], third["seconds"] = 1, 2, {"class": 0.05}
    sessions[5]["records"][0] |= {"kind": "catch", "answers": {"catch": "no"}, "wanted": "yes"}
    sessions[6]["study"] = "another"
    (tmp_path / "all.json").write_text(json.dumps(sessions))
    trials = analyse_study(study.directory, [tmp_path]).trials
    expected = ["", "unfinished", "repeat", "lost_trials", "", "catch", "simulated"]
    assert trials.participants["excluded"].tolist() == expected
    rows = trials.trials[trials.trials["participant"] == "p4"]
    assert rows["excluded"].tolist()[:4] == ["", "dropped_frames", "fastest", ""]
    assert not trials.simulated


@pytest.mark.parametrize(
    ("corrupt_text", "pattern"),
    [
        (lambda text: text[:-30], "truncated"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "upgrade"),
        (lambda text: text.replace('"class": "', '"class": "x'), "answers.class must be .*got 'x"),
        (lambda text: text.replace('"clip": "', '"clip": "x'), "has no clip"),
        (lambda text: text.replace('"hold": [', '"hold": ["x"], "other": ['), "hold must be"),
        (lambda text: text.replace('"viewings": 1', '"viewings": -1'), r"records\[0\].viewings"),
        (lambda text: text.replace('"seconds": {', '"seconds": {"a": NaN'), "seconds"),
        (lambda text: "[1, 2]", "not a responses file"),
        (lambda text: re.sub(r'"records": .*}, {', '"records": [{', text), "No trial is left"),
        (lambda text: "", "no responses"),
    ],
)
def test_invalid_responses_file_is_reported(study, sessions, tmp_path, corrupt_text, pattern):
    (tmp_path / "responses.json").write_text(corrupt_text(json.dumps(sessions[0])))
    with pytest.raises(InputError, match=pattern):
        analyse_study(study.directory, [tmp_path])


def test_answers_independent_of_clips_have_low_reliability_and_fit(study, sessions, tmp_path):
    rng = np.random.default_rng(0)
    for record in list_trial_records(sessions):
        record["answers"] = {"class": rng.choice(["hh", "ho", "oo"], p=[0.8, 0.15, 0.05])}
    (tmp_path / "all.json").write_text(json.dumps(sessions))
    result = analyse_study(study.directory, [tmp_path])
    reliability = result.reliability.set_index("question").loc["class"]
    fits = result.fits.query("question == 'class' & how == 'readout'")
    assert max(reliability["split_half"], *fits["r"]) < 0.3
    assert min(reliability["pooled"], *fits["r_pooled"]) > 0.4  # only 4 raters for each clip


def test_answers_without_variance_are_not_tested(study, sessions, hs):
    conditions = study.stimuli.manifest["condition"]
    for record in list_trial_records(sessions):
        answer = "yes" if conditions[record["clip"]] == "leave_block" else "no"
        record |= {"answers": {"yes_no": answer}, "hold": [[0, 1]]}
    Path("all.json").write_text(json.dumps(sessions))
    hs(f"study analyse {study.directory} all.json -o out")
    assert pd.read_csv("out/tests.csv").empty
    html = Path("out/report.html").read_text(encoding="utf-8")
    assert html.count("No test was run") == 2
    assert "&lt; .001" not in html


def test_participant_without_ratings_is_excluded(study, sessions, tmp_path):
    sessions = sessions[:6:2]  # from the same set
    for session, hold in zip(sessions, ([[0.0, None]], [[0.12, 1]], [[0, 0.5]]), strict=True):
        for record in list_trial_records([session]):
            record["hold"] = hold
    (tmp_path / "all.json").write_text(json.dumps(sessions))
    result = analyse_study(study.directory, [tmp_path])
    excluded = result.trials.participants.set_index("session")["excluded"]
    assert excluded[[session["session"] for session in sessions]].tolist() == ["no_ratings", "", ""]
    assert set(result.frames["mean"]) == {0.75}  # the initial state at 0.12 s counts from frame 0
