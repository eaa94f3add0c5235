"""Synthetic clips and data directories for the benchmark's tests."""

import numpy as np
import pandas as pd
import pytest

from hs_envs import Clips
from hs_observers.benchmark import runner

CLASSES = np.array(["friendly", "neutral", "adversarial"])
CLIP_COUNT = 30
CLASS_INDICES = np.arange(CLIP_COUNT) % 3


@pytest.fixture
def constant_baseline_only(monkeypatch):
    """Omit the slow baselines."""
    guess = runner.make_baselines()["guess"]
    monkeypatch.setattr(runner, "make_baselines", lambda: {"guess": guess})


@pytest.fixture(scope="module")
def clips():
    """Return clips whose first coordinate is their index, which anonymization preserves."""
    positions = np.random.default_rng(0).normal(size=(CLIP_COUNT, 8, 2, 2))
    positions[:, 0] = np.arange(CLIP_COUNT)[:, None, None]
    names = [f"c{index}" for index in range(CLIP_COUNT)]
    return Clips.from_arrays(positions, 10, names=names, entities=["0", "1"])


@pytest.fixture
def public_data(tmp_path, clips):
    """Return a data directory whose tables have only the documented columns."""
    tables = {
        "phase/votes": dict(zip(CLASSES, 1 + 8 * np.eye(3)[CLASS_INDICES].T, strict=True)),
        "psyanim/conditions": {"subtlety": 60 * CLASS_INDICES},
        "psyanim/ratings": {"mean_rating": np.arange(CLIP_COUNT) / CLIP_COUNT},
    }
    for name, columns in tables.items():
        (path := tmp_path / f"{name}.csv").parent.mkdir(exist_ok=True)
        pd.DataFrame({"clip": clips.names} | columns).to_csv(path, index=False)
    clips.save(tmp_path / "psyanim/traced.csv")
    tracks = pd.read_csv(tmp_path / "psyanim/traced.csv")[["clip", "frame", "entity", "x", "y"]]
    tracks.to_csv(tmp_path / "phase/trajectories.csv", index=False)
    return tmp_path
