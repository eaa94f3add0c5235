"""The result of `Clips.to_transitions`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hs_envs.common.typing import Array, BoolArray, Float32Array, IndexArray


class Transitions(NamedTuple):
    """Data for offline RL: a row for each tick of each agent, ordered by clip, agent and tick.

    Attributes:
        observations: Shape (transitions, ...). What the environment returns before the action.
        actions: Shape (transitions,), or (transitions, 2) if they are continuous. On a tick on
            which `act_every` lets no action take effect, the previous one is repeated.
        rewards: Shape (transitions,), as are the fields below.
        next_observations: Shaped as `observations`. What the environment returns after the action.
        terminated: Whether a goal ended the episode on this tick.
        truncated: Whether this is the clip's last tick, and no goal ended the episode.
        clip_indices: The index of the clip.
        agents: The name of the agent.
    """

    observations: Array
    actions: Array
    rewards: Float32Array
    next_observations: Array
    terminated: BoolArray
    truncated: BoolArray
    clip_indices: IndexArray
    agents: NDArray[np.object_]
