"""Converts tracked clips from a video's pixels to the units of a room.

The tracker stores the walls that it sees as the fact `WALLS_FACT`, which marks a clip as being in
pixels. The room can therefore be named later, when the clips are read from Parquet or from CSV.
"""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from hs_envs.clips.dataset import Clips
from hs_envs.clips.registration import View, register_room
from hs_envs.clips.scaling import divide_lengths
from hs_envs.common.errors import InputError, add_error_context
from hs_envs.common.typing import FloatArray
from hs_envs.common.validation import make_value_error
from hs_envs.scenarios.room import Room

WALLS_FACT = "video_walls"


def format_walls(size: tuple[int, int], walls: FloatArray) -> str:
    """Return the text of `WALLS_FACT`, such as `640x480|159.5 79.5 479.5 79.5|...`.

    Args:
        size: The frames' width and height in pixels.
        walls: Shape (walls, 2 ends, 2), in pixels.
    """
    segments = (" ".join(f"{value:.2f}" for value in wall.flat) for wall in walls)
    return "|".join(["{}x{}".format(*size), *segments])


def _parse_walls(text: object) -> tuple[FloatArray, FloatArray]:
    """Invert `format_walls`."""
    size, *segments = str(text).split("|")
    try:
        walls = np.array([segment.split() for segment in segments], float).reshape(-1, 2, 2)
        sides = np.array(size.split("x"), float).reshape(2)
        if (np.abs(np.append(walls, sides)) < 1e5).all() and len(walls) == len(segments):
            return sides, walls
    except ValueError:
        pass
    raise make_value_error(WALLS_FACT, "the text that hs trace writes", text)


def place_in_room(clips: Clips, room: Room) -> Clips:
    """Give all clips a room, and convert those that were tracked in a video to its units.

    Args:
        clips: Those with the fact `WALLS_FACT` are in pixels, and the others in the room's units.
        room: The room that the clips show.

    Returns:
        Clips in the room's units and coordinates, without that fact.

    Raises:
        InputError: A video's walls, or the size of its shapes, do not fit `room`.
    """
    if WALLS_FACT not in clips.facts:
        return replace(clips, room=room)
    factors, origins = np.ones((len(clips), 2)), np.zeros((len(clips), 2))
    for index, (clip, text) in enumerate(zip(clips, clips.facts[WALLS_FACT], strict=True)):
        if pd.isna(text) or not text:
            continue
        with add_error_context(f"The clip {clip.name} is in a video's pixels"):
            if clip.radii is None:
                raise InputError("it has no column radius; track the video again.")
            view = View(*_parse_walls(text), clip.radii[~np.isnan(clip.radii)])
            factors[index], origins[index] = register_room(view, room)
    if len(pixels_per_unit := factors[(factors != 1).any(axis=1), 0]):
        low, high = f"{pixels_per_unit.min():.3g}", f"{pixels_per_unit.max():.3g}"
        logging.getLogger(__name__).info(
            "The pixels are converted to the room's units, at %s pixels a unit.",
            low if low == high else f"{low} to {high}",
        )
    converted = divide_lengths(clips, factors, origins)
    return replace(converted, facts=clips.facts.drop(columns=WALLS_FACT), room=room)
