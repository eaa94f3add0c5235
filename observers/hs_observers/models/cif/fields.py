"""Interactive fields: probability densities of an observation (x̃, ṽ, |v₁|).

Gaussian fields are densities of z, the observation after `compress_motion`. The paper's fields are
log-linear in the features φ from `compute_paper_features`.
"""

from typing import NamedTuple, Self

import numpy as np

from hs_envs.common.jit import kernel
from hs_envs.common.typing import FloatArray, IndexArray

_ROWS, _COLUMNS = np.triu_indices(5)
_PSEUDOCOUNT = 1e-3  # of the data's mean, so that a field with no observations stays defined


def _transform_norms(motion: FloatArray, function: np.ufunc) -> FloatArray:
    result = np.empty_like(motion)
    for columns in slice(0, 2), slice(2, 4):
        x, y = motion[..., columns.start], motion[..., columns.start + 1]
        norm = np.sqrt(x * x + y * y) + 1e-300
        result[..., columns] = motion[..., columns] * (function(norm) / norm)[..., None]
    result[..., 4] = function(motion[..., 4])
    return result


def compress_motion(motion: FloatArray) -> FloatArray:
    """Return z, of shape (..., 5), by applying asinh to the norms of x̃, ṽ and |v₁|.

    This keeps distant and fast pairs from dominating a fit.
    """
    return _transform_norms(motion, np.arcsinh)


def expand_motion(z: FloatArray) -> FloatArray:
    """Invert `compress_motion`."""
    return _transform_norms(z, np.sinh)


def compute_quadratic_features(z: FloatArray) -> FloatArray:
    """Return 1, z and z's products, of shape (n, 21). A Gaussian log density is linear in them."""
    features = np.empty((len(z), 6 + len(_ROWS)))
    _fill_quadratic_features(np.ascontiguousarray(z), features)
    return features


@kernel
def _fill_quadratic_features(z: FloatArray, features: FloatArray) -> None:
    for row in range(len(z)):
        features[row, 0], column = 1.0, 6
        for i in range(5):
            features[row, i + 1] = z[row, i]
            for j in range(i, 5):
                features[row, column] = z[row, i] * z[row, j]
                column += 1


def sum_by_label(
    labels: IndexArray, features: FloatArray, weights: FloatArray, n_fields: int
) -> FloatArray:
    """Return the weighted sum of the rows of `features` for each label, as (fields, features)."""
    sums = np.zeros((n_fields, features.shape[1]))
    _add_rows(labels, features, weights, sums)
    return sums


@kernel
def _add_rows(labels: IndexArray, rows: FloatArray, weights: FloatArray, sums: FloatArray) -> None:
    for index in range(len(labels)):
        total, weight = sums[labels[index]], weights[index]
        for column in range(rows.shape[1]):
            total[column] += weight * rows[index, column]


class Gaussians(NamedTuple):
    """Gaussian fields: p(z | field) = N(μ, Σ + σ₀²I).

    Attributes:
        means: Shape (fields, 5).
        covariances: Shape (fields, 5, 5), including σ₀²I.
    """

    means: FloatArray
    covariances: FloatArray

    @classmethod
    def from_sums(cls, sums: FloatArray, min_std: float) -> Self:
        """Estimate fields from `sum_by_label` of quadratic features. `min_std` is σ₀."""
        sums = sums + _PSEUDOCOUNT * sums.sum(axis=0) / sums[:, 0].sum()
        moments = sums / sums[:, :1]
        means, squares = moments[:, 1:6], np.empty((len(sums), 5, 5))
        squares[:, _ROWS, _COLUMNS] = squares[:, _COLUMNS, _ROWS] = moments[:, 6:]
        return cls(means, squares - means[:, :, None] * means[:, None] + min_std**2 * np.eye(5))

    def compute_log_densities(self, features: FloatArray) -> FloatArray:
        """Return the log densities of quadratic `features`, of shape (observations, fields)."""
        precisions = np.linalg.inv(self.covariances)
        linear = np.einsum("sij,sj->si", precisions, self.means)
        log_determinants = np.linalg.slogdet(2 * np.pi * self.covariances)[1]
        constant = -((linear * self.means).sum(axis=1) + log_determinants) / 2
        quadratic = -precisions[:, _ROWS, _COLUMNS] * np.where(_ROWS == _COLUMNS, 0.5, 1)
        return features @ np.column_stack([constant, linear, quadratic]).T

    def condition_on_position(self, positions: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Condition each field on the partner's position.

        Args:
            positions: Shape (n, 2), the first two columns of z.

        Returns:
            The marginal log densities of the positions, of shape (n, fields), and the conditional
            means of z, of shape (n, fields, 5).
        """
        spatial = self.covariances[:, :2, :2]
        offsets = positions[:, None] - self.means[:, :2]
        scaled = np.einsum("sij,nsj->nsi", np.linalg.inv(spatial), offsets)
        energies = (offsets * scaled).sum(-1) + np.linalg.slogdet(2 * np.pi * spatial)[1]
        shifts = np.einsum("sij,nsj->nsi", self.covariances[:, :, :2], scaled)
        return -energies / 2, self.means + shifts


def compute_paper_features(motion: FloatArray) -> FloatArray:
    """Return Eq. A1's φ, of shape (n, 10). The reference's velocity in its frame is (0, |v₁|)."""
    x, v, speed = motion[:, :2], motion[:, 2:4], motion[:, 4]
    norms = np.linalg.norm(x, axis=1), np.linalg.norm(v, axis=1)
    return np.column_stack([x, v, np.zeros(len(x)), speed, (x * v).sum(axis=1), *norms, speed])


class Potentials(NamedTuple):
    """Log-linear fields: p(observation | field) = q(observation) exp(−w·φ − β).

    The base distribution q is that of swapped partners. Densities are relative to q, so only
    samples of it are needed.

    Attributes:
        coefficients: Shape (fields, 10), w.
        log_normalizers: Shape (fields,), β.
    """

    coefficients: FloatArray
    log_normalizers: FloatArray

    def compute_log_densities(self, features: FloatArray) -> FloatArray:
        """Return the log densities of φ relative to q, of shape (observations, fields)."""
        return -(features @ self.coefficients.T + self.log_normalizers)

    def take_newton_step(self, means: FloatArray, base: FloatArray, ridge: FloatArray) -> Self:
        """Return the fields after one damped Newton step on the Monte Carlo likelihood.

        Args:
            means: Shape (fields, 10), the mean φ of each field's observations.
            base: Shape (samples, 10), φ for samples of q.
            ridge: Shape (10,), the L2 penalty on each coefficient.
        """

        def evaluate_loss(w: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
            log_weights = -w @ base.T
            maxima = log_weights.max(axis=1)
            weights = np.exp(log_weights - maxima[:, None])
            beta = np.log(weights.mean(axis=1)) + maxima
            losses = (w * means + ridge * w**2 / 2).sum(axis=1) + beta
            return losses, beta, weights / weights.sum(axis=1, keepdims=True)

        w = self.coefficients.copy()
        losses, beta, importance_weights = evaluate_loss(w)
        expected = importance_weights @ base
        squares = np.array([(base.T * row) @ base for row in importance_weights])
        hessians = squares - expected[:, :, None] * expected[:, None] + np.diag(ridge)
        direction = np.linalg.solve(hessians, (expected - means - ridge * w)[..., None])[..., 0]
        is_pending = np.ones(len(w), bool)
        for step_size in 1, 0.3, 0.1, 0.01:  # a backtracking line search for each field
            candidate = self.coefficients + step_size * direction
            new_losses, new_beta, _ = evaluate_loss(candidate)
            is_accepted = is_pending & (new_losses <= losses)
            w[is_accepted], beta[is_accepted] = candidate[is_accepted], new_beta[is_accepted]
            if not (is_pending := is_pending & ~is_accepted).any():
                break
        return type(self)(w, beta)
