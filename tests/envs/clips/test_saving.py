"""The Parquet and CSV files that `Clips.save` writes."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from hs_envs import PAPER_ROOM, Clips, InputError, Room, load_clips, record
from hs_envs.clips import schema


def test_parquet_is_a_standard_table_with_rollout_arrays_facts_and_room(tmp_path):
    clips = record("block_object", 5)
    clips.save(path := tmp_path / "clips.parquet")
    assert list(pd.read_parquet(path))[:5] == ["clip", "frame", "entity", "x", "y"]
    loaded = load_clips(path)
    assert_array_equal(loaded.actions, clips.actions)
    assert_array_equal(loaded.rewards, clips.rewards)
    pd.testing.assert_frame_equal(loaded.facts, clips.facts)
    assert loaded.room == PAPER_ROOM


def test_save_is_atomic_and_needs_overwrite_to_replace(tmp_path, monkeypatch):
    path = tmp_path / "clips.parquet"
    path.write_text("original")
    with pytest.raises(FileExistsError):
        record("rod").save(path)
    monkeypatch.setattr(pq.ParquetWriter, "add_key_value_metadata", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        record("rod").save(path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["original"]


def test_truncated_corrupt_or_newer_parquet_is_rejected(tmp_path, monkeypatch):
    record("rod", 20).save(path := tmp_path / "clips.parquet")
    intact = path.read_bytes()
    for content in b"", intact[:3], intact[:-9], intact[:3000] + bytes(8) + intact[3008:]:
        path.write_bytes(content)
        with pytest.raises(InputError, match="is truncated"):
            load_clips(path)
    with monkeypatch.context() as patch:
        patch.setattr(schema, "FORMAT_VERSION", 99)
        record("rod").save(path, overwrite=True)
    with pytest.raises(InputError, match="version 99"):
        load_clips(path)


@pytest.mark.parametrize("fps", [0.1, 25])
def test_csv_round_trip_keeps_facts(tmp_path, fps):
    facts = {"group": ["=a", "b, c"], "dose": [0.5, np.nan], "ok": [True, False], "entity": [3, 4]}
    clips = Clips.from_arrays(np.arange(24).reshape(2, 3, 2, 2), fps, facts=facts)
    clips.save(tmp_path / "out.csv")
    loaded = load_clips(tmp_path / "out.csv")
    expected = clips.facts.rename(columns={"entity": "fact entity"})
    pd.testing.assert_frame_equal(loaded.facts, expected)
    assert loaded.fps == fps
    assert_array_equal(loaded.positions, clips.positions)


def test_parquet_description_has_the_released_keys(tmp_path):
    corners = [[0, 0], [9, 0], [0, 9]]
    clips = Clips.from_arrays(np.zeros((2, 1, 2)), 10, scale=3, room=Room(corners))
    clips.save(path := tmp_path / "clips.parquet")
    description = json.loads(pq.read_metadata(path).metadata[b"heider_simmel"])
    room = {"corners": corners, "doors": [], "extra_walls": []}
    assert description == {"version": 2, "fps": 10, "scale": 3, "room": room, "radius": None}
