"""The semi-Markov chain of sub-interactions: which field is active, and for how long (Eq. 4).

The inference methods take `log_densities` of shape (observations, fields), the log density of each
observation under each field, for concatenated sequences with the given `lengths`.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from hs_envs.common import ragged
from hs_envs.common.typing import FloatArray, IndexArray
from hs_observers.models.cif import chain_kernels

_AGE_COUNT = 32  # the last age includes all later ones, so durations have a geometric tail
_MIN_HAZARD = 1e-4
_MIN_LOG_DURATION_STD = 0.3


class Chain(NamedTuple):
    """A semi-Markov chain whose states are fields.

    Attributes:
        start: Shape (fields,), the probability of the first field, which is its frequency.
        transitions: Shape (fields, fields), the probability of the next field when the row's ends.
        hazards: Shape (fields, ages), the probability that a field ends after its first step, its
            second, and so on, given that it has lasted until then.
    """

    start: FloatArray
    transitions: FloatArray
    hazards: FloatArray

    @classmethod
    def fit(
        cls,
        labels: IndexArray,
        lengths: IndexArray,
        weights: FloatArray,
        n_fields: int,
        durations: bool,
    ) -> Self:
        """Estimate a chain from labelled sequences.

        Args:
            labels: The field of each observation.
            lengths: The number of observations in each sequence.
            weights: The weight of each observation.
            n_fields: The number of fields.
            durations: Whether durations are log-normal. Otherwise they are geometric, as in an HMM.
        """
        is_first = np.zeros(len(labels), bool)
        is_first[ragged.compute_offsets(lengths)] = True
        starts = np.flatnonzero(is_first | (np.diff(labels, prepend=-1) != 0))
        # From here on, there is one element for each segment of equal labels.
        fields, sizes = labels[starts], np.diff(starts, append=len(labels))
        weights, is_transition = weights[starts], ~is_first[starts][1:]
        flat_indices = (fields[:-1] * n_fields + fields[1:])[is_transition]
        counts = np.bincount(flat_indices, weights[1:][is_transition], n_fields**2).reshape(
            n_fields, -1
        )
        transitions = counts + 0.1 * (1 - np.eye(n_fields) * (n_fields > 1))
        transitions /= transitions.sum(axis=1, keepdims=True)
        occupancy = np.bincount(fields, weights * sizes, n_fields) + 2
        hazards = ((counts.sum(axis=1) + 1) / occupancy)[:, None]
        if durations:
            total = np.bincount(fields, weights, n_fields) + 1
            mean = np.bincount(fields, weights * np.log(sizes), n_fields) / total
            mean_square = np.bincount(fields, weights * np.log(sizes) ** 2, n_fields) / total
            std = np.sqrt(np.maximum(mean_square - mean**2, _MIN_LOG_DURATION_STD**2))
            survival = ndtr((mean[:, None] - np.log(np.arange(_AGE_COUNT) + 1.5)) / std[:, None])
            hazards = 1 - survival / np.column_stack([np.ones(n_fields), survival[:, :-1] + 1e-300])
        hazards = np.clip(hazards, _MIN_HAZARD, 1 - _MIN_HAZARD)
        return cls(occupancy / occupancy.sum(), transitions, hazards)

    def compute_log_probabilities(self) -> chain_kernels.LogChain:
        """Return the log probabilities that decoding and sampling use."""
        log_continuation, log_transposed = (
            np.log1p(-self.hazards),
            np.log(self.transitions.T + 1e-300).copy(),
        )
        survival, tail = (
            np.cumsum(log_continuation, axis=1) - log_continuation,
            np.log1p(-self.hazards[:, -1]),
        )
        start, hazards = np.log(self.start), np.log(self.hazards)
        return chain_kernels.LogChain(start, log_transposed, survival, hazards, tail)

    def filter_forward(
        self, log_densities: FloatArray, lengths: IndexArray, beliefs: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Filter the sequences exactly, with the forward algorithm.

        `beliefs` has shape (sequences, fields, ages), is zero for a new sequence, and is updated in
        place so that a later call can continue it.

        Returns:
            log p(observation | past), of shape (observations,), and p(next field | observation,
            past), of shape (observations, fields).
        """
        maxima, normalizers = np.empty((2, len(log_densities)))
        rows = np.empty_like(log_densities)
        chain_kernels.subtract_row_maxima(log_densities, maxima, rows)
        np.exp(rows, out=rows)
        beliefs = np.zeros((len(lengths), *self.hazards.shape)) if beliefs is None else beliefs
        chain = self.start, np.ascontiguousarray(self.transitions.T), self.hazards
        scratch = np.empty((2, max(self.hazards.shape)))
        chain_kernels.run_forward(chain, rows, lengths, beliefs, scratch, normalizers)
        return np.log(normalizers) + maxima, rows

    def decode_viterbi(
        self, log_densities: FloatArray, lengths: IndexArray
    ) -> tuple[IndexArray, float]:
        """Return the most probable field of each observation, and the joint log probability."""
        logs, labels = self.compute_log_probabilities(), np.empty(len(log_densities), np.int64)
        shape = (lengths.max(initial=0), len(self.start))
        tables = np.empty(shape[::-1]), np.empty(shape), np.empty(shape, np.int64)
        scratch = (*tables, np.empty(shape[1]), np.empty(shape[1]))
        durations = (logs.survival + logs.hazards)[:, ::-1].copy()
        total = chain_kernels.run_viterbi(logs, durations, log_densities, lengths, scratch, labels)
        return labels, total

    def decode_greedy(
        self, log_densities: FloatArray, lengths: IndexArray, states: IndexArray
    ) -> tuple[FloatArray, IndexArray]:
        """Return each observation's highest log(likelihood × prior), and its field (Eq. B1, B2).

        `states` has shape (sequences, 2): the current field and its age, which is 0 for a new
        sequence. It is updated in place.
        """
        best, labels = np.empty(len(log_densities)), np.empty(len(log_densities), np.int64)
        chain_kernels.run_greedy(
            self.compute_log_probabilities(), log_densities, lengths, states, best, labels
        )
        return best, labels

    def resample_labels(
        self,
        log_densities: FloatArray,
        lengths: IndexArray,
        labels: IndexArray,
        temperature: float,
        rng: np.random.Generator,
    ) -> None:
        """Run one sweep of Gibbs sampling over `labels`, in place (Eq. C1)."""
        logs, uniform = self.compute_log_probabilities(), rng.random(len(labels))
        scratch = np.empty(lengths.max() + 1, np.int64), np.empty(len(self.start))
        chain_kernels.run_gibbs(logs, log_densities, lengths, temperature, uniform, scratch, labels)
