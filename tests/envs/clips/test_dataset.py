"""Construction, selection, concatenation and serialization of `Clips`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hs_envs import Clips, InputError, Worlds, load_clips, record

NAN = np.nan


NAMES = st.text(st.sampled_from("ab0 7=+-@'\",;é\n"), min_size=1).filter(lambda s: s == s.strip())


@st.composite
def generate_clips(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    labels = draw(st.lists(NAMES, min_size=1, max_size=4, unique=True))
    arrays = [rng.normal(size=(rng.integers(2, 9), rng.integers(1, 4), 2)) for _ in labels]
    for array in arrays:
        array[rng.random(array.shape[:2]) < 0.2] = NAN
    entities = draw(st.lists(NAMES, min_size=3, max_size=3, unique=True))
    facts = {"rating": rng.random(len(labels))}
    fps = draw(st.sampled_from([2.5, 20, 29.97]))
    return Clips.from_arrays(arrays, fps, names=labels, entities=entities, facts=facts)


def assert_same_motion(actual, expected):
    for field in "names", "entities", "n_frames", "n_entities", "frames", "times", "positions":
        assert_array_equal(getattr(actual, field), getattr(expected, field))
    assert actual.fps == pytest.approx(expected.fps)


@given(generate_clips(), st.sampled_from(["parquet", "csv"]))
def test_save_and_load_round_trip(tmp_path_factory, clips, suffix):
    path = tmp_path_factory.mktemp("clips") / f"clips.{suffix}"
    clips.save(path)
    loaded = load_clips(path)
    assert_same_motion(loaded, clips)
    if suffix == "parquet":
        pd.testing.assert_frame_equal(loaded.facts, clips.facts)
        assert loaded.scale == clips.scale


@given(generate_clips(), st.data())
def test_selection_concatenation_and_padding_match_single_clips(clips, data):
    order = data.draw(st.permutations(range(len(clips))))
    selected = clips[order]
    assert_same_motion(selected, Clips.concat(clips[i : i + 1] for i in order))
    for padded, index in zip(selected.padded(), order, strict=True):
        expected = clips[index].positions
        assert_array_equal(padded[: len(expected), : expected.shape[1]], expected)
        assert np.isfinite(padded).sum() == np.isfinite(expected).sum()


def test_concat_deduplicates_names_and_keeps_facts():
    clips = Clips.concat([record("rod", 2), record("rod", 1, seed=1), record("block_object", 1)])
    assert clips.names.tolist() == ["rod-0", "rod-1", "rod-0-2", "block_object-0"]
    assert clips.facts["class"].tolist() == ["oo", "oo", "oo", "ho"]
    assert clips["rod-0-2"].entities == ("object_0", "object_1")


def test_recorded_actions_reproduce_positions_and_rewards():
    clips = record("leave_block", 30, seed=3, policies={"leaver": "leaver"}, act_every=2)
    for world, clip in enumerate(clips):
        worlds = Worlds("leave_block", act_every=2, first_world=world)
        worlds.reset(3)
        for tick, actions in enumerate(clip.actions[:-1]):
            assert_array_equal(worlds.positions[0], clip.positions[tick])
            assert (actions == -1).all() == (tick % 2 == 1)
            assert_array_equal(
                worlds.step(actions.clip(0)[:, None]).rewards[:, 0], clip.rewards[tick]
            )
        assert worlds.ended[0]
    assert clips.facts.loc[0, ["class", "policies", "animacy"]].tolist() == [
        "hh",
        "leaver-v0,scripted",
        0.5,
    ]
    assert 0 < clips.facts["escaped"].mean() < 1


def test_clip_is_independent_of_recording_size():
    assert_same_motion(record("spring", 9000)[8990:], record("spring", 10, first_world=8990))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"positions": [np.zeros((3, 2, 3))]}, "shape"),
        ({"positions": [np.full((3, 2, 2), np.inf)]}, "infinite"),
        ({"positions": [np.zeros((0, 2, 2))]}, "at least one frame"),
        ({"fps": 0}, "fps must be"),
        ({"names": ["a", "a"]}, "Two clips are named a"),
        ({"names": ["a"]}, "names must be 2 names"),
        ({"entities": ["a"]}, "2 distinct names"),
        ({"facts": {"rating": [1]}}, "facts must have 2 rows.*got 1"),
    ],
)
def test_from_arrays_names_the_invalid_parameter(arguments, message):
    with pytest.raises(InputError, match=message):
        Clips.from_arrays(**{"positions": np.zeros((2, 3, 2, 2)), "fps": 20} | arguments)
