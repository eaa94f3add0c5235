import pytest

from hs_envs import load_clips


@pytest.fixture
def load_text(tmp_path):
    """A function that writes text to `tracks.csv` and loads it."""

    def write_and_load(text, fps=10, encoding="utf-8", **options):
        (tmp_path / "tracks.csv").write_bytes(text.encode(encoding))
        return load_clips(tmp_path / "tracks.csv", fps, **options)

    return write_and_load
