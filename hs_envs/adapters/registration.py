"""Registers the environment ids. Any change to an environment's dynamics raises its version."""

import json
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import gymnasium as gym
import pettingzoo

from hs_envs.common.errors import InputError
from hs_envs.scenarios.builtin import SCENARIOS
from hs_envs.scenarios.loading import ScenarioSource
from hs_envs.scenarios.scenario import Scenario
from hs_envs.simulation.loading import load_scenario

GYMNASIUM_IDS = {
    "HeiderSimmel/Leave-v0": ("leave_block", "leaver"),
    "HeiderSimmel/Block-v0": ("leave_block", "blocker"),
    "HeiderSimmel/BlockObject-v0": ("block_object", "blocker"),
    "HeiderSimmel/Chase-v0": ("chase", "chaser"),
    "HeiderSimmel/Flee-v0": ("chase", "runner"),
    "HeiderSimmel/Follow-v0": ("follow", "follower"),
    "HeiderSimmel/Help-v0": ("help", "helper"),
    "HeiderSimmel/Reach-v0": ("reach", "reacher"),
}
PETTINGZOO_IDS = {
    "HeiderSimmel/LeaveBlock-v0": "leave_block",
    "HeiderSimmel/BlockObject-v0": "block_object",
    "HeiderSimmel/Chase-v0": "chase",
    "HeiderSimmel/Help-v0": "help",
    "HeiderSimmel/House-v0": "house",
}


def find_caller_agent(scenario: Scenario, agent: str | None = None) -> str:
    """Return the name of the first agent with this role or name, or of the first of all."""
    if not scenario.agents:
        raise InputError(f"{scenario.name} has no agents to control; use hs_envs.record for it.")
    return scenario.find_agents(agent or scenario.agents[0])[0]


def register(
    name: str, scenario: ScenarioSource, agent: str | None = None, **keywords: Any
) -> None:
    """Register a scenario under a Gymnasium id.

    Args:
        name: The id, such as `"Hall-v0"`.
        scenario: The scenario. It is loaded now, so later changes to its file have no effect.
        agent: The role or name of the agent that the caller controls. The default is the first.
        **keywords: Default keywords for `gym.make` and `gym.make_vec`.
    """
    loaded = load_scenario(scenario)
    caller_agent = find_caller_agent(loaded, agent)
    stored: Any = scenario if isinstance(scenario, str) and scenario in SCENARIOS else loaded
    if stored is loaded:
        with suppress(TypeError):  # a custom goal function has no JSON form
            stored = json.loads(json.dumps(asdict(loaded)))
    # The environment truncates episodes and validates input itself, so it needs no wrappers.
    gym.register(
        name,
        entry_point="hs_envs.adapters.gymnasium_env:HeiderSimmelEnv",
        vector_entry_point="hs_envs.adapters.gymnasium_env:HeiderSimmelVectorEnv",
        order_enforce=False,
        disable_env_checker=True,
        kwargs={"scenario": stored, "agent": agent or caller_agent, "opponent": "scripted"}
        | keywords,
    )


def register_builtin_ids() -> None:
    """Register all built-in ids with Gymnasium and PettingZoo."""
    for name, (scenario, agent) in GYMNASIUM_IDS.items():
        register(name, scenario, agent)
    for name, scenario in PETTINGZOO_IDS.items():
        for api, factory in ("parallel", "parallel_env"), ("aec", "env"):
            entry_point = f"hs_envs.adapters.pettingzoo_env:{factory}"
            pettingzoo.register(api, name, entry_point, kwargs={"scenario": scenario})
