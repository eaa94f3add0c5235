"""Fits the model of a participant to people's responses, with each condition held out in turn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hs_envs import Clips
from hs_envs.common.errors import InputError
from hs_envs.common.validation import validate_int
from hs_observers.models.gaussians import CLASSES
from hs_observers.models.planner.participant import Participant, compute_responses, temper_beliefs

NOISE_LEVELS = (0.14, 0.2, 0.28)
_EXPONENTS = (0.1, 0.15, 0.2, 0.3, 0.45, 0.7, 1.0)
_RATES = np.linspace(0, 1, 51)


@dataclass(frozen=True)
class ParticipantFit:
    """The result of `fit_participant`.

    Attributes:
        held_out: Each condition's predicted proportions from a fit to the other conditions, in the
            layout of the human responses.
        fold_parameters: The `noise`, `exponent`, `lapse_rate` and `link_rate` of each of those
            fits, indexed by the condition that it held out.
        parameters: Those of a fit to all conditions, as keyword arguments of `Participant`.
    """

    held_out: pd.DataFrame
    fold_parameters: pd.DataFrame
    parameters: dict[str, float]


def fit_participant(
    clips: Clips,
    conditions: ArrayLike,
    responses: pd.DataFrame,
    max_clip_count: int = 50,
    noise_levels: Sequence[float] = NOISE_LEVELS,
    seed: int = 0,
) -> ParticipantFit:
    """Fit `Participant` by a grid search for the least squared error in the proportions.

    Args:
        clips: The stimuli, such as `paper_set().clips`.
        conditions: Shape (clips,). Each clip's condition.
        responses: People's proportions, with a row for each condition and the columns `hh`, `ho`
            and `oo`.
        max_clip_count: The number of each condition's first clips that are used.
        noise_levels: The candidates for the perceptual noise, in disc radii.
        seed: The seed of the perceptual noise.

    Returns:
        The held-out predictions and the fitted parameters.

    Raises:
        InputError: `conditions` does not have one item for each clip, or lacks a condition.
    """
    labels, names = np.asarray(conditions), responses.index
    if labels.shape != (len(clips),) or not names.isin(labels).all():
        raise InputError(
            f"conditions must have one item for each of the {len(clips)} clips, and include each of"
            f" {', '.join(map(str, names))}."
        )
    count = validate_int("max_clip_count", max_clip_count, 1)
    groups = [np.flatnonzero(labels == name)[:count] for name in names]
    selected, splits = clips[np.concat(groups)], np.cumsum([len(group) for group in groups])[:-1]
    shape = len(noise_levels), len(_EXPONENTS), len(_RATES), len(_RATES)
    predictions = np.empty((*shape, len(names), len(CLASSES)))
    lapse_rates, link_rates = _RATES[:, None, None, None], _RATES[:, None, None]
    for noise, by_exponent in zip(noise_levels, predictions, strict=True):
        beliefs, _ = Participant(noise, seed=seed).infer_beliefs(selected)
        beliefs = np.nan_to_num(beliefs, nan=1 / len(CLASSES))  # a participant has to answer
        for index, exponent in enumerate(_EXPONENTS):
            parts = np.split(temper_beliefs(beliefs, exponent), splits, axis=1)
            means = np.stack([part.mean(axis=1) for part in parts], axis=1)
            by_exponent[index] = compute_responses(means, lapse_rates, link_rates)
    errors = np.square(predictions - responses[list(CLASSES)].to_numpy()).sum(axis=-1)
    # One fold for each condition, and then one that holds none out.
    is_used = ~np.eye(len(names) + 1, len(names), dtype=bool)
    best = (errors.reshape(-1, len(names)) @ is_used.T).argmin(axis=0)
    noise_indices, exponent_indices, lapse_indices, link_indices = np.unravel_index(best, shape)
    parameters = pd.DataFrame(
        {
            "noise": np.take(noise_levels, noise_indices),
            "exponent": np.take(_EXPONENTS, exponent_indices),
            "lapse_rate": _RATES[lapse_indices].round(2),
            "link_rate": _RATES[link_indices].round(2),
        }
    )
    held_out = predictions.reshape(-1, *predictions.shape[-2:])[best[:-1], np.arange(len(names))]
    return ParticipantFit(
        pd.DataFrame(held_out, names, list(CLASSES)).reindex(columns=responses.columns),
        parameters[:-1].set_axis(names),
        {name: float(parameters[name].iloc[-1]) for name in parameters.columns},
    )
