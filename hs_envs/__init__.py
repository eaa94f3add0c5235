"""The simulated world, its Gymnasium and PettingZoo environments, and recordings of motion."""

import lazy_loader

from hs_envs.adapters.registration import register_builtin_ids

# `__init__.pyi` lists the exports. Stepping needs no pandas, and reading clips needs no Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_builtin_ids()
