"""Observers: models of how people perceive animacy and interaction in recorded motion."""

import lazy_loader

# `__init__.pyi` lists the exports. They load on first use, as scikit-learn and torch take seconds.
_load_export, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    from hs_envs.common.extras import require_extra

    with require_extra():
        return _load_export(name)
