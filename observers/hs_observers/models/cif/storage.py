"""The keys of a saved field model. They are fixed by the file format, unlike the Python names."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from hs_envs.common.serialization import Arrays
from hs_observers.models.cif.chain import Chain
from hs_observers.models.cif.fields import Gaussians, Potentials

_PARAMETER_KEYS = {
    "durations": "durations",
    "max_iter": "max_iter",
    "min_std": "blur",
    "n_fields": "n_fields",
    "n_fits": "n_fits",
    "random_state": "random_state",
    "rho": "rho",
    "step": "step",
    "time_constant": "memory",
}
# In the order of each tuple's fields.
_ARRAY_KEYS: dict[type, tuple[str, ...]] = {
    Chain: ("start", "transitions", "hazards"),
    Gaussians: ("means", "covariances"),
    Potentials: ("slopes", "offsets"),
}


def encode_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return a model's constructor arguments under their stored keys, sorted by key."""
    return dict(sorted((_PARAMETER_KEYS[name], value) for name, value in parameters.items()))


def decode_parameters(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Invert `encode_parameters`. An unknown key raises `KeyError`."""
    names = {key: name for name, key in _PARAMETER_KEYS.items()}
    return {names[key]: stored[key] for key in stored}


def encode_components(components: Iterable[Any]) -> Arrays:
    """Return the arrays of some fields and chains, each under the key `<index>.<name>`."""
    return {
        f"{index}.{key}": array
        for index, component in enumerate(components)
        for key, array in zip(_ARRAY_KEYS[type(component)], component, strict=True)
    }


def decode_components(arrays: Arrays, types: Iterable[type], n_fields: int) -> Iterator[Any]:
    """Yield a component of each of `types`. Shapes are checked, as the kernels check no bounds."""
    for index, kind in enumerate(types):
        values = [np.array(arrays[f"{index}.{key}"], np.float64) for key in _ARRAY_KEYS[kind]]
        has_all_fields = all(len(value) == n_fields and value.size for value in values)
        if not has_all_fields or (kind is Chain and values[1].shape != (n_fields, n_fields)):
            raise ValueError(f"The shapes of component {index} do not match n_fields={n_fields}.")
        yield kind(*values)
