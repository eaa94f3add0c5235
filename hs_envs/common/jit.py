"""Decorators that compile functions with Numba, and the key of the compilation cache."""

import gc
import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from numbers import Number
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable

# Without reference counting (`_nrt`), passing arrays between functions is free, and nothing can
# be allocated. Without fastmath, vector and scalar code round alike, so batch size changes nothing.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INTERNAL_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}

PYTHON_FUNCTIONS: dict[int, Any] = {}
"""Maps the id of each compiled function to its Python source, which the CUDA backend compiles."""
_DECORATORS: dict[int, Any] = {}  # by the same ids, for `specialize`


@contextmanager
def pause_garbage_collector() -> Iterator[None]:
    """Disable the garbage collector, which otherwise takes a tenth of Numba's compile time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def register_python_function[F: Callable[..., Any]](
    function: F, compiled: Any, decorator: Any = None
) -> F:
    """Record that `decorator` turned `function` into `compiled`, and return `compiled`."""
    PYTHON_FUNCTIONS[id(compiled)], _DECORATORS[id(compiled)] = function, decorator
    return cast(F, compiled)


def get_python_function[F: Callable[..., Any]](compiled: F) -> F:
    """Return the Python source function of a compiled function."""
    return cast(F, PYTHON_FUNCTIONS[id(compiled)])


def compute_cache_key(function: Callable[..., Any]) -> str:
    """Hash everything that Numba may compile into `function`.

    Numba's own cache only notices edits to the function's file. This key covers the source and the
    numeric constants of its module and, transitively, of every module that supplies a compiled
    function or a named tuple to it.
    """
    digest, modules = hashlib.sha256(), [sys.modules[__name__], sys.modules[function.__module__]]
    for module in modules:  # grows during the loop
        digest.update(_read_source(module))
        for name, value in vars(module).items():
            dependency = None
            if _is_numeric(value):
                digest.update(name.encode() + np.asarray(value).tobytes())
            elif id(value) in PYTHON_FUNCTIONS:
                dependency = sys.modules[PYTHON_FUNCTIONS[id(value)].__module__]
            elif isinstance(value, type) and issubclass(value, tuple):
                dependency = sys.modules[value.__module__]
            elif isinstance(value, ModuleType) and value.__name__.startswith("hs_"):
                dependency = value
            if dependency and dependency not in modules:
                modules.append(dependency)
    return digest.hexdigest()[:12]


@cache
def _read_source(module: ModuleType) -> bytes:
    return Path(str(module.__file__)).read_bytes()


def _is_numeric(value: object) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(item, Number) for item in value)
    return isinstance(value, Number) or (isinstance(value, np.ndarray) and value.dtype != object)


def kernel[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile a function that Python calls, and cache the result on disk."""
    function.__qualname__ += f"_{compute_cache_key(function)}"  # Numba names cache files by this
    compiled: Any = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    # RuntimeError: no cache directory is writable. AttributeError: NUMBA_DISABLE_JIT is set.
    with suppress(RuntimeError, AttributeError):
        compiled.enable_caching()
    return register_python_function(function, compiled, partial(kernel, **options))


def reduction_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that may reorder sums and maxima to vectorise them. It must see no NaN."""
    return kernel(function, fastmath={"reassoc", "contract", "nnan", "nsz"})


def device_function[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only compiled code calls."""
    compiled = numba.njit(**_INTERNAL_OPTIONS)(function)
    return register_python_function(function, compiled, device_function)


def force_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that LLVM inlines, so that loops around its calls can be vectorised."""
    compiled = numba.njit(forceinline=True, **_INTERNAL_OPTIONS)(function)
    return register_python_function(function, compiled, force_inline)


def inline_always[F: Callable[..., Any]](function: F) -> F:
    """Inline a function with one caller in Numba's IR, which saves LLVM optimising it twice."""
    compiled = numba.njit(inline="always", **_OPTIONS)(function)
    return register_python_function(function, compiled, inline_always)


def jitable[F: Callable[..., Any]](function: F) -> F:
    """Act as `force_inline` in compiled code, and leave the function callable on NumPy arrays."""
    compiled = register_jitable(forceinline=True, _nrt=False)(function)
    return register_python_function(function, compiled)


@cache
def specialize(compiled: Any, flag: str) -> Any:
    """Return a copy of a compiled function, and of its callees, in which the global `flag` is true.

    A function that does not depend on `flag` is returned as it is.
    """
    source = get_python_function(compiled)
    changes: dict[str, Any] = {}
    for name in source.__code__.co_names:
        value = source.__globals__.get(name)
        if name == flag:
            changes[name] = True
        elif id(value) in PYTHON_FUNCTIONS and (callee := specialize(value, flag)) is not value:
            changes[name] = callee
    if not changes:
        return compiled
    function = FunctionType(source.__code__, source.__globals__ | changes)
    function.__qualname__ += f"_{flag}"  # Numba names symbols and cache files after this
    return _DECORATORS[id(compiled)](function)


def compile_entry_point[F: Callable[..., Any]](compiled: F, *arguments: Any) -> F:
    """Compile a kernel for the types of `arguments`, and return it without Numba's type dispatch.

    Dispatch on a struct of arrays takes longer than a small step. The result checks no types, so
    every call must pass the same ones as `arguments`.
    """
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return compiled
    with pause_garbage_collector():
        return cast(F, cast(Any, compiled).compile(tuple(map(numba.typeof, arguments))))
