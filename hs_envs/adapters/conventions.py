"""Conventions that RL libraries expect of every environment: seeding, keywords and options."""

import re
import warnings
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from hs_envs.common.errors import InputError
from hs_envs.common.validation import validate_int

type Info = dict[str, Any]

_WORLDS_KEYWORDS = (
    "rooms", "starts", "observation", "image_size", "ray_count", "neighbour_count", "sight_radius",
    "continuous", "act_every", "engine", "threads",
)  # fmt: skip
_START_OPTIONS = ("positions", "velocities", "room_index")
_OPTION_BY_WORD = {
    **dict.fromkeys(("pos", "position", "positions"), "positions"),
    **dict.fromkeys(("vel", "velocity", "velocities"), "velocities"),
    "mask": "reset_mask",
    "room": "room_index",
}
_UNKNOWN_SEED = -1  # Gymnasium's np_random_seed after np_random is assigned


class UnexpectedKeywordError(InputError, TypeError):
    """An unknown keyword. TorchRL detects it as a `TypeError` with Python's usual message."""


def validate_keywords(keywords: dict[str, Any], *extra_names: str) -> dict[str, Any]:
    """Return `keywords` if an environment may pass all of them to its `Worlds`.

    `extra_names` are the environment's other keywords, which the error message lists too.
    """
    names = (*_WORLDS_KEYWORDS, *extra_names)
    for key in keywords:
        if key not in names:
            raise UnexpectedKeywordError(
                f"The environment got an unexpected keyword argument {key!r}; expected one of"
                f" {', '.join(names)}, scenario, max_ticks, render_mode."
            )
    return keywords


def get_start_options(options: Mapping[str, Any] | None, *extra_names: str) -> dict[str, Any]:
    """Return `positions`, `velocities` and `room_index` from `reset`'s `options`, or None.

    Warns of a key that resembles one of these or of `extra_names`. Other keys are ignored, since
    wrappers and PettingZoo's API test pass their own.
    """
    options = options or {}
    names = (*_START_OPTIONS, *extra_names)
    words = [word for word, name in _OPTION_BY_WORD.items() if name in names]
    for key in options.keys() - names:
        for word in re.findall("[a-z]+", str(key).lower()):
            if matches := get_close_matches(word, words, n=1, cutoff=0.8):
                warnings.warn(
                    f"reset() ignores the unknown option {key!r};"
                    f" did you mean {_OPTION_BY_WORD[matches[0]]!r}?",
                    stacklevel=2,
                )
                break
    return {name: options.get(name) for name in _START_OPTIONS}


class SeedingMixin:
    """Gymnasium's `np_random` and `np_random_seed`, connected to the worlds' random streams.

    The worlds use counter-based streams and never draw from `np_random`. Instead, the first
    `reset`, and the first after `np_random` is assigned, take their seed from it.
    """

    _np_random: np.random.Generator | None = None
    _np_random_seed: Any = None
    _needs_seed = True

    @property
    def np_random(self) -> np.random.Generator:
        """The generator for wrappers. Assigning one seeds the episodes from the next reset on."""
        if self._np_random is None:
            self._np_random, self._np_random_seed = seeding.np_random()
        return self._np_random

    @np_random.setter
    def np_random(self, value: np.random.Generator) -> None:
        self._np_random, self._np_random_seed, self._needs_seed = value, _UNKNOWN_SEED, True

    @property
    def np_random_seed(self) -> Any:
        """The `seed` with which `reset` repeats the episodes, or -1 if `np_random` was assigned."""
        if self._np_random_seed is None:
            self._np_random, self._np_random_seed = seeding.np_random()
        return self._np_random_seed

    def resolve_seed(self, seed: Any) -> Any:
        """Determine the seed that `reset` will pass to the worlds.

        Args:
            seed: The `seed` argument of `reset`.

        Returns:
            `seed` if it is given. Otherwise, a seed from `np_random` at the first reset or after
            `np_random` is assigned, and None at later resets.
        """
        if seed is not None or not self._needs_seed:
            return seed
        if self.np_random_seed == _UNKNOWN_SEED:
            return _draw_seed(self.np_random)
        return self.np_random_seed

    def _record_seed(self, seed: Any) -> None:
        """Update `np_random` after a successful reset with `seed`: None, an integer or a list."""
        self._needs_seed = False
        if seed is None:
            return
        if np.ndim(seed) == 0:
            self._np_random, self._np_random_seed = seeding.np_random(validate_int("seed", seed, 0))
        elif entropy := [int(value) for value in seed if value is not None]:
            self._np_random, self._np_random_seed = np.random.default_rng(entropy), tuple(seed)


def _draw_seed(generator: np.random.Generator) -> int:
    """Draw a seed. An unused `default_rng(n)` gives n, so that it equals `reset(seed=n)`."""
    entropy = getattr(generator.bit_generator.seed_seq, "entropy", None)
    # Always draw, so that environments that share a generator get different seeds.
    seed = int(generator.integers(2**63))
    if isinstance(entropy, int) and seed == np.random.default_rng(entropy).integers(2**63):
        return entropy
    return seed
