"""The intention index."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hs_observers
from hs_envs import Clips, load_clips, record

MISSING = [np.nan, np.nan]


def observe_paths(*paths, room=None):
    clips = Clips.from_arrays(np.stack(paths, axis=1), 20, room=room)
    return hs_observers.load("intention").observe(clips)


def score_entities(*paths, room=None):
    return observe_paths(*paths, room=room).per_entity["intention"].tolist()


def test_intention_is_mean_cosine_toward_goal():
    scores = observe_paths([[0, 0], [1, 0], [1, 1]], [[4, 3], [4, 4], [4, 5]])
    # Entity 0 moves along x with its goal at offset (4, 3), then along y with it at (3, 4).
    # Entity 1 moves away from entity 0.
    assert_allclose(scores.per_entity["intention"], [0.8, 0])
    assert_allclose(scores.per_clip["intention"], [0.4])
    assert_allclose(scores.per_frame["intention"], [(0.8 - 0.6) / 2, 0, np.nan], atol=1e-12)
    assert scores.per_pair.iloc[0].tolist() == ["0", "0", "1", pytest.approx(0.4)]


def test_door_is_goal_only_if_room_is_known():
    to_door, behind = [[0, 6.5], [-1, 6.5], [-2, 6.5]], [[5, 6.5]] * 3
    assert score_entities(to_door, behind, room="paper") == [1, 0]
    assert score_entities(to_door, behind) == [0, 0]


def test_goal_is_selected_once_per_clip():
    reversing_path = [[0, 6.5], [-1, 6.5], [-2, 6.5], [-1, 6.5]]
    assert score_entities(reversing_path, [[5, 6.5]] * 4, room="paper")[0] == pytest.approx(1 / 3)


def test_stationary_steps_and_gaps_are_excluded():
    path = [[0, 0], [0, 0], [1, 0], MISSING, [-5, 0], [-4, 0]]
    assert score_entities(path, [[9, 0]] * 6) == [1, 0]


def test_intention_is_nan_without_visible_goal():
    assert np.isnan(score_entities([[0, 0], [1, 0]], [MISSING, MISSING])).all()


def test_intention_downweights_briefly_visible_target():
    path = np.column_stack([np.arange(11), np.zeros(11)])
    assert score_entities(path, [[20, 0]] + [MISSING] * 10)[0] == pytest.approx(0.2)


@given(st.integers(0, 99), st.floats(0, 7), st.sampled_from([1e-3, 1, 1e3]))
def test_intention_is_invariant_to_scale_rotation_and_batch(seed, angle, unit):
    arrays = [clip.positions for clip in record("leave_block", 4, seed)]
    matrix = unit * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    observer = hs_observers.Intention()
    batched = observer.observe(Clips.from_arrays(arrays, 20, scale=20)).per_clip["intention"]
    single = observer.observe(Clips.from_arrays([arrays[2] @ matrix + 5], 20, scale=20 * unit))
    assert single.per_clip["intention"][0] == pytest.approx(batched[2], abs=1e-6)


def test_intention_on_1944_film_matches_numpy_reference(data):
    clips = load_clips(data / "heider_simmel_1944/traced.csv", 15)
    scores = hs_observers.load("intention").observe(clips).per_entity
    assert scores["entity"].tolist() == ["big_triangle", "small_triangle", "circle"]
    positions = clips[0].positions
    velocities = np.diff(positions, axis=0)[:, :, None]
    offsets = positions[:-1, None] - positions[:-1, :, None]
    norms = np.linalg.norm(velocities, axis=-1) * np.linalg.norm(offsets, axis=-1)
    with np.errstate(invalid="ignore"):
        cosines = (velocities * offsets).sum(-1) / norms
    expected = np.ma.masked_invalid(cosines).mean(axis=0).max(axis=1).clip(0)
    assert_allclose(scores["intention"], expected)
