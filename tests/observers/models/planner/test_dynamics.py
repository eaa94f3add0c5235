"""The planner's motion of two discs, against the simulator's."""

from dataclasses import replace

import numpy as np
import pytest

import hs_envs
from hs_envs.common.jit import get_python_function
from hs_observers.models.planner import dynamics


@pytest.mark.parametrize("restitution", [0, 1])
def test_advance_pair_matches_simulator_over_several_ticks(restitution, monkeypatch):
    for name in "compute_dot", "_find_circle_impact", "_find_wall_impact", "_project_onto":
        monkeypatch.setattr(dynamics, name, get_python_function(getattr(dynamics, name)))
    scenario = replace(hs_envs.load_scenario("collision"), restitution=restitution)
    worlds, walls = hs_envs.Worlds(scenario, 60), dynamics.build_walls(scenario.room)
    worlds.reset(seed=0)
    states = np.concat([worlds.positions, worlds.velocities], axis=1) @ [1, 1j]
    for _ in range(6):
        worlds.step()
    advance_pair = get_python_function(dynamics.advance_pair)
    actual = [advance_pair(walls.view(np.recarray), s, 0.3, restitution)[:2] for s in states]
    errors = np.abs(actual - worlds.positions @ [1, 1j]).max(axis=1)[worlds.ticks == 6]
    assert np.quantile(errors, 0.95) < 1e-3
