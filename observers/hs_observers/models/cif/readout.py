"""Fits the readout: the coefficients of a model's evidence in the log odds of interaction."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from hs_envs.common.errors import InputError
from hs_envs.common.typing import FloatArray, IndexArray
from hs_envs.common.validation import make_value_error

INTERCEPT = 1
"""The column of the evidence that is always 1."""
_PENALTY = 1e-3  # on the squared distance from the previous readout; it matters with few ratings
# In log odds. A fit to well-separated classes has a huge norm, so the penalty would dominate.
_MAX_PRIOR_NORM = 5.0


def are_ratings(y: Any) -> bool:
    """Return whether `y` holds continuous ratings, as opposed to binary labels."""
    values = np.asarray(y)
    return values.dtype.kind == "f" and not np.isin(values, (0, 1)).all()


def validate_ratings(name: str, ratings: Any, clip_count: int) -> FloatArray:
    """Return `ratings` as an array of shape (clips,), with values from 0 to 1 or NaN."""
    with suppress(TypeError, ValueError):
        values = np.asarray(ratings, np.float64)
        if values.shape == (clip_count,) and not ((values < 0) | (values > 1)).any():
            return values
    raise make_value_error(name, f"{clip_count} numbers from 0 to 1, one for each clip", ratings)


def fit_readout(
    evidence: Sequence[FloatArray], weights: Sequence[FloatArray], columns: Sequence[int]
) -> FloatArray:
    """Fit a readout by class-balanced logistic regression.

    Args:
        evidence: Two arrays of shape (observations, terms): the positives, then the negatives.
        weights: The weights of their observations, with a mean of 1 in each class.
        columns: The terms to use besides the intercept. The others get a coefficient of 0.
    """
    labels = np.repeat([1, 0], [len(rows) for rows in evidence])
    balanced = np.concat([values / len(values) for values in weights]) * len(labels)
    regression = LogisticRegression(solver="newton-cholesky")
    regression.fit(np.concat(evidence)[:, columns], labels, balanced)
    readout = np.zeros(evidence[0].shape[1])
    readout[[*columns, INTERCEPT]] = *regression.coef_[0], regression.intercept_[0]
    return readout


def calibrate_readout(
    evidence: FloatArray, clip_indices: IndexArray, ratings: FloatArray, readout: FloatArray
) -> tuple[FloatArray, int]:
    """Refit a readout by least squares on each clip's mean interactivity (Appendix C, step 3).

    Args:
        evidence: Shape (observations, terms).
        clip_indices: The clip of each observation.
        ratings: Shape (clips,), from 0 to 1, or NaN for a clip to ignore.
        readout: Shape (terms,), the previous readout, which is the prior mean.

    Returns:
        The new readout, and the number of clips that it was fitted to.
    """
    counts = np.bincount(clip_indices, minlength=len(ratings))
    is_rated = ~np.isnan(ratings) & (counts > 0)
    if len(np.unique(ratings[is_rated])) < 2 or is_rated.sum() < 4:
        raise InputError(
            "ratings must cover four or more scored clips and must not all be equal, got"
            f" {is_rated.sum()} with {len(np.unique(ratings[is_rated]))} distinct ratings."
        )
    rms = np.sqrt((evidence**2).mean(axis=0)) + 1e-9
    evidence, prior, counts = evidence / rms, readout * rms, np.maximum(counts, 1)
    prior /= max(float(np.linalg.norm(prior)) / _MAX_PRIOR_NORM, 1)

    def compute_loss(coefficients: FloatArray) -> tuple[float, FloatArray]:
        p, shift = expit(evidence @ coefficients), coefficients - prior
        means = np.bincount(clip_indices, p, len(ratings)) / counts
        errors = np.where(is_rated, means - ratings, 0)
        gradient = (errors / counts)[clip_indices] * p * (1 - p) @ evidence
        return float(errors @ errors + _PENALTY * shift @ shift), 2 * (gradient + _PENALTY * shift)

    # Also start from zero, since the gradient vanishes where the prior saturates the sigmoid.
    fits = [minimize(compute_loss, x0, jac=True, method="L-BFGS-B") for x0 in (prior, 0 * prior)]
    return min(fits, key=lambda fit: fit.fun).x / rms, int(is_rated.sum())
