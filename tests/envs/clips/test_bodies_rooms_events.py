"""What format 2 adds to `Clips`: radii, headings, velocities, events, and per-clip rooms."""

from dataclasses import FrozenInstanceError, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hs_envs import PAPER_ROOM, Clips, InputError, Room, Worlds, load_clips, record

TRIANGLE = Room([(0, 0), (9, 0), (0, 9)])
EVENTS = {
    "clip": ["c", "a"],
    "entity": ["0", "1"],
    "action": ["leave", "chase"],
    "target": [None, "0"],
    "start_time": [0.1, 0.0],
    "end_time": [0.2, 0.3],
}


@pytest.fixture
def clips():
    rng = np.random.default_rng(0)
    return Clips.from_arrays(
        rng.normal(size=(3, 4, 2, 2)),
        10,
        names=list("abc"),
        scale=[2, 3, 5],
        room=["paper", None, TRIANGLE],
        radii=[[1, 2.5], [np.nan, np.nan], [0.3, np.nan]],
        headings=rng.uniform(-9, 9, (3, 4, 2)) * np.array([1, np.nan, 1])[:, None, None],
        events=EVENTS,
    )


def assert_same_bodies(actual, expected):
    for first, second in zip(actual, expected, strict=True):
        assert first.scale == second.scale
        assert_array_equal(first.radii, second.radii)
        assert_array_equal(first.headings, second.headings)


def test_clip_has_its_own_values_and_none_where_they_are_unknown(clips):
    assert [clip.room for clip in clips] == [PAPER_ROOM, None, TRIANGLE]
    assert [clip.scale for clip in clips] == [2, 3, 5]
    assert clips[0].radii.tolist() == [1, 2.5]
    assert (clips[1].radii, clips[1].headings, clips[1].velocities) == (None, None, None)
    assert (clips.room, clips[[0, 0]].room) == (None, PAPER_ROOM)
    assert replace(clips[:1][:0], fps=5).room == PAPER_ROOM
    assert list(clips[1:2].events) == list(EVENTS)
    assert clips[1:2].events.empty


def test_replace_sets_the_room_and_scale_of_every_clip(clips):
    assert [clip.room for clip in replace(clips, room=None)] == [None] * 3
    assert replace(clips, room=TRIANGLE, scale=7).scales.tolist() == [7] * 3
    assert_same_bodies(replace(clips, positions=2 * clips.positions), clips)
    with pytest.raises(FrozenInstanceError):
        clips.scale = 7


def test_selection_concatenation_and_renaming_keep_each_clip_whole(clips):
    combined = Clips.concat([clips[[2]], record("rod").resample(10), clips[[1, 0, 2]]])
    assert_same_bodies(combined[[3, 2, 0]], clips)
    assert combined.rooms.tolist() == [TRIANGLE, PAPER_ROOM, None, PAPER_ROOM, TRIANGLE]
    rows = combined.events[["clip", "action"]].to_numpy().tolist()
    assert rows == [["c", "leave"], ["a", "chase"], ["c-2", "leave"]]
    renamed = replace(clips, facts=pd.DataFrame({"clip": list("xyz")}))
    assert renamed.events["clip"].tolist() == ["x", "z"]


def test_frame_selection_crops_events(clips):
    events = clips.take_frames(np.array([0, 2]), np.array([1, 3]), np.array([2, 1])).events
    assert events[["clip", "start_time", "end_time"]].to_numpy().tolist() == [["a", 0.1, 0.2]]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_round_trip(tmp_path, clips, suffix):
    clips.save(path := tmp_path / f"clips.{suffix}")
    loaded = load_clips(path)
    assert_same_bodies(loaded, clips)
    assert list(loaded.facts) == ["clip"]
    if suffix == "parquet":
        assert loaded.rooms.tolist() == clips.rooms.tolist()
        pd.testing.assert_frame_equal(loaded.events, clips.events)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_reading_at_twice_the_frame_rate_doubles_speeds(tmp_path, suffix):
    event = {"clip": "rod-1", "entity": "object_0", "action": "hit", "start_time": 1, "end_time": 1}
    clips = replace(record("rod", 2), events=pd.DataFrame([event]))
    clips.save(path := tmp_path / f"clips.{suffix}")
    loaded = load_clips(path, fps=40)
    assert loaded.scales.tolist() == [40, 40]
    if suffix == "parquet":
        assert_allclose(loaded.velocities, 2 * clips.velocities)
        assert loaded.events["start_time"].tolist() == [0.5]


def test_recording_has_the_radii_and_velocities_of_the_simulator(tmp_path):
    record("collision", 3, seed=4).save(path := tmp_path / "clips.parquet")
    clip, worlds = load_clips(path)[2], Worlds("collision", first_world=2)
    worlds.reset(4)
    for velocities in clip.velocities[:-1]:
        assert_allclose(velocities, worlds.velocities[0], rtol=1e-6)
        worlds.step()
    assert clip.radii.tolist() == [1, 1]


def test_resampled_heading_takes_the_shorter_turn():
    clips = Clips.from_arrays(np.zeros((2, 1, 2)), 1, headings=np.radians([[170], [-170]]))
    assert_allclose(np.degrees(clips.resample(4).headings) % 360, [170, 175, 180, 185, 190], 1e-6)


@pytest.mark.parametrize(
    ("header", "cells", "options", "radius", "degrees"),
    [
        ("x,y,radius,heading", "2,1.5708", {}, 2, 90),
        ("x,y,Diameter,Heading", "3,270", {}, 1.5, 270),
        ("x (cm),y (cm),radius (mm),heading (deg)", "25,2", {}, 2.5, 2),
        ("x (cm),y (cm),Area (cm²),heading_deg", "12.5664,2", {}, 2, 2),
        ("x,y,size,angle", "4,3.1416", {"columns": {"radius": "size", "heading": "angle"}}, 4, 180),
        ("a_x,a_y,a_radius,a_heading (°)", "2,45", {}, 2, 45),
        ("x (cm),y (cm),area (px),heading", "300,north", {}, None, None),
        ("x,y,area,note", "north,1", {}, None, None),
    ],
)
def test_table_columns_give_radius_and_heading(tmp_path, header, cells, options, radius, degrees):
    (path := tmp_path / "a.csv").write_text(f"frame,{header}\n0,0,0,{cells}\n1,1,0,{cells}\n")
    clip = load_clips(path, 10, **options)[0]
    if radius is None:
        assert (clip.radii, clip.headings) == (None, None)
    else:
        assert clip.radii == pytest.approx([radius], rel=1e-4)
        assert np.degrees(clip.headings[:, 0]) == pytest.approx([degrees] * 2, rel=1e-4)


def test_radius_is_the_median_of_the_measured_sizes_unless_it_is_stated(tmp_path):
    rows = "".join(f"{i},{i},0,{size}\n" for i, size in enumerate([2, 50, 0, "", 1, -1]))
    (path := tmp_path / "a.csv").write_text(f"frame,x,y,radius\n{rows}")
    assert load_clips(path, 10).radii.tolist() == [2]
    assert load_clips(path, 10, radius=3).radii.tolist() == [3]


def test_size_column_with_an_invalid_cell_is_ignored_with_a_warning(tmp_path, caplog):
    (path := tmp_path / "a.csv").write_text(
        "frame,x,y,radius,Typical Speed\n0,0,0,2,3\n1,1,0,big,3"
    )
    clip = load_clips(path, 10)[0]
    assert (clip.radii, clip.scale) == (None, 3)
    assert "'big', which is not a number" in caplog.text


def test_heading_is_interpolated_with_the_position(tmp_path):
    rows = [(t / 10, "fast", t, 0, 0) for t in range(11)]
    rows += [(t / 10, "slow", t, 1, t / 10) for t in range(0, 11, 2)]
    table = pd.DataFrame(rows, columns=["time", "entity", "x", "y", "heading"])
    table.to_csv(path := tmp_path / "a.csv", index=False)
    assert_allclose(load_clips(path)[0].headings[:, 1], np.arange(11) / 10, atol=1e-6)


def test_box_gives_the_radius_of_its_inscribed_ellipse(tmp_path):
    rows = "".join(f"{frame},1,{10 + frame},20,8,18,1,-1,-1,-1\n" for frame in range(1, 6))
    (path := tmp_path / "boxes.txt").write_text(rows)
    assert load_clips(path, 10).radii.tolist() == [6]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"radii": [1, 0]}, "radii must be positive"),
        ({"radii": [1, 2, 3]}, "radii must be a number"),
        ({"headings": np.zeros((2, 3, 1))}, "headings must be"),
        ({"headings": np.full((2, 3, 2), np.inf)}, "infinite"),
        ({"scale": [1, -1]}, "scales must be positive"),
        ({"scale": [1]}, "scales must have length 2"),
        ({"room": ["paper"]}, "rooms must have length 2"),
        ({"events": EVENTS}, "the clip 'c'"),
        ({"events": {"clip": ["0"]}}, "columns of events"),
        ({"events": EVENTS | {"clip": ["0", "1"], "end_time": [0, 1]}}, "ascending"),
    ],
)
def test_invalid_values_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Clips.from_arrays(np.zeros((2, 3, 2, 2)), 20, **arguments)
