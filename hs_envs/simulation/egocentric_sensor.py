"""Computes the egocentric observations of a batch of worlds."""

import math
from typing import Any

import numpy as np

from hs_envs.backends.cpu import Device
from hs_envs.common.jit import compile_entry_point
from hs_envs.common.typing import Array
from hs_envs.compiler.room_bank import CompiledRooms
from hs_envs.kernel.egocentric import EgocentricArguments, write_egocentric_observations
from hs_envs.kernel.layout import AnyState, make_egocentric_scratch_dtype
from hs_envs.policies.egocentric_settings import EgocentricSettings


class EgocentricSensor:
    """Observes the worlds of one `model` and compiled bank `rooms`, with fixed `settings`."""

    def __init__(
        self, settings: EgocentricSettings, model: Array, rooms: CompiledRooms, device: Device
    ) -> None:
        self._settings, self._model, self._rooms, self._device = settings, model, rooms, device
        angles = np.arange(settings.ray_count) * math.tau / settings.ray_count
        self._directions = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
        capacity = rooms.array["walls"].shape[1]
        self._scratch_dtype = make_egocentric_scratch_dtype(device.lane_count, capacity)
        self._kernel: Any = None if device.name == "cpu" else write_egocentric_observations

    def observe(self, state: AnyState, world_indices: Array, observer: int, output: Array) -> None:
        """Fill the zeros in `output` (worlds, features). `state` must be an `ExtendedState`."""
        settings = self._settings
        arguments = EgocentricArguments(
            self._model, self._rooms.array, self._rooms.wall_ends, state.position, state.velocity,
            state.tick, state.act_every, state.action_delay, state.room_index, state.open_doors,
            state.exited, state.held, world_indices, observer, self._directions,
            settings.neighbour_count, settings.sight_radius or math.inf, output,
        )  # fmt: skip
        if self._kernel is None:
            scratch = np.empty(0, self._scratch_dtype)
            self._kernel = compile_entry_point(
                write_egocentric_observations, 0, 0, scratch, arguments
            )
        cost = 0.5 + settings.ray_count / 16
        self._device.run(self._kernel, len(output), self._scratch_dtype, arguments, cost=cost)
