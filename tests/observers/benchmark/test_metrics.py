"""The metrics under bootstrap weights."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from hs_observers.benchmark.metrics import compute_metric, sample_bootstrap_weights
from hs_observers.benchmark.tasks import Task


@given(st.integers(0, 999))
def test_weighted_metric_equals_metric_of_explicit_resample(seed):
    rng = np.random.default_rng(seed)
    labels, answers = np.arange(40) % 2 == 0, rng.integers(5, size=40).astype(float)
    for kind, truth, reference in [
        ("label", labels, roc_auc_score),
        ("rating", rng.random(40), lambda a, b: np.corrcoef(a, b)[0, 1]),
        ("entity", rng.integers(5, size=40), lambda a, b: (a == b).mean()),
    ]:
        task = Task("", "own", kind, None, truth, np.zeros(40, int), groups=np.arange(40) // 2)
        weights = sample_bootstrap_weights(task)[:3]
        resamples = [np.repeat(range(40), row.astype(int)) for row in weights]
        assert_allclose(
            compute_metric(task, answers, weights),
            [reference(truth[indices], answers[indices]) for indices in resamples],
            atol=1e-6,
        )
