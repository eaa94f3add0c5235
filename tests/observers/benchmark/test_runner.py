"""End-to-end runs of the benchmark, from Python and from the CLI."""

import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hs_envs
import hs_observers
from hs_envs import Clips, InputError
from hs_observers import run_benchmark
from hs_observers.benchmark.evaluators import ObserverEvaluator
from hs_observers.benchmark.runner import load_suites
from hs_observers.benchmark.tasks import Task

EXAMPLE_PATH = Path(__file__).parents[3] / "examples" / "observer_plugin" / "my_observers.py"


def compute_speed(clip):
    return np.abs(np.diff(clip.positions, axis=0)).mean()


@pytest.fixture
def custom_suite(tmp_path):
    """Return `clips` and their `ratings`: three per clip, each the speed plus N(0, 1) noise."""
    rng = np.random.default_rng(0)
    speeds = rng.uniform(1, 7, 60)
    positions = speeds[:, None, None, None] * rng.choice([-1, 1], (60, 12, 2, 2)).cumsum(axis=1)
    clips = Clips.from_arrays(
        positions, 10, names=[f"<b>speed {s}" for s in speeds], facts={"secret": speeds}
    )
    rows = {"clip": clips.names.repeat(3), "rating": speeds.repeat(3) + rng.normal(size=180)}
    pd.DataFrame(rows).to_csv(tmp_path / "ratings.csv", index=False)
    clips.save(tmp_path / "own.parquet")
    return {"clips": clips, "ratings": tmp_path / "ratings.csv"}


def test_observers_get_anonymized_clips_and_are_scored_out_of_fold(custom_suite):
    received = []

    class Memorizer:
        def fit(self, clips, y):
            received.append(clips)
            self.targets = dict(zip(map(compute_speed, clips), y, strict=True))

        def predict(self, clips):
            received.append(clips)
            return [self.targets.get(compute_speed(clip), 0) for clip in clips]

    result = run_benchmark([Memorizer, compute_speed], **custom_suite)
    results = result.results.set_index("observer")
    assert results.loc["Memorizer", ["score", "note"]].tolist() == [0, "fitted"]
    assert all(
        list(c.facts) == ["clip"] and "speed" not in "".join(map(str, c.names)) for c in received
    )
    best = results.loc["compute_speed"]
    assert best["low"] < best["score"] < best["high"]
    # The speeds have variance 3, and the mean of three ratings has error variance 1/3.
    assert (best["score"], best["ceiling"]) == pytest.approx(
        [(3 / (3 + 1 / 3)) ** 0.5] * 2, abs=0.03
    )
    assert results.loc["guess", "behind_low"] > 0.8


def test_failing_observer_gets_status_and_others_are_scored(custom_suite):
    observers = {
        "broken": lambda clip: 1 / 0,
        "ragged": lambda clip: [1, 2, 3],
        "planner": "planner",
        "valid": compute_speed,
    }
    results = run_benchmark(observers, **custom_suite).results.set_index("observer")
    assert results["status"][:4].tolist() == ["failed", "does not apply", "does not apply", "ok"]
    assert "ZeroDivisionError" in results.loc["broken", "note"]


def test_example_plugins_and_predictions_file_are_scored(custom_suite, hs):
    shutil.copy(EXAMPLE_PATH, ".")
    suite = "benchmark --clips own.parquet --ratings ratings.csv"
    hs(f"{suite} --export clips")
    assert "speed" not in Path("clips/own.csv").read_text()
    Path("spread.csv").write_bytes(
        subprocess.check_output([sys.executable, EXAMPLE_PATH, "clips/own.csv"])
    )
    options = " ".join(
        f"--observer my_observers:{name}" for name in ("pursuit", "Neighbours", "flicker")
    )
    hs(f"{suite} --only {options} --predictions spread.csv -o out")
    results = pd.read_csv("out/results.csv", index_col="observer")
    assert set(results["status"]) == {"ok"}
    assert (
        results.loc[["my_observers:pursuit", "my_observers:Neighbours", "spread"], "score"] > 0.6
    ).all()
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;speed" in page
    assert "<b>" not in page


def test_frame_plugin_receives_rendered_images():
    def count_red_pixels(frames):
        return {"frames": len(frames), "red": (frames[0] == (220, 30, 30)).all(axis=-1).sum()}

    count_red_pixels.sees = "frames"
    clips = hs_envs.record("rod", 2)
    table = hs_observers.load(count_red_pixels).observe(clips).per_clip
    assert table["frames"].tolist() == clips.n_frames.tolist()
    assert_allclose(table["red"], np.pi * 20**2, rtol=0.1)


def test_planner_outperforms_space_on_unseen_suite():
    results = run_benchmark(["planner", "space"], "unseen").results.set_index(["observer", "task"])
    planner, space = results.loc["planner", "score"], results.loc["space", "score"]
    assert 1 - planner["class"] <= min(0.05, (1 - space["class"]) / 2)
    assert min(planner["who is the agent"], planner["who is the leaver"]) >= 0.95
    assert results.loc[("space", "class"), "note"] == "fitted"


def test_invalid_arguments_raise_input_error(custom_suite, monkeypatch):
    monkeypatch.delenv("HS_DATA", raising=False)
    for options, message in [
        ({"suites": ["chase"]}, "expected one of rollouts-v0"),
        ({"suites": ["chases"]}, "HS_DATA"),
        ({"clips": custom_suite["clips"]}, "both clips and ratings"),
        ({"observers": [3]}, "observer must be callable.*got 3"),
    ]:
        with pytest.raises(InputError, match=message):
            run_benchmark(**options)


def save_truth_as_predictions(custom_suite, path, rows=slice(None)):
    (task,) = load_suites(**custom_suite)["own"]
    pd.DataFrame({"clip": task.clips.names, "rating": task.truth})[rows].to_csv(path, index=False)
    return path


def test_predictions_match_only_the_exported_clips(custom_suite, tmp_path):
    files = [
        save_truth_as_predictions(custom_suite, tmp_path / "all.csv"),
        save_truth_as_predictions(custom_suite, tmp_path / "few.csv", slice(6)),
    ]
    results = run_benchmark([], predictions=files, **custom_suite).results
    assert results.loc[0, ["score", "note"]].tolist() == [pytest.approx(1), "as it is"]
    assert results["answered"][:2].tolist() == [1, 0.1]
    pd.read_csv(custom_suite["ratings"])[3:].to_excel(fewer := tmp_path / "fewer.xlsx", index=False)
    results = run_benchmark(
        [], predictions=files, clips=custom_suite["clips"], ratings=fewer
    ).results
    assert results["status"][:2].tolist() == ["does not apply"] * 2


def test_readout_gives_no_answer_for_unscored_clips(custom_suite):
    def score_if_fast(clip):
        return compute_speed(clip) if compute_speed(clip) > 4 else None

    fraction = np.mean(custom_suite["clips"].facts["secret"] > 4)
    results = run_benchmark([score_if_fast], **custom_suite).results
    assert results["answered"][0] == pytest.approx(fraction)


def test_plugin_output_exit_and_load_error_are_isolated(custom_suite, hs):
    Path("faulty.py").write_text(
        "import sys\n"
        "def prints(clip): print('hello'); return clip.positions.std()\n"
        "def exits(clip): sys.exit('no weights')\n"
        "class FailsToLoad:\n    def __init__(self): open('weights.pt')\n"
        "class Learner:\n    def fit(self, c, y): self.y = y\n"
        "    def predict(self, c): return self.y\n"
    )
    options = " ".join(f"--observer faulty:{name}" for name in ("prints", "exits", "FailsToLoad"))
    out = hs(f"benchmark --clips own.parquet --ratings ratings.csv --only {options}").out
    assert pd.read_csv(io.StringIO(out))["status"][:3].tolist() == ["ok", "failed", "failed"]
    observe = "observe own.parquet --observer faulty:"
    assert hs(f"{observe}prints").out.startswith("clip,score")
    assert "no score for each frame" in hs(f"{observe}prints --per frame", fails=True).err
    assert "not to be fitted" in hs(f"{observe}Learner", fails=True).err


def test_fitted_prediction_must_be_a_class_name(custom_suite):
    class NumericPredictor:
        def fit(self, clips, y): ...

        def predict(self, clips):
            return [0.7] * len(clips)

    truth, folds = np.array(["hh", "oo"] * 30), np.arange(60) // 30
    task = Task("", "class", "class", custom_suite["clips"], truth, folds)
    with pytest.raises(ValueError, match=r"one of \['hh', 'oo'\].*got 0.7"):
        ObserverEvaluator(hs_observers.load(NumericPredictor)).evaluate(task)
