"""The parameters of an egocentric observation."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from hs_envs.common.config import validate_fields
from hs_envs.common.validation import MAX_COORDINATE
from hs_envs.kernel.egocentric import (
    GOAL_FEATURE_COUNT,
    MAX_RAYS,
    NEIGHBOUR_FEATURE_COUNT,
    OWN_FEATURE_COUNT,
)
from hs_envs.scenarios.scenario import MAX_ENTITIES


@dataclass(frozen=True)
class EgocentricSettings:
    """What an agent senses. See `Worlds` for the fields."""

    ray_count: Annotated[int, Meta(ge=1, le=MAX_RAYS)] = 16
    neighbour_count: Annotated[int, Meta(ge=0, le=MAX_ENTITIES - 1)] = 3
    sight_radius: Annotated[float, Meta(ge=0.1, le=MAX_COORDINATE)] | None = None

    def __post_init__(self) -> None:
        validate_fields(self)

    @property
    def size(self) -> int:
        """The number of features."""
        fixed_count = OWN_FEATURE_COUNT + GOAL_FEATURE_COUNT
        return self.ray_count + fixed_count + NEIGHBOUR_FEATURE_COUNT * self.neighbour_count
