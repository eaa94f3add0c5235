"""Runs single phases of the step kernel on given states, without episodes or rewards."""

from functools import cache
from typing import Any

import numpy as np

from hs_envs.backends.cpu import SINGLE_THREAD, Device, Kernel
from hs_envs.common.jit import compile_entry_point
from hs_envs.common.typing import Array
from hs_envs.kernel import layout
from hs_envs.kernel.layout import SCRATCH, AnyState, StepArguments, allocate_state
from hs_envs.kernel.step import step_worlds
from hs_envs.kernel.variants import get_variant


def _make_arguments(
    model: Array, rooms: Array | None, state: AnyState, actions: Array, phases: int
) -> StepArguments:
    """Return arguments without rewards and observations, in which every world is done."""
    count = len(state.tick)
    rewards, observations = np.empty((0, count), np.float32), np.empty((0, count, 0), np.float32)
    done, bank = np.ones((2, count), bool), 0 if rooms is None else rooms
    return StepArguments(model, state, actions, rewards, done, observations, phases, bank)


def get_step_kernel(device: Device, rooms: Array | None = None) -> Kernel:
    """Return `step_worlds` in the form that is fastest to call. With `rooms`, it is extended."""
    if device.name != "cpu":
        return get_variant(step_worlds, rooms is not None)
    return _compile_cpu_step_kernel(None if rooms is None else rooms.dtype)


@cache
def _compile_cpu_step_kernel(room_dtype: np.dtype[Any] | None) -> Kernel:
    model, actions = np.empty(0, layout.MODEL), np.empty((0, 0), np.int64)
    rooms = None if room_dtype is None else np.empty(0, room_dtype)
    state = allocate_state(1, 0, 0, 1, np, rooms is not None)
    arguments = _make_arguments(model, rooms, state, actions, 0)
    kernel = get_variant(step_worlds, rooms is not None)
    return compile_entry_point(kernel, 0, 0, np.empty(0, SCRATCH), arguments)


def run_phases(
    model: Array, rooms: Array | None, state: AnyState, actions: Array, phases: int
) -> int:
    """Run phases of the step kernel on one thread, and return its status code."""
    arguments, kernel = (
        _make_arguments(model, rooms, state, actions, phases),
        get_step_kernel(SINGLE_THREAD, rooms),
    )
    return SINGLE_THREAD.run(kernel, len(state.tick), SCRATCH, arguments)
