"""Cross-play tables."""

import numpy as np
import pytest
from stable_baselines3 import PPO

import hs_envs
from hs_agents import cross_play
from hs_agents.evaluation.arena import SUITES
from hs_agents.sb3 import VecEnv


def test_bounds_solve_wilson_score_equation():
    table = cross_play({"leaver": ["random", "scripted"], "blocker": "random"}, episodes=50)
    for bound in table["low"], table["high"]:
        margin = 1.959964 * np.sqrt(bound * (1 - bound) / 50)
        assert abs(table["escape_rate"] - bound).tolist() == pytest.approx(list(margin), abs=1e-6)
    assert (table["low"] < table["high"]).all()


def test_omitted_role_gets_suite_opponents():
    table = cross_play({"leaver": "scripted"}, episodes=300).set_index("blocker")
    assert tuple(table.index) == SUITES["v0"].opponents["blocker"]
    clips = hs_envs.record("leave_block", 300, 1944, policies={"blocker": "blocker"})
    assert table["escape_rate"]["blocker-v0"] == clips.facts["escaped"].mean()
    assert (table["low"] <= table["escape_rate"]).all()


def test_other_scenarios_are_scored_by_return_of_first_role():
    rewards = cross_play(scenario="chase", episodes=200).set_index(["chaser", "runner"])["reward"]
    assert rewards["scripted", "random"] == 1
    assert 1 > rewards["scripted", "scripted"] > rewards["random", "scripted"]


@pytest.mark.parametrize(
    ("network", "observation"), [("MlpPolicy", "state"), ("CnnPolicy", "pixels")]
)
def test_sb3_model_and_its_policy_get_equal_scores(network, observation):
    envs = VecEnv("HeiderSimmel/Leave-v0", observation=observation)
    model = PPO(network, envs, n_steps=64, seed=0, device="cpu")
    policies = {"leaver": [model, model.policy], "blocker": "random"}
    rates = cross_play(policies, episodes=60)["escape_rate"]
    assert rates[0] == rates[1] < 0.3
