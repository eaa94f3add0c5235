"""The cross-validation harness, and its evaluators for observers and for predictions files.

An observer answers a task directly if it has a column for it. Otherwise a linear model (the
*readout*) is fitted to all its numeric columns in each fold.
"""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array, FloatArray, IndexArray
from hs_observers.base import Scores, SupportsObserve
from hs_observers.benchmark.answers import NoAnswer, extract_answers
from hs_observers.benchmark.predictions import Predictions
from hs_observers.benchmark.tasks import UNUSED, Task


class Evaluation(NamedTuple):
    """The out-of-fold answers to a task.

    Attributes:
        answers: Shape (test clips,). A missing class is `""`, and any other missing answer NaN.
        method: `as it is`, `fitted`, `readout` or `baseline`.
        missing_counts: The number of clips with no answer, by cause.
    """

    answers: Array
    method: str
    missing_counts: Counter[NoAnswer]


class Evaluator(ABC):
    """Cross-validates one model. A subclass implements `predict_fold`."""

    def evaluate(self, task: Task) -> Evaluation:
        """Answer each test clip of `task` in the fold that holds it out."""
        answers, method = np.empty(len(task.folds), object), ""
        for fold in np.unique(task.folds[task.test_indices]):
            train = np.flatnonzero(~np.isin(task.folds, (fold, UNUSED)))
            test = np.flatnonzero(task.folds == fold)
            answers[test], method = self.predict_fold(task, train, test)
        answers = answers[task.test_indices]
        answers[pd.isna(answers)] = NoAnswer.NO_VALUE
        is_missing = np.array([isinstance(answer, NoAnswer) for answer in answers])
        missing_counts = Counter(answers[is_missing])
        answers[is_missing] = "" if task.kind == "class" else np.nan
        dtype = object if task.kind == "class" else np.float64
        return Evaluation(answers.astype(dtype), method, missing_counts)

    @abstractmethod
    def predict_fold(self, task: Task, train: IndexArray, test: IndexArray) -> tuple[Array, str]:
        """Predict one fold.

        Args:
            task: The task.
            train: The indices of the clips whose ground truth may be used.
            test: The indices of the held-out clips.

        Returns:
            The answers for `test`, and the `Evaluation.method`.

        Raises:
            InputError: The model does not apply to this task.
        """


class ObserverEvaluator(Evaluator):
    """Evaluates an observer.

    Args:
        observer: The observer, which is not modified.
        learns: The topics for which a copy is fitted in each fold. None for `observer.learns`.
    """

    def __init__(self, observer: SupportsObserve, learns: Collection[str] | None = None) -> None:
        self._observer, self._observe = observer, cache(observer.observe)
        self._learns = observer.learns if learns is None else learns

    def predict_fold(self, task: Task, train: IndexArray, test: IndexArray) -> tuple[Array, str]:
        if task.topic in self._learns:
            fitted = copy.deepcopy(self._observer)
            fitted.fit(task.clips[train], task.truth[train])
            answers = extract_answers(fitted.observe(task.clips[test]), task, is_fitted=True)
            if answers is not None:
                return answers, "fitted"
            scores = fitted.observe(task.clips)
        elif (answers := extract_answers(scores := self._observe(task.clips), task)) is not None:
            return answers[test], "as it is"
        features = extract_features(scores, task)
        answers = fit_predict(make_linear_model(task.kind == "rating"), features, task, train, test)
        return np.where(np.isnan(features[test]).all(axis=1), np.nan, answers), "readout"


class PredictionsEvaluator(ObserverEvaluator):
    """Evaluates a predictions file, which may have no row for some clips."""

    _observer: Predictions

    def predict_fold(self, task: Task, train: IndexArray, test: IndexArray) -> tuple[Array, str]:
        answers, method = super().predict_fold(task, train, test)
        answers = answers.astype(object)
        answers[~self._observer.has_rows(task.clips)[test]] = NoAnswer.NO_ROW
        return answers, method


class LoadErrorEvaluator(Evaluator):
    """Raises, for every task, the error with which an observer failed to load."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def predict_fold(self, task: Task, train: IndexArray, test: IndexArray) -> tuple[Array, str]:
        raise self._error


def extract_features(scores: Scores, task: Task) -> FloatArray:
    """Return the readout's features, of shape (clips, features), with NaN for non-finite values.

    For an `entity` task they are both entities' numeric scores. Otherwise they are the clip's, with
    the minimum and the maximum over its entities.
    """
    clip_scores, entity_scores = (
        table.select_dtypes(["number", "bool"]).astype(float)
        for table in (scores.per_clip, scores.per_entity)
    )
    column_count = len(entity_scores.columns)
    if task.kind == "entity":
        features = entity_scores.to_numpy().reshape(len(clip_scores), 2 * column_count)
    else:
        by_clip = entity_scores.groupby(scores.per_entity["clip"].to_numpy(), sort=False)
        extrema = [by_clip.min(), by_clip.max()] if column_count else []
        features = np.hstack([clip_scores, *extrema])
    if not np.isfinite(features).any():
        level = "entity" if task.kind == "entity" else "clip"
        if features.size:
            raise InputError(f"The observer's scores are empty or NaN for every {level}.")
        suffix = f", and none of the classes {', '.join(task.classes)}" * (len(task.classes) > 1)
        raise InputError(f"The observer returns no numeric score for each {level}{suffix}.")
    return np.where(np.isfinite(features), features, np.nan)


def make_linear_model(is_regression: bool) -> Pipeline:
    """Return ridge or logistic regression on mean-imputed, standardized features."""
    estimator = RidgeCV() if is_regression else LogisticRegression(max_iter=1000)
    return make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), estimator)


def fit_predict(
    model: Any, features: FloatArray, task: Task, train: IndexArray, test: IndexArray
) -> Array:
    """Fit a scikit-learn `model` to the rows `train`, and return its answers for rows `test`."""
    if task.kind != "label":
        return np.asarray(model.fit(features[train], task.truth[train]).predict(features[test]))
    # The folds differ in their class proportions, and their probabilities are pooled.
    (model[-1] if isinstance(model, Pipeline) else model).set_params(class_weight="balanced")
    model.fit(features[train], task.truth[train])
    return np.asarray(model.predict_proba(features[test])[:, 1])
