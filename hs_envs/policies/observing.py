"""Gives a plain callable the kind of observation that it does not declare itself."""

from dataclasses import asdict
from typing import Any

from hs_envs.policies.builtin import SeededPolicy
from hs_envs.policies.egocentric_settings import EgocentricSettings
from hs_envs.policies.pool import Pool
from hs_envs.policies.protocols import Observations, Policy, get_policy_name


class _ObservingPolicy:
    def __init__(self, policy: Policy, declarations: dict[str, Any]) -> None:
        vars(self).update(declarations, name=get_policy_name(policy), _policy=policy)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # as when it is being copied
            raise AttributeError(name)
        return getattr(self._policy, name)

    def __call__(self, observations: Observations) -> Any:
        return self._policy(observations)


def set_default_observation(pool: Pool, sensor: tuple[int, int, int] | EgocentricSettings) -> Pool:
    """Return a pool in which every plain callable observes images of a shape, or egocentrically."""
    if isinstance(sensor, EgocentricSettings):
        declarations = {"observation": "egocentric", **asdict(sensor)}
    else:
        declarations = {"observation": "pixels", "image_size": sensor[:2]}
    members = tuple(
        member
        if isinstance(member, SeededPolicy) or hasattr(member, "observation")
        else _ObservingPolicy(member, declarations)
        for member in pool.members
    )
    return Pool(members, pool.weights)
