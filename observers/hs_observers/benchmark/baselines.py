"""The baselines that are scored together with every observer."""

from functools import cache

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from hs_envs.clips.dataset import Clips
from hs_envs.common import ragged
from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array, FloatArray, IndexArray
from hs_observers.benchmark.evaluators import (
    Evaluator,
    extract_features,
    fit_predict,
    make_linear_model,
)
from hs_observers.benchmark.tasks import Task
from hs_observers.models.cif.motion import compute_relative_motion
from hs_observers.models.cif.steps import resample_to_steps
from hs_observers.models.kinematics import Kinematics
from hs_observers.pairing import PairIntervals

_MAX_STEP_SECONDS = 0.2


class ConstantBaseline(Evaluator):
    """Predicts the most frequent class or entity index, or the same number for every clip."""

    def predict_fold(self, task: Task, train: IndexArray, test: IndexArray) -> tuple[Array, str]:
        if task.kind in ("label", "rating"):
            return np.zeros(len(test)), "baseline"
        features = np.zeros((len(task.folds), 1))
        return fit_predict(DummyClassifier(), features, task, train, test), "baseline"


class DistanceBaseline(Evaluator):
    """A linear model of the mean distance between the entities."""

    def __init__(self) -> None:
        self._observe = cache(Kinematics().observe)

    def predict_fold(self, task: Task, train: IndexArray, test: IndexArray) -> tuple[Array, str]:
        if task.kind == "entity":
            raise InputError("The distance is the same for both entities.")
        distances = self._observe(task.clips).per_clip[["distance"]].to_numpy()
        model = make_linear_model(task.kind == "rating")
        return fit_predict(model, distances, task, train, test), "baseline"


class BoostingBaseline(Evaluator):
    """Gradient boosting on the kinematics observer's scores and on `compute_pair_features`."""

    def __init__(self) -> None:
        self._observe = cache(Kinematics().observe)
        self._compute_pair_features = cache(compute_pair_features)

    def predict_fold(self, task: Task, train: IndexArray, test: IndexArray) -> tuple[Array, str]:
        kinematics = extract_features(self._observe(task.clips), task)
        features = np.hstack([kinematics, self._compute_pair_features(task.clips)])
        is_regression = task.kind == "rating"
        cls = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
        model = cls(early_stopping=False, min_samples_leaf=5, max_depth=4, random_state=0)
        return fit_predict(model, features, task, train, test), "baseline"


def make_baselines() -> dict[str, Evaluator]:
    """Return the baselines by their names in the results."""
    return {
        "guess": ConstantBaseline(),
        "distance": DistanceBaseline(),
        "boosting": BoostingBaseline(),
    }


def compute_pair_features(clips: Clips) -> FloatArray:
    """Summarize the relative motion of each clip's pairs.

    Returns:
        Shape (clips, 18): the means, then the standard deviations, of the distance, relative speed,
        radial velocity, heading alignment, speed difference, both speeds and both bearing cosines.
    """
    step_seconds = min(_MAX_STEP_SECONDS, float(np.median(clips.n_frames)) / clips.fps / 10)
    steps, _ = resample_to_steps(clips, step_seconds)
    intervals = PairIntervals.from_clips(steps, min_frame_count=2)
    tracks = intervals.get_tracks(steps)
    motion, headings = compute_relative_motion(tracks, intervals.lengths, 1 / steps.fps)
    offsets, relative_velocity = motion[..., :2], motion[0, :, 2:4]
    speeds, distance = np.sort(motion[..., 4], axis=0), np.linalg.norm(offsets[0], axis=1) + 1e-9
    signals = [
        distance,
        np.linalg.norm(relative_velocity, axis=1),
        (offsets[0] * relative_velocity).sum(axis=1) / distance,
        (headings[0] * headings[1]).sum(axis=1),
        speeds[1] - speeds[0],
        *speeds,
        *np.sort(offsets[..., 1] / distance, axis=0),
    ]
    indices = np.repeat(intervals.clip, intervals.lengths - 1)
    means, mean_squares = (
        np.column_stack([ragged.compute_group_means(indices, s**n, len(clips)) for s in signals])
        for n in (1, 2)
    )
    return np.hstack([means, np.sqrt(np.maximum(mean_squares - means**2, 0))])
