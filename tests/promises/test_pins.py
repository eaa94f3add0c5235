"""The behaviour of a versioned name must never change. Add a new version, and pin it with:

python tests/promises/test_pins.py
"""

import json
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest

import hs_agents
import hs_envs
import hs_observers
from hs_envs.adapters.registration import GYMNASIUM_IDS, PETTINGZOO_IDS
from hs_envs.common.plugins import get_entry_points

PINS = Path(__file__).with_name("pins.json")
CLIPS = Path(__file__).parent / "stored" / "clips-1.parquet"


def generate_actions(n):
    """Use arithmetic, because a library's random numbers may change between releases."""
    return np.arange(n) ** 2 // 7 % 9


def run_gymnasium_env(name):
    env, values = gym.make(name), []
    for seed in range(3):
        env.reset(seed=seed)
        for action in generate_actions(12):
            observation, reward, *flags, _ = env.step(action)
            if any(flags):
                break
        values += [*observation, reward, *flags]
    return values


def run_pettingzoo_env(name):
    env, actions = pettingzoo.make("parallel", name), iter(generate_actions(1000))
    env.reset(seed=0)
    rewards = 0
    while env.agents:
        rewards += np.array([*env.step({agent: next(actions) for agent in env.agents})[1].values()])
    return [*env.state(), *rewards]


def sample_agent_actions(name):
    agent = hs_agents.load(name)
    weights = [np.abs(array, dtype=float).sum() for _, array in sorted(agent.weights.items())]
    if agent.observation == "pixels":
        return weights  # its choices depend on how torch rounds
    return [*weights, *agent(np.sin(np.arange(400.0)).reshape(40, 10))]


def compute_observer_scores(name):
    clips = hs_envs.load_clips(CLIPS)
    versions = [clips]
    if name.startswith("cif"):  # which has a second model, for clips from elsewhere
        versions.append(hs_envs.Clips.from_arrays([clip.positions for clip in clips], 5))
    tables = [hs_observers.load(name).observe(version).per_clip for version in versions]
    return [score for table in tables for score in table.iloc[:, 1:].to_numpy().ravel()]


def list_versioned_names(group):
    entry_points = (
        point for point in get_entry_points(group) if point.dist.name == "heider-simmel"
    )
    return sorted(point.name for point in entry_points if re.search(r"-v\d+$", point.name))


CASES = {
    f"{kind} {name}": (run, name)
    for kind, run, names in [
        ("gymnasium", run_gymnasium_env, GYMNASIUM_IDS),
        ("pettingzoo", run_pettingzoo_env, PETTINGZOO_IDS),
        ("agent", sample_agent_actions, list_versioned_names("policies")),
        ("observer", compute_observer_scores, list_versioned_names("observers")),
    ]
    for name in names
}


def test_pinned_names_equal_registered_names():
    assert set(json.loads(PINS.read_text())) == set(CASES)


@pytest.mark.parametrize("key", CASES)
def test_versioned_name_matches_pinned_values(key):
    run, name = CASES[key]
    expected = json.loads(PINS.read_text())[key]
    assert run(name) == pytest.approx(expected, rel=1e-4, abs=1e-5, nan_ok=True)


if __name__ == "__main__":
    pins = json.loads(PINS.read_text())
    for key in CASES.keys() - pins:
        pins[key] = [float(f"{float(value):.7g}") for value in CASES[key][0](CASES[key][1])]
    lines = (f"{json.dumps(key)}: {json.dumps(pins[key])}" for key in sorted(pins))
    PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
