"""Digests of whole trajectories, rollout suites and stimulus sets, which must never change.

After adding a versioned name, store its digest with `python tests/promises/test_digests.py`.
"""

import hashlib
import json
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest

import hs_envs
from hs_envs.adapters.registration import GYMNASIUM_IDS, PETTINGZOO_IDS
from hs_lab import stimuli
from hs_observers.benchmark.suites import ROLLOUT_SUITES

DIGESTS_PATH = Path(__file__).with_name("digests.json")
WORLD_COUNT, STEP_COUNT = 6, 210  # longer than an episode of any built-in scenario
ZOO_OPPONENTS = {
    "HeiderSimmel/Leave-v0": "blocker",
    "HeiderSimmel/Block-v0": "leaver",
}
ZOO_VARIANTS = ("", "-easy", "-medium", "-alt1", "-alt2", "-alt3")
DESIGN = {
    "scenario": "leave_block",
    "count": 4,
    "seconds": [0.5, 1],
    "seed": 3,
    "sets": 2,
    "observers": "intention",
    "max_speed": 30,
    "entities": {"leaver": {"start_speed": [0, 10], "shape": "triangle"}},
    "policies": {"leaver": "leaver-v0"},
    "factors": {"act_every": [1, 2], "control": ["none", "swapped", "reversed"]},
}


def compute_digest(arrays):
    """Hash arrays. Floats are rounded to 3 decimals, as libm's last bit depends on the platform."""
    digest = hashlib.sha256()
    for array in map(np.asarray, arrays):
        is_text = array.dtype.kind in "OUT"
        values = array if is_text else np.round(array.astype(float), 3) + 0.0
        digest.update(json.dumps(values.tolist()).encode())
    return digest.hexdigest()[:16]


def generate_actions(step, count):
    """Use arithmetic, because a library's random numbers may change between releases."""
    return (np.arange(count) + step // 3) ** 2 // 7 % 9


def run_vector_env(env_id, **keywords):
    envs = gym.make_vec(env_id, WORLD_COUNT, **keywords)
    yield envs.reset(seed=5)[0]
    for step in range(STEP_COUNT):
        actions = generate_actions(step, WORLD_COUNT)
        if keywords.get("continuous"):
            actions = np.column_stack([actions % 3 - 1, actions // 3 - 1]) * 0.8
        *results, infos = envs.step(actions)
        yield from results
        yield infos.get("opponent_action", ())


def run_single_env(env_id):
    env = gym.make(env_id)
    yield env.reset(seed=5)[0]
    for step in range(STEP_COUNT):
        *results, _ = env.step(generate_actions(step, 1)[0])
        yield from results
        if any(results[2:]):
            yield env.reset()[0]


def run_parallel_env(env_id):
    env = pettingzoo.make("parallel", env_id)
    env.reset(seed=5)
    for step in range(STEP_COUNT):
        actions = dict(zip(env.agents, generate_actions(step, len(env.agents)), strict=True))
        yield from (list(result.values()) for result in env.step(actions)[:4])
        if not env.agents:
            env.reset()


def record_scenario(name, **keywords):
    clips = hs_envs.record(name, WORLD_COUNT, 5, **keywords)
    return clips.positions, clips.actions, clips.rewards, clips.facts["terminated"]


def build_suite(name):
    tasks = list(ROLLOUT_SUITES[name](name))
    yield from (tasks[0].clips.names, tasks[0].clips.positions)
    for task in tasks:
        yield from (np.nan_to_num(task.truth), task.folds)


def describe_stimulus_set(stimulus_set):
    yield stimulus_set.clips.positions
    yield stimulus_set.manifest[["file", "set", "condition", "source", "seed", "colours"]].map(str)


def list_cases():
    for env_id in GYMNASIUM_IDS:
        yield f"make {env_id}", partial(run_single_env, env_id)
        opponents = ["scripted", "random"]
        if role := ZOO_OPPONENTS.get(env_id):
            opponents += [f"{role}{variant}-v0" for variant in ZOO_VARIANTS]
        for opponent in opponents:
            run = partial(run_vector_env, env_id, opponent=opponent)
            yield f"make_vec {env_id} {opponent}", run
    for name, keywords in {
        "pool": {"opponent": ["random", ("blocker-v0", 2)], "autoreset_mode": "SameStep"},
        "continuous": {"continuous": True, "act_every": 2},
        "pixels": {"observation": "pixels", "image_size": 12},
    }.items():
        yield f"make_vec {name}", partial(run_vector_env, "HeiderSimmel/Leave-v0", **keywords)
    for env_id in PETTINGZOO_IDS:
        yield f"pettingzoo {env_id}", partial(run_parallel_env, env_id)
    for name in hs_envs.SCENARIOS:
        yield f"record {name}", partial(record_scenario, name)
    policies = {"blocker": "object-blocker-v0"}
    yield "record object-blocker-v0", partial(record_scenario, "block_object", policies=policies)
    for name in ROLLOUT_SUITES:
        yield f"suite {name}", partial(build_suite, name)
    yield "stimuli design", lambda: describe_stimulus_set(stimuli.make(DESIGN))
    agents = {role: f"{role}-v0" for role in ("leaver", "blocker", "object-blocker")}
    yield "stimuli paper", lambda: describe_stimulus_set(stimuli.paper_set(agents, 0, (), count=2))


CASES = dict(list_cases())


def test_every_case_has_a_stored_digest():
    assert set(json.loads(DIGESTS_PATH.read_text())) == set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_result_matches_stored_digest(name):
    assert compute_digest(CASES[name]()) == json.loads(DIGESTS_PATH.read_text())[name]


if __name__ == "__main__":
    digests = json.loads(DIGESTS_PATH.read_text()) if DIGESTS_PATH.exists() else {}
    digests |= {name: compute_digest(CASES[name]()) for name in CASES.keys() - digests}
    DIGESTS_PATH.write_text(json.dumps(digests, indent=0, sort_keys=True) + "\n")
