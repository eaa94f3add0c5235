"""Seeds and search keys depend on values, and not on Python names."""

from collections import OrderedDict
from dataclasses import make_dataclass
from pathlib import Path

import pytest

from hs_lab.stimuli import load_design
from hs_lab.stimuli.generation import create_sources
from hs_lab.stimuli.hashing import hash_values

CHASE_DESIGN = {
    "scenario": "chase",
    "seed": 7,
    "act_every": 2,
    "drag": 0.5,
    "policies": {"runner": ["random", "scripted"]},
    "entities": {"chaser": {"subtlety": 30, "Start-Speed": [1, 2.5]}},
}


@pytest.mark.parametrize(
    ("design", "released_seed"),
    [({"scenario": "follow"}, 208775946693644), (CHASE_DESIGN, 174422053894917)],
)
def test_episode_seed_equals_that_of_the_release(design, released_seed):
    (source,) = create_sources(load_design(design))
    assert source.episode_seed == released_seed


def test_hash_ignores_class_and_field_names_but_not_values():
    original, renamed = make_dataclass("A", ["a", "b"]), make_dataclass("B", ["c", "d"])
    expected = hash_values(original({"key": [1]}, "clips.csv"))
    assert hash_values(renamed(OrderedDict(key=[1]), Path("clips.csv"))) == expected
    assert hash_values(original({"key": [2]}, "clips.csv")) != expected
