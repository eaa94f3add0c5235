"""The public data sets."""

from numpy.testing import assert_allclose

from hs_envs import load_clips
from hs_observers import read_ratings
from hs_observers.datasets import corpora


def test_public_data_has_the_published_sizes(data):
    people = [load_clips(data / "eth_ucy" / scene).n_entities[0] for scene in corpora.SCENES]
    assert people == [360, 148, 428]
    charades = load_clips(data / "charades")
    assert (len(charades), charades.facts["verb"].nunique()) == (669, 32)
    assert len(corpora.load_charades(data)) == 669 - 317
    chases = corpora.load_chases(data)
    assert len(chases) == 84
    assert_allclose(read_ratings(data / "psyanim" / "ratings.csv", chases), chases.facts["rating"])
