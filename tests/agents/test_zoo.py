"""The strength of the pretrained agents, and their cards."""

import gymnasium as gym
import pytest

import hs_agents
import hs_envs
from hs_agents.zoo import WEIGHTS_DIRECTORY, load_cards


def measure_escape_rate(scenario="leave_block", act_every=1, episodes=4000, **policies):
    clips = hs_envs.record(scenario, episodes, seed=2027, policies=policies, act_every=act_every)
    return clips.facts["escaped"].mean()


def test_leaver_escapes_random_blocker():
    assert measure_escape_rate(leaver="leaver", blocker="random") >= 0.99


@pytest.mark.parametrize("k", [1, 2, 5, 10, 15])
def test_agents_beat_random_policy_at_every_action_interval(k):
    baseline = measure_escape_rate(act_every=k, leaver="leaver", blocker="random")
    assert baseline > measure_escape_rate(act_every=k, leaver="random", blocker="random") + 0.4
    assert measure_escape_rate(act_every=k, leaver="leaver", blocker="blocker") < baseline - 0.05
    object_baseline = measure_escape_rate("block_object", k, blocker="random")
    assert measure_escape_rate("block_object", k, blocker="object-blocker") < object_baseline - 0.1


def test_pixel_agents_beat_random_policy():
    assert measure_escape_rate(episodes=200, leaver="leaver-pixels", blocker="random") >= 0.9
    baseline = measure_escape_rate(episodes=200, blocker="random")
    assert measure_escape_rate(episodes=200, blocker="blocker-pixels") <= 2 / 3 * baseline


def test_pixel_agent_is_independent_of_previous_episode():
    env = gym.make("HeiderSimmel/Leave-v0", opponent="blocker-pixels")
    actions = []
    for seed in 1, 2, 1:
        env.reset(seed=seed)
        actions.append([env.step(8)[4]["opponent_action"] for _ in range(12)])
    assert actions[0] == actions[2] != actions[1]


def test_every_agent_has_card_and_versioned_and_unversioned_names():
    assert set(load_cards()) == {path.stem for path in WEIGHTS_DIRECTORY.glob("*.safetensors")}
    for name in load_cards():
        assert hs_agents.load(name).name == hs_agents.load(name.removesuffix("-v0")).name == name
    assert sum(path.stat().st_size for path in WEIGHTS_DIRECTORY.iterdir()) < 20e6
