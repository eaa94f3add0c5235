from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hs_envs
from hs_envs import InputError
from hs_lab.video.rendering import render
from hs_observers import trace_video
from hs_observers.datasets import corpora


def assert_paths_close(actual, expected):
    errors = np.linalg.norm(actual - expected, axis=-1)
    assert np.median(errors) <= 1
    assert np.quantile(errors, 0.95) <= 3


@pytest.mark.parametrize(
    ("scenario", "suffix"), [("leave_block", "mp4"), ("rod", "gif"), ("help", "mp4")]
)
def test_rendered_videos_are_tracked_within_one_pixel(tmp_path, scenario, suffix):
    clips = hs_envs.record(scenario, 3, seed=2027)
    for index, clip in enumerate(clips):
        render(clips[[index]], path := tmp_path / f"clip {index}.{suffix}")
        tracked = trace_video(path)[0]
        order = [
            tracked.entities.index(name) for name in ("red", "green", "blue")[: len(clip.entities)]
        ]
        assert_paths_close(tracked.positions[:, order], clip.positions * (20, -20) + (320, 240))
        assert (tracked.name, tracked.fps) == (f"clip {index}", pytest.approx(20))


def write_video(path, positions, milliseconds, radius=6):
    """Write a lossless video of white dots on black."""
    rows, columns = np.mgrid[:120, :200]
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", width=200, height=120, time_base=Fraction(1, 1000))
        for points, time in zip(positions, milliseconds, strict=True):
            mask = np.any([np.hypot(columns - x, rows - y) <= radius for x, y in points], axis=0)
            frame = av.VideoFrame.from_ndarray(255 * mask.astype(np.uint8), "gray")
            frame.pts, frame.time_base = int(time), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@pytest.mark.parametrize("y_offset", [0, 5, 12])
def test_identical_shapes_keep_identities_when_passing_and_timestamps_are_preserved(
    tmp_path, y_offset
):
    x = np.arange(20, 181, 4.0)
    paths = np.stack([np.c_[x, 0 * x + 50], np.c_[200 - x, 0 * x + 50 + y_offset]], axis=1)
    times = np.random.default_rng(0).integers(25, 45, len(x)).cumsum()
    write_video(tmp_path / "dots.mkv", paths, times)
    tracked = trace_video(tmp_path / "dots.mkv")[0]
    assert_allclose(tracked.times, times / 1000)
    actual = tracked.positions[:, np.argsort(tracked.positions[0, :, 0])]
    is_separated = np.abs(x - 100) > 8
    assert_paths_close(actual[is_separated], paths[is_separated])


def test_blank_video_and_non_video_are_rejected(tmp_path):
    write_video(path := tmp_path / "blank.mkv", np.full((5, 1, 2), -99), range(0, 200, 40))
    with pytest.raises(InputError, match=r"blank\.mkv.*no shapes"):
        trace_video(path)
    path.write_text("frame,entity,x,y")
    with pytest.raises(InputError, match="not a video"):
        trace_video(path)


def test_chase_videos_match_reference_tracks(data, hs):
    expected = corpora.load_chases(data)[-3:]
    videos = " ".join(str(data / "psyanim/videos" / name) for name in expected.names)
    hs(f"trace {videos} -o out.parquet")
    for tracked, clip in zip(hs_envs.load_clips("out.parquet"), expected, strict=True):
        assert tracked.name == Path(clip.name).stem
        assert_allclose(tracked.times, clip.times, atol=1e-3)
        assert_paths_close(
            tracked.positions[:, [tracked.entities.index(e) for e in clip.entities]], clip.positions
        )


def test_film_shapes_are_tracked_and_overlay_has_every_frame(data, hs):
    hs(f"trace {next((data / 'heider_simmel_1944').glob('*.mp4'))} -o film.csv --overlay check")
    expected, tracked = corpora.load_film(data)[0], hs_envs.load_clips("film.csv")[0]
    is_close = (
        np.linalg.norm(
            tracked.positions[expected.frames, :, None] - expected.positions[:, None], axis=-1
        )
        < 3
    )
    assert (
        is_close.sum(axis=0).max(axis=0) > 0.8 * np.isfinite(expected.positions[..., 0]).sum(axis=0)
    ).all()
    with av.open(next(Path("check").glob("*.mp4"))) as overlay:
        assert overlay.streams.video[0].frames == len(tracked.frames)
    hs("observe film.csv --observer kinematics --per entity -o kinematics.csv")
    assert pd.read_csv("kinematics.csv")["contact"].between(0.001, 0.2).all()


def test_truncated_video_is_rejected(tmp_path):
    steps = np.arange(150)
    write_video(
        path := tmp_path / "dot.mkv", np.c_[20 + steps, 60 + 0 * steps][:, None], 40 * steps
    )
    assert len(trace_video(path)[0].frames) == 150
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="truncated"):
        trace_video(path)


RED, BLUE, BLACK = (220, 30, 30), (30, 30, 220), (0, 0, 0)
STEPS = np.arange(48)[:, None]
LARGE_PATH = (90, 130) + STEPS * (1.5, 0.25)
SMALL_PATH = (290, 20) + STEPS * (-4.3, 0.2)


def encode_discs(path, discs):
    """Write H.264 of `discs`, each (path, radius, colour), on white. Later ones are in front."""
    rows, columns = np.mgrid[:240, :320]
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, width=320, height=240)
        for index in range(len(discs[0][0])):
            image = np.full((240, 320, 3), 255, np.uint8)
            for positions, radius, colour in discs:
                x, y = positions[index]
                image[np.hypot(columns - x, rows - y) <= radius] = colour
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    return path


def assert_tracked(path, expected_paths, n_shapes=None):
    positions = trace_video(path, n_shapes)[0].positions
    assert positions.shape == (len(STEPS), len(expected_paths), 2)
    assert_paths_close(positions, np.stack(expected_paths, axis=1))


@pytest.mark.parametrize(
    ("large_radius", "small_radius", "colour"),
    [(20, 4, RED), (36, 7, RED), (44, 13, BLUE), (50, 3, BLACK), (80, 10, RED)],
)
def test_shapes_of_very_different_sizes_are_found(tmp_path, large_radius, small_radius, colour):
    discs = [(LARGE_PATH, large_radius, BLUE), (SMALL_PATH, small_radius, colour)]
    path = encode_discs(tmp_path / "discs.mp4", discs)
    for n_shapes in None, 2:
        assert_tracked(path, [LARGE_PATH, SMALL_PATH], n_shapes)


def test_small_shape_is_tracked_in_front_of_a_large_one(tmp_path):
    crossing = (300, 140) + STEPS * (-6, 0)
    discs = [(LARGE_PATH, 42, BLUE), (SMALL_PATH, 14, BLACK), (crossing, 5, RED)]
    positions = trace_video(encode_discs(tmp_path / "discs.mp4", discs))[0].positions
    assert_allclose(positions[:, 1:], np.stack([SMALL_PATH, crossing], axis=1), atol=1)
    assert_allclose(positions[:, 0], LARGE_PATH, atol=6)  # the covered area biases its centre


def test_small_shape_that_enters_late_is_found(tmp_path):
    entering = np.where(STEPS < 20, np.nan, SMALL_PATH)
    path = encode_discs(tmp_path / "discs.mp4", [(LARGE_PATH, 40, BLUE), (entering, 6, RED)])
    assert_allclose(trace_video(path)[0].positions[:, 1], entering, atol=1)


def test_markings_noise_and_stationary_dots_are_not_shapes_unless_requested(tmp_path):
    noise = np.random.default_rng(0).uniform((10, 200), (310, 230), (len(STEPS), 2))
    dot = (280, 60) + 0 * STEPS
    discs = [(LARGE_PATH, 40, BLUE), (LARGE_PATH + 1, 4, RED), (noise, 3, BLACK), (dot, 6, RED)]
    path = encode_discs(tmp_path / "discs.mp4", discs)
    assert_tracked(path, [LARGE_PATH])
    assert_tracked(path, [LARGE_PATH, dot], n_shapes=2)


def test_large_stationary_region_is_background(tmp_path):
    moving = (120, 100) + STEPS * (1.5, 1)
    discs = [((160, 120) + 0 * STEPS, 95, (200, 200, 200)), (moving, 8, RED)]
    assert_tracked(encode_discs(tmp_path / "discs.mp4", discs), [moving])
