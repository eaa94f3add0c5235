"""The physics-intention space (Shu et al. 2019, Fig. 6)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hs_envs.clips.dataset import Clips
from hs_envs.common.errors import make_unknown_name_error
from hs_envs.common.serialization import Arrays
from hs_envs.common.typing import FloatArray, PathLike
from hs_envs.common.validation import make_value_error
from hs_observers.base import CLASS_COLUMNS, FittedObserver, Judgement, check_clips
from hs_observers.loading import load
from hs_observers.models.gaussians import CLASSES, Classifier, GaussianClassifier, MixtureClassifier
from hs_observers.models.intention import Intention
from hs_observers.models.physics.model import Physics, Violations, make_judgement

COORDINATES = ("violation", "intention")
OUTLIER = "the violation and intention are unlike those of any class that the space was fitted to"
MASKED_BY_NOISE = "the motion is so noisy or erratic that the class is uncertain"
_EVIDENT_NOISE = 0.06  # step lengths
_MIN_NOISY_PROBABILITY = 0.75


class Space(FittedObserver):
    """Classifies a clip of two entities by each one's violation of physics and intention.

    The classifier sees the violation relative to the clip's own speed, so the class does not depend
    on the playback speed.

    Args:
        physics: A fitted `Physics`, its registered name or its file. `fit` does not change it.
        literal: Use the paper's classifier: one Gaussian for each class, over the means of the two
            entities. The default is a mixture for each class, which also rejects outliers.

    Attributes:
        physics_: After `fit`, the loaded `Physics`.
        gaussians_: After `fit`, the classifier.
    """

    kind = "space"
    needs_two_entities = True
    learns = ("class",)

    def __init__(self, physics: Physics | PathLike = "physics", literal: bool = False) -> None:
        self.physics, self.literal = physics, literal

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.physics, self.literal)  # the default would unfit `physics`

    def fit(self, clips: Clips, y: ArrayLike | None = None) -> Self:
        """Fit the classifier.

        Args:
            clips: Clips of two entities, with at least three of each class.
            y: `"hh"`, `"ho"` or `"oo"` for each clip. The default is `clips.facts["class"]`.

        Returns:
            This observer.
        """
        check_clips(clips)
        labels = clips.facts.get("class") if y is None else y
        if np.shape(labels) != (len(clips),):  # type: ignore[arg-type]
            expected = f"a class (hh, ho or oo) for each of the {len(clips)} clips"
            raise make_value_error("y, or the clips' column class,", expected, labels)
        classes = np.strings.lower(np.asarray(labels, str))
        for name in np.setdiff1d(classes, CLASSES).tolist():
            raise make_unknown_name_error("class", name, CLASSES)
        if not isinstance(physics := load(self.physics), Physics):
            raise make_value_error("physics", "a physics model", self.physics)
        classifier_type = GaussianClassifier if self.literal else MixtureClassifier
        self.gaussians_: Classifier = classifier_type.fit(compute_points(physics, clips), classes)
        self.physics_ = physics
        return self

    def judge(self, clips: Clips) -> Judgement:
        """Compute the coordinates and the class probabilities.

        Args:
            clips: Clips of two entities, in the room to which `physics` was fitted.

        Returns:
            `violation` and `intention` for clips, entities and frames, and `p_hh`, `p_ho` and
            `p_oo` for clips.
        """
        self.check_fitted()
        points, violations, intention = _compute_coordinates(self.physics_, clips)
        judgement, noise = make_judgement(clips, violations, intention), violations.retimed.noise
        probabilities = self.gaussians_.predict_proba(points)
        reasons = np.array(judgement.missing_reasons, object)
        reasons[np.isnan(probabilities[:, 0]) & ~np.isnan(points).any(axis=(1, 2))] = OUTLIER
        is_masked = (noise > _EVIDENT_NOISE) & (probabilities.max(axis=1) < _MIN_NOISY_PROBABILITY)
        reasons[is_masked], probabilities[is_masked] = MASKED_BY_NOISE, np.nan
        by_clip = {**judgement.by_clip, **dict(zip(CLASS_COLUMNS, probabilities.T, strict=True))}
        return replace(judgement, by_clip=by_clip, missing_reasons=reasons.tolist())

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        description, arrays = self.physics_.dump()
        return {"physics": description}, arrays | self.gaussians_._asdict()

    @classmethod
    def restore(cls, description: Mapping[str, Any], arrays: Arrays) -> Self:
        is_literal = "weights" not in arrays
        classifier_type = GaussianClassifier if is_literal else MixtureClassifier
        classifier = classifier_type(*map(arrays.pop, classifier_type._fields))
        classifier.predict_proba(np.ones((1, 2, 2))).reshape(len(CLASSES))  # validates the shapes
        physics = Physics.restore(description["physics"], arrays)
        observer = cls(physics, is_literal)
        observer.physics_, observer.gaussians_ = physics, classifier
        return observer


def compute_points(physics: Physics, clips: Clips) -> FloatArray:
    """Return each entity's violation per step and intention, in shape (clips, 2 entities, 2)."""
    return _compute_coordinates(physics, clips)[0]


def _compute_coordinates(
    physics: Physics, clips: Clips
) -> tuple[FloatArray, Violations, Judgement]:
    """Return the points and their two sources, both from the motion as the network saw it."""
    violations = physics.compute_violations(clips)
    intention = Intention(physics.rest_distance).judge(violations.retimed.clips)
    points = np.column_stack([violations.by_entity, intention.by_entity["intention"]])
    return points.reshape(-1, 2, 2), violations, intention
