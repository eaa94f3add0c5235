"""Decodes a video, and builds a clip of the shapes that move in it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pyarrow as pa

from hs_envs.clips.calibration import WALLS_FACT, format_walls, place_in_room
from hs_envs.clips.dataset import Clips
from hs_envs.clips.io.tables.conversion import build_clips
from hs_envs.common.errors import InputError
from hs_envs.common.filesystem import add_read_error_context, require_file
from hs_envs.common.typing import FloatArray, PathLike
from hs_envs.common.validation import validate_int, validate_positive
from hs_envs.scenarios.loading import load_room
from hs_envs.scenarios.room import Room
from hs_observers.tracking import blobs, selection
from hs_observers.tracking.linking import link_blobs
from hs_observers.tracking.walls import detect_walls

_MAX_WIDTH, _MAX_HEIGHT = 7680, 4320  # only their product is enforced
_MAX_HOURS = 24
_RADIUS_KEYFRAME_COUNT = 5  # from which the radius is measured
_MAX_WALL_FRAME_COUNT = 8  # in which the walls are detected
_SAMPLE_INTERVAL = 16  # frames
_DURATION_TOLERANCE = 1.0  # seconds
_HUES = ("red", "yellow", "green", "cyan", "blue", "magenta")


def decode_frames(path: Path, keyframes_only: bool = False) -> Iterator[av.VideoFrame]:
    """Yield the frames of a file's first video stream, rotated to their display orientation."""
    try:
        # With an open file and no protocols, a playlist cannot open other files or URLs.
        with (
            path.open("rb") as file,
            av.open(file, "r", options={"protocol_whitelist": "none"}) as container,
        ):
            if not container.streams.video:
                raise InputError("The file has no video stream.")
            stream, duration = container.streams.video[0], (container.duration or 0) / av.time_base
            if (codec := stream.cctx) is None:
                raise InputError("The video's codec is unknown; convert it to H.264.")
            if codec.width * codec.height > _MAX_WIDTH * _MAX_HEIGHT:
                size, max_size = f"{codec.width} × {codec.height}", f"{_MAX_WIDTH} × {_MAX_HEIGHT}"
                raise InputError(f"The frames must be no larger than {max_size}, got {size}.")
            if duration > _MAX_HOURS * 3600:
                raise InputError(f"The video lasts {duration:.0f} s; the limit is {_MAX_HOURS} h.")
            codec.thread_type, end_time = "AUTO", 0.0
            for packet in container.demux():
                if packet.pts is not None and packet.time_base:
                    end = (packet.pts + (packet.duration or 0)) * packet.time_base
                    end_time = max(end_time, float(end))
                is_selected = packet.is_keyframe or not keyframes_only or not packet.size
                if packet.stream is stream and is_selected:
                    yield from map(_apply_rotation, stream.decode(packet))
            # Some demuxers reach the end of a truncated file without an error.
            if end_time and end_time + _DURATION_TOLERANCE < duration:
                raise InputError(f"The video is truncated at {end_time:.1f} of {duration:.1f} s.")
    except av.FFmpegError:
        raise InputError("The file is truncated, or is not a video.") from None


def _apply_rotation(frame: av.VideoFrame) -> av.VideoFrame:
    """Apply the rotation in the frame's metadata, which phones set for portrait videos."""
    if not (turns := round(frame.rotation / 90) % 4):
        return frame
    rotated = av.VideoFrame.from_ndarray(np.rot90(frame.to_ndarray(format="rgb24"), turns).copy())
    rotated.pts, rotated.time_base = frame.pts, frame.time_base
    return rotated


def _to_planes(frame: av.VideoFrame) -> blobs.Planes:
    planes = frame.reformat(format="yuv420p").planes
    y, u, v = (np.frombuffer(p, np.uint8).reshape(p.height, -1)[:, : p.width] for p in planes)
    return y, u, v


def trace_video(
    path: PathLike,
    n_shapes: int | None = None,
    *,
    radius: float | None = None,
    fps: float | None = None,
    room: Room | PathLike | None = None,
) -> Clips:
    """Track the solid shapes that move on a uniform background in a video.

    Args:
        path: The video file.
        n_shapes: The number of shapes. The default is the number that are visible together in 30%
            of the frames that have any.
        radius: The radius of the largest shape, in pixels. By default it is measured.
        fps: A frame rate that overrides the frames' timestamps.
        room: `"paper"`, a scenario, a TOML file or a `Room`: the room that the video shows.

    Returns:
        One clip, named after the file, with the shapes' radii. With `room`, it is in that room's
        units and coordinates. Otherwise it is in pixels from the centre of the top left pixel, with
        y down, and its fact `video_walls` lets `load_clips` convert it later.

    Raises:
        InputError: If the video has no shapes, or its walls do not fit `room`.
    """
    file = require_file(path)
    n_shapes = None if n_shapes is None else validate_int("n_shapes", n_shapes, 1, 64)
    fps = None if fps is None else validate_positive("fps", fps)
    room = None if room is None else load_room(room)
    with add_read_error_context(file):
        if radius is None:
            keyframes = islice(decode_frames(file, keyframes_only=True), _RADIUS_KEYFRAME_COUNT)
            max_radii = [blobs.measure_max_radius(_to_planes(frame)) for frame in keyframes]
            radius = float(np.median([r for r in max_radii if r] or [4]))
        validate_positive("radius", radius)
        selected, times, background, frames = _detect_shapes(file, radius, n_shapes)
        paths, templates = link_blobs(selected, n_shapes)
        height, width = shape = frames[0][0].shape
        radii = blobs.BlobDetector.from_radius(radius, shape).estimate_radii(templates)
        segments = detect_walls([*frames.values()], paths[[*frames]], radii)
        walls = format_walls((width, height), segments)
        columns = {
            "frame": np.arange(len(paths)).repeat(len(templates)),
            "entity": np.tile(_name_shapes(templates[:, blobs.LUMA :] + background), len(paths)),
            "x": paths[..., 0].ravel(),
            "y": paths[..., 1].ravel(),
            "time": np.repeat(times, len(templates)),
        }
        clips = build_clips(pa.table(columns), file.stem, fps)
    clips = replace(clips, radii=radii, facts=clips.facts[["clip"]].assign(**{WALLS_FACT: walls}))
    return clips if room is None else place_in_room(clips, room)


def _detect_shapes(
    path: Path, radius: float, n_shapes: int | None
) -> tuple[selection.Selection, list[float], FloatArray, dict[int, blobs.Planes]]:
    """Return each frame's blobs and time, the background's YUV colour, and a few frames by index.

    The finer scales cost several times as much as the first, so they run on a sample of the
    frames, and on all of them only if the sample or `n_shapes` suggests a smaller shape.
    """
    get_detector = cache(partial(blobs.BlobDetector.from_radius, radius))
    get_finer_detectors = cache(lambda shape: get_detector(shape).create_finer_detectors())

    def refine_blobs(planes: blobs.Planes, coarse: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the measurable blobs of `coarse`, and the blobs that finer scales add."""
        known = get_detector(planes[0].shape).select_measurable(coarse)
        return known, blobs.find_finer_blobs(planes, known, get_finer_detectors(planes[0].shape))

    detections, samples, times, background, max_size = [], [], [], np.zeros(3), np.inf
    kept_frames, kept_interval = dict[int, blobs.Planes](), 1
    for index, frame in enumerate(decode_frames(path)):
        planes = _to_planes(frame)
        if not index or (index % kept_interval == 0 and planes[0].shape == kept_frames[0][0].shape):
            kept_frames[index] = planes
            if len(kept_frames) > _MAX_WALL_FRAME_COUNT:
                kept_interval *= 2
                kept_frames = {i: p for i, p in kept_frames.items() if i % kept_interval == 0}
        detector = get_detector(planes[0].shape)
        detections.append(detector.detect_blobs(planes))
        times.append(np.nan if frame.time is None else frame.time)
        if n_shapes is None and index % _SAMPLE_INTERVAL == 0:
            samples.append(refine_blobs(planes, detections[-1])[1])
        if index == 0:
            background = np.array([np.median(plane[::8, ::8]) for plane in planes])
            max_size = detector.max_size
    if not detections:
        raise InputError("The video has no frames.")
    selected = selection.select_blobs(detections, None, max_size, n_shapes)
    if n_shapes is None:
        samples.append(refine_blobs(planes, detections[-1])[1])
        needs_finer = selection.has_moving_blobs(samples)
    else:
        needs_finer = selection.estimate_shape_count(selected.confirmed) < n_shapes
    if needs_finer:
        results = map(refine_blobs, map(_to_planes, decode_frames(path)), detections, strict=True)
        known, finer = zip(*results, strict=True)
        selected = selection.select_blobs(known, finer, max_size, n_shapes)
    return selected, times, background, kept_frames


def _name_shapes(colours: FloatArray) -> list[str]:
    """Name shapes by their YUV `colours` if the names are unique, and otherwise by index."""
    names = []
    for luma, u, v in colours - (0, 128, 128):
        if np.hypot(u, v) < 20:
            names.append("black" if luma < 80 else "grey" if luma < 220 else "white")
        else:  # red is at 105° in the UV plane, and the hues follow every 60°
            names.append(_HUES[round((np.degrees(np.arctan2(v, u)) - 105) / 60) % 6])
    return names if len(set(names)) == len(names) else [f"shape_{i}" for i in range(len(names))]
