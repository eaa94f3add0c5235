"""Learns fields and their chain, by hard EM or by annealed Gibbs sampling (Appendix C)."""

from typing import NamedTuple, Self

import numpy as np
from sklearn.cluster import KMeans

from hs_envs.common.typing import FloatArray, IndexArray
from hs_observers.models.cif.chain import Chain
from hs_observers.models.cif.fields import (
    Gaussians,
    Potentials,
    compute_quadratic_features,
    sum_by_label,
)

_TOLERANCE = 2e-3  # EM stops when the log likelihood per observation gains less than this
_KMEANS_SAMPLE_COUNT = 10_000
_MIN_RELATIVE_FREQUENCY = 0.02  # of 1 / n_fields; a rarer field is reinitialised
_BASE_SAMPLE_COUNT = 6000  # observations of swapped partners
_ANNEALING_SWEEPS = 20
_RIDGE = 0.01
_MAX_CHANGED_FRACTION = 0.01  # Gibbs sampling stops when a sweep changes fewer labels


class Sequences(NamedTuple):
    """Concatenated sequences of weighted observations.

    Attributes:
        observations: Shape (observations, features), or (views, observations, features) for
            several views of the same sequences, such as one for each reference.
        lengths: The number of observations in each sequence.
        weights: The weight of each observation.
    """

    observations: FloatArray
    lengths: IndexArray
    weights: FloatArray

    def concat_views(self, observations: FloatArray) -> Self:
        """Return separate sequences for `observations`, which concatenates views of these."""
        count = len(observations) // len(self.weights)
        return type(self)(observations, np.tile(self.lengths, count), np.tile(self.weights, count))

    def sample_observations(self, count: int, rng: np.random.Generator) -> FloatArray:
        """Draw `count` observations by weight, with replacement."""
        probabilities = self.weights / self.weights.sum()
        return self.observations[rng.choice(len(probabilities), count, p=probabilities)]


def _initialize_labels(data: Sequences, n_fields: int, rng: np.random.Generator) -> IndexArray:
    points = data.sample_observations(_KMEANS_SAMPLE_COUNT, rng)
    points += 1e-6 * rng.normal(size=points.shape)
    kmeans = KMeans(n_fields, n_init=1, max_iter=30, random_state=int(rng.integers(2**31)))
    return np.asarray(kmeans.fit(points).predict(data.observations), np.int64)


def _sort_by_frequency(
    labels: IndexArray, weights: FloatArray, n_fields: int
) -> tuple[IndexArray, IndexArray]:
    """Return the fields in descending order of frequency, and `labels` renumbered to match."""
    order = np.argsort(-np.bincount(labels, weights, n_fields), kind="stable")
    return order, np.argsort(order)[labels]


def _reinitialize_field(fields: Gaussians, chain: Chain, z: FloatArray, labels: IndexArray) -> bool:
    """If the rarest field is nearly empty, give it half of the widest field and return True."""
    rarest = chain.start.argmin()
    if chain.start[rarest] * len(chain.start) > _MIN_RELATIVE_FREQUENCY:
        return False
    variances, axes = np.linalg.eigh(fields.covariances)
    widest = (chain.start * variances[:, -1]).argmax()
    labels[(labels == widest) & ((z - fields.means[widest]) @ axes[widest, :, -1] > 0)] = rarest
    return True


def fit_hard_em(
    data: Sequences,
    n_fields: int,
    durations: bool,
    min_std: float,
    max_iter: int,
    rng: np.random.Generator,
) -> tuple[Gaussians, Chain, bool]:
    """Fit Gaussian fields to sequences of z by Viterbi training. The options are those of `CIF`.

    Returns:
        The fields, the most frequent first, their chain, and whether the fit converged.
    """
    z, lengths, weights = data
    features, labels = compute_quadratic_features(z), _initialize_labels(data, n_fields, rng)

    def estimate_parameters(labels: IndexArray) -> tuple[Gaussians, Chain]:
        fields = Gaussians.from_sums(sum_by_label(labels, features, weights, n_fields), min_std)
        return fields, Chain.fit(labels, lengths, weights, n_fields, durations)

    previous, converged, restarts_left = -np.inf, n_fields == 1, n_fields
    for _ in range(0 if converged else max_iter):
        fields, chain = estimate_parameters(labels)
        labels, total = chain.decode_viterbi(fields.compute_log_densities(features), lengths)
        converged, previous = total - previous < _TOLERANCE * len(labels), total
        if converged and restarts_left and _reinitialize_field(fields, chain, z, labels):
            converged, previous, restarts_left = False, -np.inf, restarts_left - 1
        if converged:
            break
    return *estimate_parameters(_sort_by_frequency(labels, weights, n_fields)[1]), converged


def fit_annealed_gibbs(
    data: Sequences,
    base: Sequences,
    n_fields: int,
    durations: bool,
    max_iter: int,
    rng: np.random.Generator,
) -> tuple[Potentials, Chain, bool, IndexArray]:
    """Fit log-linear fields to sequences of φ, relative to the swapped partners in `base`.

    Returns:
        The fields, the most frequent first, their chain, whether the fit converged, and the field
        of each observation.
    """
    features, lengths, weights = data
    samples = base.sample_observations(_BASE_SAMPLE_COUNT, rng)
    std = samples.std(axis=0) + 1e-3
    labels = _initialize_labels(data._replace(observations=features / std), n_fields, rng)
    fields = Potentials(np.zeros((n_fields, len(std))), np.zeros(n_fields))
    augmented, converged = np.column_stack([np.ones(len(labels)), features]), False
    for sweep in range(max_iter):
        sums = sum_by_label(labels, augmented, weights, n_fields)
        means = (sums[:, 1:] + samples.mean(axis=0)) / (sums[:, :1] + 1)
        for _ in range(2 if sweep else 8):
            fields = fields.take_newton_step(means, samples, _RIDGE * std**2)
        chain = Chain.fit(labels, lengths, weights, n_fields, durations)
        previous, log_densities = labels.copy(), fields.compute_log_densities(features)
        temperature = max(1 - sweep / _ANNEALING_SWEEPS, 1e-3)
        chain.resample_labels(log_densities, lengths, labels, temperature, rng)
        is_annealed = sweep >= _ANNEALING_SWEEPS or n_fields == 1
        if converged := is_annealed and bool((labels != previous).mean() < _MAX_CHANGED_FRACTION):
            break
    order, labels = _sort_by_frequency(labels, weights, n_fields)
    chain = Chain.fit(labels, lengths, weights, n_fields, durations)
    return Potentials(*(array[order] for array in fields)), chain, converged, labels
