"""Training runs, their checkpoints, and resuming."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hs_agents
import hs_envs
from hs_agents import train
from hs_agents.training import runner
from hs_agents.training.config import Config
from hs_agents.training.run_directory import open_run_directory
from hs_agents.training.trainer import Trainer
from hs_envs import Entity, InputError, Link, Scenario
from hs_envs.common.serialization import load_model

SMALL = {"steps": 3000, "iterations": 2, "a2c": {"worlds": 32}}
CONFIGS = {
    "alternation": SMALL,
    "league": SMALL | {"preset": "league", "iterations": 3, "response_steps": 1000},
    "pixels": {
        "preset": "pixels",
        "steps": 24,
        "imitation_steps": 24,
        "a2c": {"worlds": 4, "horizon": 3},
    },
}


class SimulatedCrashError(Exception):
    pass


@pytest.fixture
def checkpoint_every_phase(monkeypatch):
    monkeypatch.setattr(runner, "CHECKPOINT_INTERVAL", 0)


def get_digests(result):
    """Return each agent's name, which contains a digest of its weights."""
    return {key: agent.name for key, agent in result.agents.items()}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def train_until_crash(directory, crash_fraction, **options):
    def crash_when_due(fraction):
        if fraction > crash_fraction:
            raise SimulatedCrashError

    with pytest.raises(SimulatedCrashError):
        train(directory, resume=True, progress_callback=crash_when_due, **options)


@pytest.mark.usefixtures("checkpoint_every_phase")
@pytest.mark.parametrize("name", CONFIGS)
def test_repeatedly_interrupted_run_equals_uninterrupted_run(tmp_path, name):
    expected = train(**CONFIGS[name])
    train_until_crash(tmp_path, 0.2, **CONFIGS[name])
    train_until_crash(tmp_path, 0.45)
    train_until_crash(tmp_path, 0.8)
    resumed = train(tmp_path, resume=True)
    assert get_digests(resumed) == get_digests(expected)
    assert resumed.curves.equals(expected.curves)
    assert hs_agents.load(tmp_path / "leaver.safetensors").name == get_digests(expected)["leaver"]


@pytest.mark.usefixtures("checkpoint_every_phase")
@pytest.mark.parametrize(
    ("name", "modules", "optimizer_keys"),
    [
        ("alternation", "0 1 2", "step mean square rows columns left right"),
        (
            "pixels",
            "convolutions from_picture from_memory head state_reader",
            "step exp_avg exp_avg_sq",
        ),
    ],
)
def test_checkpoint_has_keys_of_format_2(tmp_path, name, modules, optimizer_keys):
    train_until_crash(tmp_path, 0.3, **CONFIGS[name])
    metadata, arrays = load_model(tmp_path / "checkpoint.safetensors", "checkpoint", 2)
    assert " ".join(metadata) == "config cards curves done origins counts sources"
    assert " ".join(metadata["config"]) == (
        "scenario method steps iterations seed observation hidden act_every response_steps"
        " opponents start teachers imitation_steps a2c effort_cost"
    )
    assert " ".join(metadata["config"]["a2c"]) == (
        "worlds horizon discount trace learning_rate entropy_bonus value_weight max_gradient_norm"
    )
    paths = [key.split("/") for key in arrays]
    assert {p[2].partition(".")[0] for p in paths if p[0] == "learners"} == set(modules.split())
    assert {p[3] for p in paths if p[0] == "optimisers"} == set(optimizer_keys.split())


def test_killed_process_resumes_to_same_weights(tmp_path):
    program = (
        "import sys, hs_agents.training.runner as r; r.CHECKPOINT_INTERVAL = 0\n"
        "r.train(sys.argv[1], steps=60_000, progress_callback=lambda f: print(f, flush=True))"
    )
    with subprocess.Popen([sys.executable, "-c", program, tmp_path], stdout=subprocess.PIPE) as run:
        next(line for line in run.stdout if float(line) > 0.25)
        os.kill(run.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    assert not (tmp_path / "leaver.safetensors").exists()
    assert get_digests(train(tmp_path, resume=True)) == get_digests(train(steps=60_000))


def test_finished_run_is_not_modified(tmp_path):
    result = train(tmp_path, **SMALL)
    files, fractions = read_files(tmp_path), []
    resumed = train(tmp_path, resume=True, progress_callback=fractions.append, **SMALL)
    assert get_digests(resumed) == get_digests(result)
    with pytest.raises(FileExistsError, match="--resume"):
        train(tmp_path, **SMALL)
    assert (read_files(tmp_path), fractions) == (files, [])

    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("reward/leaver")
    curve = result.curves[result.curves["agent"] == "leaver"]
    assert [event.value for event in events] == pytest.approx(curve["reward"].tolist())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"scenario": "chase"}, "another scenario"),
        ({"observation": "pixels"}, r"another observation \(state, not pixels\)"),
        ({"a2c": {"worlds": 8}}, r"another a2c.worlds \(32, not 8\)"),
        ({}, "not a saved checkpoint"),
    ],
)
def test_mismatched_or_truncated_checkpoint_is_rejected(tmp_path, overrides, message):
    train(tmp_path, **SMALL)
    if not overrides:
        os.truncate(tmp_path / "checkpoint.safetensors", 50_000)
    files = read_files(tmp_path)
    with pytest.raises(InputError, match=message):
        train(tmp_path, resume=True, **SMALL | overrides)
    assert read_files(tmp_path) == files


def test_two_runs_cannot_share_directory(tmp_path):
    with open_run_directory(tmp_path, resume=True), pytest.raises(InputError, match="nother run"):
        train(tmp_path, resume=True, **SMALL)


@pytest.mark.usefixtures("checkpoint_every_phase")
def test_non_finite_loss_stops_run_and_keeps_checkpoint(tmp_path):
    reward_scale = 1.0

    def update_reward_scale(fraction):
        nonlocal reward_scale
        reward_scale = 1e30 if fraction > 0.4 else 1.0

    entities = [Entity(r, lambda batch: reward_scale * batch.positions[:, 0, 0]) for r in "ab"]
    options = SMALL | {"scenario": Scenario("custom", entities)}
    with pytest.raises(InputError, match="last good checkpoint"):
        train(tmp_path, progress_callback=update_reward_scale, **options)
    reward_scale = 1.0
    with pytest.raises(InputError, match="give its config again"):
        train(tmp_path, resume=True)
    assert get_digests(train(tmp_path, resume=True, **options)) == get_digests(train(**options))


def test_config_resolves_relative_scenario_file_and_resumes_without_it(tmp_path):
    room_file = tmp_path / "room.toml"
    room_file.write_text((Path(__file__).parents[3] / "benchmarks/twelve_walls.toml").read_text())
    (tmp_path / "run.toml").write_text(
        'Scenario = "room.toml"\nsteps = 6e5\n'
        '[opponents]\nblocker = [["random", 3], ["blocker", 1]]'
    )
    result = train(tmp_path / "out", tmp_path / "run.toml")
    policies = {"leaver": result.agents["leaver"], "blocker": "random"}
    assert hs_envs.record(room_file, 500, policies=policies).facts["escaped"].mean() > 0.8
    room_file.unlink()
    assert get_digests(train(tmp_path / "out", resume=True)) == get_digests(result)


def test_league_trains_three_roles():
    result = train(preset="league", scenario="help", response_steps=500, **SMALL)
    assert list(result.agents) == ["leaver", "blocker", "helper"]
    assert "helper-response" in set(result.curves["agent"])
    assert np.isfinite(result.curves["loss"]).all()


def test_scenario_with_interactions_is_refused(tmp_path):
    scenario = Scenario("items", [Entity("leaver", "leave"), Entity("box", grabbable=True)])
    with pytest.raises(InputError, match="only the 9 movement actions"):
        train(tmp_path / "run", scenario=scenario, **SMALL)
    assert not (tmp_path / "run").exists()


def test_checkpoint_link_without_integrator_resumes_as_implicit(tmp_path):
    def make_trainer(**options):
        entities = [Entity("leaver", "leave"), Entity("ball")]
        return Trainer(Config(Scenario("linked", entities, links=[Link(0, 1, **options)])))

    with open_run_directory(tmp_path, resume=True) as directory:
        stored = directory.load_trainer(make_trainer(integrator="implicit"), "cpu")
        assert "integrator" not in stored.config_json["scenario"][0]["links"][0]
        for requested in None, make_trainer():
            (link,) = directory.load_trainer(requested, "cpu").phases[0].scenario.links
            assert link.integrator == "implicit"
        with pytest.raises(InputError, match="another scenario"):
            directory.load_trainer(make_trainer(period=9), "cpu")
