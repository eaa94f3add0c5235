"""Renders a clip as an MP4, a GIF, or a PNG of its trajectories."""

import io
import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from hs_envs import Clips
from hs_envs.clips.base import deduplicate_names
from hs_envs.common.filesystem import write_atomically
from hs_envs.common.typing import Array, BoolArray, PathLike
from hs_envs.common.validation import make_value_error, validate_choice, validate_int
from hs_envs.rendering.canvas import Canvas
from hs_envs.rendering.style import BLACK, DEFAULT_SIZE, WHITE, fit_viewport
from hs_envs.scenarios.entity import SHAPES
from hs_lab.video.encoding import encode_video
from hs_lab.video.fixtures import restore_fixtures
from hs_observers.coverage import NO_POSITIONS, OUTSIDE_ROOM, Coverage, find_empty_clips

MAX_FRAMES = 10_000_000  # in one video, or in all videos of a stimulus set
LOOKS = ("room", "dots")
_MAX_GIF_FPS = 50  # browsers slow down faster GIFs
_MAX_CANVASES = 16  # each holds a background of 1.2 MB


def get_file_format(path: PathLike, name: str = "path") -> str:
    """Return the suffix of `path`, without the dot. `name` is the parameter name for errors."""
    if (suffix := Path(path).suffix.lower()) not in (".mp4", ".gif", ".png"):
        raise make_value_error(name, "an .mp4, .gif or .png file", str(path))
    return suffix[1:]


def render(
    clips: Clips,
    path: PathLike,
    *,
    look: str = "room",
    y_down: bool = False,
    overwrite: bool = False,
) -> None:
    """Render the first clip to a file.

    Args:
        clips: One or more clips.
        path: An `.mp4` or `.gif` file for a video, or a `.png` file for the trajectories.
        look: `"room"`, or `"dots"` for the display of Shu et al. (2018).
        y_down: Whether the y axis points down, as in image coordinates.
        overwrite: Whether to replace an existing file.
    """
    file_format = get_file_format(path)
    with write_atomically(path, overwrite) as temporary_path, temporary_path.open("wb") as file:
        _write_clip(clips, file_format, file, validate_choice("look", look, LOOKS), y_down)


def render_to_bytes(clips: Clips, file_format: str) -> bytes:
    """Return the content of an `"mp4"`, `"gif"` or `"png"` file of the first clip."""
    _write_clip(clips, file_format, file := io.BytesIO(), "room", y_down=False)
    return file.getvalue()


def make_file_stems(names: Iterable[str]) -> list[str]:
    """Return the names, made safe for files and distinct even where letter case is ignored."""
    return list(deduplicate_names([re.sub(r"^\W|[^\w.-]", "_", n)[:60].lower() for n in names]))


def find_blank_clips(clips: Clips, look: str) -> tuple[BoolArray, Coverage]:
    """Return whether each clip would be drawn with no entity in view, and the counts by reason."""
    is_blank = is_empty = find_empty_clips(clips)
    room_indices, rooms = clips.factorize_rooms()
    if look == "room" and any(rooms):
        # Without a room, the view is fitted to the positions.
        viewports = [fit_viewport(room.extent) if room else (np.zeros(2), 0.0) for room in rooms]
        indices = np.repeat(room_indices, clips.n_samples)
        centres, pixels_per_unit = (
            np.array(part)[indices] for part in zip(*viewports, strict=True)
        )
        pixel_offsets = np.abs(clips.positions - centres) * pixels_per_unit[:, None]
        is_in_view = (pixel_offsets <= np.divide(DEFAULT_SIZE, 2)).all(axis=1)
        is_blank = ~np.logical_or.reduceat(is_in_view, clips.sample_offsets)
    reasons = np.array([OUTSIDE_ROOM, NO_POSITIONS], object)[is_empty.astype(int)]
    return is_blank, Coverage.from_masks(is_blank, reasons.__getitem__, "entity to draw")


def get_entity_shapes(clips: Clips, index: int) -> list[str]:
    """Return the entity shapes of clip `index`, from `facts["shapes"]`. The default is a circle."""
    names = str(clips.facts["shapes"].iloc[index] if "shapes" in clips.facts else "").split(",")
    return [shape if shape in SHAPES else "circle" for shape in names]


def _write_clip(clips: Clips, file_format: str, file: BinaryIO, look: str, y_down: bool) -> None:
    fps = min(clips.fps, _MAX_GIF_FPS) if file_format == "gif" else clips.fps
    frame_count = round(clips[:1].elapsed_times.max() * fps)
    validate_int("The number of frames to render", frame_count, 0, MAX_FRAMES)
    resampled, background = clips[:1].resample(fps), WHITE
    if look == "dots":
        from hs_lab.video.transforms import as_dots  # imports SciPy

        resampled, background = as_dots(resampled), BLACK
    clip, shapes = resampled[0], get_entity_shapes(clips, 0)
    # Adding each point's reflection centres the dot display's viewport on the origin.
    points = np.concat([clip.positions, -clip.positions]) if look == "dots" else clip.positions
    radii = clip.radii if look == "room" else None
    regions, doors, is_closed = restore_fixtures(clips[:1], clip.room, clip.times)

    @lru_cache(_MAX_CANVASES)
    def make_canvas(closed_flags: tuple[bool, ...]) -> Canvas:
        return Canvas(
            clip.room, points, y_down=y_down, shapes=shapes, background=background, radii=radii,
            regions=regions, closed_doors=list(compress(doors, closed_flags)),
            mark_headings=look == "room",
        )  # fmt: skip

    def render_frame(frame: int) -> Array:
        canvas = make_canvas(tuple(is_closed[frame]))
        draw = canvas.render_rgb if file_format == "gif" else canvas.render_bgra
        return draw(clip.positions[frame], None if clip.headings is None else clip.headings[frame])

    if file_format == "png":
        image = make_canvas(tuple(is_closed[-1])).render_paths(clip.positions, clip.headings)
        Image.fromarray(image).save(file, "png")
    else:
        frames = map(render_frame, range(len(clip.positions)))
        encode_video(frames, fps, file_format, file, background)
