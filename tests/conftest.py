import os
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from hs_lab.__main__ import main

# Tests run in parallel, and torch's threads would spin while they wait for a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
SLOW_PATHS = ("tests/lab/reproduction/", "tests/test_docs.py", "tests/lab/test_data_sets.py")


def pytest_collection_modifyitems(items):
    """Run the longest tests first, so that no worker is idle while another finishes one."""
    items.sort(key=lambda item: not item.nodeid.startswith(SLOW_PATHS))


@pytest.fixture(scope="session")
def data():
    """Return the directory of the public data sets."""
    if "HS_DATA" not in os.environ:
        pytest.skip("HS_DATA is not set")
    return Path(os.environ["HS_DATA"])


@pytest.fixture(scope="session")
def browser():
    """Launch headless Chromium. It must play H.264, as Debian's and Google's builds do."""
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    path = os.environ.get("HS_BROWSER") or next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("No Chromium is on PATH, and HS_BROWSER is not set")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def hs(tmp_path, monkeypatch, capfd):
    """Return a function that runs a command line in an empty directory and checks its status."""
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        with pytest.raises(SystemExit) as exit_info:
            main(shlex.split(line))
        out, err = capfd.readouterr()
        assert bool(exit_info.value.code) == fails, err
        return SimpleNamespace(out=out, err=err)

    return run
