"""Implements `render` for every environment. It imports pygame only when it draws."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from hs_envs.common.errors import make_unknown_name_error
from hs_envs.scenarios.scenario import FPS
from hs_envs.simulation.worlds import Worlds

_MAX_CANVASES = 64  # each holds a background of 1.2 MB


class Viewer:
    """Renders worlds in a `render_mode`, which must be None or one of `valid_modes`."""

    def __init__(self, worlds: Worlds, mode: str | None, valid_modes: Sequence[str]) -> None:
        if mode is not None and mode not in valid_modes:
            raise make_unknown_name_error("render_mode", mode, valid_modes)
        self._worlds, self._mode = worlds, mode
        self._window: Any = None
        self._canvases: dict[tuple[int, int], Any] = {}  # by room and open doors

    def __reduce__(self) -> tuple[Any, ...]:
        return Viewer, (self._worlds, self._mode, [self._mode])

    def _draw_world(self, index: int, render: Callable[..., Any]) -> Any:
        """Call a method of `Canvas` on one world."""
        from hs_envs.rendering.canvas import make_scenario_canvas

        worlds, state = self._worlds, self._worlds.simulator.extended_state
        worlds.simulator.require_started()
        key = int(state.room_index[index]), int(state.open_doors[index])
        if key not in self._canvases:
            if len(self._canvases) == _MAX_CANVASES:
                self._canvases.clear()
            self._canvases[key] = make_scenario_canvas(worlds.scenario, *key)
        arrays = state.position[..., index], state.heading[:, index]
        positions, headings = map(worlds.device.to_host, arrays)
        return render(
            self._canvases[key], positions, headings if worlds.scenario.has_headings else None
        )

    def _render_rgb(self, index: int) -> NDArray[np.uint8]:
        from hs_envs.rendering.canvas import Canvas

        return self._draw_world(index, Canvas.render_rgb)  # type: ignore[no-any-return]

    def render_all(self) -> tuple[NDArray[np.uint8], ...]:
        """Return an image of every world, in its own room."""
        return tuple(map(self._render_rgb, range(self._worlds.num_worlds)))

    def render(self) -> NDArray[np.uint8] | None:
        """Draw the first world, and return its image if the mode is `rgb_array`."""
        if self._mode == "rgb_array":
            return self._render_rgb(0)
        if self._mode is None:
            gym.logger.warn("Nothing is drawn unless the environment is made with a render_mode.")
            return None
        from hs_envs.rendering.canvas import Canvas, Window

        surface = self._draw_world(0, Canvas.render_surface)
        self._window = self._window or Window(surface.size)
        self._window.show(surface, FPS)
        return None

    def close(self) -> None:
        """Close the window, if one is open."""
        if self._window is not None:
            self._window.close()
            self._window = None
