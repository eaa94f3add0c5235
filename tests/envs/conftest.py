import pytest

from hs_envs import Worlds


@pytest.fixture
def make_worlds():
    """Return a function that makes one world with given initial positions and velocities."""

    def make(scenario, positions, velocities, **options):
        worlds = Worlds(scenario, autoreset="disabled", **options)
        worlds.reset(0, positions=positions, velocities=velocities)
        return worlds

    return make
