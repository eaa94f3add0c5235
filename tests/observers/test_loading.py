"""Loading observers, and adapting a user's objects to the observer interface."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import hs_envs
import hs_observers
from hs_observers.base import TOPICS

CLIPS = hs_envs.Clips.from_arrays([np.ones((9, 2, 2)), np.full((9, 2, 2), np.nan)], 20)


class Predictor:
    def predict(self, clips):
        return self.targets


class Learner(Predictor):
    def fit(self, clips, y):
        self.targets = y


class ClassLearner(Learner):
    learns = ("class",)


class ExternalObserver:
    def observe(self, clips):
        return hs_observers.Kinematics().observe(clips)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("intention", ()),
        (lambda clip: 0.0, ()),
        (Predictor, ()),
        (Learner, TOPICS),
        (ClassLearner(), ("class",)),
        (ExternalObserver, ()),
    ],
)
def test_loaded_observer_declares_what_it_learns(source, expected):
    observer = hs_observers.load(source)
    assert observer.learns == expected
    assert hs_observers.load(observer) is observer


def test_adapter_calls_external_observe_method():
    assert hs_observers.load(ExternalObserver).observe(CLIPS).per_clip["speed"][0] == 0


def test_unfitted_plugin_raises_scikit_learn_error():
    with pytest.raises(NotFittedError, match="Learner"):
        hs_observers.load(Learner).observe(CLIPS)


@pytest.mark.parametrize("name", ["cif", "cif-hmm-v0", "kinematics"])
def test_missing_score_warning_names_requested_observer(name, caplog):
    hs_observers.load(name).observe(CLIPS)
    assert caplog.messages[-1].startswith(f"{name}: 1 of 2 clips has no score")


def test_read_clips_is_load_clips():
    assert hs_observers.read_clips is hs_envs.load_clips
