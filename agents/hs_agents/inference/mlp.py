"""Samples actions from a small multilayer perceptron with ReLUs, without torch.

A BLAS product rounds differently at different batch sizes. Here each world's sums have a fixed
order, so an episode is the same at any batch size. Most activations of a trained network are zero,
and those are skipped.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from hs_envs.backends.cpu import Device
from hs_envs.common.jit import device_function, force_inline, inline_always, kernel
from hs_envs.common.typing import Array, Float32Array, Struct
from hs_envs.kernel.layout import ACTION_COUNT, make_struct_dtype
from hs_envs.kernel.rng import sample_uniform
from hs_envs.kernel.simd import (
    MAX_VECTOR_WIDTH,
    compute_nonzero_mask,
    count_trailing_zeros,
    get_vector_width,
    load_vector,
    multiply_add,
    relu,
    store_vector,
)

type Layer = tuple[Float32Array, Float32Array]
"""A weight of shape (outputs, inputs) and a bias of shape (outputs,)."""

_NO_BUFFER = np.empty(0, np.float32)
_BLOCK_SIZE = 32  # worlds that pass through a layer together, while its weights are cached
_CACHE_LINE_SIZE = 64  # bytes
_WEIGHTS_PER_TICK = 4000  # multiplying by this many weights takes as long as a simulation tick
# The columns of `layout`, which has a row per layer: the offset and row stride of its weights, and
# the offset and count of its inputs and of its outputs within one world's activations.
_WEIGHT_OFFSET, _STRIDE, _INPUT_OFFSET, _INPUT_COUNT, _OUTPUT_OFFSET, _OUTPUT_COUNT = range(6)


@cache
def _make_scratch_dtype(lane_count: int, unit_count: int) -> np.dtype[Any]:
    return make_struct_dtype(
        units=(np.float32, (lane_count * unit_count,)),
        logits=(np.float32, (ACTION_COUNT, lane_count)),
        max_logits=(np.float32, (lane_count,)),
        totals=(np.float32, (lane_count,)),
    )


class MlpInference:
    """The compiled forward pass. The last layer's first nine outputs are the action logits."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._widths = widths = np.array([layers[0][0].shape[1], *(len(b) for _, b in layers)])
        padded = -(-widths // MAX_VECTOR_WIDTH) * MAX_VECTOR_WIDTH
        self._offsets = offsets = padded.cumsum() - padded
        sizes = (1 + widths[:-1]) * padded[1:]  # the bias, followed by a row for each input
        self._unit_count, self._weight_count = int(padded.sum()), int(sizes.sum())
        self._layout = np.column_stack(
            [sizes.cumsum() - sizes, padded[1:], offsets[:-1], widths[:-1], offsets[1:], widths[1:]]
        )
        self.set_weights(layers)

    def set_weights(self, layers: Sequence[Layer]) -> None:
        """Pack `layers` into a new array that is aligned to a cache line."""
        buffer = np.zeros(self._weight_count + _CACHE_LINE_SIZE, np.float32)
        self._weights = buffer[-buffer.ctypes.data % _CACHE_LINE_SIZE // 4 :][: self._weight_count]
        for (offset, stride, *_), (weight, bias) in zip(self._layout.tolist(), layers, strict=True):
            rows = self._weights[offset:][: (1 + weight.shape[1]) * stride].reshape(-1, stride)
            rows[0, : len(bias)], rows[1:, : len(bias)] = bias, weight.T

    def sample_actions(
        self,
        observations: Array,
        seeds: Array,
        ticks: Array,
        actions: Array,
        device: Device,
        buffer: Array = _NO_BUFFER,
        first_row: int = 0,
    ) -> None:
        """Write a sample from the softmax of each world's logits to `actions`.

        Args:
            observations: Shape (worlds, features).
            seeds: Shape (worlds,). The key of each world's random stream.
            ticks: Shape (worlds,). The counter within that stream.
            actions: Shape (worlds,).
            device: The device that holds the arrays.
            buffer: An optional array from `allocate_activations`, which receives all activations.
            first_row: The sample in `buffer` that belongs to the first world.
        """
        scratch_dtype = _make_scratch_dtype(min(device.lane_count, _BLOCK_SIZE), self._unit_count)
        arguments = (self._weights, self._layout, observations, seeds, ticks, actions, buffer)
        cost = self._weight_count / _WEIGHTS_PER_TICK
        device.run(_sample_actions, len(actions), scratch_dtype, *arguments, first_row, cost=cost)

    def allocate_activations(self, sample_count: int, device: Device) -> tuple[Array, list[Array]]:
        """Return a flat buffer, and its views (samples, width) of the input and of each layer."""
        buffer = device.xp.zeros((sample_count, self._unit_count), np.float32)
        ranges = zip(self._offsets, self._offsets + self._widths, strict=True)
        return buffer.ravel(), [buffer[:, start:stop] for start, stop in ranges]


@inline_always
def _run_layers(weights: Array, layout: Array, units: Array, unit_count: int, count: int) -> None:
    """Fill `units`, which has `unit_count` activations per world, beginning with its inputs."""
    for index in range(len(layout)):
        layer = layout[index]
        stride, inputs, input_count = layer[_STRIDE], layer[_INPUT_OFFSET], layer[_INPUT_COUNT]
        for column in range(0, layer[_OUTPUT_COUNT], get_vector_width()):
            biases, outputs = layer[_WEIGHT_OFFSET] + column, layer[_OUTPUT_OFFSET] + column
            for world in range(count):
                total, base = load_vector(weights, biases), world * unit_count
                for block in range(0, input_count, get_vector_width()):
                    nonzero_mask = compute_nonzero_mask(load_vector(units, base + inputs + block))
                    while nonzero_mask:
                        unit = block + count_trailing_zeros(nonzero_mask)
                        row = load_vector(weights, biases + (1 + unit) * stride)
                        total = multiply_add(row, units[np.uint64(base + inputs + unit)], total)
                        nonzero_mask &= nonzero_mask - 1
                is_hidden = index < len(layout) - 1
                store_vector(relu(total) if is_hidden else total, units, base + outputs)


@force_inline
def _approximate_exp(x: float) -> float:
    """Return exp(x) to seven decimals for x ≤ 0. Unlike libm's, it vectorises and is portable."""
    y = max(x, -60.0) / 256
    power = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24))))
    for _ in range(8):
        power *= power
    return power


@device_function
def _sample_softmax(scratch: Struct, seeds: Array, ticks: Array, actions: Array) -> None:
    """Sample by inverting the softmax's cumulative distribution, which overwrites the logits."""
    count = len(actions)
    logits, max_logits, totals = scratch.logits, scratch.max_logits, scratch.totals
    max_logits[:count].fill(-np.inf)
    totals[:count].fill(0)
    for action in range(ACTION_COUNT):
        for lane in range(count):
            max_logits[lane] = max(max_logits[lane], logits[action, lane])
    for action in range(ACTION_COUNT):
        for lane in range(count):
            weight = _approximate_exp(logits[action, lane] - max_logits[lane])
            logits[action, lane] = totals[lane] = totals[lane] + weight
    for lane in range(count):
        totals[lane] *= sample_uniform(seeds[lane], ticks[lane])
        actions[lane] = 0
    for action in range(ACTION_COUNT - 1):
        for lane in range(count):
            actions[lane] += logits[action, lane] < totals[lane]


@kernel
def _sample_actions(
    start: int,
    stop: int,
    scratch_array: Array,
    weights: Array,
    layout: Array,
    observations: Array,
    seeds: Array,
    ticks: Array,
    actions: Array,
    buffer: Array,
    first_row: int,
) -> int:
    scratch, logit_offset = scratch_array[0], layout[-1, _OUTPUT_OFFSET]
    feature_count, unit_count = observations.shape[1], logit_offset + layout[-1, _STRIDE]
    padded_count = feature_count + -feature_count % get_vector_width()
    for first in range(start, stop, _BLOCK_SIZE):
        end = min(first + _BLOCK_SIZE, stop)
        units = buffer[(first_row + first) * unit_count :] if len(buffer) else scratch.units[:]
        for lane in range(end - first):
            inputs, observation = units[lane * unit_count :], observations[first + lane]
            inputs[padded_count - get_vector_width() : padded_count].fill(0)
            for feature in range(feature_count):
                inputs[feature] = observation[feature]
        _run_layers(weights, layout, units, unit_count, end - first)
        for lane in range(end - first):
            outputs = units[lane * unit_count + logit_offset :]
            for action in range(ACTION_COUNT):
                scratch.logits[action, lane] = outputs[action]
        _sample_softmax(scratch, seeds[first:end], ticks[first:end], actions[first:end])
    return 0
