"""The observation model that all filters share: Gaussian noise of unknown size, and rare errors."""

import math

from hs_envs.common.jit import device_function
from hs_envs.common.typing import Struct

COMMON_FIELDS = [
    ("log_weight", float),  # the log of the prior times the likelihood so far; −inf once pruned
    ("noise_variance", float),  # of one observed coordinate
    ("noise_information", float),  # the Fisher information about its logarithm
    ("max_noise_variance", float),
    ("unexplained_count", float),  # the expected number of steps that only an error explains
]
"""The fields of every filter's record."""

MIN_NOISE = 0.015  # covers the filters' own approximations
# The density of one disc's position if the tracker lost it for a frame: a probability of 1e-4,
# spread over a room. Densities omit the factor 1 / 2π.
GLITCH_DENSITY = 1e-4 / 40
JUMP_PRIOR = 1e-4  # of a change in a disc's velocity with no cause, after which a filter recovers
_MAX_LOG_CHANGE = 0.7


@device_function
def update_noise(hypothesis: Struct, score: float, information: float) -> None:
    """Take one step of Fisher scoring on the logarithm of `noise_variance`."""
    hypothesis.noise_information += information
    change = min(max(score / hypothesis.noise_information, -_MAX_LOG_CHANGE), _MAX_LOG_CHANGE)
    variance = max(hypothesis.noise_variance * math.exp(change), MIN_NOISE**2)
    hypothesis.noise_variance = min(variance, hypothesis.max_noise_variance)
