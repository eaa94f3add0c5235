"""Matching of candidates between groups."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hs_lab.stimuli.matching import select_matches


@given(st.integers(0, 999), st.sampled_from([0.02, 0.1]), st.integers(1, 12))
def test_selected_matches_are_distinct_and_within_tolerance(seed, tolerance, count):
    rng = np.random.default_rng(seed)
    pools = [rng.lognormal(shift, 0.2, (4000, 2)) for shift in (0, 0.1, 0.2)]
    rows = select_matches(pools, [count] * 3, ["speed", "distance"], tolerance)
    assert [len(set(indices)) for indices in rows] == [count] * 3
    selected = np.array([pool[indices] for pool, indices in zip(pools, rows, strict=True)])
    assert (selected.max(axis=0) <= (1 + tolerance) * selected.min(axis=0)).all()
