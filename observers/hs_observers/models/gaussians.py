"""The Gaussian classifiers of the physics-intention space.

Both take points of shape (clips, 2 entities, 2): each entity's violation and intention.
"""

import warnings
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import StratifiedKFold

from hs_envs.common.errors import InputError
from hs_envs.common.typing import FloatArray

CLASSES = ("hh", "ho", "oo")
"""Two agents (human-human), an agent and an object, and two objects."""
_MIN_CLASS_SIZE = 3  # clips, for a covariance of full rank
# Added to each covariance's diagonal, as a fraction of that coordinate's overall variance, because
# the points of class `oo` are nearly collinear.
_REGULARIZATION = 1e-6
_MAX_COMPONENT_COUNT, _CLIPS_PER_COMPONENT = 12, 100
_MIN_VARIANCE = 3e-3  # of a mixture component, because many intentions are exactly 0
_ERROR_OFFSET = 0.1  # times the median error: smaller errors are the network's own
_OUTLIER_QUANTILE, _OUTLIER_MARGIN = 0.001, 2.0  # of the training clips' log densities


class GaussianClassifier(NamedTuple):
    """The paper's classifier: one Gaussian for each class, over the mean of a clip's two points.

    Attributes:
        means: Shape (classes, 2).
        covariances: Shape (classes, 2, 2).
    """

    means: FloatArray
    covariances: FloatArray

    @classmethod
    def fit(cls, points: FloatArray, classes: NDArray[np.str_]) -> Self:
        """Fit the Gaussians to the clips that have no NaN."""
        groups = _split_classes(points.mean(axis=1), classes)
        ridge = np.diag(_REGULARIZATION * np.concat(groups).var(axis=0) + 1e-30)
        means = np.array([group.mean(axis=0) for group in groups])
        return cls(means, np.array([np.cov(group.T) + ridge for group in groups]))

    def predict_proba(self, points: FloatArray) -> FloatArray:
        """Return the probabilities under equal priors, of shape (clips, classes)."""
        return softmax(_compute_log_densities(points.mean(axis=1), *self), axis=1)


class MixtureClassifier(NamedTuple):
    """A mixture of Gaussians for each class, over both of a clip's points.

    A mixture can hold several styles of motion. The two points are kept apart, because their mean
    is the same for two mild agents as for a vigorous agent and an object. The four features are
    the log errors, in ascending order, and the intentions in the same order.

    Attributes:
        means: Shape (classes, components, 4).
        covariances: Shape (classes, components, 4, 4).
        weights: Shape (classes, components).
        error_offset: Shape (1,). It is added to the root of the violation before the logarithm.
        min_log_density: Shape (1,). A clip with a lower density in every class is an outlier.
    """

    means: FloatArray
    covariances: FloatArray
    weights: FloatArray
    error_offset: FloatArray
    min_log_density: FloatArray

    @classmethod
    def fit(cls, points: FloatArray, classes: NDArray[np.str_]) -> Self:
        """Fit the mixtures to the clips that have no NaN."""
        groups = _split_classes(points, classes)
        offset = np.array([_ERROR_OFFSET * np.median(np.concat(groups)[..., 0]) ** 0.5 + 1e-30])
        count = np.clip(min(map(len, groups)) // _CLIPS_PER_COMPONENT, 1, _MAX_COMPONENT_COUNT)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixtures = [
                GaussianMixture(count, reg_covar=_MIN_VARIANCE, random_state=0).fit(features)
                for features in (_compute_features(group, offset) for group in groups)
            ]
        parameters = zip(*((m.means_, m.covariances_, m.weights_) for m in mixtures), strict=True)
        means, covariances, weights = map(np.array, parameters)
        fitted = cls(means, covariances, weights, offset, np.zeros(1))
        densities = fitted._score_classes(np.concat(groups)).max(axis=1)
        threshold = np.quantile(densities, [_OUTLIER_QUANTILE]) - _OUTLIER_MARGIN
        return fitted._replace(min_log_density=threshold)

    def predict_proba(self, points: FloatArray) -> FloatArray:
        """Return the probabilities under equal priors, of shape (clips, classes), or NaN."""
        densities = self._score_classes(points)
        is_explained = densities.max(axis=1, keepdims=True) >= self.min_log_density
        return np.where(is_explained, softmax(densities, axis=1), np.nan)

    def _score_classes(self, points: FloatArray) -> FloatArray:
        features = _compute_features(points, self.error_offset)
        densities = [
            logsumexp(_compute_log_densities(features, means, covariances), axis=1, b=weights)
            for means, covariances, weights in zip(*self[:3], strict=True)
        ]
        return np.column_stack(densities)


type Classifier = GaussianClassifier | MixtureClassifier


def cross_validate_probabilities(
    classifier_type: type[Classifier], points: FloatArray, classes: NDArray[np.str_], seed: int
) -> FloatArray:
    """Return held-out probabilities, of shape (clips, classes), by the paper's 2-fold protocol."""
    probabilities = np.empty((len(points), len(CLASSES)))
    folds = StratifiedKFold(2, shuffle=True, random_state=seed % 2**32)
    for train, test in folds.split(classes, classes):
        classifier = classifier_type.fit(points[train], classes[train])
        probabilities[test] = classifier.predict_proba(points[test])
    return probabilities


def _split_classes(points: FloatArray, classes: NDArray[np.str_]) -> list[FloatArray]:
    is_valid = ~np.isnan(points).any(axis=tuple(range(1, points.ndim)))
    groups = [points[is_valid & (classes == name)] for name in CLASSES]
    for name, group in zip(CLASSES, groups, strict=True):
        if len(group) < _MIN_CLASS_SIZE:
            expected = f"{_MIN_CLASS_SIZE} or more of each of the classes {', '.join(CLASSES)}"
            raise InputError(f"clips must hold {expected}, got {len(group)} of {name}.")
    return groups


def _compute_features(points: FloatArray, error_offset: FloatArray) -> FloatArray:
    ordered = np.take_along_axis(points, points[..., :1].argsort(axis=1), axis=1)
    return np.hstack([np.log(np.sqrt(ordered[..., 0]) + error_offset), ordered[..., 1]])


def _compute_log_densities(
    features: FloatArray, means: FloatArray, covariances: FloatArray
) -> FloatArray:
    """Return each row's log density under each Gaussian, up to a constant that all share."""
    offsets = features - means[:, None]
    squared_distances = (offsets @ np.linalg.inv(covariances) * offsets).sum(axis=-1).T
    log_densities: FloatArray = -(squared_distances + np.linalg.slogdet(covariances)[1]) / 2
    return log_densities
