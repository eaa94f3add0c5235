"""An end-to-end run of `hs reproduce`."""

import json
import os
import re
from pathlib import Path

import pandas as pd
import pytest

from hs_envs import load_clips
from hs_lab.reproduction.perception import HUMAN_RESPONSES


def test_reproduce_writes_fitted_space_and_report(hs):
    assert hs("reproduce out").out == f"{Path('out/report.html')}\n"
    results = json.loads(Path("out/results.json").read_text())
    points = pd.read_csv("out/space.csv")
    assert points["class"].value_counts().to_dict() == {"hh": 1000, "ho": 1000, "oo": 1000}
    assert results["space_accuracy"] == (points["class"] == points["predicted"]).mean()
    assert results["space_accuracy"] >= 0.88
    assert results["physics_error_ratio"] < 0.25
    speeds = {name: row["speed"] for name, row in results["classes"].items()}
    assert speeds["oo"] == pytest.approx(speeds["hh"], rel=0.02)
    assert set(load_clips("out/clips.parquet").n_frames) <= set(range(21, 32))

    proportions = pd.read_csv("out/shares.csv", index_col="condition")
    assert list(proportions.index) == list(HUMAN_RESPONSES.index)
    assert list(proportions) == ["hh", "ho", "oo"]
    expected = proportions.stack().corr(HUMAN_RESPONSES.stack())
    correlations = results["shares_correlation"]
    assert correlations["space"]["all"] == pytest.approx(expected, abs=1e-3)
    assert correlations["space"]["all"] >= 0.93
    assert correlations["space"]["animacies"] >= 0.9
    with_smooth_agents = results["departures"]["effort"]["alone"]
    assert with_smooth_agents == pytest.approx(correlations["literal_space"]["all"])
    assert results["recipes"][-1]["all"] == pytest.approx(correlations["space"]["all"], abs=0.01)
    assert correlations["labels"]["all"] == pytest.approx(0.866, abs=1e-3)
    assert list(results["claims"][0]) == ["paper", "claim", "status", "rule", "ours"]
    verdicts = {row["claim"]: row["status"] for row in results["claims"]}
    assert verdicts["The space parts the three classes"] == "reproduced"
    assert verdicts["People mostly name the true class"] == "not testable"

    page = Path("out/report.html").read_text(encoding="utf-8")
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert page.count("data:image/gif") == 8 + 4
    assert ("HS_DATA is not set" in page) == ("HS_DATA" not in os.environ)
    assert len(results["interactivity_table"]) == 2 * 5 + 2

    hs("fit space out/population.parquet --physics out/physics.safetensors -o refitted.safetensors")
    observe = "observe out/clips.parquet --observer {}.safetensors"
    assert hs(observe.format("refitted")).out == hs(observe.format("out/space")).out
