"""A best response by Stable-Baselines3's PPO, which is independent of this package's A2C."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO

from hs_agents.inference.agent import Agent, make_card
from hs_agents.networks.base import copy_to_arrays
from hs_agents.sb3 import VecEnv
from hs_envs.scenarios.scenario import Scenario


def train_ppo_response(
    scenario: Scenario, role: str, opponents: Mapping[str, Any], steps: int, seed: int
) -> Agent:
    """Train PPO as `role` against `opponents`, and return its policy network as an `Agent`."""
    agent = scenario.find_agents(role)[0]
    envs = VecEnv("HeiderSimmel/Leave-v0", 512, scenario=scenario, agent=agent, opponent=opponents)
    model = PPO(
        "MlpPolicy",
        envs,
        learning_rate=lambda progress_remaining: 5e-3 * max(progress_remaining, 0.02),
        n_steps=32,
        batch_size=2048,
        n_epochs=3,
        ent_coef=0.03,
        policy_kwargs={"activation_fn": torch.nn.ReLU},
        seed=seed,
        device="cpu",
    ).learn(steps)
    layers = [*model.policy.mlp_extractor.policy_net[::2], model.policy.action_net]
    weights = copy_to_arrays(torch.nn.Sequential(*layers).state_dict())
    for key in "2.weight", "2.bias":  # an `Agent` also has a value output, which acting ignores
        weights[key] = np.concat([weights[key], np.zeros_like(weights[key][:1])])
    return Agent(weights, make_card(scenario, role) | {"steps": steps})
