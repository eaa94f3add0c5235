"""Rendering a rollout, tracking the video and calibrating it gives the rollout again."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import hs_envs
from hs_envs import PAPER_ROOM, Clips, InputError, Room
from hs_envs.rendering.canvas import Canvas
from hs_lab.video.encoding import encode_video
from hs_lab.video.rendering import render
from hs_observers import trace_video

COLOURS = ("red", "green", "blue")


def write_video(path, clip, transform=lambda image: image, **canvas_options):
    canvas = Canvas(clip.room, **canvas_options)
    images = (transform(canvas.render_rgb(points)) for points in clip.positions)
    with path.open("wb") as file:
        encode_video(map(np.ascontiguousarray, images), clip.fps, "mp4", file)
    return path


def measure_errors(tracked, original):
    order = [tracked.entities.index(colour) for colour in COLOURS[: len(original.entities)]]
    return np.linalg.norm(tracked.positions[:, order] - original.positions, axis=-1)


def resize(image):
    return np.asarray(Image.fromarray(image).resize((352, 264), Image.Resampling.LANCZOS))


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, id="default"),
        pytest.param({"y_down": True}, id="y_down"),
        pytest.param({"size": (880, 600)}, id="large"),
        pytest.param({"size": (300, 400)}, id="portrait"),
        pytest.param({"view": (-9, -10, 21, 12), "background": (0, 0, 0)}, id="off_centre"),
        pytest.param({"transform": resize}, id="resized"),
        pytest.param({"transform": lambda image: image[40:430, 100:520]}, id="cropped"),
        pytest.param({"transform": lambda image: image[:, :460]}, id="no_right_wall"),
        pytest.param({"transform": lambda i: np.pad(i, [(50, 50), (6, 0), (0, 0)])}, id="borders"),
    ],
)
def test_calibrated_positions_match_the_recording(tmp_path, options):
    clip = hs_envs.record("leave_block", 1, seed=3)[0]
    tracked = trace_video(write_video(tmp_path / "clip.mp4", clip, **options), room="paper")[0]
    errors = measure_errors(tracked, clip)
    assert np.nanmedian(errors) < 0.08
    assert np.isnan(errors).mean() < 0.1
    assert tracked.radii == pytest.approx([1, 1], abs=0.1)
    assert tracked.room == PAPER_ROOM


@pytest.mark.parametrize("scenario", ["chase", "reach", "house"])
def test_other_rooms_are_calibrated(tmp_path, scenario):
    clips = hs_envs.record(scenario, 1, seed=3, max_ticks=20)
    render(clips, path := tmp_path / "clip.mp4")
    assert np.nanmedian(measure_errors(trace_video(path, room=scenario)[0], clips[0])) < 0.1


def test_disc_that_rests_on_a_wall_and_disc_that_leaves_the_room(tmp_path):
    x = np.linspace(0, -13, 20)
    positions = np.stack([np.c_[x, 0 * x + 6.5], np.tile([7.0, -7.0], (20, 1))], axis=1)
    clip = Clips.from_arrays(positions, 20, room="paper")[0]
    tracked = trace_video(write_video(tmp_path / "clip.mp4", clip), room="paper")[0]
    assert measure_errors(tracked, clip).max() < 0.1


@pytest.mark.parametrize(
    ("room", "message"),
    [
        (Room(PAPER_ROOM.corners), "room's walls are not in the video"),
        (Room([(-8, -8), (8, -8), (8, 8), (-8, 8)], [((-8, 2), (-8, 8))]), "not in the room"),
        (replace(PAPER_ROOM, extra_walls=[((0, -8), (0, -4))]), r"not in the video, as at \(0, -"),
        (Room([(-8, -8), (10, -8), (10, 8), (-8, 8)], PAPER_ROOM.doors), "do not fit the room"),
        (Room(2 * np.array(PAPER_ROOM.corners), 2 * np.array(PAPER_ROOM.doors)), "radius of 2.0"),
    ],
)
def test_room_that_differs_from_the_video_is_rejected(tmp_path, room, message):
    render(hs_envs.record("collision", 1, max_ticks=8), path := tmp_path / "clip.mp4")
    with pytest.raises(InputError, match=message):
        trace_video(path, room=room)


def test_video_without_walls_is_rejected_when_its_clips_are_read_with_a_room(hs):
    hs("render collision --look dots -o dots.mp4")
    hs("trace dots.mp4 -o dots.csv")
    message = hs("observe dots.csv --observer intention --room paper", fails=True).err
    assert "pixels" in message
    assert "no walls" in message


def test_room_may_be_given_to_trace_or_to_observe(hs):
    hs("record leave_block -n 1 -o clip.parquet")
    hs("render clip.parquet -o clip.mp4")
    hs("trace clip.mp4 --room paper -o room.parquet --overlay check")
    hs("trace clip.mp4 -o pixels.parquet")
    hs("convert pixels.parquet -o pixels.csv")
    hs("convert room.parquet -o room.csv")
    expected = pd.read_csv(io.StringIO(hs("observe room.parquet --observer space").out))
    assert expected[["p_hh", "p_ho", "p_oo"]].sum(axis=1, skipna=False)[0] == pytest.approx(1)
    for file in "pixels.parquet", "pixels.csv", "room.csv":
        output = hs(f"observe {file} --observer space --room paper").out
        pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(output)), expected, atol=1e-6)


@pytest.mark.parametrize("text", ["640x480|1 2 3", "north", "640x480|nan 0 5 5", "640|1 2 3 4"])
def test_malformed_walls_are_rejected(tmp_path, text):
    clips = Clips.from_arrays(np.ones((3, 2, 2)), 20, radii=20, facts={"video_walls": [text]})
    clips.save(path := tmp_path / "clips.csv")
    with pytest.raises(InputError, match="video_walls must be"):
        hs_envs.load_clips(path, room="paper")
