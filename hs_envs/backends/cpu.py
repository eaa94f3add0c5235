"""Runs kernels on CPU threads.

A kernel's first arguments are `start` and `stop`, the range of worlds to process, followed by any
scratch space. Worlds are independent, so a device may partition the range in any way.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from hs_envs.common.typing import Array
from hs_envs.kernel.layout import LANE_COUNT, SCRATCH
from hs_envs.scenarios.scenario import Scenario

type Kernel = Callable[..., int]

MAX_THREADS = 1024
_MIN_TICKS_PER_THREAD = 8192  # with fewer, the cost of waking a thread cancels the speedup


class _ScratchCache(threading.local):
    """Keeps each thread's scratch arrays, since allocating one takes as long as a small step."""

    def __init__(self) -> None:
        self.get_array = lru_cache(16)(lambda dtype: np.empty(1, dtype))


_SCRATCH_CACHE = _ScratchCache()


class Device:
    """The CPU, and the base class of other devices.

    Attributes:
        threads: The thread count. None means one per 8,192 worlds, up to the core count.
        xp: The array module.
        lane_count: The number of worlds that a thread processes at once.
        is_asynchronous: Whether `run` returns 0 without waiting for the kernel and its status.
    """

    name = "cpu"
    xp: Any = np
    lane_count = LANE_COUNT
    is_asynchronous = False

    def __init__(self, threads: int | None = 1) -> None:
        self.threads = threads

    def get_scratch_dtype(self, scenario: Scenario) -> np.dtype[Any]:
        """Return the dtype of the scratch space that the step kernel needs."""
        return SCRATCH

    def to_host(self, array: Any) -> Array:
        """Return a device array as a NumPy array."""
        return array  # type: ignore[no-any-return]

    def invalidate_constant(self, constant: Array) -> None:
        """Discard the device's copy of a NumPy array that has changed since `run` received it."""

    def defer_errors(
        self, kernel: Kernel, min_status: int, make_error: Callable[[int], Exception]
    ) -> None:
        """If `is_asynchronous`, record `make_error(status)` whenever status ≥ `min_status`."""

    def raise_deferred_error(self, wait: bool = False) -> None:
        """Raise an error that a finished kernel recorded. `wait` first lets all kernels finish."""

    def run(
        self, kernel: Kernel, world_count: int, scratch_dtype: np.dtype[Any] | None,
        *arguments: Any, cost: float = 1,
    ) -> int:  # fmt: skip
        """Run a kernel over all worlds, and return its largest status code.

        Args:
            kernel: Takes `start`, `stop`, the scratch array if there is one, and `arguments`.
            world_count: The number of worlds.
            scratch_dtype: The dtype of each thread's one-element scratch array, or None.
            *arguments: The remaining arguments of the kernel.
            cost: The time that one world takes, as a multiple of one simulation tick.
        """
        useful_threads = world_count * cost // _MIN_TICKS_PER_THREAD
        if self.threads == 1 or (self.threads is None and useful_threads < 2):
            if scratch_dtype is None:
                return kernel(0, world_count, *arguments)
            return kernel(0, world_count, _SCRATCH_CACHE.get_array(scratch_dtype), *arguments)

        def run_range(start: int, stop: int) -> int:
            scratch = [] if scratch_dtype is None else [_SCRATCH_CACHE.get_array(scratch_dtype)]
            return kernel(start, stop, *scratch, *arguments)

        count = min(self.threads or min(int(useful_threads), _count_cores()), world_count)
        # Split at block boundaries, so that no two threads write to one cache line.
        unit = LANE_COUNT if world_count >= count * LANE_COUNT else 1
        bounds = [*(world_count * i // (count * unit) * unit for i in range(count)), world_count]
        futures = [_get_executor().submit(run_range, *pair) for pair in pairwise(bounds[1:])]
        try:
            status = run_range(0, bounds[1])
        finally:
            wait(futures)
        return max([status, *(future.result() for future in futures)])


SINGLE_THREAD = Device()


def _count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _get_executor() -> ThreadPoolExecutor:
    """Return a pool that starts threads on demand. Numba's own pool aborts a forked child."""
    return ThreadPoolExecutor(MAX_THREADS, "heider-simmel")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_executor.cache_clear)
