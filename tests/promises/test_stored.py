"""`stored` has a small file of each format and version. They never change, and must always open."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import hs_agents
import hs_observers
from hs_envs import PAPER_ROOM, InputError, load_clips, load_scenario, record
from hs_lab.stimuli import load_design
from hs_lab.study.analysis import analyse_study
from hs_lab.study.builder import build_study
from hs_observers.benchmark.study_suites import read_suite

STORED = Path(__file__).parent / "stored"


def open_clips(path):
    loaded = load_clips(path)
    assert (loaded.room, loaded.fps, loaded.scale) == (PAPER_ROOM, 20, 20)
    assert (len(loaded.facts.columns), loaded.actions.max()) == (14, 8)
    return loaded.positions.sum()


def open_clips_with_bodies(path):
    loaded = load_clips(path)
    assert (loaded.rooms[0], loaded.scales.tolist()) == (PAPER_ROOM, [20, 12.5])
    assert (loaded[1].radii.tolist(), loaded.events["action"].tolist()) == ([0.5, 2], ["chase"])
    return sum(np.abs(a).sum() for a in (loaded.positions, loaded.velocities, loaded.headings))


def open_observer(path):
    scores = hs_observers.load(path).observe(load_clips(STORED / "clips-1.parquet"))
    return scores.per_clip.iloc[:, 1:].to_numpy().sum()


def open_checkpoint(path):
    """Resume a checkpoint that was saved halfway through training."""
    agents = hs_agents.train(path.parent, resume=True).agents
    return agents["leaver-1"].weights["0.weight"].sum() + agents["blocker"].card["steps"]


def open_study(path):
    return (
        analyse_study(path.parent / "study-1", [path.parent / "responses-1.json"])
        .clips["mean"]
        .std()
    )


def open_stimulus_set(path):
    return len(
        build_study(path.parent / "study-1.toml", path.parent / "built").spec["sets"][0]["trials"]
    )


# For each versioned file, a function that opens it and computes a number from its content.
OPENERS = {
    "clips-1.parquet": open_clips,
    "clips-2.parquet": open_clips_with_bodies,
    "shards-1/_plan.json": lambda path: open_clips(path.parent),
    "scenario-1.toml": lambda path: record(load_scenario(path), 2).positions[0].sum(),
    "agent-1.safetensors": lambda path: hs_agents.load(path)(np.eye(10)).sum(),
    "training-1.toml": lambda path: hs_agents.train(config=path).agents["leaver"].card["steps"],
    "run-1/checkpoint.safetensors": open_checkpoint,
    "space-1.safetensors": open_observer,
    "cif-1.safetensors": open_observer,
    "cif-paper-1.safetensors": open_observer,
    "design-1.toml": lambda path: len(load_design(path).conditions),
    "set-1/set.json": lambda path: open_stimulus_set(path.parent),
    "study-1.toml": open_stimulus_set,
    "study-1/key/study.json": lambda path: open_study(path.parents[1]),
    "responses-1.json": open_study,
    "suite-1/suite.json": lambda path: read_suite(path.parent)[1][0].truth.sum(),
}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


@pytest.mark.parametrize("name", OPENERS)
def test_stored_file_gives_expected_value(stored, name):
    expected = pd.read_csv(STORED / "expected.csv", index_col="file")["number"]
    assert OPENERS[name](stored / name) == pytest.approx(expected[name], rel=1e-4)


@pytest.mark.parametrize("name", OPENERS)
def test_newer_format_version_is_rejected(stored, name):
    path = stored / name
    if path.suffix == ".parquet":
        metadata = pq.read_metadata(path).metadata
        newer = json.loads(metadata[b"heider_simmel"]) | {"version": 9}
        table = pq.read_table(path)
        pq.write_table(table.replace_schema_metadata({"heider_simmel": json.dumps(newer)}), path)
    else:
        path.write_bytes(re.sub(rb'(version\\?"?(?::| =) ?)1', rb"\g<1>9", path.read_bytes()))
    with pytest.raises(InputError, match=r"version 9.*upgrade"):
        OPENERS[name](path)
