"""Hashes configuration values independently of Python class and attribute names."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

from hs_envs.common.config import get_stored_fields
from hs_envs.policies.protocols import get_policy_name


def hash_values(*values: Any) -> int:
    """Return 48 bits of the SHA-256 digest of `values`, written as a Python literal.

    The result seeds stimuli, so the canonical form of mappings, sequences and scalars must not
    change. The keys of a mapping count, in their order, but the field names of a dataclass do not.
    """
    return int.from_bytes(hashlib.sha256(repr(_to_literal(values)).encode()).digest()[:6])


def _to_literal(value: Any) -> Any:
    if callable(value):
        return get_policy_name(value)
    if is_dataclass(value):
        value = tuple(get_stored_fields(value).values())
    if isinstance(value, Mapping):
        return {key: _to_literal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_to_literal, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
