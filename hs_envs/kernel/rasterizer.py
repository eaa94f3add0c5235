"""The pixel observation: anti-aliased shapes on a copy of the room's image."""

import math
from typing import Any

import numpy as np

from hs_envs.common.jit import force_inline, kernel
from hs_envs.common.typing import Array
from hs_envs.kernel.layout import X, Y
from hs_envs.kernel.observation import get_observed_entity
from hs_envs.kernel.variants import IS_EXTENDED


@force_inline
def _compute_coverage(sides: Array, side_count: int, radius: float, x: float, y: float) -> float:
    """Return the fraction of the pixel at offset (x, y) that a shape covers. Units are pixels."""
    distance = math.sqrt(x * x + y * y) - radius if side_count == 0 else -math.inf
    for side in range(side_count):
        distance = max(distance, x * sides[side, 0] + y * sides[side, 1] - radius * sides[side, 2])
    return min(0.5 - distance, 1.0)


@kernel
def rasterize_entities(
    start: int, stop: int, position: Array, world_indices: Array, observer: int, transforms: Array,
    rotations: Any, shapes: Array, colours: Array, background: Array, width: int, images: Array,
) -> int:  # fmt: skip
    """Draw rows `start` to `stop` of `images`.

    Args:
        start: The first image.
        stop: One past the last image.
        position: Shape (entities, 2, worlds), in room units.
        world_indices: The world of each image.
        observer: The entity that is drawn in the first colour.
        transforms: Shape (images, 3), or (1, 3) in the basic variant. Pixels per room unit, and
            the column and row of the origin.
        rotations: In the extended variant, shape (entities, images): radians from upright.
        shapes: Shape (entities, 1 + sides, 3). The first row holds the side count and the radius,
            and each further row a side's normal and distance.
        colours: Shape (colours, 3).
        background: A flat image. If it is empty, `images` must already hold the background.
        width: The image width in pixels.
        images: Shape (images, height × width × 3).
    """
    size, height = len(background), images.shape[1] // (3 * width)
    for index in range(start, stop):
        image, transform = images[index], transforms[index if IS_EXTENDED else 0]
        scale = transform[0]
        for byte in range(size):
            image[byte] = background[byte]
        for slot in range(len(shapes)):
            entity, colour = get_observed_entity(slot, observer), colours[slot % len(colours)]
            side_count, radius = int(shapes[entity, 0, 0]), shapes[entity, 0, 1] * scale
            x = transform[1] + position[entity, X, world_indices[index]] * scale
            y = transform[2] - position[entity, Y, world_indices[index]] * scale
            if IS_EXTENDED:
                cosine, sine = (
                    math.cos(rotations[entity, index]),
                    math.sin(rotations[entity, index]),
                )
            left, right = max(x - radius, 0.0), min(x + radius + 1, width)
            top, bottom = max(y - radius, 0.0), min(y + radius + 1, height)
            for row in range(int(min(top, height)), int(max(bottom, 0.0))):
                for column in range(int(min(left, width)), int(max(right, 0.0))):
                    dx, dy = column + 0.5 - x, row + 0.5 - y
                    if IS_EXTENDED:  # rows point down, so this undoes the rotation
                        dx, dy = cosine * dx - sine * dy, sine * dx + cosine * dy
                    alpha = _compute_coverage(shapes[entity, 1:], side_count, radius, dx, dy)
                    if alpha > 0:
                        for channel in range(3):
                            offset = np.uint64(3 * (row * width + column) + channel)
                            old = image[offset]
                            image[offset] = old + alpha * (colour[channel] - old) + 0.5
    return 0
