"""Reading of ratings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hs_envs import Clips, InputError
from hs_observers import read_ratings


@pytest.fixture
def load_ratings(tmp_path):
    def write_and_read(text, **options):
        (tmp_path / "r.csv").write_text(text)
        clips = Clips.from_arrays(np.zeros((3, 2, 2, 2)), 10, names=["007", "b", "NA"])
        return read_ratings(tmp_path / "r.csv", clips, **options)

    return write_and_read


def test_ratings_are_matched_by_name_and_averaged_over_raters(load_ratings):
    text = "My study\nRater;Clip;Rating\n1;NA;7\n\n1;007;1\n2;007;2,5\n2;na;\n"
    assert_allclose(load_ratings(text, span=(1, 7)), [0.125, np.nan, 1])
    assert_allclose(load_ratings("clip,label\nb,Yes\nNA,FALSE"), [np.nan, 1, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("clip,score\nb,1", "one of the columns rating"),
        ("clip,rating\nb,5", "--range"),
        ("clip,rating\nc,1", "no clip has that name"),
        ("clip,rating\nb,high", "not a number"),
    ],
)
def test_invalid_ratings_are_rejected_with_their_cause(load_ratings, text, message):
    with pytest.raises(InputError, match=message):
        load_ratings(text)
