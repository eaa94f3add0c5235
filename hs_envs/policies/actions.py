"""Validates actions, because kernels check no bounds."""

import operator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hs_envs.backends.cpu import SINGLE_THREAD, Device
from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array, FloatArray, IndexArray
from hs_envs.common.validation import make_value_error
from hs_envs.kernel.layout import ACTION_COUNT
from hs_envs.kernel.step import has_invalid_action


def validate_action(action: Any, action_count: int = ACTION_COUNT) -> int:
    """Return one discrete action as an integer."""
    try:
        if 0 <= (number := operator.index(action)) < action_count:
            return number
    except TypeError:
        pass
    raise make_value_error("action", f"an integer in [0, {action_count - 1}]", action)


def validate_actions(
    actions: ArrayLike, shape: tuple[int, ...], name: str, device: Device = SINGLE_THREAD,
    action_count: int = ACTION_COUNT,
) -> IndexArray:  # fmt: skip
    """Return discrete actions as a contiguous int64 array of the given shape."""
    try:
        array = device.xp.asarray(actions)
    except ValueError:  # ragged
        raise make_value_error(name, f"of shape {shape}", actions) from None
    if array.shape != shape:
        raise make_value_error(name, f"of shape {shape}", array.shape)
    if array.dtype.kind not in "iu" and array.size:
        raise make_value_error(name, "integers", array.dtype)
    integers: IndexArray = device.xp.ascontiguousarray(array, np.int64)
    values = integers.ravel()
    if device.is_asynchronous and isinstance(actions, np.ndarray | list | tuple):
        values, device = device.to_host(values), SINGLE_THREAD  # host input is checked immediately
    if device.run(has_invalid_action, len(values), None, values, action_count, cost=0):
        invalid = array[(array < 0) | (array >= action_count)][0]
        raise make_value_error(name, f"in [0, {action_count - 1}]", int(invalid))
    return integers


def make_deferred_action_error(status: int) -> InputError:
    """Return the error for a `status` of 1 from `has_invalid_action` on a GPU."""
    return InputError(
        "actions must be in the action space, but an array in GPU memory, from the caller or a"
        " policy, held another value in this or an earlier step."
    )


def validate_pushes(
    pushes: ArrayLike, shape: tuple[int, ...], name: str, device: Device = SINGLE_THREAD
) -> FloatArray:
    """Return continuous actions of shape (*shape, 2), with their lengths clipped to 1."""
    try:
        array: FloatArray = device.xp.asarray(pushes, np.float64)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.shape != (*shape, 2) or not np.isfinite(array).all():
        raise make_value_error(name, f"finite numbers of shape {(*shape, 2)}", pushes)
    lengths = np.abs(device.xp.ascontiguousarray(array).view(np.complex128))
    return array / np.maximum(lengths, 1)  # type: ignore[no-any-return]


def validate_policy_output(
    output: Any,
    world_count: int,
    policy_name: str,
    device: Device,
    action_count: int = ACTION_COUNT,
) -> Array:
    """Return a policy's output as actions of shape (worlds,), or pushes of shape (worlds, 2)."""
    is_continuous = False
    with suppress(ValueError):  # ragged
        output = device.xp.asarray(output)
        is_continuous = output.shape == (world_count, 2)
    name = f"The actions of the policy {policy_name}"
    if is_continuous:
        return validate_pushes(output, (world_count,), name, device)
    return validate_actions(output, (world_count,), name, device, action_count)
