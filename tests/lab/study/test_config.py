"""Validation of a study's TOML file."""

from pathlib import Path

import pytest

from hs_envs import InputError
from hs_lab.study.config import ExclusionRules, load_config

VALID_TOML = "consent = false\ntasks = 'class'\n"
QUESTION_TOML = "consent = false\n[[questions]]\nname = 'a'\nprompt = 'A?'\n"


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("tasks = 'class'", "consent is missing"),
        ("consent = false", "No question is about the clips"),
        ("consent = 'missing.txt'\ntasks = 'class'", "missing.txt"),
        ("consent = false\ntasks = 'klass'", "Unknown task"),
        (f"{VALID_TOML}practice = ['clip-9']", "no clip clip-9"),
        (f"{VALID_TOML}practice = 50", "too few clips"),
        (f"{VALID_TOML}completion_url = 'javascript:x'", "https://"),
        (f"{VALID_TOML}responses_url = 'http://example.org'", "https://"),
        (f"{VALID_TOML}words.agre = 'Ja'", "did you mean agree"),
        (f"{QUESTION_TOML}options = ['x']", "two or more"),
    ],
)
def test_build_reports_invalid_config(clips, hs, toml, message):
    Path("study.toml").write_text(f"stimuli = '{clips}'\n{toml}")
    assert message in hs("study build study.toml -o out", fails=True).err


@pytest.mark.parametrize(
    ("toml", "pattern"),
    [
        (f"{VALID_TOML}catch = 101", "catch must be .*100, got 101"),
        (f"{VALID_TOML}exclude.catch = 75", "exclude: catch must be .*1.*, got 75"),
        (f"{VALID_TOML}exclude.hidden = 'no'", "hidden must be true or false, got 'no'"),
        (f"{QUESTION_TOML}step = 0", r"questions\[0\]: step must be .*, got 0"),
        (f"{QUESTION_TOML}range = [7, 1]", r"range must be .*, got \(7.0, 1.0\)"),
    ],
)
def test_constraint_error_names_key_and_value(tmp_path, toml, pattern):
    (tmp_path / "study.toml").write_text(f"stimuli = 'set'\n{toml}")
    with pytest.raises(InputError, match=pattern):
        load_config(tmp_path / "study.toml")


def test_exclusion_rules_round_trip_through_their_stored_table():
    rules = ExclusionRules(False, 0.5, 0.2, False, 0.3, 0.4, ("p1",))
    assert ExclusionRules(**rules.to_table()) == rules
