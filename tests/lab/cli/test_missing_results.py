"""An entirely missing result is an error, and a partly missing one is counted with its cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hs_observers
from hs_envs import Clips, InputError
from hs_lab.data_sets import observe_shards, record_shards


def make_pair(frame_count=30):
    """Return two entities that move right at 0.1 units a frame, 3 units apart."""
    positions = np.zeros((frame_count, 2, 2))
    positions[..., 0], positions[:, 1, 1] = 0.1 * np.arange(frame_count)[:, None], 3
    return positions


def make_disjoint_pair():
    positions = make_pair()
    positions[10:, 0] = positions[:20, 1] = np.nan
    return positions


EMPTY = np.full((30, 2, 2), np.nan)


@pytest.mark.parametrize(
    ("positions", "line", "cause"),
    [
        (EMPTY, "convert in.parquet -o out.csv", "every position is missing"),
        (EMPTY, "render in.parquet -o out.mp4", "every position is missing"),
        (EMPTY, "stimuli make design.toml -o out", "every position is missing"),
        (make_pair() + 300, "render in.parquet -o out", "other units"),
        (make_pair() + 300, "observe in.parquet --observer space -o out.csv", "other units"),
        (make_pair(1), "observe in.parquet --observer intention -o out.csv", "only one frame"),
        (make_pair(2), "observe in.parquet --observer physics -o out.csv", "too few frames"),
        (make_pair()[:, :1], "observe in.parquet --observer kinematics --per pair", "one entity"),
        (make_disjoint_pair(), "observe in.parquet --observer planner", "no two entities"),
        (make_pair(1), "regressors in.parquet --observer intention -o out.tsv", "only one frame"),
    ],
)
def test_entirely_missing_result_fails_with_its_cause(hs, positions, line, cause):
    Clips.from_arrays([positions], 20, room="paper").save("in.parquet")
    Path("design.toml").write_text("clips = 'in.parquet'")
    result = hs(line, fails=True)
    assert cause in result.err
    assert (result.out, list(Path().glob("out*"))) == ("", [])


@pytest.mark.parametrize(
    "line",
    [
        "convert in.parquet -o out.csv",
        "observe in.parquet --observer intention",
        "regressors in.parquet --observer intention",
        "regressors in.parquet --observer intention --window 0.5",
        "render in.parquet --format png -o out",
        "stimuli make design.toml -o out",
    ],
)
def test_partly_missing_result_is_counted_once(hs, line):
    Clips.from_arrays([make_pair(), EMPTY, EMPTY], 20).save("in.parquet")
    Path("design.toml").write_text("clips = 'in.parquet'\nobservers = []\nsize = [32, 32]")
    (message,) = [text for text in hs(line).err.splitlines() if "because" in text]
    assert "2 of 3 clips have no" in message
    assert message.endswith("because every position is missing.")


def test_missing_columns_are_named_and_written_as_bids_cells(hs):
    Clips.from_arrays([make_pair()[:, :1]], 20, names=['a"\t\tb']).save("in.parquet")
    message = hs("observe in.parquet --observer kinematics -o out.tsv").err
    assert "has no distance, contact, because there is only one entity" in message
    row = pd.read_csv("out.tsv", sep="\t", keep_default_na=False).iloc[0]
    assert row[["clip", "distance", "contact"]].tolist() == ['a"\t\tb', "n/a", "n/a"]
    assert row["speed"] == pytest.approx(2)


def test_python_caller_gets_nan_and_the_reasons(caplog):
    clips = Clips.from_arrays([make_pair(), make_pair(1), EMPTY], 20, names=["a", "b", "c"])
    scores = hs_observers.load("intention").observe(clips)
    assert scores.per_clip["intention"].isna().tolist() == [False, True, True]
    expected = {"b": "there is only one frame", "c": "every position is missing"}
    assert scores.missing_reasons.to_dict() == expected
    assert all(reason in caplog.text for reason in expected.values())


def test_plugin_gives_its_own_reason():
    def score_long_clips(clip):
        return 1.0 if len(clip.frames) > 5 else {"score": None, "missing_reason": "it is short"}

    clips = Clips.from_arrays([make_pair(), make_pair(5)], 20)
    scores = hs_observers.load(score_long_clips).observe(clips)
    assert list(scores.per_clip) == ["clip", "score"]
    assert scores.missing_reasons.to_dict() == {"1": "it is short"}


def test_shards_are_counted_together_and_deleted_if_all_are_empty(tmp_path, caplog):
    record_shards(tmp_path / "clips", "rod", 7, shard_size=3)

    class FirstClipObserver:
        def predict(self, clips):
            return [1.0, *[None] * (len(clips) - 1)]

    for _ in range(2):  # the second run only reads the finished shards
        caplog.clear()
        observe_shards(tmp_path / "clips", FirstClipObserver(), tmp_path / "some")
        (message,) = caplog.messages
        assert message.startswith("4 of 7 clips have no score")
    with pytest.raises(InputError, match="7 of 7 clips have no score"):
        observe_shards(tmp_path / "clips", lambda clip: None, tmp_path / "none")
    assert not list((tmp_path / "none").iterdir())


def test_benchmark_fails_if_no_observer_has_a_score(hs):
    clips = Clips.from_arrays(np.random.default_rng(0).normal(size=(12, 20, 1, 2)), 10)
    clips.save("single.parquet")
    clips.facts.assign(rating=range(12)).to_csv("ratings.csv", index=False)
    line = "benchmark --clips single.parquet --ratings ratings.csv --only --observer cif -o out"
    result = hs(line, fails=True)
    assert result.out == ""
    assert "cif" in result.err.splitlines()[-1]
    assert not Path("out").exists()
