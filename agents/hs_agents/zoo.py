"""The pretrained agents. A versioned name's weights never change after its release."""

import json
from pathlib import Path
from typing import Any

from hs_agents.inference.agent import TrainedAgent
from hs_agents.loading import load_agent

WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"


def load_cards() -> dict[str, dict[str, Any]]:
    """Load the model cards of the pretrained agents.

    Returns:
        By versioned name: how the agent was `made`, the `command` that retrains it, and its
        `escape_rates` by opponent.
    """
    return dict(json.loads((WEIGHTS_DIRECTORY / "cards.json").read_bytes()))


def __getattr__(attribute: str) -> TrainedAgent:
    """Load the agent `leaver-v0` for `leaver_v0`. Each access returns an independent instance."""
    name = attribute.replace("_", "-")
    path = WEIGHTS_DIRECTORY / f"{name}.safetensors"
    if not path.is_file():
        raise AttributeError(f"module {__name__!r} has no attribute {attribute!r}")
    return load_agent(path, name)
