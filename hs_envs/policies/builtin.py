"""The built-in policies `random` and `scripted`, and their base classes."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hs_envs.backends.cpu import SINGLE_THREAD, Device
from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array, IndexArray, SeedArray
from hs_envs.compiler.model import compile_model, needs_extended_kernel
from hs_envs.compiler.room_bank import compile_rooms
from hs_envs.kernel.rng import fill_random_actions, splitmix64
from hs_envs.kernel.scripted_policies import fill_scripted_actions
from hs_envs.kernel.variants import get_variant
from hs_envs.policies.protocols import Observations
from hs_envs.scenarios.scenario import Scenario


class EpisodeTracker:
    """A mixin that holds the seed and the tick of each world's episode."""

    def __init__(self) -> None:
        self._seeds: SeedArray = np.zeros(0, np.uint64)
        self._ticks: IndexArray = np.zeros(0, np.int64)

    def reset(self, seeds: ArrayLike, restarted: ArrayLike = True) -> None:
        """Start new episodes, for direct calls.

        Args:
            seeds: Shape (worlds,). A seed for each world.
            restarted: Shape (worlds,). Flags the worlds that start a new episode.
        """
        seeds = np.array(seeds, np.uint64).reshape(-1)
        if len(seeds) != len(self._seeds):
            self._seeds, self._ticks = seeds, np.zeros(len(seeds), np.int64)
        np.copyto(self._seeds, seeds, where=np.asarray(restarted, bool))
        np.copyto(self._ticks, 0, where=np.asarray(restarted, bool))


class SeededPolicy(EpisodeTracker, ABC):
    """A policy whose action depends only on the observation, the episode's seed and the tick.

    `Worlds` supplies the seed and the tick, so one instance can serve any number of environments.
    When it is called directly, it counts ticks itself.

    Attributes:
        name: The name stored in recordings.
        observation_size: The number of features that it requires, or None for any.
        continuous: Whether its actions are pushes of shape (worlds, 2).
    """

    name: str
    observation_size: int | None = None
    continuous = False

    @abstractmethod
    def act(
        self, observations: Observations, seeds: SeedArray, ticks: Array, out: Array, device: Device
    ) -> None:
        """Write the actions to `out`. All arrays must be contiguous; shapes are not checked.

        Args:
            observations: Shape (worlds, ...).
            seeds: Shape (worlds,). The agent's seed in each world's episode.
            ticks: Shape (worlds,). The length of each episode so far.
            out: An array from `allocate_actions`.
            device: The device that holds the arrays.
        """

    def __call__(self, observations: ArrayLike) -> IndexArray:
        """Choose actions.

        Args:
            observations: Shape (worlds, features), or (features,) for one world.

        Returns:
            An action for each world, or a single action.
        """
        batch = np.ascontiguousarray(observations, np.float32)
        if batch.ndim == 1:
            return self(batch[None])[0]  # type: ignore[no-any-return]
        self.validate_observation_shape(batch.shape[1:])
        if len(batch) != len(self._seeds):
            self.reset(splitmix64(0, np.arange(len(batch))) if len(batch) else [])
        actions = self.allocate_actions(len(batch), SINGLE_THREAD)
        self.act(batch, self._seeds, self._ticks, actions, SINGLE_THREAD)
        self._ticks += 1
        return actions

    def allocate_actions(self, world_count: int, device: Device) -> Array:
        """Allocate the output of `act`.

        Args:
            world_count: The batch size.
            device: The device on which to allocate.

        Returns:
            An uninitialised array of shape (worlds,), or (worlds, 2) if `continuous`.
        """
        shape, dtype = ((world_count, 2), float) if self.continuous else (world_count, np.int64)
        return device.xp.empty(shape, dtype)  # type: ignore[no-any-return]

    def validate_observation_shape(self, shape: tuple[int, ...]) -> None:
        """Raise `InputError` unless the policy accepts such observations.

        Args:
            shape: The shape of one world's observation.
        """
        if self.observation_size and shape != (self.observation_size,):
            raise InputError(
                f"The policy {self.name} takes observations of shape ({self.observation_size},),"
                f" got {shape}."
            )

    def __repr__(self) -> str:
        return f"<policy {self.name}>"


class RandomPolicy(SeededPolicy):
    """Samples uniformly from the nine actions."""

    name = "random"

    def act(
        self, observations: Observations, seeds: SeedArray, ticks: Array, out: Array, device: Device
    ) -> None:
        device.run(fill_random_actions, len(out), None, seeds, ticks, out, cost=0)


class ScriptedPolicy(SeededPolicy):
    """The hand-written controller for one agent's goal."""

    name = "scripted"

    def __init__(self, scenario: Scenario, agent: str) -> None:
        super().__init__()
        self.scenario, self.agent = scenario, scenario.find_agents(agent)[0]
        self.observation_size = scenario.observation_size
        self._entity_index = scenario.names.index(self.agent)
        if callable((entity := scenario.get_entity(self.agent)).goal):
            raise InputError(
                f"There is no script for {self.agent}'s goal {entity.goal_name}; give it a policy."
            )

    @cached_property
    def _compiled(self) -> tuple[Any, Array, Any]:
        """The kernel, the model and the bank. `Worlds` often runs the script in its own kernel."""
        if len(self.scenario.room_bank) > 1:
            raise InputError(
                "The policy scripted needs each world's room, which observations don't identify;"
                " with rooms=, pass its name to the environment, and don't call it directly."
            )
        bank: Any = 0
        if is_extended := needs_extended_kernel(self.scenario):
            (rooms := compile_rooms(self.scenario)).build_navigation()
            bank = rooms.array
        model = compile_model(self.scenario, with_navigation=True)
        return get_variant(fill_scripted_actions, is_extended), model, bank

    def act(
        self, observations: Observations, seeds: SeedArray, ticks: Array, out: Array, device: Device
    ) -> None:
        kernel, model, bank = self._compiled
        device.run(
            kernel, len(out), device.get_scratch_dtype(self.scenario),
            model, bank, self._entity_index, observations, seeds, ticks, out, cost=0.3,
        )  # fmt: skip

    def controls_agent(self, scenario: Scenario, agent: str) -> bool:
        """Return whether this policy was created for `agent` in `scenario`."""
        return (self.scenario, self.agent) == (scenario, agent)

    def __reduce__(self) -> tuple[Any, ...]:
        return ScriptedPolicy, (self.scenario, self.agent)
