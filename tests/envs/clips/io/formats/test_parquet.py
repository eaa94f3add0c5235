"""Parquet tables that other programs wrote."""

import pandas as pd
import pytest

from hs_envs import load_clips


def test_constant_columns_become_facts(tmp_path):
    table = pd.DataFrame(
        {"Clip": [7, 8, 7, 8], "frame": [0, 0, 1, 1], "entity": 1, "x": [1, 2, 3, 4], "y": 0.0}
    )
    table.assign(kind=["hh", "oo"] * 2, noise=range(4)).to_parquet(tmp_path / "t.parquet")
    clips = load_clips(tmp_path / "t.parquet", 20)
    assert clips.facts.to_dict("list") == {"clip": ["7", "8"], "kind": ["hh", "oo"]}
    assert clips["8"].positions.tolist() == [[[2, 0]], [[4, 0]]]


@pytest.mark.parametrize("start", [pd.Timedelta(0), pd.Timestamp("2020-01-01 12:00")])
def test_parquet_time_column_is_read_in_its_own_unit(tmp_path, monkeypatch, start):
    monkeypatch.chdir(tmp_path)
    times = start + pd.to_timedelta([0, 40, 80], "ms")
    pd.DataFrame({"time": times, "entity": "a", "x": [0, 1, 2], "y": 0}).to_parquet(
        tmp_path / "at12:30.parquet"
    )
    assert load_clips("at12:30.parquet").times == pytest.approx([0, 0.04, 0.08])
