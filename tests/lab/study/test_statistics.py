"""A study's tests and correlations, on values with and without variance."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from hs_lab.study import statistics


def tabulate_ratings(ratings):
    """`ratings` is (participants, clips). The first half of the clips is condition `a`."""
    participants, clips = np.indices(ratings.shape).reshape(2, -1)
    manifest = pd.DataFrame({"condition": np.repeat(["a", "b"], ratings.shape[1] // 2)})
    columns = {"participant": participants, "clip": clips, "value": ratings.ravel()}
    return pd.DataFrame(columns).join(manifest, on="clip").assign(measure="m", set=1), manifest


def compare_conditions(ratings):
    values, manifest = tabulate_ratings(ratings)
    clips = statistics.summarize_by_clip(values)
    clip_means = statistics.pivot_clip_means(clips, np.abs(ratings).max())
    return statistics.compare_conditions(values, clip_means, manifest, [])


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(-12, 9))
def test_comparisons_distinguish_rounding_error_from_variance_at_any_scale(seed, exponent):
    rng, scale = np.random.default_rng(seed), 10.0**exponent
    # Each participant gives a condition the same three values, in a different summation order.
    levels = np.tile(rng.normal(size=(2, 3)), (3, 1, 1))
    levels -= levels[0].mean(axis=1, keepdims=True) * rng.integers(2)  # centre half of the cases
    rotations = np.stack([np.roll(row, shift, axis=1) for shift, row in enumerate(levels)])
    ratings = scale * rotations.reshape(3, 6)
    assert list(compare_conditions(ratings)) == []

    ratings += scale * rng.normal(0, 1e-3, ratings.shape)
    anova, paired = compare_conditions(ratings)
    a, b = np.split(ratings / scale, 2, axis=1)
    assert anova[-1] == pytest.approx(stats.ttest_ind(a.mean(axis=0), b.mean(axis=0)).pvalue, 1e-4)
    assert paired[-1] == pytest.approx(stats.ttest_rel(a.mean(axis=1), b.mean(axis=1)).pvalue, 1e-4)


def test_class_tests_require_variance():
    manifest = pd.DataFrame(
        {
            "class": np.repeat(["hh", "hh", "ho", "oo", "oo"], 3),
            "condition": np.repeat(["fast", "slow", "ho", "rod", "rope"], 3),
            "animacy": np.repeat([1, 0.5, 1, np.nan, np.nan], 3),
        }
    )
    rows = [[0.9, 0.1, 0], [0.6, 0.4, 0], [0.3, 0.7, 0], [0, 0, 1], [0.3, 0, 0.7]]
    proportions = pd.DataFrame(np.repeat(rows, 3, axis=0), columns=["hh", "ho", "oo"])
    proportions.loc[7, "hh"] = 0.1 + 0.2
    tested = {name for _, _, name, *_ in statistics.run_class_tests(proportions, manifest)}
    assert tested == {"two agents' clips − chance", "oo − hh in oo clips", "oo − ho in oo clips"}

    proportions.loc[12:, "oo"] = [0.6, 0.7, 0.8]
    tests = {
        name: result for _, _, name, *result in statistics.run_class_tests(proportions, manifest)
    }
    t = 0.3 / (0.005 * 2 / 3) ** 0.5  # the pooled variance is 0.02 / 4
    assert tests["rod − rope"] == [pytest.approx(t), "4", pytest.approx(2 * stats.t.sf(t, 4))]


def test_rounding_error_has_no_correlation_or_reliability():
    constant = np.array([0.3, 0.1 + 0.2] * 3)
    assert np.isnan(statistics.compute_correlation(constant, [0, 1] * 3))
    assert np.isnan(
        statistics.compute_split_half(tabulate_ratings(np.tile(constant, (4, 1)))[0])
    ).all()
    tiny = 1e-14 * np.arange(6)
    assert statistics.compute_correlations(tiny, -tiny, np.zeros(6, int)) == pytest.approx((-1, -1))


def test_split_half_reliability_matches_the_variance_components():
    rng, participant_count, clip_count = np.random.default_rng(0), 16, 600
    ratings = rng.normal(size=clip_count) + rng.normal(0, 2, (participant_count, clip_count))
    reliabilities = statistics.compute_split_half(tabulate_ratings(ratings)[0])
    assert reliabilities == pytest.approx([1 / (1 + 4 / 8)] * 2, abs=0.04)


def test_holm_correction_matches_a_worked_example():
    tests = pd.DataFrame({"p": [0.04, 0.01, np.nan, 0.03], "question": 0, "measure": 0, "test": 0})
    corrected = statistics.add_holm_correction(tests)["p_holm"]
    assert corrected.tolist() == pytest.approx([0.06, 0.03, np.nan, 0.06], nan_ok=True)
