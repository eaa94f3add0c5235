"""Estimates mean ratings without rater offsets, and their noise ceiling, for any design.

The model is `rating = clip effect + rater offset + residual`, with crossed random effects.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from hs_envs.common.typing import FloatArray, IndexArray

_SIMULATION_COUNT = 64
_MIN_VARIANCE = 1e-9  # of standardized ratings; it keeps the penalties finite


class Consensus(NamedTuple):
    """The estimated rating of each clip, and its reliability.

    Attributes:
        means: Shape (clips,): each clip's mean rating, without its raters' offsets.
        ceiling: The expected correlation of `means` with the true values. NaN if no clip has two
            ratings.
    """

    means: FloatArray
    ceiling: float


def compute_ceiling(means: FloatArray, error_variance: float) -> float:
    """Return the expected correlation of `means` with the true values, given their error."""
    return float(np.sqrt(np.clip(1 - error_variance / np.var(means, ddof=1), 0, 1)))


class _Design:
    """The design matrix: the clip index and the rater index of each rating."""

    def __init__(self, clip_indices: IndexArray, rater_indices: IndexArray) -> None:
        self.clip_indices, self.rater_indices = clip_indices, rater_indices
        self.clip_counts, self.rater_counts = np.bincount(clip_indices), np.bincount(rater_indices)
        ones = np.ones(len(clip_indices))
        self.incidence = sparse.csr_array((ones, (clip_indices, rater_indices)))

    def average_by_clip(self, values: FloatArray) -> FloatArray:
        """Return each clip's mean of `values`, which has one element for each rating."""
        return np.bincount(self.clip_indices, values) / self.clip_counts

    def count_components(self) -> int:
        """Count the connected components of the bipartite graph of clips and raters."""
        blocks: Any = [[None, self.incidence], [self.incidence.T, None]]
        return int(connected_components(sparse.block_array(blocks), directed=False)[0])

    def remove_offsets(
        self, values: FloatArray, clip_penalty: float, rater_penalty: float
    ) -> FloatArray:
        """Subtract the offsets that solve Henderson's equations, with clip effects eliminated.

        Each penalty is the residual variance over that effect's variance, or 0 for least squares.
        """
        centered, weights = values - values.mean(), 1 / (self.clip_counts + clip_penalty)
        diagonal, transposed = self.rater_counts + rater_penalty, self.incidence.T

        def apply_matrix(offsets: Any) -> Any:
            return diagonal * offsets - transposed @ (weights * (self.incidence @ offsets))

        clip_effects = weights * np.bincount(self.clip_indices, centered)
        sums = np.bincount(self.rater_indices, centered - clip_effects[self.clip_indices])
        operator = LinearOperator((len(sums), len(sums)), apply_matrix, dtype=np.float64)
        offsets = cg(operator, sums, rtol=1e-9, atol=1e-10)[0][self.rater_indices]
        return values - (offsets - offsets.mean())


def estimate_consensus(ratings: pd.DataFrame) -> Consensus:
    """Estimate each clip's rating and the noise ceiling.

    Args:
        ratings: A row for each `rating`, with its `clip` and, if known, its `rater`. The clips'
            means must vary.

    Returns:
        The means, in the sorted order of `clip`. They are the arithmetic means if every rater
        rated every clip, or if the offsets cannot be estimated and so count as noise.
    """
    values = ratings["rating"].to_numpy(float)
    raters = ratings["rater"] if "rater" in ratings else pd.Series(np.zeros(len(values)))
    design = _Design(pd.factorize(ratings["clip"], sort=True)[0], pd.factorize(raters)[0])
    means, scale = ratings.groupby("clip")["rating"].mean().to_numpy(), values.std()
    within_df, mean_weight = len(values) - len(means), np.mean(1 / design.clip_counts)
    if not within_df:
        return Consensus(means, np.nan)

    values = (values - values.mean()) / scale

    def sum_squares_within(sample: FloatArray) -> float:
        deviations = sample - design.average_by_clip(sample)[design.clip_indices]
        return float(np.sum(deviations**2))

    # Henderson's method III gives the variances of residuals and of offsets.
    within = sum_squares_within(values)
    rater_df = len(design.rater_counts) - design.count_components()
    residual_variance = offset_variance = 0.0
    if 0 < rater_df < within_df:
        residual = sum_squares_within(design.remove_offsets(values, 0, 0))
        residual_variance = max(residual / (within_df - rater_df), _MIN_VARIANCE)
        squared_counts = design.incidence.power(2).sum(axis=1)
        coefficient = len(values) - np.sum(squared_counts / design.clip_counts)
        offset_variance = (within - residual - rater_df * residual_variance) / coefficient
    if offset_variance <= 0:
        return Consensus(means, compute_ceiling(means, scale**2 * mean_weight * within / within_df))

    penalties = residual_variance / np.array([np.var(means / scale, ddof=1), offset_variance])

    def estimate_means(sample: FloatArray) -> FloatArray:
        return design.average_by_clip(design.remove_offsets(sample, *penalties))

    correction = estimate_means(values) - design.average_by_clip(values)
    means = means + scale * correction.round(8)  # so that solver error breaks no ties

    # In an incomplete design the estimated offsets add error, and absorb a fraction of the clips'
    # effects. The estimator is linear, so simulation measures both; a complete design has neither.
    rng, simulations = np.random.default_rng(0), []
    for _ in range(_SIMULATION_COUNT):
        residuals = rng.normal(0, residual_variance**0.5, len(values))
        offsets = rng.normal(0, offset_variance**0.5, len(design.rater_counts))
        effects = rng.normal(size=len(means))
        error = estimate_means(residuals + offsets[design.rater_indices])
        correlation = np.corrcoef(effects, estimate_means(effects[design.clip_indices]))[0, 1]
        simulations.append((error.var(), design.average_by_clip(residuals).var(), correlation))
    total_error, residual_error, effect_correlation = np.mean(simulations, axis=0)
    error_variance = scale**2 * mean_weight * residual_variance * total_error / residual_error
    return Consensus(means, float(effect_correlation) * compute_ceiling(means, error_variance))
