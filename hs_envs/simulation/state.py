"""Snapshots of worlds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from hs_envs.kernel.layout import AnyState
from hs_envs.scenarios.scenario import Scenario


@dataclass(frozen=True, eq=False)
class State:
    """A snapshot from `Worlds.get_state`, which includes the random streams.

    Attributes:
        scenario: The scenario of the worlds.
        arrays: The state's fields as NumPy arrays, with worlds on the last axis.
    """

    scenario: Scenario
    arrays: AnyState

    def __len__(self) -> int:
        return len(self.arrays.tick)

    def __getitem__(self, worlds: Any) -> State:
        """Select or repeat worlds.

        Args:
            worlds: An index, a slice, a mask or a sequence of indices.

        Returns:
            A snapshot of those worlds.
        """
        indices = np.arange(len(self))[worlds].reshape(-1)
        return State(self.scenario, type(self.arrays)(*(a.take(indices, -1) for a in self.arrays)))
