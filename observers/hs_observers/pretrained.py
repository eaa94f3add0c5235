"""The entry points of the pretrained observers.

`hs reproduce --zoo` and `hs fit --recipe` regenerate their weights.
"""

from hs_observers.base import WEIGHTS_DIRECTORY, Observer
from hs_observers.loading import load_fitted_observer

CIF_NAMES = ("cif", "cif-paper", "cif-hmm", "cif-single")


def __getattr__(attribute: str) -> Observer:
    """Return a new instance on each access, so that refitting one does not affect another."""
    if (name := attribute.replace("_", "-")) in CIF_NAMES:
        from hs_observers.models.cif.pretrained import PretrainedCIF

        return PretrainedCIF(name)
    kind, _, version = name.partition("-")
    path = WEIGHTS_DIRECTORY / f"space-{version}.safetensors"
    if kind not in ("physics", "space") or not path.is_file():
        raise AttributeError(f"module {__name__!r} has no attribute {attribute!r}")
    space = load_fitted_observer(path)
    return space if kind == "space" else space.physics_
