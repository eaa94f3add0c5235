"""The model as published: linear potentials, Gibbs sampling, and Eq. B1 to B3."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.special import logit

from hs_envs.common.jit import kernel
from hs_envs.common.typing import FloatArray, IndexArray
from hs_envs.common.validation import validate_float
from hs_observers.models.cif import fields
from hs_observers.models.cif.base import FieldModel
from hs_observers.models.cif.chain import Chain
from hs_observers.models.cif.learning import Sequences, fit_annealed_gibbs
from hs_observers.models.cif.readout import INTERCEPT
from hs_observers.models.cif.stream import FilterState

_MIN_STD = 0.15  # of the Gaussians that approximate the fields in plots and synthesis
_STAY_PROBABILITY = 0.9  # that y is unchanged after a step, in the HMM


class PaperCIF(FieldModel):
    """Conditional interactive fields as Shu et al. (2018) describe them.

    Each field's potential exponentially tilts the distribution of swapped partners, which makes it
    a density. The single potential for y = 0 (no interaction) is fitted to swapped partners, or by
    `calibrate` to ratings. The paper draws the reference entity at random, whereas this model
    averages the evidence over both.

    Args:
        n_fields: The number of sub-interactions.
        step: The interval between steps, in seconds. The default is 0.2, or one tick for clips from
            the paper's room.
        durations: Whether durations are log-normal. Otherwise the model is the paper's hidden
            Markov model, in which y is also a Markov chain.
        rho: The prior probability of interaction (Eq. 5).
        max_iter: The maximum number of Gibbs sweeps.
        random_state: A seed, a NumPy generator, or None.

    Attributes:
        components_: `fields_`, which approximates the potentials, `chain_`, and the potentials.
    """

    kind = "cif-paper"

    def __init__(
        self,
        n_fields: int = 15,
        *,
        step: float | None = None,
        durations: bool = True,
        rho: float = 0.5,
        max_iter: int = 200,
        random_state: Any = 0,
    ) -> None:
        self.n_fields, self.step, self.durations, self.rho = n_fields, step, durations, rho
        self.max_iter, self.random_state = max_iter, random_state

    def _fit_examples(
        self, examples: Sequence[Sequences], has_labelled_negatives: bool, rng: np.random.Generator
    ) -> bool:
        prior_log_odds = logit(validate_float("rho", self.rho, 1e-300, 1 - 1e-12))
        positives, negatives = (
            data.concat_views(fields.compute_paper_features(data.observations.reshape(-1, 5)))
            for data in examples
        )
        potentials, chain, converged, labels = fit_annealed_gibbs(
            positives, negatives, self.n_fields, self.durations, self.max_iter, rng
        )
        z = fields.compress_motion(examples[0].observations).reshape(-1, 5)
        features = fields.compute_quadratic_features(z)
        sums = fields.sum_by_label(labels, features, positives.weights, self.n_fields)
        self._set_components([fields.Gaussians.from_sums(sums, _MIN_STD), chain, potentials])
        self._fit_readout(examples, [0, *range(2, 2 + positives.observations.shape[1])])
        self.readout_[INTERCEPT] += prior_log_odds
        return converged

    def _get_component_types(self) -> Iterable[type]:
        return fields.Gaussians, Chain, fields.Potentials

    def _create_state(self, pair_count: int) -> FilterState:
        decoders = {reference: np.zeros((pair_count, 2), np.int64) for reference in range(2)}
        return {**decoders, "log_odds": np.zeros(pair_count)}

    def _compute_evidence(
        self, motion: FloatArray, counts: IndexArray, state: FilterState
    ) -> FloatArray:
        """Return Eq. B1's maximum relative to y = 0's uniform prior on fields, 1, and φ."""
        _, chain, potentials = self.components_
        features = [fields.compute_paper_features(view) for view in motion]
        maxima = [
            chain.decode_greedy(potentials.compute_log_densities(phi), counts, state[reference])[0]
            for reference, phi in enumerate(features)
        ]
        log_odds = np.mean(maxima, axis=0) + math.log(self.n_fields)
        if not self.durations:
            _filter_log_odds(log_odds, counts, state["log_odds"])
        return np.column_stack([log_odds, np.ones(len(log_odds)), np.mean(features, axis=0)])

    def _compute_log_densities(self, motion: FloatArray) -> FloatArray:
        potentials: fields.Potentials = self.components_[2]
        return potentials.compute_log_densities(fields.compute_paper_features(motion))


@kernel
def _filter_log_odds(log_odds: FloatArray, counts: IndexArray, previous: FloatArray) -> None:
    """Filter y as a two-state Markov chain, in place, continuing each pair's `previous`."""
    row = 0
    for pair in range(len(counts)):
        for _ in range(counts[pair]):
            signed_prior = math.tanh(previous[pair] / 2) * (2 * _STAY_PROBABILITY - 1)  # 2p − 1
            log_odds[row] = previous[pair] = log_odds[row] + 2 * math.atanh(signed_prior)
            row += 1
