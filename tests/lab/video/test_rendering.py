"""The files that `hs render` writes."""

import io
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from hs_envs import Clips, Door, Entity, Region, Scenario, Worlds, record
from hs_envs.adapters.viewer import Viewer
from hs_envs.clips.base import NO_ROLLOUT_ARRAYS
from hs_envs.rendering.style import DOOR_COLOUR, REGION_COLOUR
from hs_lab.video import rendering


@pytest.fixture
def crossing_clips(hs):
    """Save clips in which a red disc moves right for 11 frames, above a stationary green one."""
    positions = np.zeros((11, 2, 2))
    positions[:, 0, 0], positions[:, 0, 1] = np.linspace(-5, 5, 11), 4
    names = ["../one", "ONE", "one"]
    Clips.from_arrays([positions] * 3, 20, room="paper", names=names).save("dots.parquet")


@pytest.mark.usefixtures("crossing_clips")
@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_video_frames_have_expected_times_and_positions(hs, name):
    hs(f"render dots.parquet -o {name}")
    with av.open(name) as video:
        frames = list(video.decode(video=0))
        codec = video.streams.video[0].codec_context
        assert name == "a.gif" or (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert [frame.time for frame in frames] == pytest.approx(np.arange(11) / 20)
    for index, frame in enumerate(frames):
        image = frame.to_ndarray(format="rgb24").astype(int)
        red = np.argwhere(image[..., 0] - image[..., 1] > 100)
        assert red.mean(axis=0) == pytest.approx([160, 220 + 20 * index], abs=1.5)
        assert image[0, 0].min() > 250


@pytest.mark.usefixtures("crossing_clips")
def test_png_trajectories_darken_with_time_and_have_safe_file_names(hs):
    hs("render dots.parquet -o stills --format png")
    assert sorted(p.name for p in Path("stills").glob("[!.]*")) == [
        "_._one.png",
        "one-2.png",
        "one.png",
    ]
    greens = np.asarray(Image.open("stills/one.png"))[160, 210:420:20, 1].astype(int)
    assert (np.diff(greens) < 0).all()


def test_render_accepts_a_scenario_file_or_name(hs):
    room = Path(__file__).parents[3] / "benchmarks/twelve_walls.toml"
    hs(f"render {room} -o room.png")
    hs("render house -o house.gif")
    assert Path("room.png").read_bytes()[1:4] + Path("house.gif").read_bytes()[:3] == b"PNGGIF"
    assert "expected one of leave_block" in hs("render castle -o a.png", fails=True).err


def record_cycling_door():
    """Record 8 frames with a region at (-5, 0), and a door at (5, 0) that is open for 2 of 4."""
    scenario = Scenario(
        "cycle",
        [Entity("ball", start=(0, -5), start_speed=0)],
        regions=[Region("mat", centre=(-5, 0), radius=2)],
        doors=[Door(segment=((5, -2), (5, 2)), cycle=(2, 2), starts_open=True)],
        max_ticks=7,
    )
    return scenario, record(scenario)


def test_video_frames_equal_environment_frames(tmp_path, monkeypatch):
    scenario, clips = record_cycling_door()
    frames = []
    monkeypatch.setattr(rendering, "encode_video", lambda images, *_: frames.extend(images))
    rendering.render(clips, tmp_path / "a.gif")
    has_door = [bool((frame == DOOR_COLOUR).all(-1).any()) for frame in frames]
    # Each frame after the first shows the door as it was during the preceding tick.
    assert has_door == [False, False, False, True, True, False, False, True]
    worlds = Worlds(scenario, autoreset="disabled")
    viewer = Viewer(worlds, "rgb_array", ["rgb_array"])
    worlds.reset(0)
    for frame in frames:
        assert np.array_equal(frame, viewer.render())
        worlds.step()


def test_paths_show_regions_and_final_doors_unless_metadata_is_missing():
    def find_colours(clips):
        image = Image.open(io.BytesIO(rendering.render_to_bytes(clips, "png")))
        return {colour for _, colour in image.getcolors(2**16)} & {REGION_COLOUR, DOOR_COLOUR}

    scenario, clips = record_cycling_door()
    assert find_colours(clips) == {REGION_COLOUR, DOOR_COLOUR}
    assert find_colours(record(scenario, max_ticks=5)) == {REGION_COLOUR}
    assert find_colours(record(replace(scenario, doors=()))) == {REGION_COLOUR}
    assert not find_colours(replace(clips, **NO_ROLLOUT_ARRAYS))
    assert not find_colours(replace(clips, facts=clips.facts.assign(definition="a noun")))


@pytest.mark.parametrize(("y_down", "expected"), [(False, (1, -1)), (True, (1, 1))])
def test_heading_marker_is_at_the_front(tmp_path, y_down, expected):
    images = []
    for headings in None, [np.full((2, 1), np.pi / 4)]:
        clips = Clips.from_arrays([np.zeros((2, 1, 2))], 20, room="paper", headings=headings)
        rendering.render(clips, tmp_path / "a.png", y_down=y_down, overwrite=True)
        images.append(np.array(Image.open(tmp_path / "a.png")))
    rows, columns = np.nonzero((images[0] != images[1]).any(-1))
    offset = np.array([columns.mean() - 319.5, rows.mean() - 239.5])
    assert offset / np.abs(offset).max() == pytest.approx(expected, abs=0.25)
