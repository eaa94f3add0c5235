"""The frozen banks of rooms, which are stored so that they don't depend on NumPy's generators."""

import json
from functools import cache
from pathlib import Path

from hs_envs.common.errors import make_unknown_name_error
from hs_envs.scenarios.room import Room

MAX_ROOMS = 10_000
BANK_VERSIONS = {"train": "train-v0", "test": "test-v0"}
"""The newest version of each bank."""


def resolve_bank_name(name: str) -> str:
    """Return the versioned name of a frozen bank."""
    if name not in (*BANK_VERSIONS, *BANK_VERSIONS.values()):
        raise make_unknown_name_error(
            "rooms", name, [*BANK_VERSIONS, "or a list of rooms or files"]
        )
    return BANK_VERSIONS.get(name, name)


@cache
def read_bank(versioned_name: str) -> tuple[Room, ...]:
    """Return a frozen bank. Each line of its file holds a room's corners, doors and extra walls."""
    path = Path(__file__).with_name("banks") / f"{versioned_name}.jsonl"
    return tuple(Room(*json.loads(line)) for line in path.read_text("utf-8").splitlines())
