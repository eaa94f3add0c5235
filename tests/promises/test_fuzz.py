"""A mutated file is either read or rejected with `InputError`, never with another exception."""

import contextlib
import json
import os
import shutil
import tomllib
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hs_agents
import hs_observers
from hs_agents.training.config import load_config
from hs_envs import InputError, load_clips, load_scenario, record
from hs_lab import regressors
from hs_lab.stimuli import load_design
from hs_lab.stimuli.generation import create_sources
from hs_lab.stimuli.stored import StoredStimulusSet
from hs_lab.study import config
from hs_lab.study.analysis import analyse_study
from hs_lab.study.builder import Study
from hs_observers.benchmark.study_suites import read_suite

STORED = Path(__file__).parent / "stored"
MUTATION_COUNT = int(os.environ.get("HS_FUZZ", 25))
EDGE_VALUES = [0, -1, 1.5, 1e308, 10**30, True, "", "x", "=1", [], [[]], [1, "a"], {}, {"a": 1}]
EDGE_BYTES = [b"", b",", b"\n", b'"', b"nan", b"1e999", b"-", b"\x00", b"\xff", b"9" * 25, b" "]
ROWS = "0,1,1,2\n0,2,3,4\n1,1,2,2\n1,2,3,5\n2,1,3,2\n2,2,3,6\n"
TEXTS = {
    "plain.csv": f"frame,entity,x,y\n{ROWS}",
    "wide.csv": "time,a_x,a_y,b_x,b_y\n0,1,2,3,4\n0.5,2,2,3,5\n1,3,2,3,6\n",
    "sleap.csv": f"frame_idx,track,nose.x,nose.y\n{ROWS}",
    "deeplabcut.csv": "scorer,s,s,s\nbodyparts,nose,nose,nose\ncoords,x,y,likelihood\n"
    "0,1,2,1\n1,2,2,0.9\n2,3,2,1\n",
    "mot.txt": ROWS.replace("\n", ",4,4,1\n"),
    "obsmat.txt": ROWS.replace(",", " ").replace("\n", " 1 0 0 0\n"),
    "1.txt": "".join(f"{17 * k} {k} 2 90 3 4 0 0 0 0 0\n" for k in range(4)),
    "clock.csv": "Title\ntime,x,y\n,cm,mm\n9:59:59.5,1,2\n10:00:00,2,2\n10:00:00.5,3,inf\n",
    "rows.csv": "x1,y1,z1,x2,y2\n1,2,0,3,4\n2,2,0,3,5\n,,,,\n3,2,0,3,6\n",
    "async.csv": "time,entity,x,y\n"
    + "".join(f"{k / 30 + e / 90:.2f},{e},{k},{e}\n" for k in range(12) for e in (0, 1)),
    "trajnet.ndjson": '{"scene": {"fps": 2.5}}\n'
    + "".join(f'{{"track": {{"f": {k}, "p": 1, "x": 1.5, "y": 2}}}}\n' for k in range(3)),
}


def mutate_bytes(content, rng):
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(content) + 1)
        end = start + rng.choice([0, 1, 1, 3, 20, len(content)])
        content = content[:start] + EDGE_BYTES[rng.integers(len(EDGE_BYTES))] + content[end:]
    return content


def mutate_tree(tree, rng):
    """Return a copy with one value replaced or one key removed."""
    if not isinstance(tree, dict | list) or not tree or rng.random() < 0.1:
        return EDGE_VALUES[rng.integers(len(EDGE_VALUES))]
    copy, keys = tree.copy(), list(tree if isinstance(tree, dict) else range(len(tree)))
    key = keys[rng.integers(len(keys))]
    copy[key] = mutate_tree(tree[key], rng)
    if rng.random() < 0.1:
        del copy[key]
    return copy


def format_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {format_toml(item)}" for key, item in value.items()) + "}"
    return (
        f"[{', '.join(map(format_toml, value))}]" if isinstance(value, list) else json.dumps(value)
    )


def fuzz_loader(path, load, rng):
    content = path.read_bytes()
    load(path)
    for iteration in range(MUTATION_COUNT):
        if path.suffix == ".toml" and iteration % 4:
            tree = mutate_tree(tomllib.loads(content.decode()), rng)
            pairs = tree.items() if isinstance(tree, dict) else ()
            path.write_text("\n".join(f"{key} = {format_toml(item)}" for key, item in pairs))
        elif path.suffix == ".json" and iteration % 4:
            tree, _ = json.JSONDecoder().raw_decode(content.decode())
            path.write_text(json.dumps(mutate_tree(tree, rng)))
        else:
            path.write_bytes(mutate_bytes(content, rng))
        with contextlib.suppress(InputError, FileNotFoundError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            load(path)


@pytest.mark.parametrize("name", [*TEXTS, "book.xlsx", "sleap.h5", "clip.mp4"])
def test_mutated_external_file_is_read_or_rejected(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    if name == "clip.mp4":
        from hs_lab.video.rendering import render

        render(record("follow", max_ticks=2), path)
        return fuzz_loader(path, hs_observers.trace_video, rng)
    if name == "sleap.h5":
        import h5py

        with h5py.File(path, "w") as file:
            file["tracks"] = rng.normal(size=(2, 2, 1, 5))
            file["track_names"], file["node_names"] = [b"a", b"b"], [b"nose"]
    elif name == "book.xlsx":
        pd.DataFrame({"frame": [0, 1], "entity": "a", "x": 1, "y": 2}).to_excel(path, index=False)
    else:
        path.write_text(TEXTS[name])
    return fuzz_loader(path, lambda path: load_clips(path, 10), rng)


LOADERS = {
    "clips-1.parquet": load_clips,
    "shards-1/_plan.json": lambda path: load_clips(path.parent),
    "agent-1.safetensors": hs_agents.load,
    "cif-1.safetensors": hs_observers.load,
    "scenario-1.toml": load_scenario,
    "training-1.toml": load_config,
    "design-1.toml": lambda path: create_sources(load_design(path)),
    "study-1.toml": config.load_config,
    "set-1/manifest.csv": lambda path: StoredStimulusSet.read(path.parent),
    "set-1/set.json": lambda path: StoredStimulusSet.read(path.parent),
    "study-1/key/study.json": lambda path: Study.open(path.parents[1]),
    "responses-1.json": lambda path: analyse_study(path.parent / "study-1", [path]),
    "suite-1/suite.json": lambda path: read_suite(path.parent),
    "suite-1/ratings.csv": lambda path: read_suite(path.parent),
    "events.tsv": lambda path: regressors.read_events(path, load_clips(STORED / "clips-1.parquet")),
}


@pytest.mark.parametrize("name", LOADERS)
def test_mutated_stored_file_is_read_or_rejected(tmp_path, name):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    (tmp_path / "events.tsv").write_text("onset\tstim_file\n0\trod-0.mp4\n9.5\tn/a\n")
    fuzz_loader(tmp_path / name, LOADERS[name], np.random.default_rng(0))
