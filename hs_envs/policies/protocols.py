"""The interface of a policy, and the optional capabilities that it can declare."""

from dataclasses import dataclass, fields
from typing import Any, Protocol

from numpy.typing import ArrayLike, NDArray

from hs_envs.common.typing import BoolArray, SeedArray
from hs_envs.policies.egocentric_settings import EgocentricSettings
from hs_envs.scenarios.scenario import Scenario

type Observations = NDArray[Any]  # float32 state vectors, or uint8 images
type ImageSize = int | tuple[int, int]


class Policy(Protocol):
    """A callable that maps a batch of observations to a batch of actions.

    A policy may declare these optional members:

    - `observation = "pixels"` gives it images of its `image_size` (64) instead of the state.
    - `observation = "egocentric"` gives it egocentric observations, with its own `ray_count`,
      `neighbour_count` and `sight_radius` if it has them.
    - `device = "cuda"` gives it CuPy arrays from worlds on a GPU, instead of NumPy arrays.
    - `reset(seeds, restarted)` is called whenever any world starts an episode, with a seed and a
      flag for every world. A policy that has it always gets the observations of all worlds.
    - `name` is stored in recordings.
    """

    def __call__(self, observations: Observations, /) -> ArrayLike:
        """Choose the actions.

        Args:
            observations: Shape (worlds, features), or (worlds, height, width, 3).

        Returns:
            Discrete actions of shape (worlds,), or continuous pushes of shape (worlds, 2).
        """


class StatefulPolicy(Policy, Protocol):
    """A policy that has memory or its own random numbers."""

    def reset(self, seeds: SeedArray, restarted: BoolArray, /) -> None:
        """Start a new episode in the worlds that `restarted` flags. Both are (worlds,)."""


class RestrictedPolicy(Protocol):
    """A policy that can only control certain agents."""

    def validate_agent(self, scenario: Scenario, agent: str) -> None:
        """Raise `InputError` if it can't control the agent with this name."""


@dataclass(frozen=True)
class Capabilities:
    """What a policy declares through the optional members of `Policy`.

    Attributes:
        image_size: The size of the images that it observes, or None if it observes none.
        egocentric: The settings of its egocentric observations, or None if it has none.
        accepts_cuda: Whether it takes CuPy arrays.
        has_reset: Whether it is a `StatefulPolicy`.
        is_restricted: Whether it is a `RestrictedPolicy`.
    """

    image_size: ImageSize | None
    egocentric: EgocentricSettings | None
    accepts_cuda: bool
    has_reset: bool
    is_restricted: bool


def read_capabilities(policy: object) -> Capabilities:
    """Read a policy's optional members. Unlike `isinstance`, this honours `__getattr__`."""
    image_size = egocentric = None
    if getattr(policy, "observation", None) == "pixels":
        declared_size = getattr(policy, "image_size", None)
        image_size = 64 if declared_size is None else declared_size
    elif getattr(policy, "observation", None) == "egocentric":
        names = [field.name for field in fields(EgocentricSettings) if hasattr(policy, field.name)]
        egocentric = EgocentricSettings(**{name: getattr(policy, name) for name in names})
    return Capabilities(
        image_size=image_size,
        egocentric=egocentric,
        accepts_cuda=getattr(policy, "device", None) == "cuda",
        has_reset=hasattr(policy, "reset"),
        is_restricted=hasattr(policy, "validate_agent"),
    )


def get_policy_name(policy: object) -> str:
    """Return a policy's `name`, or else `module:qualname` of the function or of its class."""
    if isinstance(name := getattr(policy, "name", None), str):
        return name
    named: Any = policy if hasattr(policy, "__qualname__") else type(policy)
    return f"{named.__module__}:{named.__qualname__}"
