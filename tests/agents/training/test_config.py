"""Validation of training configs."""

import pytest

from hs_agents import train
from hs_agents.training.config import load_config
from hs_envs import InputError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step = 5", "did you mean steps"),
        ("steps = 0.5", "steps must be an integer, got 0.5"),
        ('method = "ppo"', "alternation, league"),
        ('preset = "best"', "alternation, smooth, league"),
        ("[a2c]\ndiscount = 2", "a2c: discount must be a number <= 1.0, got 2"),
        ("[a2c]\nvalue_weight = nan", "a2c: value_weight must be a number > 0.0, got nan"),
        ("[a2c]\nlearning_rate = [1, 2, 3]", "a2c: learning_rate must be a number, or"),
        ('opponents = "random"', "opponents must be a table"),
    ],
)
def test_invalid_config_error_names_file_key_and_cause(tmp_path, text, message):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(InputError, match=rf"run\.toml: .*{message}"):
        load_config(tmp_path / "run.toml")


def test_start_agent_for_another_observation_is_rejected():
    with pytest.raises(InputError, match=r"start\.leaver: .*observation pixels"):
        train(observation="pixels", start={"leaver": "leaver"})
