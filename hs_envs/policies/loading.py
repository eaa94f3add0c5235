"""Loads a policy from a name, a file, a class or a model."""

import os
from pathlib import Path
from typing import Any

from hs_envs.common.errors import InputError
from hs_envs.common.plugins import get_entry_points, instantiate_class, resolve_plugin
from hs_envs.common.typing import PathLike
from hs_envs.common.validation import make_value_error
from hs_envs.policies.builtin import RandomPolicy, ScriptedPolicy
from hs_envs.policies.protocols import Policy
from hs_envs.policies.sb3_model import ModelPolicy, is_sb3_model
from hs_envs.scenarios.loading import ScenarioSource, resolve_scenario

type PolicySource = Policy | type | PathLike


def load_policy(
    source: PolicySource, scenario: ScenarioSource | None = None, agent: str | None = None
) -> Policy:
    """Load a policy.

    Args:
        source: `"random"`, `"scripted"`, a name from the zoo or another entry point, a saved
            agent's file, `module:name`, a callable, a class to instantiate, or a
            Stable-Baselines3 model.
        scenario: The scenario, which only `"scripted"` needs.
        agent: The role or name of the controlled agent, which only `"scripted"` needs.

    Returns:
        A callable from observations to actions.

    Raises:
        InputError: If `source` does not resolve to a policy.
    """
    if isinstance(source, str) and source == "random":
        return RandomPolicy()
    if isinstance(source, str) and source == "scripted":
        if scenario is None or agent is None:
            raise InputError(
                "The policy 'scripted' needs scenario and agent, as in"
                " hs_envs.load_policy('scripted', 'leave_block', 'leaver')."
            )
        return ScriptedPolicy(resolve_scenario(scenario), agent)
    policy: Any = source
    if isinstance(source, str | os.PathLike):
        policy = resolve_plugin(source, "policy", "policies", _load_file, ["random", "scripted"])
    if isinstance(policy, type):
        policy = instantiate_class(policy)
    if is_sb3_model(policy):
        state_size = None if scenario is None else resolve_scenario(scenario).observation_size
        return ModelPolicy(policy, source if isinstance(source, str) else None, state_size)
    if not callable(policy):
        raise make_value_error("A policy", "a name, a file or a callable", source)
    return policy  # type: ignore[no-any-return]


def _load_file(path: Path) -> Any:
    # The format belongs to hs_agents, which this package must not import.
    return get_entry_points("policy_files")["safetensors"].load()(path)
