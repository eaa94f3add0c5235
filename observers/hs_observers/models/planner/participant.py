"""A model of a participant in Shu et al. (2019): the planner, with perceptual noise and lapses."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hs_envs.clips.dataset import Clips
from hs_envs.common.typing import FloatArray
from hs_envs.common.validation import validate_float, validate_int, validate_positive
from hs_observers.base import CLASS_COLUMNS, Judgement, Observer
from hs_observers.models.planner.model import Planner

_NEGLIGIBLE_PROBABILITY = 0.01  # of two objects. Below it, links cannot change the answer.


class Participant(Observer):
    """Predicts the proportions in which people call a clip two agents, one agent, or two objects.

    It perceives each position with Gaussian noise, and answers with the planner's posterior. It
    expects objects to be elastic, may overlook that they can be linked invisibly, and sometimes
    guesses. The defaults are fitted to the answers of the 30 participants of Shu, Peng, Lu and
    Zhu (2019), from their Fig. 5.

    Args:
        noise: The standard deviation of a perceived coordinate, in disc radii.
        lapse_rate: The probability of a uniformly random answer.
        link_rate: The probability that it considers invisible links.
        exponent: The power to which it raises the posterior. Below 1, answers are less certain.
        seed: With a clip's first positions, it determines that clip's noise.
    """

    needs_two_entities = True

    def __init__(
        self, noise: float = 0.2, lapse_rate: float = 0.24, link_rate: float = 0.64,
        exponent: float = 0.45, seed: int = 0,
    ) -> None:  # fmt: skip
        self.noise = noise
        self.lapse_rate = lapse_rate
        self.link_rate = link_rate
        self.exponent = exponent
        self.seed = seed

    def judge(self, clips: Clips) -> Judgement:
        """Compute the response probabilities of one simulated viewing of each clip.

        Args:
            clips: Clips of two entities in a known room, in disc radii.

        Returns:
            `p_hh`, `p_ho` and `p_oo` for each clip. They are NaN where no hypothesis of the planner
            explains the perceived clip.
        """
        lapse_rate = validate_float("lapse_rate", self.lapse_rate, 0, 1)
        link_rate = validate_float("link_rate", self.link_rate, 0, 1)
        exponent = validate_positive("exponent", self.exponent)
        beliefs, reasons = self.infer_beliefs(clips)
        responses = compute_responses(temper_beliefs(beliefs, exponent), lapse_rate, link_rate)
        return Judgement(
            dict(zip(CLASS_COLUMNS, responses.T, strict=True)), missing_reasons=reasons
        )

    def infer_beliefs(self, clips: Clips) -> tuple[FloatArray, Sequence[str | None] | None]:
        """Run the planner on the perceived clips. Only `noise` and `seed` affect the result.

        Args:
            clips: Clips of two entities in a known room, in disc radii.

        Returns:
            The class probabilities with links and without them, of shape (2, clips, 3). Then the
            reason for each clip that has none.
        """
        noise, seed = validate_positive("noise", self.noise), validate_int("seed", self.seed, 0)
        errors = [np.empty((0, 2)), *(_sample_errors(clip.positions, seed) for clip in clips)]
        perceived = replace(clips, positions=clips.positions + noise * np.concat(errors))
        judgement = Planner(noise, min_confidence=0, objects="elastic").judge(perceived)
        beliefs = np.stack([_stack_classes(judgement)] * 2)
        if (rows := np.flatnonzero(beliefs[0, :, 2] > _NEGLIGIBLE_PROBABILITY)).size:
            unlinked = Planner(noise, min_confidence=0, objects="free").judge(perceived[rows])
            values = _stack_classes(unlinked)
            beliefs[1, rows] = np.nan_to_num(values, nan=1 / len(CLASS_COLUMNS))
        return beliefs, judgement.missing_reasons


def temper_beliefs(beliefs: FloatArray, exponent: float) -> FloatArray:
    """Raise class probabilities of shape (..., 3) to the power `exponent`, and normalise them."""
    weights = (beliefs / beliefs.max(axis=-1, keepdims=True)) ** exponent
    tempered: FloatArray = weights / weights.sum(axis=-1, keepdims=True)
    return tempered


def compute_responses(
    beliefs: FloatArray, lapse_rate: float | FloatArray, link_rate: float | FloatArray
) -> FloatArray:
    """Mix beliefs into response probabilities.

    Args:
        beliefs: Shape (2, ..., 3). The class probabilities with links and without them.
        lapse_rate: As in `Participant`. An array is broadcast against `beliefs[0]`.
        link_rate: The same.

    Returns:
        The broadcast shape, whose last axis is the class.
    """
    attentive = link_rate * beliefs[0] + (1 - link_rate) * beliefs[1]
    responses: FloatArray = (1 - lapse_rate) * attentive + lapse_rate / len(CLASS_COLUMNS)
    return responses.clip(0, 1)


def _stack_classes(judgement: Judgement) -> FloatArray:
    return np.column_stack([judgement.by_clip[name] for name in CLASS_COLUMNS])


def _sample_errors(positions: FloatArray, seed: int) -> FloatArray:
    """Return standard normal errors of shape (samples, 2), which depend only on the arguments."""
    # Rounding keeps the errors when a clip is saved with less precision, or simulated elsewhere.
    rounded = np.rint(np.nan_to_num(positions[:2] * 100)).astype("<i8")
    key = int.from_bytes(hashlib.sha256(rounded.tobytes()).digest()[:8])
    return np.random.default_rng([seed, key]).standard_normal((positions.size // 2, 2))
