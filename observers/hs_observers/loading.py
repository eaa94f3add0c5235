"""Loads an observer by name, from a saved file, or from a user's code."""

import os
import pkgutil
from pathlib import Path
from typing import Any

from hs_envs.common import plugins
from hs_envs.common.errors import InputError
from hs_envs.common.serialization import load_model
from hs_observers.base import FORMAT_VERSION, FittedObserver, Observer, SupportsObserve
from hs_observers.plugin import adapt_observer

# The class for each stored `kind`. It is imported on use, so that loading `cif` imports no torch.
_REGISTRY = {
    "cif": "hs_observers.models.cif.model:CIF",
    "cif-paper": "hs_observers.models.cif.paper:PaperCIF",
    "physics": "hs_observers.models.physics.model:Physics",
    "space": "hs_observers.models.space:Space",
}


def load(source: Any) -> SupportsObserve:
    """Load an observer.

    Args:
        source: A registered name such as `"planner"`, the path of a saved observer,
            `"module:name"`, an observer, a function of one clip, or an object with
            `predict(clips)`. A class is instantiated without arguments.

    Returns:
        An object with `observe` and `learns`. A function, or an object that lacks either, is
        wrapped in an adapter.
    """
    model = source
    if is_name := isinstance(source, str | os.PathLike):
        model = plugins.resolve_plugin(source, "observer", "observers", load_fitted_observer)
    if isinstance(model, type):
        model = plugins.instantiate_class(model)
    observer: SupportsObserve = adapt_observer(model, source)
    if is_name and isinstance(observer, Observer):
        observer.display_name = str(source)
    return observer


def load_fitted_observer(path: Path) -> FittedObserver:
    """Load an observer from a file that `FittedObserver.save` wrote."""
    description, arrays = load_model(path, "observer", FORMAT_VERSION)
    try:
        observer_class: type[FittedObserver] = pkgutil.resolve_name(_REGISTRY[description["kind"]])
        return observer_class.restore(description, arrays)
    except LookupError, RuntimeError, TypeError, ValueError:
        raise InputError(f"{path} is corrupt, or holds an observer from a later release.") from None
