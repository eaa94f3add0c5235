"""Tracks with any sampling, rounding and layout give their true motion."""

import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hs_observers
from hs_envs import InputError, load_clips
from hs_envs.clips.io.loading import read_clip_files
from hs_lab import regressors

CASE_COUNT = int(os.environ.get("HS_TIME_MODEL_CASES", 150))


# Each entity circles at 0.8 rad/s, so each derivative is 0.8 times the previous one.
RADII, ANGULAR_SPEED = {"a": 50, "b": 20}, 0.8


RATES = [7.5, 10, 12, 15, 24, 25, 30000 / 1001, 30, 50, 60, 70, 75, 85, 90, 100, 120, 240]


def sample_circle(entity, times, **columns):
    angles, radius = ANGULAR_SPEED * np.asarray(times), RADII[entity]
    points = {"x": radius * np.cos(angles), "y": radius * np.sin(angles)}
    return pd.DataFrame({"entity": entity, "time": times, **points, **columns})


def assert_true_motion(clips, names=("speed", "acceleration", "jerk"), rtol=0.02):
    scores = hs_observers.load("kinematics").observe(clips).per_entity
    for order, name in enumerate(names, 1):
        assert_allclose(scores[name], scores["entity"].map(RADII) * ANGULAR_SPEED**order, rtol)


@pytest.fixture
def load_tracks(tmp_path):
    def write_and_load(*tracks, **options):
        pd.concat(tracks).to_csv(tmp_path / "tracks.csv", index=False)
        return load_clips(tmp_path / "tracks.csv", **options)

    return write_and_load


@pytest.mark.parametrize("fps", [24, 30, 60, 70, 75, 80, 90])
@pytest.mark.parametrize("has_frames", [True, False])
def test_rounded_times_give_true_rate_and_derivatives(load_tracks, fps, has_frames):
    frames = np.arange(2 * fps)
    tracks = [sample_circle(name, frames / fps, frame=frames).round({"time": 2}) for name in RADII]
    clips = load_tracks(*(track if has_frames else track.drop(columns="frame") for track in tracks))
    assert clips.fps == fps
    assert_true_motion(clips, rtol=0.001)


def test_irregular_times_are_not_replaced(load_tracks):
    times = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.06, 50)).round(3)
    assert_array_equal(load_tracks(sample_circle("a", times)).times, times)


def test_long_time_step_is_accepted_with_a_unit(load_tracks):
    track = sample_circle("a", [0, 30, 60])
    assert load_tracks(track, time_unit="s").times.tolist() == [0, 30, 60]
    assert load_tracks(track.assign(frame=[0, 750, 1500])).times.tolist() == [0, 30, 60]


EVERY_FRAME = np.arange(100)


SAMPLINGS = {
    "subsampled, with the last frame": ([*range(0, 100, 4), 99],) * 2,
    "different steps": (EVERY_FRAME, EVERY_FRAME[::3]),
    "alternating": (EVERY_FRAME[::2], EVERY_FRAME[1::2]),
    "change of rate": ([*range(60), *range(60, 100, 4)],) * 2,
    "offset": (EVERY_FRAME, EVERY_FRAME + 0.15),
    "different rates": (EVERY_FRAME, np.arange(70) * 1.37),
    "irregular": np.cumsum(np.random.default_rng(0).uniform(0.3, 1.7, (2, 100)), axis=1),
}


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("has_frames", [True, False])
def test_each_entity_keeps_its_own_sampling(load_tracks, tmp_path, sampling, has_frames):
    tracks = []
    for name, ticks in zip(RADII, map(np.array, SAMPLINGS[sampling]), strict=True):
        frames = np.arange(len(ticks)) if (ticks % 1).any() else ticks
        tracks.append(sample_circle(name, ticks / 25, **{"frame": frames} if has_frames else {}))
    clips = load_tracks(*tracks)
    assert_true_motion(clips, rtol=0.04)
    for index, track in enumerate(tracks):  # the given samples are unchanged
        frames = np.searchsorted(clips.times, track["time"] - 1e-9)
        assert_allclose(clips[0].positions[frames, index], track[["x", "y"]], atol=1e-9)
    assert np.isfinite(clips.resample(25)[0].positions[2:90]).all()
    scores = regressors.compute_frame_scores(clips, ["kinematics", "intention"])
    assert_allclose(scores["kinematics.distance"].dropna(), 30, rtol=0.001)
    assert scores.notna().mean().min() > 0.8
    for suffix in "parquet", "csv":
        clips.save(path := tmp_path / f"saved.{suffix}")
        assert_array_equal(load_clips(path).positions, clips.positions)
        assert_allclose(load_clips(path).times, clips.times)


def test_each_clip_keeps_its_own_sampling(load_tracks):
    tracks = (
        sample_circle("a", EVERY_FRAME[::step] / 25, frame=EVERY_FRAME[::step], clip=step)
        for step in (1, 2, 5)
    )
    clips = load_tracks(*tracks)
    assert clips.n_frames.tolist() == [100, 50, 20]
    assert_true_motion(clips)


@pytest.mark.parametrize("offset", [0, 0.01])
@pytest.mark.parametrize("is_row_omitted", [True, False])
def test_real_gaps_stay_missing(load_tracks, offset, is_row_omitted):
    first, second = (sample_circle(n, EVERY_FRAME / 25 + t) for n, t in (("a", 0), ("b", offset)))
    second.loc[[20, *range(50, 60)], ["x", "y"]] = np.nan
    (clip,) = load_tracks(first, second.dropna() if is_row_omitted else second)
    ticks = ((clip.times - offset) * 25).round(6)
    expected = (ticks < 0) | ((ticks > 19) & (ticks < 21)) | ((ticks > 49) & (ticks < 60))
    assert_array_equal(np.isnan(clip.positions[:, 1, 0]), expected)


def test_motion_is_not_measured_across_a_pause(load_tracks):
    assert_true_motion(load_tracks(sample_circle("a", np.r_[0:30, 130:160] / 25)), rtol=0.001)


def test_interpolation_keeps_a_resting_entity_still(load_tracks):
    stopping = pd.DataFrame({"entity": "b", "time": np.arange(8) / 5, "y": 0})
    stopping["x"] = [0, 1, 2, 3, 3, 3, 3, 3]
    (clip,) = load_tracks(sample_circle("a", np.arange(36) / 25), stopping)
    assert_array_equal(clip.positions[15:, 1, 0], 3)


def generate_tracks(rng):
    """Return a table with random sampling and timestamps that are rounded seconds."""
    rate = rng.choice(RATES) if rng.random() < 0.7 else rng.uniform(8, 130)
    sampling = rng.choice(["even", "subsampled", "dropped", "asynchronous", "rates", "irregular"])
    frames, tracks = np.arange(int(rate * rng.uniform(3, 5))), []
    for name in RADII:
        indices, times = frames, frames / rate
        if sampling == "subsampled":
            indices = np.union1d(frames[:: rng.integers(1, 2 + rate // 10)], frames[-1])
        elif sampling == "dropped":
            indices = frames[rng.random(len(frames)) > 0.1]
        elif sampling == "asynchronous":
            times = times + rng.random() / rate
        elif sampling == "rates":
            times = times * rng.uniform(0.7, 1.4)
        elif sampling == "irregular":
            times = np.cumsum(rng.uniform(0.4, 1.6, len(frames))) / rate
        tracks.append(sample_circle(name, times[indices], frame=indices))
    table = pd.concat(tracks, ignore_index=True)
    digits, offset = rng.choice([2, 3, 3, 6]), rng.choice([0, rng.uniform(0, 4000), 1.7e9])
    table["time"] = (table["time"] + offset).round(digits)
    return table.drop(columns="frame") if rng.random() < 0.5 else table


def write_random_layout(table, rng, directory):
    """Write `table` in random units and a random layout, and return the paths and read options."""
    unit, factor = [("s", 1), ("ms", 1e3), ("us", 1e6), ("clock", 1e9)][rng.integers(4)]
    times, label, options = table["time"] * factor, "time", {}
    if unit == "clock":
        times = pd.to_datetime((table["time"] * 1e6).round(), unit="us").dt.strftime("%H:%M:%S.%f")
    elif (draw := rng.random()) < 0.6:
        label = rng.choice(["time ({})", "Time [{}]", "time_{}"]).format(unit)
    elif draw < 0.85:
        options["time_unit"] = unit
    table = table.assign(time=times).rename(columns={"time": label})
    layout, has_header = (
        rng.choice(["long", "shuffled", "renamed", "numbered", "wide", "files"]),
        True,
    )
    keys = [name for name in (label, "frame") if name in table]
    if layout == "shuffled":
        table = table.sample(frac=1, random_state=rng)[rng.permutation(table.columns)]
    elif layout == "renamed":
        table = table.rename(columns={"entity": "who", label: f"Trial {label}"})
        options["columns"] = {"entity": "who", "time": f"Trial {label}"}
    elif layout == "numbered":
        names = ["time" if name == label else name for name in table]
        options["columns"] = {name: index + 1 for index, name in enumerate(names)}
        options["time_unit"], has_header = None if unit == "clock" else unit, False
    elif layout == "wide" and (table.groupby(keys)["entity"].size() == 2).all():
        table = table.pivot_table(index=keys, columns="entity")
        table = table.set_axis([f"{e}_{axis} (px)" for axis, e in table], axis=1).reset_index()
    parts = {"tracks": table}
    if layout == "files":
        parts = {name: rows.drop(columns="entity") for name, rows in table.groupby("entity")}
        options["one_clip"] = True
    separator, decimal = [",.", "\t.", ";,"][rng.integers(3)]
    encoding, title = rng.choice(["utf-8", "utf-16", "cp1252"]), rng.choice(["", "Séance 1\n\n"])
    for name, rows in parts.items():
        text = rows.to_csv(sep=separator, decimal=decimal, index=False, header=has_header)
        (directory / f"{name}.csv").write_text(title + text, encoding)
    return [directory / f"{name}.csv" for name in parts], options


def test_random_tables_give_true_speed_or_name_the_cause(tmp_path):
    causes = ("give the unit with time_unit", "times are rounded", "too coarse", "decimals or")
    rejections = []
    for seed in range(CASE_COUNT):
        rng = np.random.default_rng(seed)
        paths, options = write_random_layout(generate_tracks(rng), rng, tmp_path)
        try:
            clips = read_clip_files(paths, **options)
        except InputError as error:
            rejections.append(f"{seed}: {error}")
            continue
        scores = hs_observers.load("kinematics").observe(clips).per_entity.sort_values("entity")
        assert_allclose(scores["speed"], [40, 16], rtol=0.02, err_msg=f"seed {seed}")
    assert [text for text in rejections if not any(cause in text for cause in causes)] == []
    assert 0 < len(rejections) < 0.15 * CASE_COUNT, rejections


@pytest.mark.parametrize(("fps", "decimals"), [(24, 2), (30, 2), (60, 2), (75, 3)])
@pytest.mark.parametrize("kept_count", [100, 170, 198])
def test_rounded_times_with_dropped_frames_are_restored(load_tracks, fps, decimals, kept_count):
    frames = np.sort(np.random.default_rng(0).choice(200, kept_count, replace=False))
    clips = load_tracks(sample_circle("a", frames / fps).round({"time": decimals}))
    assert_true_motion(clips)


def test_exact_times_in_periodic_pattern_are_kept(load_tracks):
    times = np.cumsum([0, *[2, 3, 5] * 30]) / 100
    assert_allclose(load_tracks(sample_circle("a", times)).times, times)


def test_kinematics_of_even_clip_is_unweighted_beside_faster_clips(load_tracks):
    def make_track(entity, x):
        return pd.DataFrame({"clip": "slow", "entity": entity, "time": [0, 0.5, 1], "x": x, "y": 0})

    fast = [sample_circle(name, np.arange(50) / 50, clip="fast") for name in RADII]
    clips = load_tracks(make_track("a", 0), make_track("b", [10, 1, 1]), *fast)
    assert hs_observers.load("kinematics").observe(clips).per_clip["distance"][0] == pytest.approx(
        4
    )
