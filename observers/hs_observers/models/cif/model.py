"""The default model: Gaussian fields, a second chain for unrelated pairs, and exact filtering."""

import math
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Any

import numpy as np

from hs_envs.common.jit import kernel
from hs_envs.common.typing import FloatArray, IndexArray
from hs_envs.common.validation import validate_int, validate_positive
from hs_envs.scenarios.scenario import TICK
from hs_observers.models.cif.base import DEFAULT_STEP, FieldModel
from hs_observers.models.cif.chain import Chain
from hs_observers.models.cif.fields import Gaussians, compress_motion, compute_quadratic_features
from hs_observers.models.cif.learning import Sequences, fit_hard_em
from hs_observers.models.cif.readout import INTERCEPT
from hs_observers.models.cif.stream import FilterState

_VIEW_COUNT = 4
_MIRROR = np.array([-1.0, 1, -1, 1, 1])


def _compute_views(motion: FloatArray) -> FloatArray:
    """Concatenate z with each entity as the reference, and then the mirror images of both."""
    z = compress_motion(motion).reshape(-1, 5)
    return np.concat([z, z * _MIRROR])


class CIF(FieldModel):
    """Conditional interactive fields, with Gaussian fields.

    One chain is fitted to interacting pairs and one to unrelated pairs. The interactivity is a
    logistic function of the moving average of their log likelihood ratio. With negative labels or
    ratings, it may also depend on the moving averages of the distance and the relative speed.

    Args:
        n_fields: The number of sub-interactions in each chain.
        step: The interval between steps, in seconds. The default is 0.2, or one tick for clips from
            the paper's room.
        durations: Whether durations are log-normal. Otherwise the chain is a hidden Markov model.
        min_std: σ₀, the minimum standard deviation of a field. The default is 0.15 for a step of
            0.2 s or more, and falls to 0.015 for one tick, at which contacts matter.
        time_constant: That of the exponential moving average, in seconds.
        n_fits: The number of fits over which the evidence is averaged, since hard EM depends on its
            initialisation. Segmentation, prediction and synthesis use the first.
        max_iter: The maximum number of EM iterations for each chain.
        random_state: A seed, a NumPy generator, or None.

    Attributes:
        components_: For each fit, the fields and the chain of interacting pairs, followed by those
            of unrelated pairs.
    """

    kind = "cif"

    def __init__(
        self,
        n_fields: int = 15,
        *,
        step: float | None = None,
        durations: bool = True,
        min_std: float | None = None,
        time_constant: float = 0.5,
        n_fits: int = 1,
        max_iter: int = 200,
        random_state: Any = 0,
    ) -> None:
        self.n_fields, self.step, self.durations = n_fields, step, durations
        self.min_std, self.time_constant, self.n_fits = min_std, time_constant, n_fits
        self.max_iter, self.random_state = max_iter, random_state

    def _fit_examples(
        self, examples: Sequence[Sequences], has_labelled_negatives: bool, rng: np.random.Generator
    ) -> bool:
        validate_positive("time_constant", self.time_constant)
        default = float(np.interp(self.step_, (TICK, DEFAULT_STEP), (0.015, 0.15)))
        min_std = default if self.min_std is None else validate_positive("min_std", self.min_std)
        classes = [data.concat_views(_compute_views(data.observations)) for data in examples]
        fits = [
            fit_hard_em(data, self.n_fields, self.durations, min_std, self.max_iter, rng)
            for data in classes * validate_int("n_fits", self.n_fits, 1, 100)
        ]
        self._set_components(component for fit in fits for component in fit[:2])
        # Swapped partners start as close as real ones, so they are uninformative about distance.
        self._fit_readout(examples, [0, 2, 3] if has_labelled_negatives else [0])
        return all(converged for _, _, converged in fits)

    def _get_component_types(self) -> Iterable[type]:
        return (kind for _ in range(2 * self.n_fits) for kind in (Gaussians, Chain))

    def _create_state(self, pair_count: int) -> FilterState:
        beliefs = {
            (index, view): np.zeros((pair_count, *chain.hazards.shape))
            for index, chain in enumerate(self.components_[1::2])
            for view in range(_VIEW_COUNT)
        }
        return {**beliefs, "means": np.zeros((pair_count, 3))}

    def _compute_evidence(
        self, motion: FloatArray, counts: IndexArray, state: FilterState
    ) -> FloatArray:
        """Return moving averages of the log likelihood ratio, 1, and the compressed |x̃| and |ṽ|."""
        z = _compute_views(motion)
        features, log_ratios = compute_quadratic_features(z), np.zeros(motion.shape[1])
        for index, (fields, chain) in enumerate(batched(self.components_, 2, strict=True)):
            weight = (-1) ** index / (_VIEW_COUNT * len(self.components_) / 4)
            views = fields.compute_log_densities(features).reshape(_VIEW_COUNT, -1, self.n_fields)
            for view, densities in enumerate(views):
                log_likelihoods, _ = chain.filter_forward(densities, counts, state[index, view])
                log_ratios += weight * log_likelihoods
        norms = np.linalg.norm(z[: len(log_ratios), :4].reshape(-1, 2, 2), axis=2)
        evidence = np.column_stack([log_ratios, norms])
        _smooth_rows(evidence, counts, math.exp(-self.step_ / self.time_constant), state["means"])
        return np.insert(evidence, INTERCEPT, 1.0, axis=1)

    def _compute_log_densities(self, motion: FloatArray) -> FloatArray:
        features = compute_quadratic_features(compress_motion(motion))
        return self.fields_.compute_log_densities(features)


@kernel
def _smooth_rows(values: FloatArray, counts: IndexArray, decay: float, means: FloatArray) -> None:
    """Replace each pair's `values` by their exponential moving average, continuing `means`."""
    row = 0
    for pair in range(len(counts)):
        for _ in range(counts[pair]):
            for column in range(values.shape[1]):
                mean = decay * means[pair, column] + (1 - decay) * values[row, column]
                values[row, column] = means[pair, column] = mean
            row += 1
