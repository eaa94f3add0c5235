"""Renders the pixel observations of a batch of worlds."""

import math
from typing import Any

import numpy as np

from hs_envs.backends.cpu import Device
from hs_envs.common.typing import Array
from hs_envs.common.validation import make_value_error, validate_int
from hs_envs.kernel.headings import UPRIGHT
from hs_envs.kernel.layout import ExtendedState
from hs_envs.kernel.rasterizer import rasterize_entities
from hs_envs.kernel.variants import get_variant
from hs_envs.rendering import style
from hs_envs.scenarios.entity import SHAPES
from hs_envs.scenarios.geometry import compute_segment_distance
from hs_envs.scenarios.room import Room
from hs_envs.scenarios.scenario import Scenario

MAX_IMAGE_SIDE = 2048
_CACHE_BYTES = 2**28  # of backgrounds, unless one batch needs more
_COLOURS = np.array(style.COLOURS, np.float64)


def get_image_shape(image_size: Any) -> tuple[int, int, int]:
    """Return (height, width, 3) for a side length or a pair (height, width)."""
    sides = image_size if isinstance(image_size, list | tuple) else (image_size, image_size)
    if len(sides) != 2:
        raise make_value_error("image_size", "a side length or (height, width)", image_size)
    height, width = (validate_int("image_size", side, 8, MAX_IMAGE_SIDE) for side in sides)
    return height, width, 3


class Camera:
    """Renders the default image, scaled so that its height fits the shorter side, and cropped."""

    def __init__(self, scenario: Scenario, shape: tuple[int, int, int], device: Device) -> None:
        self._scenario, self._shape, self._device = scenario, shape, device
        self._zoom = min(shape[:2]) / style.DEFAULT_SIZE[1]
        self._transforms = np.array([self._fit_room(room) for room in scenario.room_bank])
        self._shapes = np.array([_encode_shape(e.shape, e.radius) for e in scenario.entities])
        self._is_extended = (
            len(self._transforms) > 1 or bool(scenario.doors) or scenario.has_headings
        )
        self._kernel = get_variant(rasterize_entities, self._is_extended)
        if self._is_extended:
            # A background is drawn when its combination of a room and open doors first occurs.
            self._slots = np.full(len(self._transforms) << len(scenario.doors), -1)
            self._backgrounds = device.xp.empty((0, math.prod(shape)), np.uint8)
            self._background_count = 0
        else:
            self._background = device.xp.asarray(self._draw_background(0))

    def _fit_room(self, room: Room) -> tuple[float, float, float]:
        """Return the pixels per room unit, and the column and row of the origin."""
        (height, width, _), (centre, scale) = self._shape, style.fit_viewport(room.extent)
        scale *= self._zoom
        return scale, width / 2 - centre[0] * scale, height / 2 + centre[1] * scale

    def _draw_background(self, key: int) -> Array:
        """Return the flat image of a room. `key` holds its index above the bits of open doors."""
        scenario, (height, width, _) = self._scenario, self._shape
        room_index = key >> len(scenario.doors)
        room, (scale, column, row) = scenario.room_bank[room_index], self._transforms[room_index]
        xs, ys = np.arange(width) + 0.5 - column, row - np.arange(height) - 0.5
        points, image = np.dstack(np.meshgrid(xs, ys)) / scale, np.full(self._shape, 255.0)
        for region in scenario.regions:
            image[region.contains(points)] = style.REGION_COLOUR
        layers = [
            (compute_segment_distance(points, *door.get_segment(room)), style.DOOR_COLOUR)
            for index, door in enumerate(scenario.doors)
            if not key >> index & 1
        ]
        half_width = style.WALL_WIDTH * self._zoom / 2
        for distance, colour in [*layers, (room.compute_wall_distance(points), style.BLACK)]:
            alpha = np.clip(half_width + 0.5 - scale * distance, 0, min(2 * half_width, 1))
            image = image * (1 - alpha[..., None]) + alpha[..., None] * colour
        return np.rint(image).astype(np.uint8).reshape(-1)

    def _copy_backgrounds(self, keys: Array, output: Array) -> None:
        xp, slots = self._device.xp, self._slots
        missing = np.unique(keys[slots[keys] < 0])
        if self._background_count + len(missing) > len(self._backgrounds):
            missing, slots[:], self._background_count = np.unique(keys), -1, 0
            capacity = max(min(len(slots), _CACHE_BYTES // output.shape[1]), len(missing))
            self._backgrounds = xp.empty((capacity, output.shape[1]), np.uint8)
        for key in missing.tolist():
            self._backgrounds[self._background_count] = xp.asarray(self._draw_background(key))
            slots[key], self._background_count = self._background_count, self._background_count + 1
        # NumPy buffers `out` in its default mode, which CuPy has no need to change.
        options = {"mode": "clip"} if xp is np else {}
        self._backgrounds.take(xp.asarray(slots[keys]), 0, output, **options)

    def observe(
        self, state: ExtendedState, world_indices: Array, observer: int, images: Array
    ) -> None:
        """Fill `images` (worlds, height, width, 3), with entity `observer` in the first colour."""
        flat, transforms = images.reshape(len(world_indices), -1), self._transforms
        rotations: Any = 0
        if self._is_extended:
            room_indices = state.room_index[world_indices]
            keys = room_indices << len(self._scenario.doors) | state.open_doors[world_indices]
            self._copy_backgrounds(self._device.to_host(keys), flat)
            background, rotations = flat[0, :0], state.heading.take(world_indices, 1) - UPRIGHT
            transforms = self._device.xp.asarray(transforms)[room_indices]
        elif self._device.name == "cuda":  # one GPU thread is too slow to copy a whole image
            flat[:], background = self._background, self._background[:0]
        else:
            background = self._background
        self._device.run(
            self._kernel, len(flat), None, state.position, world_indices, observer, transforms,
            rotations, self._shapes, _COLOURS, background, self._shape[1], flat,
            cost=flat.shape[1] / 1000,
        )  # fmt: skip


def _encode_shape(shape: str, radius: float) -> Array:
    """Return one entity's entry in the `shapes` argument of `rasterize_entities`."""
    vertices = style.compute_vertices(shape)
    midpoints = (vertices + np.roll(vertices, 1, axis=0)) / 2
    distances = np.linalg.norm(midpoints, axis=1, keepdims=True)
    rows = np.zeros((1 + max(side_count for side_count, _ in SHAPES.values()), 3))
    rows[0, :2] = SHAPES[shape][0], SHAPES[shape][1] * radius
    rows[1 : len(vertices) + 1] = np.hstack([midpoints / distances, distances / SHAPES[shape][1]])
    return rows
