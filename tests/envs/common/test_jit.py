import sys
from importlib import import_module

import pytest

from hs_envs.common.jit import compute_cache_key

SOURCES = {
    "jit_constants": "LIMIT = 3\n",
    "jit_struct": "from collections import namedtuple\nPair = namedtuple('Pair', 'x y')\n",
    "jit_callee": (
        "from hs_envs.common.jit import device_function\n"
        "from jit_constants import LIMIT\n"
        "from jit_struct import Pair\n"
        "@device_function\n"
        "def clip(value): return min(Pair(value, 0).x, LIMIT)\n"
    ),
    "jit_caller": "from jit_callee import clip\ndef run(value): return clip(value) + 1\n",
    "jit_unrelated": "LIMIT = 5\n",
}


def compute_key(directory, sources, monkeypatch):
    directory.mkdir()
    for name, source in sources.items():
        (directory / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(directory)
    try:
        modules = {name: import_module(name) for name in sources}
        return compute_cache_key(modules["jit_caller"].run)
    finally:
        for name in sources:
            sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("module", "old", "new", "expect_change"),
    [
        ("jit_caller", "+ 1", "+ 2", True),
        ("jit_callee", "min(", "max(", True),
        ("jit_constants", "3", "4", True),
        ("jit_struct", "x y", "y x", True),
        ("jit_unrelated", "5", "6", False),
    ],
)
def test_cache_key_changes_only_with_compiled_dependencies(
    tmp_path, monkeypatch, module, old, new, expect_change
):
    edited = SOURCES | {module: SOURCES[module].replace(old, new)}
    before = compute_key(tmp_path / "before", SOURCES, monkeypatch)
    after = compute_key(tmp_path / "after", edited, monkeypatch)
    assert (before != after) == expect_change
