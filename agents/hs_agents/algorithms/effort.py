"""The effort of an action, which training can subtract from the reward."""

import numpy as np

from hs_envs.common.jit import get_python_function
from hs_envs.common.typing import Array
from hs_envs.kernel.forces import get_action_direction
from hs_envs.kernel.layout import STOP_ACTION
from hs_envs.simulation.worlds import Worlds


class EffortMeter:
    """Computes (Δv / push)², where Δv is the change in velocity that an action itself causes.

    A push costs 1, or less where the speed limit absorbs part of it. A stop costs nothing at rest,
    and most at full speed. An action that does not take effect costs nothing.
    """

    def __init__(self, worlds: Worlds) -> None:
        scenario, xp = worlds.scenario, worlds.device.xp
        directions = map(get_python_function(get_action_direction), range(STOP_ACTION))
        limits = [scenario.get_entity(a).max_speed or scenario.max_speed for a in worlds.agents]
        self._worlds = worlds
        self._entities = xp.array([scenario.names.index(agent) for agent in worlds.agents])
        self._directions = xp.array([*directions, (0, 0)]).T
        self._max_speeds = xp.array(limits)[:, None] / scenario.push

    def measure(self, actions: Array) -> Array:
        """Return the efforts of the next step's `actions`. Both have shape (agents, worlds)."""
        worlds = self._worlds
        before = worlds.velocities.T[:, self._entities] / worlds.scenario.push
        after = (before + self._directions[:, actions]) * (actions != STOP_ACTION)
        after *= self._max_speeds / np.maximum(np.sqrt((after**2).sum(0)), self._max_speeds)
        efforts: Array = ((after - before) ** 2).sum(0) * worlds.acting
        return efforts
