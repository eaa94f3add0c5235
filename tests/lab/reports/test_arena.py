"""The output files of `hs arena --exploit`."""

import json
from pathlib import Path

import pandas as pd
import pytest

from hs_agents.evaluation import exploitability


def test_exploit_writes_candidates_estimate_and_playable_best_responses(hs, monkeypatch):
    monkeypatch.setattr(exploitability, "EPISODE_COUNT", 50)
    monkeypatch.setattr(exploitability, "RESPONSE_RUNS", exploitability.RESPONSE_RUNS[1:2])
    result = hs("arena --exploit --leaver random --budget 0.0001 --jobs 1 -o out")

    candidates = pd.read_csv("out/attacks.csv").set_index("role")
    assert sorted(candidates.index) == ["blocker", "leaver"]
    content = json.loads(Path("out/exploitability.json").read_text())
    assert content["policies"] == {"leaver": "random", "blocker": "blocker"}
    assert (content["format_version"], content["budget"]) == (1, 0.0001)
    gain = (candidates["reward"] - candidates["unattacked"]).sum()
    assert content["exploitability"] == pytest.approx(gain, abs=1e-6)
    assert content["low"] <= content["exploitability"] <= content["high"]
    assert f"Exploitability: {gain:.3f}" in result.err
    hs("arena --leaver out/best-leaver.safetensors --blocker out/best-blocker.safetensors -n 2")
