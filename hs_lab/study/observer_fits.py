"""Measures how well each observer's scores in the stimulus set predict the mean answers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, cross_val_predict

from hs_lab.study.statistics import compute_correlations
from hs_observers.benchmark.evaluators import make_linear_model

FIT_COLUMNS = ("observer", "how", "r", "r_pooled", "rmse", "n")
FOLD_COUNT = 5
_MIN_READOUT_CLIPS = 20

type FitRow = tuple[str, str, float, float, float, int]
"""A fit's values for `FIT_COLUMNS`."""


def get_score_column(question: str, measure: str) -> str | None:
    """Return the observer column that directly predicts a task's `measure`, or None."""
    if question == "class":
        return f"p_{measure}"
    return {"hold": "interactivity", "yes_no": "interactivity", "agent": "p_agent"}.get(question)


def _split_by_observer(scores: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each observer's name and its numeric columns, without the prefix `OBSERVER.`."""
    scores = scores.select_dtypes("number").filter(like=".").replace([np.inf, -np.inf], np.nan)
    observers = np.array([name.rpartition(".")[0] for name in scores.columns])
    for observer in dict.fromkeys(observers.tolist()):
        table = scores.loc[:, observers == observer].dropna(how="all")
        yield observer, table.rename(columns=lambda name: name.rpartition(".")[2])


def fit_observers(question: str, means: pd.DataFrame, scores: pd.DataFrame) -> Iterator[FitRow]:
    """Yield each observer's fit: of its score for the task, or else of a cross-validated readout.

    Args:
        question: The question's name.
        means: The mean answers, with a column for each measure. The first index level is the clip.
        scores: Columns named `OBSERVER.COLUMN`, indexed like `means`. Other columns are ignored.
    """
    columns = [get_score_column(question, measure) for measure in means.columns]
    for observer, features in _split_by_observer(scores):
        index = means.index.intersection(features.index)
        x, y, clips = features.loc[index], means.loc[index].to_numpy(), index.get_level_values(0)
        if all(column in x for column in columns):
            method, predictions = "as it is", x[columns].to_numpy()
        elif clips.nunique() >= _MIN_READOUT_CLIPS:
            folds = GroupKFold(FOLD_COUNT, shuffle=True, random_state=0)
            model = make_linear_model(True)
            predictions = cross_val_predict(model, x.to_numpy(), y, groups=clips, cv=folds)
            # A feature that is nearly constant in the training folds can extrapolate without bound.
            method, predictions = "readout", predictions.reshape(y.shape).clip(y.min(0), y.max(0))
        else:
            continue
        errors = (predictions - y)[np.isfinite(predictions - y)]
        rmse = float(np.sqrt(np.mean(errors**2))) if errors.size else np.nan
        r, r_pooled = compute_correlations(predictions, y, np.indices(y.shape)[1])
        yield observer, method, r, r_pooled, rmse, errors.size
