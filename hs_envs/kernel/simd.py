"""SIMD vectors of float32, which stay in registers where a loop would go through memory.

Each operation has two definitions: LLVM instructions for a CPU, and Python on a tuple of four for a
GPU. Arrays must be flat, contiguous, and padded to a multiple of `MAX_VECTOR_WIDTH`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

from hs_envs.common.jit import register_python_function

MAX_VECTOR_WIDTH = 64
_ZERO = np.float32(0)
_VECTOR = ir.VectorType(ir.FloatType(), MAX_VECTOR_WIDTH)
_ZEROS = ir.Constant(_VECTOR, None)
_INT64 = ir.IntType(64)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("SimdVector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)  # type: ignore[no-untyped-call]


def _cpu_intrinsic(return_type: Any, emit: Callable[..., Any]) -> Callable[[Any], Any]:
    """Give a function a CPU definition: `emit(builder, *arguments)`, with arrays as pointers."""

    def generate_code(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        values = []
        for index, value_type in enumerate(signature.args[0]):
            value = builder.extract_value(packed[0], index)
            if isinstance(value_type, types.Array):
                value = context.make_array(value_type)(context, builder, value).data
            values.append(value)
        return emit(builder, *values)

    def decorate(gpu_function: Any) -> Any:
        def infer_types(_: Any, *argument_types: Any) -> Any:
            return return_type(types.StarArgTuple.from_types(argument_types)), generate_code

        return register_python_function(gpu_function, intrinsic(infer_types))

    return decorate


def _emit_pointer(builder: Any, array: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(array, [index]), _VECTOR.as_pointer())


def _emit_store(builder: Any, vector: Any, array: Any, index: Any) -> Any:
    builder.store(vector, _emit_pointer(builder, array, index), align=4)
    return index


def _emit_fma(builder: Any, weights: Any, factor: Any, total: Any) -> Any:
    first = builder.insert_element(_ZEROS, factor, _INT64(0))
    mask = ir.VectorType(ir.IntType(32), MAX_VECTOR_WIDTH)(None)
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    fma = get_or_insert_function(builder.module, signature, f"llvm.fma.v{MAX_VECTOR_WIDTH}f32")
    return builder.call(fma, [weights, builder.shuffle_vector(first, first, mask), total])


@_cpu_intrinsic(types.int64, lambda builder: _INT64(MAX_VECTOR_WIDTH))
def get_vector_width() -> int:
    """Return the number of elements in a vector."""
    return 4


@_cpu_intrinsic(_VectorType(), lambda b, array, i: b.load(_emit_pointer(b, array, i), align=4))
def load_vector(array: Any, index: int) -> Any:
    """Return the vector that starts at `array[index]`."""
    return array[index], array[index + 1], array[index + 2], array[index + 3]


@_cpu_intrinsic(types.int64, _emit_store)
def store_vector(vector: Any, array: Any, index: int) -> int:
    """Write `vector` to `array` from `index` on, and return `index`."""
    array[index], array[index + 1], array[index + 2], array[index + 3] = vector
    return index


@_cpu_intrinsic(_VectorType(), _emit_fma)
def multiply_add(w: Any, x: Any, total: Any) -> Any:
    """Return w × x + total for a scalar x, with a single rounding."""
    return w[0] * x + total[0], w[1] * x + total[1], w[2] * x + total[2], w[3] * x + total[3]


@_cpu_intrinsic(_VectorType(), lambda b, v: b.select(b.fcmp_ordered(">", v, _ZEROS), v, _ZEROS))
def relu(v: Any) -> Any:
    """Return the vector with its negative elements set to zero."""
    return max(v[0], _ZERO), max(v[1], _ZERO), max(v[2], _ZERO), max(v[3], _ZERO)


@_cpu_intrinsic(types.int64, lambda b, v: b.bitcast(b.fcmp_unordered("!=", v, _ZEROS), _INT64))
def compute_nonzero_mask(v: Any) -> int:
    """Return a bit mask of the vector's non-zero elements."""
    return int((v[0] != 0) + 2 * (v[1] != 0) + 4 * (v[2] != 0) + 8 * (v[3] != 0))


@_cpu_intrinsic(types.int64, lambda b, bits: b.cttz(bits, ir.IntType(1)(1)))
def count_trailing_zeros(bits: int) -> int:
    """Return the index of the lowest set bit of a non-zero mask."""
    return 0 if bits & 1 else 1 if bits & 2 else 2 if bits & 4 else 3


def _emit_prefetch(builder: Any, struct: Any) -> Any:
    byte_pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [byte_pointer, int32, int32, int32])
    function = get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    for line in range(4):
        address = builder.gep(builder.bitcast(struct, byte_pointer), [_INT64(64 * line)])
        builder.call(function, [address, int32(0), int32(2), int32(1)])  # read data into L2
    return _INT64(0)


@_cpu_intrinsic(types.int64, _emit_prefetch)
def prefetch(struct: Any) -> int:
    """Start to load the 256 bytes from `struct` on into the cache. On a GPU, do nothing."""
    return 0
