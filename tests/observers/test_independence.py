"""A clip's score depends on that clip alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hs_observers
from hs_envs import PAPER_ROOM, Clips, InputError, Room, load_clips, record
from hs_lab.regressors import compute_frame_scores

OBSERVERS = ["kinematics", "intention", "cif", "cif-paper"]
WIDER_ROOM = Room([(-8, -8), (8.5, -8), (8.5, 8), (-8, 8)], PAPER_ROOM.doors)


def make_table(name, fps, speed, decimals=12, skew=0.0):
    """Return the standard table of two random walks. `skew` delays the second, in frames."""
    rng = np.random.default_rng(list(name.encode()))
    velocities = rng.normal(size=(2 * fps, 2, 2)).cumsum(axis=0) / fps**0.5
    x, y = (velocities.cumsum(axis=0) * speed / fps + [[0, 0], [1, 0]]).reshape(-1, 2).T
    frames, entities = np.divmod(np.arange(len(x)), 2)
    times = np.round((frames + skew * entities) / fps, decimals)
    columns = {"frame": frames, "time": times, "entity": entities, "x": x, "y": y}
    return pd.DataFrame(columns).assign(clip=name)


TABLES = [
    make_table("rounded", 30, 2, decimals=2),
    make_table("resting", 30, 0),
    make_table("fast", 120, 50),
    make_table("slow", 5, 1),
]


def assert_scores_are_independent(observer, combined, singles):
    together, alone = observer.observe(combined), [observer.observe(clip) for clip in singles]
    for name in "per_clip", "per_entity", "per_pair", "per_frame":
        expected = pd.concat([getattr(scores, name) for scores in alone], ignore_index=True)
        pd.testing.assert_frame_equal(getattr(together, name), expected, rtol=1e-6, atol=1e-7)


def read_tables(path, tables):
    pd.concat(tables).to_csv(path, index=False)
    return load_clips(path)


@pytest.mark.parametrize("name", OBSERVERS)
@pytest.mark.parametrize("layout", ["frames", "times", "asynchronous"])
def test_score_is_the_same_alone_and_in_a_file_of_other_speeds_and_rates(tmp_path, name, layout):
    tables = [t.drop(columns="frame") for t in TABLES] if layout == "times" else TABLES
    tables = [*tables, make_table("skewed", 5, 1, skew=0.5)] if layout == "asynchronous" else tables
    combined = read_tables(tmp_path / "all.csv", tables)
    singles = [read_tables(tmp_path / "one.csv", [table]) for table in tables]
    assert [clip.fps for clip in combined][:4] == pytest.approx([30, 30, 120, 5])
    assert_scores_are_independent(hs_observers.load(name), combined, singles)


@pytest.mark.parametrize("name", OBSERVERS)
def test_score_is_the_same_alone_and_among_clips_of_other_rooms(name):
    clips = Clips.concat(record(s, 2, max_ticks=20) for s in ("leave_block", "chase", "help"))
    clips = Clips.concat([clips, replace(clips[:1], room=None)])[[2, 0, 6, 4, 3, 1, 5]]
    singles = [clips[[index]] for index in range(len(clips))]
    assert_scores_are_independent(observer := hs_observers.load(name), clips, singles)
    for method in ("trace", "parse", "predict_motion") if name == "cif" else ():
        expected = pd.concat(map(getattr(observer, method), singles), ignore_index=True)
        pd.testing.assert_frame_equal(getattr(observer, method)(clips), expected)


def test_observer_that_rejects_one_room_scores_the_clips_of_the_others():
    class DoorCount(hs_observers.Observer):
        def judge(self, clips):
            assert (clips.events.empty, clips.velocities, clips.radii[0]) == (True, None, 1)
            if not clips.room.doors:
                raise InputError("The room has no door.")
            return hs_observers.Judgement({"doors": np.full(len(clips), len(clips.room.doors))})

    scores = DoorCount().observe(Clips.concat([record("chase"), record("rod")]))
    assert_allclose(scores.per_clip["doors"], [np.nan, 1])
    assert scores.missing_reasons.to_dict() == {"chase-0": "the room has no door"}
    with pytest.raises(InputError, match="no door"):
        DoorCount().observe(Clips.concat([record("chase"), record("reach")]))


def test_windowed_regressors_are_the_same_alone_and_in_a_file(tmp_path):
    def compute_scores(tables):
        clips = read_tables(tmp_path / "clips.csv", tables)
        return compute_frame_scores(clips, ["cif", "kinematics"], window=0.5)

    expected = pd.concat([compute_scores([table]) for table in TABLES], ignore_index=True)
    pd.testing.assert_frame_equal(compute_scores(TABLES), expected, rtol=1e-6, atol=1e-7)


def test_pair_keeps_the_scale_of_its_clip():
    clips = replace(record("help", 3), scale=None, room=None, radii=None)
    cif = hs_observers.load("cif")
    expected = cif.observe(clips).per_pair["interactivity"]
    assert_allclose(cif.observe(hs_observers.pairs_of(clips)).per_clip["interactivity"], expected)


@pytest.mark.parametrize("name", OBSERVERS)
def test_csv_and_parquet_of_a_rollout_have_the_same_scores(tmp_path, name):
    clips, observer = record("leave_block", 5), hs_observers.load(name)
    clips.save(tmp_path / "clips.csv")
    loaded = load_clips(tmp_path / "clips.csv", room="paper" if name == "intention" else None)
    pd.testing.assert_frame_equal(
        observer.observe(loaded).per_clip, observer.observe(clips).per_clip
    )


def test_cif_model_depends_on_speed_in_radii_and_not_on_the_walls_or_the_unit():
    clips, cif = record("leave_block", 3), hs_observers.load("cif")
    expected = cif.rollouts.predict_proba(clips)
    enlarged = replace(clips, positions=7 * clips.positions, radii=7 * clips.radii, scale=140)
    for variant in replace(clips, room=WIDER_ROOM), replace(clips, radii=None), enlarged:
        assert_allclose(cif.predict_proba(variant), expected, atol=1e-9)
    slow = replace(clips, times=4 * clips.times, fps=5, scale=5)
    assert_allclose(cif.predict_proba(slow), cif.general.predict_proba(slow))


@pytest.mark.parametrize(
    ("scenario", "fps", "radius"), [("leave_block", 20, None), ("chase", 20, None), ("rod", 60, 1)]
)
def test_stream_gives_the_scores_of_the_batch(scenario, fps, radius):
    clips, cif = record(scenario).resample(fps), hs_observers.load("cif")
    stream = cif.stream(clips.scale, radius)
    updates = map(stream.update, clips.times, clips[0].positions, strict=True)
    actual = [scores.get((0, 1), np.nan) for scores in updates]
    assert_allclose(actual, cif.observe(clips).per_frame["interactivity"], atol=1e-9)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"radii": [10, 2, 1]}, [3 / 5, 3 / 5, 0]),  # the nearest entity is not the one in contact
        ({"radii": 1}, [0, 0, 0]),
        ({"scale": 16}, [0, 1, 1]),
    ],
)
def test_contact_uses_radii_or_else_the_scale(options, expected):
    x = np.array([12.0, 12.5, 12, 13, 14])
    positions = np.stack([np.c_[0 * x, 0 * x], np.c_[x, 0 * x], np.c_[x + 3.5, 0 * x]], axis=1)
    scores = hs_observers.load("kinematics").observe(Clips.from_arrays(positions, 10, **options))
    assert_allclose(scores.per_entity["contact"], expected)


def test_intention_has_no_score_for_pixels_in_a_room():
    clips = record("leave_block", 2)
    positions = clips.positions.copy()
    positions[: clips.n_samples[0]] = 20 * positions[: clips.n_samples[0]] + 300
    reasons = (
        hs_observers.load("intention").observe(replace(clips, positions=positions)).missing_reasons
    )
    assert reasons.index.tolist() == ["leave_block-0"]
    assert "pixels" in reasons.iloc[0]
