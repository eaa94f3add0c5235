"""Compares the compiled recursions with enumeration of all label sequences, and with hmmlearn."""

from itertools import groupby, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from hs_observers.models.cif.chain import Chain
from hs_observers.models.cif.fields import Gaussians, compute_quadratic_features


def make_random_chain(rng, n_fields, age_count):
    transitions = rng.random((n_fields, n_fields)) * (1 - np.eye(n_fields))
    transitions /= transitions.sum(axis=1, keepdims=True)
    hazards = rng.uniform(0.1, 0.9, (n_fields, age_count))
    return Chain(rng.dirichlet(np.ones(n_fields)), transitions, hazards)


def compute_log_prior(chain, labels, is_censored):
    """Apply the definition step by step. If `is_censored`, the last segment may continue."""
    segments = [(field, len(list(run))) for field, run in groupby(labels)]
    probability = chain.start[labels[0]]
    for index, (field, length) in enumerate(segments):
        hazards = [chain.hazards[field][min(k, chain.hazards.shape[1] - 1)] for k in range(length)]
        probability *= np.prod([1 - hazard for hazard in hazards[:-1]])
        if index + 1 < len(segments):
            probability *= hazards[-1] * chain.transitions[field, segments[index + 1][0]]
        elif not is_censored:
            probability *= hazards[-1]
    return np.log(probability)


def enumerate_paths(chain, log_densities, is_censored=True):
    """Return the joint log probability of every sequence of labels."""
    return {
        labels: compute_log_prior(chain, labels, is_censored)
        + log_densities[range(len(labels)), labels].sum()
        for labels in product(range(len(chain.start)), repeat=len(log_densities))
    }


@given(st.integers(0, 999), st.integers(2, 3), st.integers(1, 4), st.integers(1, 6))
def test_forward_filter_and_viterbi_match_enumeration(seed, n_fields, age_count, length):
    rng = np.random.default_rng(seed)
    chain = make_random_chain(rng, n_fields, age_count)
    densities, lengths = rng.normal(0, 2, (length, n_fields)), np.array([length, length])
    log_likelihoods, predictions = chain.filter_forward(np.tile(densities, (2, 1)), lengths)
    expected = [
        logsumexp([*enumerate_paths(chain, densities[: t + 1]).values()]) for t in range(length)
    ]
    assert_allclose(log_likelihoods.reshape(2, -1).cumsum(axis=1), [expected] * 2, atol=1e-10)

    extended = enumerate_paths(chain, np.vstack([densities, np.zeros(n_fields)]))
    joint = [logsumexp([v for k, v in extended.items() if k[-1] == s]) for s in range(n_fields)]
    assert_allclose(predictions[-1], np.exp(np.array(joint) - expected[-1]), atol=1e-10)

    paths = enumerate_paths(chain, densities)
    labels, total = chain.decode_viterbi(np.tile(densities, (2, 1)), lengths)
    assert tuple(labels) == 2 * max(paths, key=paths.get)
    assert total == pytest.approx(2 * max(paths.values()))


def test_gibbs_sample_frequencies_match_posterior():
    rng = np.random.default_rng(0)
    chain, densities, n = make_random_chain(rng, 2, 3), rng.normal(0, 0.5, (4, 2)), 20_000
    labels = np.zeros(4 * n, np.int64)
    for _ in range(40):
        chain.resample_labels(np.tile(densities, (n, 1)), np.full(n, 4), labels, 1.0, rng)
    posterior = np.exp([*enumerate_paths(chain, densities, is_censored=False).values()])
    frequencies = np.bincount(labels.reshape(n, 4) @ [8, 4, 2, 1], minlength=16) / n
    assert_allclose(frequencies, posterior / posterior.sum(), atol=0.012)


def test_greedy_decoding_matches_worked_example_of_equations_b1_and_b2():
    chain = Chain(np.array([0.6, 0.4]), np.eye(2)[::-1], np.array([[0.5, 0.8], [0.1, 0.1]]))
    densities = np.log([[0.5, 0.5], [0.9, 0.4], [0.9, 0.1], [0.1, 0.2]])
    best, labels = chain.decode_greedy(densities, np.array([4]), np.zeros((1, 2), np.int64))
    assert labels.tolist() == [0, 0, 1, 1]
    # The prior is the survival probability for the same field, and the transition's for another.
    assert_allclose(np.exp(best), [0.5 * 0.6, 0.9 * 0.5, 0.1 * 1, 0.2 * 0.9])


def test_geometric_durations_match_hmmlearn():
    hmm = pytest.importorskip("hmmlearn.hmm")
    rng = np.random.default_rng(1)
    chain, factors = make_random_chain(rng, 6, 1), rng.normal(size=(6, 5, 5))
    fields = Gaussians(rng.normal(size=(6, 5)), factors @ factors.mT + np.eye(5))
    reference = hmm.GaussianHMM(6, "full")
    reference.startprob_, reference.means_, reference.covars_ = chain.start, *fields
    reference.transmat_ = chain.hazards * chain.transitions + np.diag(1 - chain.hazards[:, 0])
    z, lengths = reference.sample(700, random_state=0)[0], np.array([300, 1, 399])
    densities = fields.compute_log_densities(compute_quadratic_features(z))
    expected = multivariate_normal(fields.means[2], fields.covariances[2]).logpdf(z)
    assert_allclose(densities[:, 2], expected)
    log_likelihood = chain.filter_forward(densities, lengths)[0].sum()
    assert log_likelihood == pytest.approx(reference.score(z, lengths), rel=1e-12)
    labels, _ = chain.decode_viterbi(densities, lengths)
    assert labels.tolist() == reference.predict(z, lengths).tolist()
