"""The named variants of the model: `cif`, `cif-paper`, `cif-hmm` and `cif-single`."""

from collections.abc import Sequence
from typing import Any

from hs_envs.clips.dataset import Clips
from hs_observers.models.cif.base import FieldModel
from hs_observers.models.cif.model import CIF
from hs_observers.models.cif.paper import PaperCIF


def create_variant(name: str, n_fields: int = 15, **parameters: Any) -> FieldModel:
    """Return the unfitted variant `name`, with further constructor `parameters`."""
    if name == "cif-paper":
        return PaperCIF(n_fields, **parameters)
    return CIF(1 if name == "cif-single" else n_fields, durations=name != "cif-hmm", **parameters)


def create_pretraining_variant(name: str, seed: int = 0, n_fits: int = 3) -> FieldModel:
    """Return an unfitted variant with 30 fields (`cif-paper` keeps 15, and `cif-single` 1)."""
    if name == "cif-paper":
        return create_variant(name, random_state=seed)
    return create_variant(name, 30, n_fits=1 if name == "cif-single" else n_fits, random_state=seed)


def select_interacting(clips: Clips) -> Clips:
    """Return the clips whose fact `interacting` is true, or all of them if it is absent."""
    return clips[clips.facts["interacting"]] if "interacting" in clips.facts else clips


def fit_general_model(
    name: str, walks: Sequence[Clips], chases: Clips, charades: Clips, seed: int = 0
) -> FieldModel:
    """Fit a variant to the interacting pairs of three corpora, weighted 2 : 2 : 1.

    It uses no ratings and no negative labels. `walks` has the clips of each scene.
    """
    corpora = [select_interacting(clips) for clips in (*walks, chases, charades)]
    weights = [*[2 / len(walks)] * len(walks), 2, 1]
    return create_pretraining_variant(name, seed).fit(corpora, corpus_weights=weights)
