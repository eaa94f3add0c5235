"""Velocity changes that involve one disc: agents' pushes and drag."""

import math

from hs_envs.common.jit import device_function, force_inline
from hs_envs.common.typing import Array, Struct
from hs_envs.kernel.layout import CONTINUOUS_ACTION, STOP_ACTION
from hs_envs.kernel.variants import IS_EXTENDED


@force_inline
def get_action_direction(action: int) -> tuple[float, float]:
    """Return the unit vector at action × 45°. Comparisons vectorise, unlike a lookup table."""
    size = math.sqrt(0.5) if action & 1 else 1.0
    x = size if (action + 1) & 7 < 3 else -size if (action + 5) & 7 < 3 else 0.0
    y = size if (action + 7) & 7 < 3 else -size if (action + 3) & 7 < 3 else 0.0
    return x, y


@device_function
def apply_push(
    strength: float, max_speed: float, disc: Struct,
    actions: Array, push_x: Array, push_y: Array, action_delays: Array,
) -> None:  # fmt: skip
    """Apply each lane's discrete or continuous action where its action delay is 0."""
    for lane in range(len(actions)):
        action, old_vx, old_vy = actions[lane], disc.vx[lane], disc.vy[lane]
        x, y = get_action_direction(action)
        if action == CONTINUOUS_ACTION:
            x, y = push_x[lane], push_y[lane]
        vx, vy = old_vx + strength * x, old_vy + strength * y
        scale = 0.0 if action == STOP_ACTION else min(max_speed / math.sqrt(vx * vx + vy * vy), 1.0)
        is_acting = action_delays[lane] == 0
        if IS_EXTENDED:
            is_acting &= action <= CONTINUOUS_ACTION
        disc.vx[lane] = vx * scale if is_acting else old_vx
        disc.vy[lane] = vy * scale if is_acting else old_vy


@device_function
def apply_drag(damping_factor: float, disc: Struct, count: int) -> None:
    """Multiply the velocities of the first `count` lanes by `damping_factor`."""
    for lane in range(count):
        disc.vx[lane] *= damping_factor
        disc.vy[lane] *= damping_factor
