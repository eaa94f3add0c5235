"""Encodes images as MP4 or GIF."""

from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from typing import BinaryIO

import av
import numpy as np
from PIL import Image

from hs_envs.common.typing import Array
from hs_envs.rendering.style import BLACK, COLOURS, WHITE, Colour

_SHADE_COUNT = 28
# Without colour tags, a browser guesses the colour space from the resolution. With one thread, the
# output does not depend on the core count.
_H264_OPTIONS = {
    "preset": "ultrafast", "crf": "20", "threads": "1", "colorspace": "smpte170m",
    "color_range": "tv", "color_primaries": "bt709", "color_trc": "iec61966-2-1",
}  # fmt: skip


def encode_video(
    images: Iterable[Array],
    fps: float,
    file_format: str,
    file: BinaryIO,
    background: Colour = WHITE,
) -> None:
    """Write a video to `file`.

    Args:
        images: `uint8` arrays of shape (height, width, 3) in RGB. MP4 also accepts BGRA.
        fps: The frame rate, in frames per second.
        file_format: `"mp4"` or `"gif"`.
        file: The destination.
        background: The background colour, from which the palette of a GIF is computed.
    """
    rate = max(Fraction(fps).limit_denominator(1001), Fraction(1, 1001))
    with av.open(file, "w", file_format) as container:
        if file_format == "gif":
            stream = container.add_stream("gif", rate, pix_fmt="pal8")
        else:
            stream = container.add_stream("h264", rate, _H264_OPTIONS, pix_fmt="yuv420p")
        for index, image in enumerate(images):
            if not index:
                stream.cctx.height, stream.cctx.width = image.shape[:2]
            if file_format == "gif":
                frame = _quantize_image(image, background)
            else:
                pixel_format = "bgra" if image.shape[2] == 4 else "rgb24"
                frame = av.VideoFrame.from_numpy_buffer(image, pixel_format)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _quantize_image(image: Array, background: Colour) -> av.VideoFrame:
    palette, argb = _create_palette(background)
    indices = Image.fromarray(image).quantize(palette=palette, dither=Image.Dither.NONE)
    return av.VideoFrame.from_ndarray((np.asarray(indices), argb), "pal8")


@cache
def _create_palette(background: Colour) -> tuple[Image.Image, Array]:
    """Return the background and its blends with black and each entity colour, for antialiasing."""
    alphas = np.linspace(0.1, 1, _SHADE_COUNT)[:, None, None]
    shades = (background + alphas * (np.array([BLACK, *COLOURS]) - background)).reshape(-1, 3)
    argb = np.full((256, 4), (255, *background), np.uint8)
    argb[1 : len(shades) + 1, 1:] = shades.round()
    palette = Image.new("P", (1, 1))
    palette.putpalette(argb[:, 1:].tobytes())
    return palette, argb
