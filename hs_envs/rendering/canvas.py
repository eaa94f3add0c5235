"""Draws frames with pygame, and shows them in a window."""

import math
from collections.abc import Sequence

import numpy as np
import pygame
from numpy.typing import NDArray

from hs_envs.common.typing import Array, FloatArray
from hs_envs.rendering import style
from hs_envs.rendering.style import Colour, Size, compute_vertices, fit_viewport
from hs_envs.scenarios.entity import SHAPES
from hs_envs.scenarios.fixtures import Region
from hs_envs.scenarios.geometry import Box, Segment, compute_bounds
from hs_envs.scenarios.room import Room
from hs_envs.scenarios.scenario import Scenario

_FALLBACK_RADIUS = 12  # pixels, when no room defines the unit
_MIN_RADIUS = 1.0  # pixels
_POINTS_FILL = 0.9  # the fraction of the image that the points span, when there is no room
_MARKER_OFFSET, _MARKER_RADIUS = 0.45, 0.18  # of the heading marker, in circumradii


class Canvas:
    """Draws entities in a room.

    Args:
        room: The room, or None to draw no walls.
        points: Shape (..., 2). Without a room, the image shows their bounding box.
        y_down: Whether y points down, as in a video.
        colours: A colour for each entity, repeated as needed.
        shapes: A shape for each entity, repeated as needed.
        size: The image's width and height in pixels.
        background: The background colour.
        view: A box that fills the image, which overrides `room` and `points`.
        radius: The entities' radius, in the units of the positions.
        radii: Shape (entities,). Replaces `radius` for each entity whose value is not NaN.
        regions: Regions to shade.
        closed_doors: The segments of doors to draw.
        mark_headings: Whether to draw a dot at the front of each entity that has a heading.
    """

    def __init__(
        self,
        room: Room | None,
        points: FloatArray | None = None,
        *,
        y_down: bool = False,
        colours: Sequence[Colour] = style.COLOURS,
        shapes: Sequence[str] = ("circle",),
        size: Size = style.DEFAULT_SIZE,
        background: Colour = style.WHITE,
        view: Box | None = None,
        radius: float | None = None,
        radii: Array | None = None,
        regions: Sequence[Region] = (),
        closed_doors: Sequence[Segment] = (),
        mark_headings: bool = False,
    ) -> None:
        if view is not None:
            self._centre, scale = fit_viewport(view, 1, size)
        elif room is not None:
            self._centre, scale = fit_viewport(room.extent, size=size)
        else:
            points = np.reshape([] if points is None else points, (-1, 2))
            points = points[~np.isnan(points[:, 0])]
            box = compute_bounds(points if len(points) else (0, 0))
            self._centre, scale = fit_viewport(box, _POINTS_FILL, size)
        self._scale = np.array([scale, scale if y_down else -scale])
        zoom = float(np.divide(size, style.DEFAULT_SIZE).min())
        # In other units, such as a video's pixels, a radius of 1 would be too small to see.
        default_radius = scale if room and 2 <= scale / zoom <= 100 else _FALLBACK_RADIUS * zoom
        default_radius = default_radius if radius is None else radius * scale
        sizes = np.maximum(np.array([np.nan] if radii is None else radii) * scale, _MIN_RADIUS)
        self._radii = np.nan_to_num(sizes, nan=default_radius).tolist()
        self._colours, self._background_colour = colours, pygame.Color(background)
        self._vertices = [compute_vertices(shape) for shape in shapes]
        self._circumradii = [SHAPES[shape][1] for shape in shapes]
        self._mark_headings = mark_headings
        self._background = pygame.Surface(size, 0, 32, (0xFF0000, 0xFF00, 0xFF, 0))
        self._background.fill(background)
        wall_colour = style.BLACK if self._background_colour.grayscale().r > 100 else style.WHITE
        wall_width = max(round(style.WALL_WIDTH * zoom), 1)
        for region in regions:
            low, high = np.sort(self._to_pixels(np.reshape(region.extent, (2, 2))), axis=0)
            draw = pygame.draw.rect if region.box else pygame.draw.ellipse
            draw(self._background, style.REGION_COLOUR, [*low.tolist(), *(high - low).tolist()])
        for walls, colour in (
            (closed_doors, style.DOOR_COLOUR),
            (room.walls if room else (), wall_colour),
        ):
            for wall in walls:
                # pygame centres a line of even width on the far corner of the given pixel.
                start, end = (self._to_pixels(np.array(wall)).round() - 1).tolist()
                pygame.draw.line(self._background, colour, start, end, wall_width)

    def _to_pixels(self, points: FloatArray) -> FloatArray:
        pixels = (points - self._centre) * self._scale + np.divide(self._background.size, 2)
        return np.clip(pixels, -1e4, 1e4)  # type: ignore[no-any-return]

    def _draw_entities(
        self, surface: pygame.Surface, positions: FloatArray, headings: Array | None, alpha: float
    ) -> None:
        for index, centre in enumerate(self._to_pixels(positions).tolist()):
            if centre[0] == centre[0]:  # not NaN
                entity_colour = self._colours[index % len(self._colours)]
                colour = self._background_colour.lerp(entity_colour, alpha)
                radius = self._radii[index % len(self._radii)]
                heading = math.nan if headings is None else float(headings[index])
                if len(vertices := self._vertices[index % len(self._vertices)]):
                    if not math.isnan(heading):
                        vertices = self._rotate_vertices(vertices, heading)
                    outline = (vertices * radius + centre - 0.5).tolist()
                    pygame.draw.polygon(surface, colour, np.rint(outline).tolist())
                    pygame.draw.aalines(surface, colour, True, outline)
                else:
                    pygame.draw.aacircle(surface, colour, centre, radius)
                if self._mark_headings and not math.isnan(heading):
                    radius *= self._circumradii[index % len(self._circumradii)]
                    offset = self._rotate_vertices(np.array([0, -_MARKER_OFFSET]), heading)
                    marker = (offset * radius + centre).tolist()
                    pygame.draw.aacircle(surface, style.WHITE, marker, _MARKER_RADIUS * radius)

    def _rotate_vertices(self, vertices: FloatArray, heading: float) -> FloatArray:
        """Turn a shape that points up in the image, so that it points along `heading`."""
        x, y = math.cos(heading), math.sin(heading) * np.sign(self._scale[1])
        return vertices @ np.array([[-y, x], [-x, -y]])  # type: ignore[no-any-return]

    def render_surface(
        self, positions: FloatArray, headings: Array | None = None
    ) -> pygame.Surface:
        """Return one frame for `positions` (entities, 2), and `headings` (entities,) in radians.

        An entity at NaN is not drawn, and one without a heading is drawn upright.
        """
        surface = self._background.copy()
        self._draw_entities(surface, positions, headings, 1.0)
        return surface

    def render_rgb(self, positions: FloatArray, headings: Array | None = None) -> NDArray[np.uint8]:
        """Return one frame of shape (height, width, 3)."""
        return _to_rgb_array(self.render_surface(positions, headings))

    def render_bgra(
        self, positions: FloatArray, headings: Array | None = None
    ) -> NDArray[np.uint8]:
        """Return one frame of shape (height, width, 4) without conversion. Alpha is undefined."""
        surface = self.render_surface(positions, headings)
        return np.frombuffer(surface.get_buffer(), np.uint8).reshape(surface.height, -1, 4)

    def render_paths(
        self, positions: FloatArray, headings: Array | None = None
    ) -> NDArray[np.uint8]:
        """Return one RGB image of all `positions` (frames, entities, 2), darker with time."""
        surface = self._background.copy()
        for index, alpha in enumerate(np.linspace(1, 0.12, len(positions))[::-1]):
            frame_headings = None if headings is None else headings[index]
            self._draw_entities(surface, positions[index], frame_headings, alpha)
        return _to_rgb_array(surface)


def _to_rgb_array(surface: pygame.Surface) -> NDArray[np.uint8]:
    pixels = np.frombuffer(pygame.image.tobytes(surface, "RGB"), np.uint8)
    return pixels.reshape(surface.height, surface.width, 3).copy()


def make_scenario_canvas(scenario: Scenario, room_index: int = 0, open_doors: int = -1) -> Canvas:
    """Return a canvas for one of the scenario's rooms. `open_doors` has a bit for each door."""
    room, doors = scenario.room_bank[room_index], enumerate(scenario.doors)
    radii = np.array([entity.radius for entity in scenario.entities])
    return Canvas(
        room,
        shapes=[entity.shape for entity in scenario.entities],
        radii=None if (radii == 1).all() else radii,
        regions=scenario.regions,
        closed_doors=[
            door.get_segment(room) for index, door in doors if not open_doors >> index & 1
        ],
        mark_headings=True,
    )


class Window:
    """A window of `size` pixels that shows surfaces at a fixed frame rate."""

    def __init__(self, size: Size) -> None:
        pygame.display.init()
        self._window = pygame.Window("heider-simmel", size)
        self._clock = pygame.time.Clock()

    def show(self, surface: pygame.Surface, fps: float) -> list[pygame.Event]:
        """Show one frame, wait until the next is due, and return the pending input events."""
        self._window.get_surface().blit(surface)
        self._window.flip()
        self._clock.tick(fps)
        events = pygame.event.get()
        for event in events:
            if event.type == pygame.WINDOWCLOSE and event.window is not None:
                event.window.hide()
        return events

    def close(self) -> None:
        """Destroy the window."""
        self._window.destroy()
