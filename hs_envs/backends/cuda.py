"""Runs the same kernels on a CUDA GPU, with one thread per world, on CuPy arrays."""

import hashlib
import struct
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import FunctionType
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from numba import config

from hs_envs.backends.cpu import Device, Kernel
from hs_envs.common.errors import InputError
from hs_envs.common.jit import PYTHON_FUNCTIONS, get_python_function
from hs_envs.common.typing import Array
from hs_envs.kernel.layout import make_scratch_dtype
from hs_envs.scenarios.scenario import Scenario

try:
    cuda: Any = import_module("numba.cuda")  # its attributes are created at import time
    IS_SIMULATED = bool(config.ENABLE_CUDASIM)  # type: ignore[attr-defined]
    if not IS_SIMULATED:
        import cupy

        # numba-cuda still overloads row_stack, which NumPy 2.5 removed. Its successor,
        # numba-cuda-mlir, does not yet support structs in local memory.
        with patch.object(np, "row_stack", np.vstack, create=True):
            import numba.cuda.np.arrayobj  # noqa: F401
except ImportError:
    raise InputError("device='cuda' needs: pip install 'heider-simmel[cuda]'") from None

_MAX_THREADS_PER_BLOCK = 64
# The threads of a block wait for each other's contacts, so a small batch gets small blocks.
_MIN_BLOCK_COUNT = 1024
_NO_ERROR_STATUS = 2**62  # the `min_status` of a kernel that reports no errors
_MAX_SCRATCH_BYTES = 2**16  # the driver reserves this for each of about 300,000 threads

# `_make_dispatcher` rebinds these in each copy of `_launch`.
_kernel: Any = None
_scratch_length: Any = None
_scratch_dtype: Any = None


class _ErrorChannel(NamedTuple):
    """A kernel writes any status of at least `min_status` to `status[0]`, in pinned host memory."""

    min_status: int
    status: Array
    make_error: Callable[[int], Exception]


class CudaDevice(Device):
    """The current CUDA GPU. `run` enqueues a kernel on CuPy's current stream, and returns 0.

    It treats NumPy arguments as constants, and copies them once. CuPy arguments must be contiguous.
    """

    name = "cuda"
    lane_count = 1
    is_asynchronous = True

    def __init__(self) -> None:
        super().__init__()
        if not cuda.is_available():
            raise InputError("device='cuda' is unavailable: no GPU or driver was found.")
        self.xp = np if IS_SIMULATED else cupy
        self._constants: dict[int, tuple[tuple[int, ...], Any]] = {}  # parameters, and their memory
        self._error_channels: dict[Kernel, _ErrorChannel] = {}
        self._unused_status = self.xp.zeros(1, np.int64)
        weakref.finalize(self, _raise_deferred_error, self._error_channels, wait=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return CudaDevice, ()

    def get_scratch_dtype(self, scenario: Scenario) -> np.dtype[Any]:
        return make_scratch_dtype(1, len(scenario.entities), scenario.max_wall_count)

    def to_host(self, array: Any) -> Array:
        return array if isinstance(array, np.ndarray) else array.get()

    def invalidate_constant(self, constant: Array) -> None:
        self._constants.pop(id(constant), None)

    def defer_errors(
        self, kernel: Kernel, min_status: int, make_error: Callable[[int], Exception]
    ) -> None:
        memory = bytearray(8) if IS_SIMULATED else cupy.cuda.alloc_pinned_memory(8)
        status = np.frombuffer(memory, np.int64, 1)
        status.fill(0)
        self._constants[id(status)] = _encode_array(status, status.ctypes.data), status
        self._error_channels[kernel] = _ErrorChannel(min_status, status, make_error)

    def raise_deferred_error(self, wait: bool = False) -> None:
        _raise_deferred_error(self._error_channels, wait)

    def run(
        self, kernel: Kernel, world_count: int, scratch_dtype: np.dtype[Any] | None,
        *arguments: Any, cost: float = 1,
    ) -> int:  # fmt: skip
        if scratch_dtype is not None and scratch_dtype.itemsize > _MAX_SCRATCH_BYTES:
            raise InputError(
                f"device='cuda' allows {_MAX_SCRATCH_BYTES} bytes of scratch space per world, but"
                f" the room's walls or the network's units need {scratch_dtype.itemsize}."
            )
        if not world_count:
            return 0
        channel = self._error_channels.get(kernel)
        min_status, status = channel[:2] if channel else (_NO_ERROR_STATUS, self._unused_status)
        arguments = world_count, min_status, status, arguments
        block_size = min(max(world_count // _MIN_BLOCK_COUNT, 1), _MAX_THREADS_PER_BLOCK)
        block_count = -(-world_count // block_size)
        if IS_SIMULATED:
            _make_dispatcher(kernel, scratch_dtype)[block_count, block_size](*arguments)
            return 0
        parameters: list[Any] = []
        key: list[Any] = [kernel, scratch_dtype]
        self._flatten_arguments(arguments, parameters, key)
        if (launcher := _LAUNCHERS.get(tuple(key))) is None:
            dispatcher = _make_dispatcher(kernel, scratch_dtype)
            launcher = _LAUNCHERS[tuple(key)] = _Launcher(dispatcher, arguments, parameters)
        launcher.launch(block_count, block_size, parameters)
        return 0

    def _flatten_arguments(self, arguments: Any, parameters: list[Any], types: list[Any]) -> None:
        """Append the kernel parameters of `arguments`, and the values that identify their types."""
        for value in arguments:
            if type(value) is cupy.ndarray:
                if not value._c_contiguous:  # `flags` would take longer than the rest of this loop
                    raise ValueError(f"A kernel's array is not contiguous: {value.strides=}.")
                parameters += _encode_array(value, value.data.ptr)
                types += value.dtype, value.ndim
            elif isinstance(value, np.ndarray):
                parameters += (self._constants.get(id(value)) or self._copy_constant(value))[0]
                types += value.dtype, value.ndim
            elif isinstance(value, tuple):
                self._flatten_arguments(value, parameters, types)
            else:
                parameters.append(value)
                types.append(type(value))

    def _copy_constant(self, constant: Array) -> tuple[tuple[int, ...], Any]:
        contiguous = np.ascontiguousarray(constant)
        memory = cupy.asarray(contiguous.reshape(-1).view(np.uint8))  # CuPy has no struct dtypes
        entry = self._constants[id(constant)] = _encode_array(contiguous, memory.data.ptr), memory
        weakref.finalize(constant, self._constants.pop, id(constant), None)
        return entry


def _raise_deferred_error(channels: dict[Kernel, _ErrorChannel], wait: bool) -> None:
    if wait:
        _synchronize_device()
    for channel in channels.values():
        if channel.status[0]:
            _synchronize_device()  # so that no running kernel writes the status after it is cleared
            status, channel.status[0] = int(channel.status[0]), 0
            raise channel.make_error(status)


def _synchronize_device() -> None:
    if not IS_SIMULATED and not cupy.cuda.get_current_stream().is_capturing():
        cupy.cuda.Device().synchronize()


def _encode_array(array: Any, pointer: int) -> tuple[int, ...]:
    """Return an array's parameters in Numba's calling convention, with no meminfo or parent."""
    return (0, 0, array.size, array.itemsize, pointer, *array.shape, *array.strides)


def _make_type_example(value: Any) -> Any:
    """Return a host value of the Numba type that the kernel argument `value` has."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_make_type_example, value))
    return value if np.isscalar(value) else np.empty((0,) * value.ndim, value.dtype)


class _Launcher:
    """Launches one specialisation through the driver. Numba would wrap each array at each call."""

    def __init__(self, dispatcher: Any, arguments: tuple[Any, ...], parameters: list[Any]) -> None:
        signature = tuple(map(dispatcher.typeof_pyval, _make_type_example(arguments)))
        self._function = int(dispatcher.compile(signature).library.get_cufunc().handle)
        self._format = struct.Struct(
            "".join("d" if isinstance(p, float) else "q" for p in parameters)
        )
        self._values = np.empty(len(parameters), np.int64)
        self._pointers = self._values.ctypes.data + self._values.itemsize * np.arange(
            len(parameters)
        )
        self._pointers_address = self._pointers.ctypes.data
        self._lock = threading.Lock()

    def launch(self, block_count: int, block_size: int, parameters: list[Any]) -> None:
        stream = cupy.cuda.get_current_stream().ptr
        with self._lock:  # the driver reads `_values` without the GIL
            self._format.pack_into(self._values.data, 0, *parameters)
            cupy.cuda.driver.launchKernel(
                self._function, block_count, 1, 1, block_size, 1, 1, 0, stream,
                self._pointers_address, 0,
            )  # fmt: skip


_LAUNCHERS: dict[tuple[Any, ...], _Launcher] = {}


def _launch(
    world_count: int, min_status: int, error_status: Array, arguments: tuple[Any, ...]
) -> None:
    world = cuda.grid(1)
    if world < world_count:
        if _scratch_length:
            scratch = cuda.local.array(_scratch_length, _scratch_dtype)
            status = _kernel(world, world + 1, scratch, *arguments)
        else:
            status = _kernel(world, world + 1, *arguments)
        if status >= min_status:
            error_status[0] = status


@cache
def _make_dispatcher(kernel: Kernel, dtype: np.dtype[Any] | None) -> Any:
    names = {"_kernel": _compile_device_function(kernel), "_scratch_dtype": dtype}
    launch = _copy_function(_launch, names | {"_scratch_length": int(dtype is not None)})
    # The cache file is named after this. The kernel's own name already holds its cache key.
    dtype_digest = hashlib.sha256(str(dtype).encode()).hexdigest()[:12]
    launch.__qualname__ = f"{get_python_function(kernel).__qualname__}_{dtype_digest}"
    compiled = cuda.jit(launch)
    # RuntimeError: no cache directory is writable. AttributeError: the simulator has no cache.
    with suppress(RuntimeError, AttributeError):
        compiled.enable_caching()
    return compiled


@cache
def _compile_device_function(cpu_function: Any) -> Any:
    """Compile the source of a CPU function, and of all its callees, for the GPU."""
    source = get_python_function(cpu_function)
    callees = {
        name: _compile_device_function(value)
        for name, value in source.__globals__.items()
        if name in source.__code__.co_names and id(value) in PYTHON_FUNCTIONS
    }
    return cuda.jit(device=True)(_copy_function(source, callees))


def _copy_function(function: Any, new_globals: dict[str, Any]) -> Any:
    return FunctionType(function.__code__, function.__globals__ | new_globals)
