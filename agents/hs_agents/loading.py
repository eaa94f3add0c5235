"""Creates trained agents from weights and from files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hs_agents.inference.agent import FORMAT_VERSION, Agent, TrainedAgent
from hs_envs.common.errors import InputError
from hs_envs.common.extras import require_extra
from hs_envs.common.serialization import Arrays, load_model
from hs_envs.common.typing import PathLike
from hs_envs.policies.loading import load_policy as load

__all__ = ["load", "load_agent", "make_agent"]


def make_agent(
    observation: str, weights: Arrays, card: Mapping[str, Any], name: str | None = None
) -> TrainedAgent:
    """Create the agent for the `observation` type `"state"` or `"pixels"`."""
    if observation == "state":
        return Agent(weights, card, name)
    with require_extra():
        from hs_agents.networks.pixel_agent import PixelAgent  # imports torch

    return {"pixels": PixelAgent}[observation](weights, card, name)


def load_agent(path: PathLike, name: str | None = None) -> TrainedAgent:
    """Load a file that `TrainedAgent.save` wrote. `name` replaces the agent's default name."""
    if Path(path).suffix.lower() in (".zip", ".pt", ".pth", ".pkl"):
        raise InputError(
            f"{path} is not a saved agent; load another library's model in a Python file, and"
            " name it as module:name."
        )
    metadata, weights = load_model(path, "agent", FORMAT_VERSION)
    try:
        return make_agent(metadata["observation"], weights, metadata["card"], name)
    except (LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is a corrupt agent: {error}") from None
