"""Stimulus sets and studies that the tests of one process share, and must not modify."""

import pytest

from hs_lab import stimuli
from hs_lab.study.simulation import simulate_responses

from .support import DESKTOP, build_test_study, make_clips, read_simulated_sessions


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """Two short clips, at a low resolution that is cheap to decode."""
    return make_clips(tmp_path_factory.mktemp("clips"), 1, 0.15, size=[160, 120])


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A study with every task, 24 clips in two sets, and 120 simulated sessions."""
    directory = tmp_path_factory.mktemp("study")
    kinds = {name: {"scenario": name} for name in ("leave_block", "block_object", "rod", "rope")}
    design = {"count": 6, "seconds": 0.6, "sets": 2, "size": [64, 48], "factors": {"kind": kinds}}
    stimuli.make(design | {"observers": ["space", "planner", "cif"]}).save(directory / "set")
    toml = (
        "consent = false\npractice = 2\n"
        "tasks = ['class', 'agent', 'hold', 'yes_no']\nexclude.fastest = 0.1"
    )
    study = build_test_study(directory, directory / "set", toml)
    simulate_responses(study, study.directory / "simulated", 120)
    return study


@pytest.fixture
def sessions(study):
    """A fresh copy of the first eight simulated sessions of `study`."""
    return read_simulated_sessions(study)[:8]


@pytest.fixture
def desktop(browser):
    """A browser context with a mouse and a keyboard."""
    with browser.new_context(**DESKTOP) as context:
        yield context
