import numpy as np
import pytest

from hs_envs import SCENARIOS, Entity, Scenario, Worlds, generate_rooms


def measure_one_tick_errors(scenario):
    policies = dict.fromkeys(scenario.agents, "random")
    native, box2d = (
        Worlds(scenario, 100, policies=policies, engine=e) for e in ("native", "box2d")
    )
    native.reset(2027)
    errors = []
    for _ in range(30):
        box2d.set_state(native.get_state())
        native.step()
        box2d.step()
        errors.append(np.linalg.norm(native.positions - box2d.positions, axis=-1).max(axis=1))
    return errors


@pytest.mark.parametrize("name", [*SCENARIOS])
def test_engines_agree_after_one_tick_from_same_state(name):
    errors = measure_one_tick_errors(SCENARIOS[name])
    assert 0 < np.median(errors) < 1e-5
    assert np.quantile(errors, 0.99) < 0.03


def test_engines_agree_for_bodies_in_generated_rooms():
    entities = [
        Entity("leaver", "leave", radius=0.3), Entity("blocker", "block", radius=3, mass=100),
        Entity("crate", radius=1.5, mass=4, drag=2),
    ]  # fmt: skip
    scenario = Scenario("bodies", entities, rooms=generate_rooms(10, radius=1.5))
    errors = measure_one_tick_errors(scenario)
    assert 0 < np.median(errors) < 1e-5
    assert np.quantile(errors, 0.99) < 0.03
