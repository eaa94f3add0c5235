"""Fixtures that the tests of several models share."""

import pytest

from hs_envs import Clips, record


@pytest.fixture(scope="session")
def labelled_clips():
    """Return 60 clips of each class, in the order hh, ho, oo."""
    return Clips.concat(
        [
            record("leave_block", 60, 5, policies={"leaver": "leaver", "blocker": "blocker"}),
            record("block_object", 60, 5, policies={"blocker": "object-blocker"}),
            record("collision", 60, 5),
        ]
    )
