"""Pretrained agents, their training with A2C, and their evaluation."""

import lazy_loader

from hs_envs.common.extras import require_extra  # also registers the Gymnasium ids

# `__init__.pyi` lists the exports. Running an agent on state observations needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = require_extra()(__getattr__)
