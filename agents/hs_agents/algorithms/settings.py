"""The hyperparameters of A2C."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from hs_envs.common.config import validate_fields
from hs_envs.common.validation import validate_coordinates, validate_float


@dataclass(frozen=True)
class Settings:
    """A2C's hyperparameters, which are the keys of a config file's `[a2c]` table.

    A pair is a linear schedule: the values at the start and at the end of training. A single
    number is a constant schedule.

    Attributes:
        worlds: The number of parallel environments.
        horizon: The number of steps of each world in one update.
        discount: The discount factor γ.
        trace: The GAE λ. At 1, returns are discounted sums of rewards.
        learning_rate: The optimiser's learning rate.
        entropy_bonus: The entropy coefficient. Advantages are scaled to a root mean square near 1.
        value_weight: The coefficient of the value loss.
        max_gradient_norm: The norm to which gradients are clipped.
    """

    worlds: Annotated[int, Meta(ge=4, le=1_000_000)] = 512
    horizon: Annotated[int, Meta(ge=1, le=10_000)] = 8
    discount: Annotated[float, Meta(ge=0, le=1)] = 0.95
    trace: Annotated[float, Meta(ge=0, le=1)] = 0.9
    learning_rate: tuple[float, float] = (1e-2, 5e-4)
    entropy_bonus: tuple[float, float] = (0.08, 0.02)
    value_weight: Annotated[float, Meta(gt=0, le=1e300)] = 2.0
    max_gradient_norm: Annotated[float, Meta(gt=0, le=1e300)] = 0.5

    def __post_init__(self) -> None:
        validate_fields(self)
        for name in "learning_rate", "entropy_bonus":
            expected = "a number, or [first, last]"
            ends = np.resize(validate_coordinates(name, vars(self)[name], [(), (2,)], expected), 2)
            vars(self)[name] = tuple(validate_float(name, value, 0, 1e6) for value in ends)
