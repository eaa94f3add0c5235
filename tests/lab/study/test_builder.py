"""The files that `build_study` writes."""

import json
from pathlib import Path

from hs_lab.study.builder import build_study

STORED = Path(__file__).parents[2] / "promises" / "stored"


def test_practice_clips_come_from_another_set_and_remove_no_trial(study):
    sets = study.stimuli.manifest["set"]
    for spec in study.spec["sets"]:
        assert spec["trials"] == sets.index[sets == spec["number"]].tolist()
        assert (sets[spec["practice"]] != spec["number"]).tolist() == [True, True]


def test_rebuild_keeps_responses_and_study_id_ignores_wording(clips, hs):
    def build_and_get_id(toml):
        Path("study.toml").write_text(f"stimuli = '{clips}'\n{toml}")
        hs("study build study.toml -o out --force")
        return json.loads(Path("out/site/study.json").read_text())["id"]

    study_id = build_and_get_id("consent = 'A'\ntasks = 'class'")
    Path("out/responses").mkdir()
    Path("out/responses/session.json").touch()
    assert build_and_get_id("consent = 'B'\ntasks = 'class'") == study_id
    assert build_and_get_id("consent = 'A'\ntasks = 'agent'") != study_id
    assert Path("out/responses/session.json").exists()


def test_study_id_and_stored_keys_match_format_1(tmp_path):
    build_study(STORED / "study-1.toml", tmp_path)
    actual, expected = (
        json.loads((directory / "key" / "study.json").read_text())
        for directory in (tmp_path, STORED / "study-1")
    )
    assert actual["exclude"] == expected["exclude"]
    for content in actual, expected:
        content["spec"]["questions"][0].pop("prompt")  # default texts may change
    assert actual["spec"].pop("words").keys() >= expected["spec"].pop("words").keys()
    assert actual["spec"] == expected["spec"] | {"protocol": "post", "datapipe": None}
