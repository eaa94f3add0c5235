"""The noise ceiling and the removal of rater offsets."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hs_observers.benchmark.raters import estimate_consensus
from hs_observers.benchmark.runner import load_suites


def test_noise_ceiling_matches_published_intraclass_correlation():
    """Shrout and Fleiss (1979) give ICC(3, 4) = 0.91 for this table, and ICC(1, 4) = 0.44."""
    table = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    rows = pd.DataFrame(table).stack().rename_axis(["clip", "rater"]).reset_index(name="rating")
    means, ceiling = estimate_consensus(rows)
    assert means.tolist() == np.mean(table, axis=1).tolist()
    assert ceiling**2 == pytest.approx(0.91, abs=0.005)
    assert estimate_consensus(rows.drop(columns="rater")).ceiling ** 2 == pytest.approx(
        0.44, abs=0.005
    )


DESIGNS = {
    "complete": lambda clip, rater, rng: rater < 6,
    "random": lambda clip, rater, rng: rng.random(clip.shape) < 0.1,
    "sets": lambda clip, rater, rng: (clip % 3 == rater % 3) & (rater < 15),
    "blocks": lambda clip, rater, rng: clip // 20 == rater // 3,
    "overlapping": lambda clip, rater, rng: (clip // 10 - rater) % 60 < 4,
}


@pytest.mark.parametrize("design", DESIGNS)
@settings(max_examples=3)
@given(st.integers(0, 999), st.sampled_from([20, 5, 0]))
def test_noise_ceiling_equals_correlation_with_true_values(design, seed, offset_sd):
    rng, (clip, rater) = np.random.default_rng(seed), np.indices((600, 90))
    true_values = rng.normal(50, 12, 600)
    ratings = (
        true_values[clip] + rng.normal(0, offset_sd, 90)[rater] + rng.normal(0, 12, clip.shape)
    )
    is_rated = DESIGNS[design](clip, rater, rng)
    rows = pd.DataFrame(
        {"clip": clip[is_rated], "rater": rater[is_rated], "rating": ratings[is_rated]}
    )
    means, ceiling = estimate_consensus(rows)
    r = np.corrcoef(means, true_values[is_rated.any(axis=1)])[0, 1]
    assert ceiling == pytest.approx(r, abs=0.06 if design == "overlapping" else 0.035)
    assert r > 0.75  # the unadjusted means reach about 0.65 with three raters and offsets of 20


@pytest.mark.parametrize("rater_column", ["rater", "Participant ID", "WorkerId"])
def test_noise_ceiling_is_invariant_to_rater_offsets(clips, tmp_path, rater_column):
    rng, ceilings = np.random.default_rng(0), []
    ratings = rng.normal(50, 10, (len(clips), 1)) + rng.normal(0, 10, (len(clips), 10))
    for offsets in 0, np.linspace(-30, 30, 10):
        table = pd.DataFrame(ratings + offsets, clips.names, list("abcdefghij")).stack()
        table.rename("rating").to_csv(tmp_path / "r.csv", index_label=["clip", rater_column])
        ceilings.append(load_suites(clips=clips, ratings=tmp_path / "r.csv")["own"][0].ceiling)
    assert ceilings[1] == pytest.approx(ceilings[0], abs=0.002)
    assert ceilings[1] == pytest.approx((1 / (1 + 1 / 10)) ** 0.5, abs=0.03)
