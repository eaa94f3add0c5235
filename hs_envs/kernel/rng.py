"""Counter-based random numbers, so that no world's results depend on another's.

A seed gives each world a stream key, a stream key gives each episode a key, and an episode key
gives one seed to the initial state and one to each agent.
"""

from typing import Any

import numpy as np

from hs_envs.common.jit import force_inline, jitable, kernel
from hs_envs.common.typing import Array
from hs_envs.kernel.layout import ACTION_COUNT


@jitable
def splitmix64(key: Any, counter: Any) -> Any:
    """Return output number `counter` of SplitMix64 seeded with `key`. Both may be arrays."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jitable
def derive_agent_seed(episode_key: Any, entity_index: Any) -> Any:
    """Return an entity's seed for one episode."""
    return splitmix64(episode_key, entity_index + 1)  # counter 0 seeds the initial state


@force_inline
def sample_uniform(key: Any, counter: Any) -> Any:
    """Return a float in [0, 1)."""
    return np.int64(splitmix64(key, counter) >> np.uint64(11)) * 2.0**-53


@force_inline
def sample_action(seed: Any, tick: Any) -> int:
    """Return `int(sample_uniform(seed, tick) * ACTION_COUNT)` in integers, which vectorise."""
    return int(np.int64(splitmix64(seed, tick) >> np.uint64(11)) * ACTION_COUNT >> 53)


@kernel
def fill_agent_seeds(start: int, stop: int, episode_keys: Array, entity: int, seeds: Array) -> int:
    """Write one entity's seed in each world to `seeds`."""
    keys, output = episode_keys[start:stop], seeds[start:stop]
    for world in range(stop - start):
        output[world] = derive_agent_seed(keys[world], entity)
    return 0


@kernel
def fill_random_actions(start: int, stop: int, seeds: Array, ticks: Array, actions: Array) -> int:
    """Write a uniformly random action for each world to `actions`."""
    for world in range(start, stop):
        actions[world] = sample_action(seeds[world], ticks[world])
    return 0


@kernel
def fill_uniform(start: int, stop: int, seeds: Array, counters: Array, output: Array) -> int:
    """Write a float in [0, 1) for each world to `output`."""
    for world in range(start, stop):
        output[world] = sample_uniform(seeds[world], counters[world])
    return 0
