"""The experiments of Shu et al. (2019)."""

import pandas as pd

from hs_lab.reproduction.perception import HUMAN_RESPONSES


def test_human_responses_equal_published_proportions(data):
    published = pd.read_csv(data / "shu2019" / "human_shares.csv", index_col="condition")
    pd.testing.assert_frame_equal(HUMAN_RESPONSES, published)
