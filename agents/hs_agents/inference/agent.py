"""The base class of trained agents, and the agent that observes the state."""

from __future__ import annotations

import hashlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hs_agents.inference.mlp import Layer, MlpInference
from hs_envs.backends.cpu import Device
from hs_envs.common.errors import InputError
from hs_envs.common.serialization import Arrays, save_model
from hs_envs.common.typing import Array, IndexArray, PathLike, SeedArray
from hs_envs.common.validation import make_value_error
from hs_envs.kernel.layout import ACTION_COUNT
from hs_envs.policies.builtin import SeededPolicy
from hs_envs.scenarios.builtin import SCENARIOS
from hs_envs.scenarios.scenario import Scenario

FORMAT_VERSION = 1
_GREEDY_LOGIT_SCALE = 1024


def make_card(scenario: Scenario, role: str) -> dict[str, Any]:
    """Return the entries of a model card that identify what the agent was trained for."""
    goal = scenario.get_entity(scenario.find_agents(role)[0]).goal_name
    return {"role": role, "goal": goal, "scenario": scenario.name}


class TrainedAgent(ABC):
    """A policy with trained weights, which can be saved.

    Attributes:
        weights: The network's parameters, by their keys in its state dict.
        card: The model card: its `role`, `goal` and `scenario`, and the training config.
        name: The name stored in recordings. The default is the role and a weights digest. A zoo
            agent has its versioned name.
        observation: `"state"` or `"pixels"`.
    """

    observation: str

    def __init__(self, weights: Arrays, card: Mapping[str, Any], name: str | None = None) -> None:
        super().__init__()
        self.weights, self.card = weights, dict(card)
        digest = hashlib.sha256(b"".join(weights[key].tobytes() for key in sorted(weights)))
        self.name = name or f"{self.card['role']}-{digest.hexdigest()[:8]}"

    @abstractmethod
    def __call__(self, observations: ArrayLike) -> IndexArray:
        """Sample actions.

        Args:
            observations: A batch with a leading axis of worlds, or a single observation.

        Returns:
            An action for each world, or a single action.
        """

    def validate_agent(self, scenario: Scenario, agent: str) -> None:
        """Raise `InputError` if it was trained for another goal or another built-in scenario.

        A user-defined scenario is accepted.

        Args:
            scenario: The scenario in which it is to act.
            agent: The name of the entity that it is to control.
        """
        goal = scenario.get_entity(agent).goal_name
        if (trained_goal := self.card.get("goal", goal)) != goal:
            raise InputError(
                f"{self.name} was trained to {trained_goal}, but {agent}'s goal is {goal}."
            )
        trained_in = self.card.get("scenario", scenario.name)
        if trained_in != scenario.name and scenario.name in SCENARIOS:
            raise InputError(
                f"{self.name} was trained in the scenario {trained_in}, not {scenario.name}."
            )
        if trained_in in SCENARIOS and SCENARIOS[trained_in].room_bank != scenario.room_bank:
            message = "%s observes no walls or doors, and acts as if in the room of %s."
            logging.getLogger(__name__).info(message, self.name, trained_in)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the weights and the card to a safetensors file, which `hs_agents.load` reads.

        Args:
            path: The file to write.
            overwrite: Whether to replace an existing file.
        """
        metadata = {"observation": self.observation, "card": self.card}
        save_model(path, "agent", FORMAT_VERSION, metadata, self.weights, overwrite)


class Agent(TrainedAgent, SeededPolicy):
    """A stochastic, memoryless policy: a multilayer perceptron with ReLUs on state observations.

    The keys of its weights are `0.weight`, `0.bias`, `1.weight`, and so on. The last layer outputs
    nine action logits and a state value.
    """

    observation = "state"
    __call__ = SeededPolicy.__call__

    def __init__(self, weights: Arrays, card: Mapping[str, Any], name: str | None = None) -> None:
        super().__init__({key: np.array(w, np.float32) for key, w in weights.items()}, card, name)
        self.layers: list[Layer] = [
            (self.weights[f"{index}.weight"], self.weights[f"{index}.bias"])
            for index in range(len(weights) // 2)
        ]
        self.observation_size = width = self.layers[0][0].shape[-1]
        for index, (weight, bias) in enumerate(self.layers):
            if weight.shape != (*bias.shape, width) or bias.ndim != 1 or not weight.size:
                expected, shapes = f"(n, {width}) and (n,)", (weight.shape, bias.shape)
                raise make_value_error(f"The shapes of layer {index} of weights", expected, shapes)
            width = len(bias)
        if width != ACTION_COUNT + 1:
            raise make_value_error("The last layer's width", f"{ACTION_COUNT + 1}", width)
        self._inference = MlpInference(self.layers)

    def act(
        self, observations: Array, seeds: SeedArray, ticks: Array, out: Array, device: Device
    ) -> None:
        self._inference.sample_actions(observations, seeds, ticks, out, device)

    def make_greedy(self) -> Agent:
        """Derive a nearly deterministic agent by scaling the logits.

        Returns:
            An agent that almost always takes this one's most probable action.
        """
        last_layer = (f"{len(self.layers) - 1}.{kind}" for kind in ("weight", "bias"))
        scaled = {key: self.weights[key] * _GREEDY_LOGIT_SCALE for key in last_layer}
        return Agent(self.weights | scaled, self.card, f"{self.name}-greedy")
