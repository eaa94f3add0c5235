"""Replays the GPU work of a function, in torch, CuPy and the backend's kernels, as a CUDA graph."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from hs_envs.common.jit import pause_garbage_collector


class GraphedFunction[T]:
    """Calls `function` once, captures its second call, and from then on replays that capture.

    A replay runs no Python code, and overwrites the tensors that the previous replay returned. So
    `function` must not synchronise, must launch the same kernels at every call, and must update in
    place all state that it passes to its next call.
    """

    def __init__(self, function: Callable[[], T]) -> None:
        import cupy

        self._function, self._is_warmed_up = function, False
        self._graph: torch.cuda.CUDAGraph | None = None
        self._memory_pool = cupy.cuda.MemoryPool()  # so that no other code reuses captured memory

    def __call__(self) -> T:
        if not self._is_warmed_up:
            return self._warm_up()
        if self._graph is None:
            self._graph, self._result = self._capture_graph()
        self._graph.replay()
        return self._result

    def _warm_up(self) -> T:
        """Compile the kernels and allocate the persistent state, outside the capture."""
        cupy_stream, torch_stream = _get_capture_streams()
        torch.cuda.synchronize()
        with cupy_stream, torch.cuda.stream(torch_stream):
            result = self._function()
        torch.cuda.synchronize()
        self._is_warmed_up = True
        return result

    def _capture_graph(self) -> tuple[torch.cuda.CUDAGraph, T]:
        import cupy

        cupy_stream, torch_stream = _get_capture_streams()
        graph = torch.cuda.CUDAGraph()
        with (
            pause_garbage_collector(),  # a finalizer that frees GPU memory would end the capture
            cupy_stream,
            cupy.cuda.using_allocator(self._memory_pool.malloc),
            torch.cuda.graph(graph, stream=torch_stream, capture_error_mode="relaxed"),
        ):
            return graph, self._function()


@cache
def _get_capture_streams() -> tuple[Any, Any]:
    """Return one stream as CuPy's and as torch's object. The default stream can't be captured."""
    import cupy

    stream = cupy.cuda.Stream(non_blocking=True)
    return stream, torch.cuda.ExternalStream(stream.ptr)  # type: ignore[no-untyped-call]
