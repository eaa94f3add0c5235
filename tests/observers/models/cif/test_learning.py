"""Fields and durations are recovered from samples of a known model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from hs_observers.models.cif.learning import Sequences, fit_annealed_gibbs, fit_hard_em

MEDIAN_DURATIONS = np.array([4, 8, 14])  # steps
TRANSITIONS = np.array([[0, 0.8, 0.2], [0.3, 0, 0.7], [0.6, 0.4, 0]])
LENGTHS = np.full(40, 400)


def sample_labels(rng):
    labels, field = [], 0
    while len(labels) < LENGTHS.sum():
        labels += [field] * max(round(rng.lognormal(np.log(MEDIAN_DURATIONS[field]), 0.35)), 1)
        field = rng.choice(3, p=TRANSITIONS[field])
    return np.array(labels[: LENGTHS.sum()])


def make_sequences(observations):
    return Sequences(observations, LENGTHS, np.ones(len(observations)))


def assert_chain_recovered(chain, order):
    medians = (np.exp(chain.compute_log_probabilities().survival[order]) > 0.5).sum(axis=1)
    assert_allclose(medians, MEDIAN_DURATIONS, rtol=0.15)
    assert_allclose(chain.transitions[np.ix_(order, order)], TRANSITIONS, atol=0.07)


@pytest.mark.parametrize("seed", range(3))
def test_hard_em_recovers_gaussian_fields_and_durations(seed):
    rng = np.random.default_rng(seed)
    labels, means, factors = sample_labels(rng), 1.5 * np.eye(3, 5), rng.normal(0, 0.22, (3, 5, 5))
    z = means[labels] + np.matvec(factors[labels], rng.normal(size=(len(labels), 5)))
    fields, chain, converged = fit_hard_em(make_sequences(z), 3, True, 0.01, 50, rng)
    order = linear_sum_assignment(cdist(means, fields.means))[1]
    assert converged
    assert_allclose(fields.means[order], means, atol=0.04)
    assert_allclose(fields.covariances[order], factors @ factors.mT, atol=0.04)
    assert_chain_recovered(chain, order)


@pytest.mark.parametrize("seed", range(3))
def test_annealed_gibbs_recovers_potentials_and_durations(seed):
    """A standard normal that is tilted by exp(−w·φ) is a normal with mean −w."""
    rng = np.random.default_rng(seed)
    labels, w = sample_labels(rng), np.zeros((3, 10))
    w[:, :4] = [[1, 1, 1, 0], [-1, -1, 0, 1], [1, -1, -1, -1]]
    noise, base = rng.normal(size=(2, len(labels), 10))
    data = make_sequences(noise - w[labels])
    fields, chain, converged, _ = fit_annealed_gibbs(data, make_sequences(base), 3, True, 60, rng)
    order = linear_sum_assignment(cdist(w, fields.coefficients))[1]
    assert converged
    # The normaliser is estimated by importance sampling, with about 100 effective samples a field.
    assert np.sqrt(((fields.coefficients[order] - w) ** 2).mean()) < 0.13
    assert_allclose(fields.log_normalizers[order], (w**2).sum(axis=1) / 2, rtol=0.35)
    assert_chain_recovered(chain, order)
