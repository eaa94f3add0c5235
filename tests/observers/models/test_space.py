"""The physics-intention space."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.base import clone

import hs_observers
from hs_envs import Clips, InputError, record
from hs_envs.common.serialization import load_model
from hs_observers import Physics, Space
from hs_observers.models.gaussians import GaussianClassifier, MixtureClassifier
from hs_observers.models.space import OUTLIER


def predict_classes(clips):
    table = hs_observers.load("space").observe(clips).per_clip[["p_hh", "p_ho", "p_oo"]]
    return table.fillna(0).idxmax(axis=1).str[2:].where(table["p_hh"].notna(), "none")


def test_classifier_matches_bayes_rule_on_three_gaussians():
    rng = np.random.default_rng(0)
    groups = [rng.normal(size=(n, 2)) @ rng.normal(size=(2, 2)) + n / 20 for n in (10, 20, 40)]
    points = np.concat(groups)
    densities = np.array([multivariate_normal(g.mean(0), np.cov(g.T)).pdf(points) for g in groups])
    points = np.stack([points - 1, points + 1], axis=1)
    fitted = GaussianClassifier.fit(points, np.repeat(["hh", "ho", "oo"], [10, 20, 40]))
    assert_allclose(fitted.predict_proba(points), (densities / densities.sum(0)).T, atol=1e-3)


def test_pretrained_space_classifies_new_clips(labelled_clips):
    table = hs_observers.load("space").observe(labelled_clips).per_clip
    assert list(table) == ["clip", "violation", "intention", "p_hh", "p_ho", "p_oo"]
    predicted = predict_classes(labelled_clips)
    assert (predicted == labelled_clips.facts["class"])[predicted != "none"].mean() > 0.8


def test_mixture_separates_classes_with_equal_means_and_rejects_outliers():
    centres = np.array([[[0.3, 0.5], [0.3, 0.5]], [[0.01, 0.5], [0.59, 0.5]], [[0.01, 0.1]] * 2])
    points = np.repeat(centres, 50, 0) * np.random.default_rng(0).lognormal(0, 0.1, (150, 2, 2))
    fitted = MixtureClassifier.fit(points, np.repeat(["hh", "ho", "oo"], 50))
    assert_allclose(fitted.predict_proba(centres[:, ::-1]), np.eye(3), atol=1e-3)
    assert np.isnan(fitted.predict_proba(np.array([[[50, 0.9], [50, 0.9]]]))).all()


def test_scripted_pair_is_two_agents():
    assert (predict_classes(record("leave_block", 200, 2027)) == "hh").mean() >= 0.75


@pytest.mark.parametrize(("fps", "speed"), [(24, 1), (30, 1), (60, 1), (20, 0.4), (60, 2.5)])
def test_class_is_stable_across_frame_rates_phases_and_speeds(fps, speed):
    clips = Clips.concat(record(name, 40, 7) for name in ("leave_block", "block_object", "spring"))
    played = Clips.from_arrays([clip.positions for clip in clips], 20 * speed).resample(fps)
    shifted = Clips.from_arrays([clip.positions[1:] for clip in played], fps, room="paper")
    expected, actual = predict_classes(clips), predict_classes(shifted)
    is_judged = (expected != "none") & (actual != "none")
    assert is_judged.mean() > 0.8
    assert (actual == expected)[is_judged].mean() > 0.85


def test_noisy_objects_are_two_objects():
    clips = record("collision", 100, 7)
    noise = np.random.default_rng(0).normal(0, 0.1, clips.positions.shape)
    predicted = predict_classes(replace(clips, positions=clips.positions + noise))
    assert (predicted == "oo").mean() >= 0.85
    assert predicted.isin(["hh", "ho"]).mean() <= 0.05


def test_motion_unlike_any_class_gets_reason():
    clips = record("collision", 60, 7)
    clips = clips[clips.n_frames > 20]
    space = Space().fit(clips, np.resize(["hh", "ho", "oo"], len(clips)))  # it knows only objects
    scores = space.observe(record("leave_block", 20, 7))
    assert (scores.missing_reasons == OUTLIER).sum() >= 18


@pytest.mark.parametrize("literal", [False, True])
def test_observers_fitted_without_room_round_trip_through_files(tmp_path, labelled_clips, literal):
    clips = replace(labelled_clips, room=None)
    space = clone(Space(Physics(20, literal=literal).fit(clips), literal)).fit(clips)
    for name, observer in {"space": space, "physics": space.physics_}.items():
        observer.save(tmp_path / name)
        loaded = hs_observers.load(tmp_path / name)
        assert loaded.observe(clips).per_clip.equals(observer.observe(clips).per_clip)


def test_errors_name_missing_class_or_missing_fit(labelled_clips):
    with pytest.raises(InputError, match="class oo"):
        Physics().fit(labelled_clips[:5])
    with pytest.raises(InputError, match="0 of oo"):
        Space().fit(labelled_clips[:120])
    with pytest.raises(InputError, match="not fitted"):
        Physics().observe(labelled_clips)


def test_saved_file_has_keys_of_format_2(tmp_path):
    hs_observers.load("space").save(tmp_path / "space.safetensors")
    description, arrays = load_model(tmp_path / "space.safetensors", "observer", 2)
    assert set(description) == {"kind", "physics"}
    assert set(description["physics"]) == {"parameters", "room", "fps"}
    assert set(description["physics"]["parameters"]) == {"n_updates", "random_state", "literal"}
    assert set(description["physics"]["room"]) == {"corners", "doors", "extra_walls"}
    network_keys = {"corners", "centre", "spread", "step", "embedding", "memory", "readout"}
    classifier_keys = {"means", "covariances", "weights", "error_offset", "min_log_density"}
    assert {key.partition(".")[0] for key in arrays} == classifier_keys | network_keys
