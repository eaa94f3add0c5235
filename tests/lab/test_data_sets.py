"""Jobs with worker processes. Those that open ports run in a loopback-only network namespace."""

import fcntl
import io
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

import hs_agents
import hs_observers
from hs_envs import InputError, Link, load_clips, load_scenario, record
from hs_lab.data_sets import read_shards, record_shards

POLICIES = {"leaver": ["leaver", "random"]}


def assert_clips_equal(clips, expected):
    pd.testing.assert_frame_equal(clips.facts, expected.facts)
    for name in "positions", "actions", "rewards", "times":
        np.testing.assert_array_equal(getattr(clips, name), getattr(expected, name))


def run_without_network(*arguments, **variables):
    def enter_namespace():
        os.unshare(os.CLONE_NEWNET | (os.CLONE_NEWUSER if os.geteuid() else 0))
        with socket.socket() as handle:
            fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP

    try:
        process = subprocess.run(
            [sys.executable, *arguments], preexec_fn=enter_namespace, env=os.environ | variables,
            capture_output=True, text=True, timeout=240,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        raise
    except subprocess.SubprocessError:
        pytest.skip("Network namespaces are unavailable")
    assert process.returncode == 0, process.stderr[-3000:]
    return process.stdout


def test_killed_worker_loses_and_duplicates_no_clip(tmp_path):
    marker, parent = tmp_path / "killed", os.getpid()

    def stop_or_kill_worker(observations):
        if os.getpid() != parent and (tmp_path / "out/part-000002.parquet").exists():
            try:
                marker.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                pass
        return np.full(len(observations), 8)

    policies = POLICIES | {"blocker": stop_or_kill_worker}
    record_shards(tmp_path / "out", "leave_block", 95, 3, policies=policies, shard_size=10, jobs=2)
    assert marker.exists()
    assert_clips_equal(
        load_clips(tmp_path / "out"), record("leave_block", 95, 3, policies=policies)
    )


def test_interrupted_job_resumes_and_refuses_different_options(tmp_path):
    def interrupt_halfway(fraction):
        if fraction >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        record_shards(
            tmp_path, "leave_block", 40, shard_size=10, progress_callback=interrupt_halfway
        )
    with pytest.raises(InputError, match="lacks 2 of its 4 shards"):
        load_clips(tmp_path)
    with pytest.raises(InputError, match="different value of policies"):
        record_shards(tmp_path, "leave_block", 40, shard_size=10, policies=POLICIES)
    inode = (tmp_path / "part-000000.parquet").stat().st_ino
    record_shards(tmp_path, "leave_block", 40, shard_size=10)
    assert (tmp_path / "part-000000.parquet").stat().st_ino == inode
    assert [len(part) for part in read_shards(tmp_path)] == [10] * 4
    assert_clips_equal(load_clips(tmp_path), record("leave_block", 40))


def test_score_shards_form_one_parquet_table(hs):
    record_shards("clips", "block_object", 25, shard_size=10)
    hs("observe clips --observer intention --per entity -o scores")
    unsharded = hs("observe clips --observer intention --per entity").out
    pd.testing.assert_frame_equal(pd.read_parquet("scores"), pd.read_csv(io.StringIO(unsharded)))
    result = hs("observe clips --observer kinematics --per entity -o scores", fails=True)
    assert "different value of observer" in result.err
    Path("user").mkdir()
    Path("user/notes.txt").touch()
    assert "not empty" in hs("record rod -o user", fails=True).err


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_recording_to_one_file_uses_bounded_memory(hs, monkeypatch, suffix):
    for module in "hs_envs.clips.base", "hs_envs.simulation.recording":
        monkeypatch.setattr(f"{module}.CHUNK_SAMPLES", 20_000)
    expected = record("collision", 3000)
    hs(f"record collision -o warm.{suffix}")
    tracemalloc.start()
    hs(f"record collision -n 3000 -o streamed.{suffix}")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6  # recording without chunks needs twice that
    expected.save(f"whole.{suffix}")
    for name in "streamed", "whole":
        loaded = load_clips(f"{name}.{suffix}")
        assert loaded.names.tolist() == expected.names.tolist()
        assert (loaded.positions == expected.positions).all()


def test_dask_backend_records_and_scores_shards(tmp_path):
    pytest.importorskip("distributed")
    run_without_network(
        str(Path(__file__).parents[2] / "examples/dask_shards.py"), str(tmp_path), "300"
    )
    expected = hs_observers.load("intention").observe(record("leave_block", 300)).per_clip
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "scores"), expected)


TRAINING_SCRIPT = """
import os, sys, torch
from hs_agents import train
from hs_agents.algorithms.process_group import ProcessGroup
from hs_agents.training import runner
from hs_agents.training.trainer import Trainer
from hs_lab.__main__ import main

average, run_train_phase = ProcessGroup.average, Trainer._run_train_phase


def average_and_check(self, tensors):
    "Gradients, whose last tensor holds three statistics, must differ. Weights must be equal."
    before = [tensor.clone() for tensor in tensors]
    average(self, tensors)
    is_gradients = tensors[-1].shape == (3,)
    assert all(map(torch.equal, before, tensors)) != is_gradients


def run_until_interrupted(self, phase, progress_callback):
    if self.phase_index > 3:
        raise KeyboardInterrupt
    run_train_phase(self, phase, progress_callback)


os.chdir(sys.argv[1])
torch.distributed.init_process_group("gloo")
ProcessGroup.average, runner.CHECKPOINT_INTERVAL = average_and_check, 0
options = {"scenario": "leave_block", "steps": 8192, "iterations": 2, "distributed": True}
Trainer._run_train_phase = run_until_interrupted
try:
    train("stopped", **options)
except KeyboardInterrupt:
    Trainer._run_train_phase = run_train_phase
    resumed = train("stopped", resume=True, distributed=True)
assert resumed.agents["leaver"].name == train(**options).agents["leaver"].name
main(["train", "run", "--config=c.toml", "--steps=409600"])
"""


def test_two_processes_under_torchrun_share_gradients_resume_and_learn(tmp_path):
    (tmp_path / "c.toml").write_text("scenario = 'leave_block'\nopponents.blocker = 'random'")
    (tmp_path / "job.py").write_text(TRAINING_SCRIPT)
    run_without_network(
        "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1",
        tmp_path / "job.py", tmp_path, GLOO_SOCKET_IFNAME="lo",
    )  # fmt: skip
    assert pd.read_csv(tmp_path / "run/curves.csv")["steps"].max() == 409_600
    policies = {"leaver": hs_agents.load(tmp_path / "run/leaver.safetensors"), "blocker": "random"}
    assert record("leave_block", 500, policies=policies).facts["escaped"].mean() > 0.8


def test_backend_without_generator_support_records_shards(tmp_path):
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        record_shards(tmp_path, "rod", 4, shard_size=2)
    assert_clips_equal(load_clips(tmp_path), record("rod", 4))
    part = tmp_path / "part-000001.parquet"
    part.write_bytes(part.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"part-000001\.parquet is truncated"):
        load_clips(tmp_path)


def test_plan_stores_the_scenario_with_the_keys_of_format_1(tmp_path):
    record_shards(tmp_path, "rope", 1)
    stored = json.loads((tmp_path / "_plan.json").read_text())["scenario"]
    entity = {"role": "object", "subtlety": 0.0, "start_speed": [21.0, 31.0], "shape": "circle"}
    entity |= dict.fromkeys(["goal", "target", "start", "max_speed", "exit_ends"])
    corners = [[-8, 5], [-8, -8], [8, -8], [8, 8], [-8, 8]]
    assert stored == {
        "name": "rope",
        "entities": [entity | {"start_heading": "random"}] * 2,
        "room": {"corners": corners, "doors": [[[-8, 5], [-8, 8]]], "extra_walls": []},
        "links": [
            {"first": 0, "second": 1, "period": 120, "damping": 0, "length": None, "slack": False}
        ],
        "restitution": 1,
        "push": 40 / 3,
        "max_speed": 40,
        "drag": 0,
        "max_ticks": 30,
        "act_every": 1,
    }
    # A field that the plan omits would let a job resume with a different scenario.
    rope = load_scenario("rope")
    heavy = replace(rope, entities=[replace(entity, mass=2) for entity in rope.entities])
    for changed in heavy, replace(rope, links=[Link(0, 1, 60)]), replace(rope, end_when="all"):
        with pytest.raises(InputError, match="scenario"):
            record_shards(tmp_path, changed, 1)
    record_shards(tmp_path / "conservative", replace(rope, links=[Link(0, 1, 120)]), 1)
    with pytest.raises(InputError, match="scenario"):
        record_shards(tmp_path / "conservative", rope, 1)


def test_plan_link_without_integrator_resumes_as_implicit(tmp_path):
    implicit = replace(load_scenario("spring"), max_ticks=10)
    record_shards(tmp_path, implicit, 2, shard_size=1, jobs=1)
    assert "integrator" not in (tmp_path / "_plan.json").read_text()
    max(tmp_path.glob("*.parquet")).unlink()
    record_shards(tmp_path, replace(implicit, links=[Link(0, 1, period=40)]), 2, shard_size=1)
    assert np.array_equal(load_clips(tmp_path).positions, record(implicit, 2).positions)
