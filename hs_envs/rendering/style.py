"""The visual style of the paper's stimuli, which the canvas and the pixel observation share."""

import numpy as np

from hs_envs.common.typing import FloatArray
from hs_envs.scenarios.entity import SHAPES
from hs_envs.scenarios.geometry import Box

type Colour = tuple[int, int, int]
type Size = tuple[int, int]  # width and height in pixels

DEFAULT_SIZE = (640, 480)
PALETTE: dict[str, Colour] = {
    "red": (220, 30, 30), "green": (20, 160, 60), "blue": (40, 100, 220), "orange": (240, 160, 20),
    "purple": (150, 70, 190), "cyan": (20, 170, 190), "brown": (140, 90, 50),
    "pink": (230, 100, 170),
}  # fmt: skip
COLOURS = tuple(PALETTE.values())
WHITE, BLACK = (255, 255, 255), (0, 0, 0)
REGION_COLOUR, DOOR_COLOUR = (225, 235, 245), (170, 110, 40)
WALL_WIDTH = 4  # pixels
ROOM_FILL = 2 / 3  # the fraction of the image that a room spans


def format_hex_colour(colour: Colour) -> str:
    """Return `#rrggbb`."""
    return "#{:02x}{:02x}{:02x}".format(*colour)


def fit_viewport(
    box: Box, fill: float = ROOM_FILL, size: Size = DEFAULT_SIZE
) -> tuple[FloatArray, float]:
    """Return the centre and the pixels per unit at which `box` spans `fill` of the image."""
    low, high = np.reshape(box, (2, 2))
    return (low + high) / 2, fill / (float(np.max((high - low) / size)) or 1.0)


def compute_vertices(shape: str) -> FloatArray:
    """Return (vertices, 2) for radius 1, with y down and a horizontal base. A circle has none."""
    side_count, radius = SHAPES[shape]
    angles = np.pi / 2 + (np.arange(side_count) + 0.5) * 2 * np.pi / max(side_count, 1)
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles)])
