"""Draws tracked positions over their source video, for visual inspection."""

import math
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from hs_envs import Clip
from hs_envs.common.typing import Array
from hs_lab.video.encoding import encode_video
from hs_observers.tracking.video import decode_frames

_COLOURS = ("#0072ff", "#ff8c00", "#d400d4", "#00a8a8")
_MIN_WIDTH = 640  # pixels


def write_overlay(video: Path, clip: Clip, path: Path) -> None:
    """Write `video` to the MP4 file `path`, with a labelled circle around each entity of `clip`."""
    with path.open("wb") as file:
        encode_video(_draw_frames(video, clip), clip.fps, "mp4", file)


def _draw_frames(video: Path, clip: Clip) -> Iterator[Array]:
    size, zoom = None, 1
    for frame, index, points in zip(decode_frames(video), clip.frames, clip.positions, strict=True):
        if size is None:  # H.264 requires even dimensions
            zoom = math.ceil(_MIN_WIDTH / frame.width)
            size = [side * zoom + side * zoom % 2 for side in (frame.width, frame.height)]
        image = Image.fromarray(frame.to_ndarray(width=size[0], height=size[1], format="rgb24"))
        draw, radius = ImageDraw.Draw(image), size[0] / 24
        draw.text((4, 2), f"frame {index}", _COLOURS[0])
        for name, (x, y), colour in zip(clip.entities, (points + 0.5) * zoom, cycle(_COLOURS)):
            if np.isfinite(x):
                draw.circle((x, y), radius, outline=colour, width=2)
                draw.text((x + radius, y - radius), name, colour)
        yield np.asarray(image)
