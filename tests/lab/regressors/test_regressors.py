"""BIDS events, and regressors at the scans."""

import itertools
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hs_observers
from hs_envs import Clips, InputError, record
from hs_lab import regressors

COMMAND = "regressors clips.parquet --observer kinematics --events events.tsv"


@pytest.fixture
def clips(hs):
    """Clips of 4 s at 10 fps, with one entity at speeds 1 and 3, and one that is never visible."""
    positions = [np.arange(40)[:, None, None] * [[step, 0]] for step in (0.1, 0.3, np.nan)]
    positions[2][:] = np.nan
    clips = Clips.from_arrays(positions, 10, names=["stroll", "sprint", "hidden"])
    clips.save("clips.parquet")
    return clips


def write_events(*rows):
    lines = ["\t".join(map(str, row)) for row in [("onset", "duration", "stim_file"), *rows]]
    Path("events.tsv").write_text("\n".join(lines) + "\n")


def compute_hrf(seconds):
    """Return the canonical double-gamma response with unit area."""
    seconds = np.maximum(seconds, 0.0)
    peak, undershoot = (seconds**n * np.exp(-seconds) / math.factorial(n) for n in (5, 15))
    return (peak - undershoot / 6) / (1 - 1 / 6)


def test_frames_follow_bids_and_end_with_their_event(hs, clips):
    write_events(
        (20, "n/a", "movies/Sprint.mp4"),
        (0, 2, "images/plus.png"),
        (2, 1.25, "movies\\stroll.mp4"),
        (9, 0, "n/a"),
        (10, 1, "images/sprint.jpg"),
        (12, 8, "rest"),
    )
    message = hs(f"{COMMAND} -o out.tsv").err
    assert "Skipped 4 of 6 events that name no clip: images/plus.png, n/a," in message
    cells = [line.split("\t") for line in Path("out.tsv").read_text().splitlines()]
    assert cells[0][:5] == ["onset", "duration", "clip", "frame", "kinematics.speed"]
    assert cells[1][:5] == ["2", "0.1", "stroll", "0", "n/a"]
    assert all(map(all, cells))
    frames = pd.read_csv("out.tsv", sep="\t")
    assert_allclose(frames["onset"], np.r_[2 + np.arange(13) / 10, 20 + np.arange(40) / 10])
    assert_allclose(frames["duration"], [0.1] * 12 + [0.05] + [0.1] * 40)


@pytest.mark.parametrize("seed", range(5))
def test_stimulus_matches_numerical_convolution_of_the_durations(clips, seed):
    rng = np.random.default_rng(seed)
    onsets = rng.uniform(-5, 100, 6).round(2)
    durations = [0, 0.01, *rng.uniform(0.1, 4.2, 3).round(2), rng.integers(5, 90)]
    write_events(*zip(onsets, durations, ["stroll", "sprint"] * 3, strict=True))
    events = regressors.read_events("events.tsv", clips)
    scans = regressors.convolve_scores(
        regressors.compute_frame_scores(clips, "kinematics", events=events), 1.5
    )
    times = scans["time"].to_numpy()[:, None]
    midpoints = (np.arange(2000) + 0.5) / 2000
    expected = sum(
        (duration or 1) * compute_hrf(times - onset - duration * midpoints).mean(axis=1)
        for onset, duration in zip(onsets, durations, strict=True)
    )
    assert_allclose(scans["stimulus"], expected, atol=1e-4)


def test_impulses_are_modulated_by_the_mean_score_of_their_clip(hs, clips):
    write_events((0, 0, "stroll"), (60, 0, "sprint"))
    hs(f"{COMMAND} --tr 1 -o out.csv")
    scans = pd.read_csv("out.csv")
    expected = compute_hrf(scans["time"] - 60) - compute_hrf(scans["time"])
    assert_allclose(scans["kinematics.speed"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((5, 1, "movies/sprnt.mp4"), "did you mean 'sprint'"),
        ((5, 1, "strol"), "did you mean 'stroll'"),
        ((5, 1, "other.mp4"), "No clip is named 'other.mp4'"),
        ((5, -1, "sprint"), "negative duration"),
        (("n/a", 1, "sprint"), "no onset"),
    ],
)
def test_invalid_event_is_refused(clips, row, message):
    write_events((0, 1, "stroll"), row)
    with pytest.raises(InputError, match=message):
        regressors.read_events("events.tsv", clips)


def test_run_without_clips_or_scores_is_refused(hs, clips):
    write_events((0, 1, "plus.png"))
    assert "No row names a clip" in hs(f"{COMMAND} --tr 2", fails=True).err
    write_events((0, 4, "hidden"))
    assert "every position is missing" in hs(f"{COMMAND} --tr 2 -o out.tsv", fails=True).err
    assert not Path("out.tsv").exists()


def test_missing_scores_are_reported_and_get_no_column_of_zeros(hs, clips):
    write_events((0, 4, "stroll"), (50, 4, "sprint"), (100, 2, "hidden"))
    message = hs(f"{COMMAND} --tr 1 -o out.csv").err
    assert "1 of 3 clips has no score, because every position is missing" in message
    assert "Omitted kinematics.distance, kinematics.contact" in message
    scans = pd.read_csv("out.csv", index_col="time")
    assert "kinematics.distance" not in scans
    assert scans["unscored"].loc[:100].abs().max() == 0
    assert scans["unscored"].sum() == pytest.approx(2, rel=1e-3)


def test_window_has_the_same_duration_at_every_frame_rate(hs):
    rows = [
        f"{name},{step / fps},a,{step},0"
        for name, fps in [("slow", 10), ("fast", 40)]
        for step in range(3 * fps)
    ]
    Path("rates.csv").write_text("\n".join(["clip,time (s),entity,x,y", *rows]))
    Path("span.py").write_text("def seconds(clip):\n    return clip.times[-1] - clip.times[0]\n")
    hs("regressors rates.csv --observer span:seconds --window 1 -o spans.csv")
    spans = pd.read_csv("spans.csv").groupby("clip").last().iloc[:, -1]
    assert_allclose(spans, 1.0)


def test_regressors_are_aligned_to_events_and_convolved(hs):
    steps = [np.arange(11)[:, None, None] * np.full((1, 2), [step, 0]) for step in (0.1, 0.3)]
    Clips.from_arrays(steps, 10, names=["slow", "fast"]).save("c.parquet")
    Path("events.tsv").write_text("onset\tstim_file\n0\tv/slow.mp4\n20\tn/a\n100\tv/fast.mp4\n")
    command = "regressors c.parquet --observer kinematics --events events.tsv"
    hs(f"{command} -o frames.tsv")
    frames = pd.read_csv("frames.tsv", sep="\t").dropna(subset="kinematics.speed")
    assert frames["onset"].tolist() == pytest.approx(
        np.add.outer([0, 100], np.arange(1, 11) / 10).ravel()
    )
    assert frames["kinematics.speed"].tolist() == pytest.approx([1] * 10 + [3] * 10)
    hs(f"{command} --tr 0.5 -o scans.csv")
    scans = pd.read_csv("scans.csv", index_col="time")
    assert scans["stimulus"][:50].idxmax() == pytest.approx(5.5)  # 5 s after the clip's middle
    assert scans["stimulus"].sum() * 0.5 == pytest.approx(2 * 1.1, rel=1e-3)
    speed = scans["kinematics.speed"]
    assert [speed.loc[:50].sum() * 0.5, speed.loc[50:].sum() * 0.5] == pytest.approx(
        [-1, 1], rel=1e-3
    )


def test_windowed_score_equals_score_of_the_preceding_frames():
    clips = record("follow", 2, max_ticks=8)
    table = regressors.compute_frame_scores(clips, ["intention"], window=0.2)
    for (name, frame), score in itertools.islice(
        table.set_index(["clip", "frame"])["intention.intention"].items(), 1, None, 3
    ):
        part = Clips.from_arrays([clips[name].positions[max(frame - 4, 0) : frame + 1]], 20)
        expected = hs_observers.load("intention").observe(part).per_clip["intention"][0]
        assert score == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    "text",
    [
        "onset (s),duration (s),clip\n2,1.5,stroll\n",
        "onset_ms,Duration [ms],clip\n2000,1500,stroll\n",
        "onset,duration,duration_ms,trial_type\n0,2,2000,fixation\n2,1.5,1500,stroll\n",
    ],
)
def test_events_may_state_units_and_name_clips_by_trial_type(clips, text):
    Path("events.csv").write_text(text)
    assert regressors.read_events("events.csv", clips).to_numpy().tolist() == [["stroll", 2, 1.5]]
