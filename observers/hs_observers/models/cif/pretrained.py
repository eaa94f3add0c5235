"""A pretrained variant: one model for the paper's room, and a general one for all other clips."""

import logging
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from hs_envs.clips.dataset import Clips
from hs_envs.common.typing import IndexArray, PathLike
from hs_observers.base import WEIGHTS_DIRECTORY
from hs_observers.loading import load_fitted_observer
from hs_observers.models.cif.base import FieldModel, FieldObserver
from hs_observers.models.cif.variants import create_variant


class PretrainedCIF(FieldObserver):
    """Uses `rollouts` or `general` for each clip, by its speed in radii, and logs its choice.

    `rollouts` scores a clip whose scale is 15 to 40 times its entities' mean radius. An unknown
    radius is 1 in a room or at 20 frames per second. `sample` and `save` use `general`.
    After `fit` or `calibrate`, both attributes are the one new model.

    Args:
        name: `cif`, `cif-paper`, `cif-hmm` or `cif-single`.
    """

    learns = ("interaction",)

    def __init__(self, name: str = "cif") -> None:
        self.name = name

    @cached_property
    def general(self) -> FieldModel:
        """The model fitted to walking groups, chases and Triangle Charades."""
        return self._load_model("general")

    @cached_property
    def rollouts(self) -> FieldModel:
        """The model fitted to rollouts of `leave_block`."""
        return self._load_model("rollouts")

    @property
    def card_(self) -> dict[str, Any]:
        """The model card of `general`."""
        return self.general.card_

    def _load_model(self, recipe: str) -> FieldModel:
        path = WEIGHTS_DIRECTORY / f"{self.name}-{recipe}.safetensors"
        return cast(FieldModel, load_fitted_observer(path))

    def get_model(self, is_rollout_like: bool) -> FieldModel:
        return self.rollouts if is_rollout_like else self.general

    def _assign_models(self, clips: Clips) -> tuple[list[FieldModel], IndexArray]:
        models, model_indices = super()._assign_models(clips)
        if self.rollouts is not self.general:
            counts = np.bincount(model_indices, minlength=1)
            choices = [
                ("general model" if model is self.general else "model for rollouts")
                + (f" for {count:,} of {len(clips):,} clips" if len(models) > 1 else "")
                for model, count in zip(models, counts, strict=True)
            ]
            logging.getLogger(__name__).info(
                "%s uses its %s.", self.name, " and its ".join(choices)
            )
        return models, model_indices

    def fit(self, clips: Clips, y: ArrayLike | None = None) -> Self:
        """Replace both models by a new one of this variant.

        Args:
            clips: The training clips.
            y: Labels or ratings, as for `CIF.fit`.

        Returns:
            This observer.
        """
        self.general = self.rollouts = create_variant(self.name).fit(clips, y)
        return self

    def calibrate(self, clips: Clips, ratings: ArrayLike) -> Self:
        """Replace both models by that for most `clips`, with its readout refitted to `ratings`.

        Args:
            clips: The rated clips.
            ratings: Shape (clips,), ratings or labels from 0 to 1. NaN excludes a clip.

        Returns:
            This observer.
        """
        self.general = self.rollouts = self.select_model(clips).calibrate(clips, ratings)
        return self

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Save `general`.

        Args:
            path: The safetensors file to write.
            overwrite: Whether to replace an existing file.
        """
        self.general.save(path, overwrite)
