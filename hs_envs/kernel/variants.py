"""The two variants of a kernel, which are compiled from one source.

The basic variant has one room, and discs of radius 1 and equal mass. The extended variant adds all
other features. Numba removes the branches that `IS_EXTENDED` rules out before it types them, so the
basic variant costs no more to compile or to run for them. Test the flag directly, as in
`if IS_EXTENDED and ...`, since a copy of it in a variable is not a constant.
"""

from collections.abc import Callable
from typing import Any

from hs_envs.common.jit import specialize

IS_EXTENDED = False


def get_variant[F: Callable[..., Any]](function: F, is_extended: bool) -> F:
    """Return a kernel, or its copy in which `IS_EXTENDED` is true."""
    return specialize(function, "IS_EXTENDED") if is_extended else function
