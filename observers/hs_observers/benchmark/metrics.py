"""Task metrics and their bootstrap distributions."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.linear_model import LinearRegression

from hs_envs.common.typing import Array, Float32Array, FloatArray
from hs_observers.benchmark.tasks import Task

RESAMPLE_COUNT = 1000
ROUNDING_TOLERANCE = 1e-9  # relative to the operands' magnitude


def has_variance(values: ArrayLike, magnitude: float = 0.0) -> bool:
    """Return whether the finite `values` differ by more than floating-point rounding error.

    Args:
        values: Any shape. NaN is ignored.
        magnitude: The largest absolute operand from which `values` were computed. Differences and
            means can be much smaller than their operands, whose rounding error they keep.
    """
    finite = (array := np.asarray(values, np.float64))[np.isfinite(array)]
    return bool(
        finite.size and np.ptp(finite) > ROUNDING_TOLERANCE * max(magnitude, np.abs(finite).max())
    )


def sample_bootstrap_weights(task: Task) -> Float32Array:
    """Return how often each test clip occurs in each bootstrap resample.

    The seed is fixed, so all observers get the same resamples and their differences are paired.

    Returns:
        Shape (1 + RESAMPLE_COUNT, test clips). The first row, all ones, is the original sample.
    """
    groups = task.test_indices if task.groups is None else task.groups[task.test_indices]
    group_indices = pd.factorize(groups)[0]
    count = group_indices.max() + 1
    counts = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLE_COUNT)
    return np.vstack([np.ones(count), counts], dtype=np.float32, casting="unsafe")[:, group_indices]


def _impute_median(answers: FloatArray) -> FloatArray:
    is_finite = np.isfinite(answers)
    return np.where(is_finite, answers, np.median(answers[is_finite]) if is_finite.any() else 0)


def compute_metric(task: Task, answers: Array, weights: Array) -> FloatArray:
    """Compute the task's accuracy, AUC or correlation over the pooled folds.

    Args:
        task: The task.
        answers: Shape (test clips,). A missing answer counts as wrong, or as the median answer.
        weights: Shape (resamples, test clips): each clip's weight in each resample.

    Returns:
        Shape (resamples,).
    """
    truth = task.truth[task.test_indices]
    with np.errstate(invalid="ignore", divide="ignore"):
        if task.kind == "label":
            return _compute_auc(truth, _impute_median(answers), weights)
        if task.kind != "rating":
            return _compute_means((answers == truth).astype(np.float64), weights)
        if not has_variance(answers):
            return np.zeros(len(weights))
        x, y = (values - values.mean() for values in (_impute_median(answers), truth))
        terms = x, y, x * x, y * y, x * y
        mean_x, mean_y, xx, yy, xy = (_compute_means(term, weights) for term in terms)
        r = (xy - mean_x * mean_y) / np.sqrt((xx - mean_x**2) * (yy - mean_y**2))
    return np.nan_to_num(r, posinf=0, neginf=0)


def _compute_means(values: FloatArray, weights: Array) -> FloatArray:
    return np.divide(weights @ values, weights.sum(axis=1, dtype=np.float64))


def _compute_auc(labels: Array, scores: FloatArray, weights: Array) -> FloatArray:
    """Return the weighted Mann-Whitney statistic, in which a tie counts as one half."""
    order = np.argsort(scores)
    tie_offsets = np.unique(scores[order], return_index=True)[1]
    positives, negatives = (
        np.add.reduceat((weights * mask)[:, order], tie_offsets, axis=1, dtype=np.float64)
        for mask in (labels, ~labels)
    )
    concordant = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    return np.asarray(concordant / (positives.sum(axis=1) * negatives.sum(axis=1)))


def compute_regression_metrics(task: Task, answers: FloatArray) -> dict[str, float]:
    """Return the `r` and `rmse` of numeric answers. A missing answer counts as the median."""
    truth, answers = task.truth[task.test_indices].astype(float), _impute_median(answers)
    rmse = np.sqrt(np.mean((truth - answers) ** 2))
    return {"r": float(np.corrcoef(truth, answers)[0, 1]), "rmse": float(rmse)}


def compute_errors(task: Task, answers: Array) -> FloatArray:
    """Return each answer's error: 0 or 1, |percentile rank − label|, or the absolute residual."""
    truth = task.truth[task.test_indices]
    if task.kind in ("class", "entity"):
        return np.asarray(answers != truth, np.float64)
    values = _impute_median(answers)
    if task.kind == "label":
        predictions = pd.Series(values).rank(pct=True).to_numpy()
    else:
        regression = LinearRegression(positive=True).fit(values[:, None], truth)
        predictions = regression.predict(values[:, None])
    return np.asarray(np.abs(predictions - truth), np.float64)
