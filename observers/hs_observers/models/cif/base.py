"""The interface of field observers, and the estimator that `CIF` and `PaperCIF` extend."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from hs_envs.clips.dataset import Clips
from hs_envs.common.errors import InputError
from hs_envs.common.serialization import Arrays
from hs_envs.common.typing import BoolArray, FloatArray, IndexArray
from hs_envs.common.validation import as_tuple, validate_int, validate_positive
from hs_envs.scenarios.scenario import TICK
from hs_observers.base import FittedObserver, Judgement, Observer, check_clips
from hs_observers.grouping import judge_groups
from hs_observers.models.cif import outputs, readout, storage
from hs_observers.models.cif.chain import Chain
from hs_observers.models.cif.examples import build_examples
from hs_observers.models.cif.fields import Gaussians
from hs_observers.models.cif.learning import Sequences
from hs_observers.models.cif.motion import MotionBatch, MotionBatches
from hs_observers.models.cif.selection import find_rollout_like_clips, has_rollout_speed
from hs_observers.models.cif.stream import FilterState, StepFilter, Stream
from hs_observers.models.cif.synthesis import synthesize

DEFAULT_STEP = 0.2  # seconds


class FieldObserver(Observer):
    """An observer of interactive fields: one fitted model, or a choice among pretrained ones.

    It scores every pair that is visible together, at evenly spaced steps, from past frames only.
    The `interactivity` of a clip or a frame is the mean over its pairs' steps, and that of an
    entity is the maximum over its pairs.
    """

    needs_common_room = False

    @abstractmethod
    def get_model(self, is_rollout_like: bool) -> FieldModel:
        """Return the fitted model that this observer uses for one kind of clip.

        Args:
            is_rollout_like: Whether the entities cover 15 to 40 of their radii in a second.

        Returns:
            The model, which may be this object.
        """

    def select_model(self, clips: Clips | None = None) -> FieldModel:
        """Return the fitted model that this observer uses for most of `clips`.

        Args:
            clips: The clips to be scored. None selects the model for synthesis.

        Returns:
            The model, which may be this object.
        """
        if clips is None:
            return self.get_model(False)
        models, model_indices = self._assign_models(clips)
        return models[np.bincount(model_indices, minlength=1).argmax()]

    def _assign_models(self, clips: Clips) -> tuple[list[FieldModel], IndexArray]:
        """Return the one or two models that `clips` need, and each clip's index among them."""
        check_clips(clips)
        is_rollout_like = find_rollout_like_clips(clips)
        models = [self.get_model(kind) for kind in np.unique(is_rollout_like).tolist() or [False]]
        if models[0] is models[-1]:
            return models[:1], np.zeros(len(clips), np.int64)
        return models, is_rollout_like.astype(np.int64)

    def _tabulate(
        self, clips: Clips, tabulate: Callable[[FieldModel, MotionBatches], pd.DataFrame]
    ) -> pd.DataFrame:
        """Return the rows that each clip's model gives, in the order of the clips."""
        models, model_indices = self._assign_models(clips)
        if len(models) == 1 or clips.n_entities.max() < 2:
            return tabulate(models[0], MotionBatches(clips, models[0].step_))
        tables = [
            tabulate(model, MotionBatches(clips[mask], model.step_))
            for index, model in enumerate(models)
            if (mask := (model_indices == index) & (clips.n_entities > 1)).any()
        ]
        table = pd.concat([table for table in tables if len(table)] or tables)
        order = np.argsort(pd.Index(clips.names).get_indexer(pd.Index(table["clip"])), stable=True)
        return table.iloc[order].reset_index(drop=True)

    def judge(self, clips: Clips) -> Judgement:
        models, model_indices = self._assign_models(clips)
        return judge_groups([model._judge_clips for model in models], model_indices, clips)

    def predict_proba(self, clips: Clips) -> FloatArray:
        """Return the probability of each class for each clip.

        Args:
            clips: The clips to score.

        Returns:
            Shape (clips, 2), with the probabilities of not interacting and of interacting.
        """
        probabilities = self.observe(clips).per_clip["interactivity"].to_numpy()
        return np.column_stack([1 - probabilities, probabilities])

    def trace(self, clips: Clips) -> pd.DataFrame:
        """Return the time series of each pair's interactivity.

        Args:
            clips: The clips to score.

        Returns:
            A row for each pair and step, with `clip`, `entity`, `partner`, `time` in seconds and
            `interactivity`.
        """
        return self._tabulate(clips, FieldModel._tabulate_scores)

    def parse(self, clips: Clips) -> pd.DataFrame:
        """Segment each pair's motion into sub-interactions, by Viterbi decoding (Eq. 1 and 2).

        Args:
            clips: The clips to segment.

        Returns:
            A row for each segment, with `clip`, `entity` (the reference), `partner`, `field`, and
            `start` and `end` in seconds.
        """
        return self._tabulate(clips, FieldModel._tabulate_segments)

    def predict_motion(self, clips: Clips) -> pd.DataFrame:
        """Predict each pair's positions one step ahead, assuming that the pair interacts.

        With each entity as a reference that keeps its velocity, the fields predict the other's
        motion. The mean of those two predictions is averaged with a constant-velocity prediction.

        Args:
            clips: The clips to predict.

        Returns:
            A row for each pair and step, with `clip`, `entity`, `partner`, `time` in seconds, and
            `x`, `y`, `partner_x` and `partner_y` one step after `time`, in the clips' units.
        """
        return self._tabulate(clips, FieldModel._tabulate_predictions)

    def stream(self, scale: float, radius: float | None = None) -> Stream:
        """Create an online scorer that takes one frame at a time, with the model of `observe`.

        Args:
            scale: The distance that an entity typically covers in a second.
            radius: The entities' mean radius in the same unit, if it is known.

        Returns:
            A stream with no frames yet.
        """
        scale = validate_positive("scale", scale)
        radius = np.nan if radius is None else validate_positive("radius", radius)

        def select_filter(first_interval: float) -> StepFilter:
            properties = np.array([[scale], [radius], [first_interval]])
            model = self.get_model(bool(has_rollout_speed(*properties)[0]))
            return StepFilter(model.step_, model._create_state, model._compute_interactivity)

        return Stream(scale, select_filter)

    def sample(
        self,
        n: int = 10,
        seconds: float = 10,
        *,
        interactive: bool = True,
        fps: float = 30,
        seed: int = 0,
    ) -> Clips:
        """Synthesise clips of two entities (Eq. B4 and B5).

        Args:
            n: The number of clips.
            seconds: The duration of each clip.
            interactive: If False, the synthetic pairs have their partners swapped.
            fps: The frame rate.
            seed: The random seed.

        Returns:
            Clips with a scale of 1 and the fact `interacting`.
        """
        model = self.select_model()
        fields, chain, step = model.fields_, model.chain_, model.step_
        return synthesize(fields, chain, step, n, seconds, interactive, fps, seed)


class FieldModel(ClassifierMixin, FieldObserver, FittedObserver):
    """A scikit-learn classifier of whether a pair interacts, by conditional interactive fields.

    A subclass computes the *evidence*: a feature vector for each step of a pair, from past frames
    only. The interactivity is a logistic regression (the *readout*) on the evidence.

    Attributes:
        step_: The interval between steps, in seconds.
        fields_: The sub-interactions as Gaussians, the most frequent first.
        chain_: Their frequencies (`start`), transitions and durations.
        components_: `fields_`, `chain_`, and any further fields and chains of the subclass.
        readout_: The coefficients of the evidence in the log odds of interaction.
        converged_: Whether the fit converged.
        card_: The model card, which describes the training data.
    """

    classes_ = np.array([False, True])
    n_fields: int
    step: float | None
    max_iter: int
    random_state: Any
    fields_: Gaussians
    chain_: Chain
    card_: dict[str, Any]

    @abstractmethod
    def _fit_examples(
        self, examples: Sequence[Sequences], has_labelled_negatives: bool, rng: np.random.Generator
    ) -> bool:
        """Fit to `examples`, the positives and the negatives. Return whether the fit converged."""

    @abstractmethod
    def _get_component_types(self) -> Iterable[type]:
        """Return the type of each of `components_`."""

    @abstractmethod
    def _create_state(self, pair_count: int) -> FilterState:
        """Return the filter state of pairs that have no observations yet."""

    @abstractmethod
    def _compute_evidence(
        self, motion: FloatArray, counts: IndexArray, state: FilterState
    ) -> FloatArray:
        """Return the evidence, of shape (observations, terms), and update `state`."""

    @abstractmethod
    def _compute_log_densities(self, motion: FloatArray) -> FloatArray:
        """Return shape (observations, fields) for one reference, up to a constant in each row."""

    def _set_components(self, components: Iterable[Any]) -> None:
        self.components_ = list(components)
        self.fields_, self.chain_ = self.components_[:2]

    def _compute_initial_evidence(self, motion: FloatArray, counts: IndexArray) -> FloatArray:
        """Return the evidence of sequences that start with these observations."""
        return self._compute_evidence(motion, counts, self._create_state(len(counts)))

    def _compute_interactivity(
        self, motion: FloatArray, counts: IndexArray, state: FilterState
    ) -> FloatArray:
        return np.asarray(expit(self._compute_evidence(motion, counts, state) @ self.readout_))

    def _score_batch(self, batch: MotionBatch) -> FloatArray:
        state = self._create_state(len(batch.counts))
        return self._compute_interactivity(batch.motion, batch.counts, state)

    def _fit_readout(self, examples: Sequence[Sequences], columns: Sequence[int]) -> None:
        evidence = [self._compute_initial_evidence(e.observations, e.lengths) for e in examples]
        self.readout_ = readout.fit_readout(evidence, [e.weights for e in examples], columns)

    def _judge_clips(self, clips: Clips) -> Judgement:
        return outputs.aggregate_scores(MotionBatches(clips, self.step_), self._score_batch)

    def _tabulate_scores(self, batches: MotionBatches) -> pd.DataFrame:
        return outputs.tabulate_steps(batches, ["interactivity"], lambda b: [self._score_batch(b)])

    def _tabulate_segments(self, batches: MotionBatches) -> pd.DataFrame:
        return outputs.tabulate_segments(batches, self.chain_, self._compute_log_densities)

    def _tabulate_predictions(self, batches: MotionBatches) -> pd.DataFrame:
        fields, chain = self.fields_, self.chain_
        return outputs.tabulate_predictions(batches, fields, chain, self._compute_log_densities)

    def get_model(self, is_rollout_like: bool) -> FieldModel:
        self.check_fitted()
        return self

    def fit(
        self,
        clips: Clips | Sequence[Clips],
        y: Any = None,
        corpus_weights: Sequence[float] | None = None,
    ) -> Self:
        """Fit the model to pairs that interact, against the same pairs with swapped partners.

        Args:
            clips: One corpus, or a list of corpora. Partners are swapped within each.
            y: For each clip, whether its pairs interact, or a list of such labels for a list of
                corpora. The default is `facts["interacting"]`, then a scene's walking groups, and
                otherwise true. For one corpus it may be ratings from 0 to 1: the model is fitted
                with ratings of 0.5 or more as positives, and is then calibrated.
            corpus_weights: The total weight of each corpus, whatever its size. Equal by default.

        Returns:
            This model.
        """
        validate_int("n_fields", self.n_fields, 1, 200)
        validate_int("max_iter", self.max_iter, 1)
        if isinstance(clips, Clips) and readout.are_ratings(y):
            ratings = readout.validate_ratings("y", y, len(clips))
            is_rated, is_positive = ~np.isnan(ratings), ratings >= 0.5
            if (count := int(is_positive.sum())) < 2:
                raise InputError(f"y must hold two or more ratings of 0.5 or more, got {count}.")
            return self.fit(clips[is_rated], is_positive[is_rated]).calibrate(clips, ratings)
        if not isinstance(self.random_state, np.random.RandomState | np.random.Generator | None):
            validate_int("random_state", self.random_state, 0)
        rng, step = np.random.default_rng(self.random_state), self._resolve_step(clips)
        positives, negatives, has_labelled = build_examples(clips, y, corpus_weights, step, rng)
        count, min_count = len(positives.weights), max(10 * self.n_fields, 30)
        if count < min_count:
            raise InputError(
                f"n_fields={self.n_fields} needs {min_count * step:g} s or more of pairs that"
                f" interact, got {count * step:g} s."
            )
        fitted = copy(self)  # a failure must not leave this model partly fitted
        fitted.step_ = step
        converged = fitted._fit_examples((positives, negatives), has_labelled, rng)
        self.__dict__.update(vars(fitted))
        self.converged_ = converged
        self.card_ = {"pairs": len(positives.lengths), "seconds": round(count * step)}
        if not self.converged_:
            message = f"The fit has not converged with max_iter={self.max_iter}; increase it."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _resolve_step(self, clips: Clips | Sequence[Clips]) -> float:
        if self.step is not None:
            return validate_positive("step", self.step)
        # Rollouts cross the paper's room in under a second, so they need a step for each tick.
        are_rollouts = all(
            isinstance(corpus, Clips) and 2 * find_rollout_like_clips(corpus).sum() > len(corpus)
            for corpus in as_tuple(clips)
        )
        return TICK if are_rollouts else DEFAULT_STEP

    def calibrate(self, clips: Clips, ratings: ArrayLike) -> Self:
        """Refit the readout so that the clips' scores match `ratings`. The fields do not change.

        Args:
            clips: The rated clips.
            ratings: Shape (clips,), ratings or labels from 0 to 1. NaN excludes a clip.

        Returns:
            This model.
        """
        self.check_fitted()
        batches = MotionBatches(clips, self.step_)
        targets = readout.validate_ratings("ratings", ratings, len(clips))
        evidence, clip_indices = [np.zeros((0, len(self.readout_)))], [np.zeros(0, np.int64)]
        for batch in batches:
            evidence.append(self._compute_initial_evidence(batch.motion, batch.counts))
            clip_indices.append(np.repeat(batch.intervals.clip, batch.counts))
        self.readout_, rated_count = readout.calibrate_readout(
            np.concat(evidence), np.concat(clip_indices), targets, self.readout_
        )
        self.card_ = self.card_ | {"calibrated_on": rated_count}
        return self

    def predict(self, clips: Clips) -> BoolArray:
        """Classify each clip.

        Args:
            clips: The clips to classify.

        Returns:
            Shape (clips,), whether the interactivity is above 0.5.
        """
        return self.predict_proba(clips)[:, 1] > 0.5

    def set_params(self, **parameters: Any) -> Self:
        """Set constructor arguments, and discard the fit, which they would no longer describe.

        Args:
            **parameters: The new values, by name.

        Returns:
            This model, unfitted.
        """
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        super().set_params(**parameters)
        return self

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        seed = self.random_state if isinstance(self.random_state, Integral) else None
        parameters = storage.encode_parameters(self.get_params() | {"random_state": seed})
        results = {"step": self.step_, "converged": self.converged_, "card": self.card_}
        arrays = {"readout": self.readout_} | storage.encode_components(self.components_)
        return {"parameters": parameters, **results}, arrays

    @classmethod
    def restore(cls, description: Mapping[str, Any], arrays: Arrays) -> Self:
        model = cls(**storage.decode_parameters(description["parameters"]))
        types = model._get_component_types()
        model._set_components(storage.decode_components(arrays, types, model.n_fields))
        model.readout_, model.converged_ = arrays["readout"], description["converged"]
        model.step_, model.card_ = float(description["step"]), description["card"]
        return model
