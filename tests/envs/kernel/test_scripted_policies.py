import numpy as np
import pytest

import hs_envs
from hs_envs import (
    SCENARIOS,
    Entity,
    Room,
    Scenario,
    record,
)

YARD = SCENARIOS["chase"].room


def compute_mean_return(scenario, agent, policy):
    clips = record(scenario, 500, seed=2027, policies={agent: policy})
    return clips.rewards[clips.entities[clips.entity_index_per_sample] == agent].sum() / len(clips)


@pytest.mark.parametrize(
    ("name", "agent"), [(n, a) for n, s in SCENARIOS.items() for a in s.agents]
)
def test_scripted_policy_outperforms_random_policy(name, agent):
    assert (
        compute_mean_return(name, agent, "scripted")
        > compute_mean_return(name, agent, "random") + 0.05
    )


def test_scripted_policy_navigates_around_walls():
    corners = [[0, 0], [20, 0], [20, 12], [0, 12]]
    room = Room(corners, doors=[[[0, 4], [0, 8]]], extra_walls=[[[10, 0], [10, 7]]])
    hall = Scenario("hall", [Entity("mouse", "leave", start=((13, 2), (18, 10)))], room)
    assert record(hall, 300, max_ticks=60).facts["escaped"].mean() > 0.97
    assert record("reach", 300).facts["terminated"].all()


@pytest.mark.parametrize("subtlety", [0, 30, 90])
def test_subtlety_bounds_heading_error(subtlety):
    chaser = Entity("a", "chase", subtlety=subtlety, start=(-12, 0), start_speed=0)
    clips = record(
        Scenario("s", [chaser, Entity("b", start=(12, 0), start_speed=0)], YARD), 4000, max_ticks=1
    )
    turns = (np.array([clip.actions[0, 0] for clip in clips]) + 4) % 8 - 4
    assert np.abs(turns).max() == round(subtlety / 45)
    assert (turns == 0).mean() == pytest.approx(22.5 / max(subtlety, 22.5), abs=0.03)


def compute_escape_rate(scenario, act_every=1, **policies):
    clips = hs_envs.record(scenario, 4000, seed=2027, policies=policies, act_every=act_every)
    return clips.facts["escaped"].mean()


def test_scripted_leaver_escapes_and_scripted_blocker_halves_escape_rate():
    baseline = compute_escape_rate("leave_block", blocker="random")
    assert baseline >= 0.95
    assert compute_escape_rate("leave_block") <= baseline / 2
    assert (
        compute_escape_rate("block_object")
        <= compute_escape_rate("block_object", blocker="random") / 2
    )


@pytest.mark.parametrize("max_speed", [2, 10, 12])
def test_scripts_move_when_max_speed_is_below_push(max_speed):
    for goal, target in ("leave", None), ("reach", (5, 5)):
        entity = Entity("agent", goal, target, max_speed=max_speed)
        max_ticks = 40 * 20 // max_speed  # 40 units, or about twice the room's diagonal
        assert record(Scenario("slow", [entity], max_ticks=max_ticks), 20).facts.terminated.all()
    entity = Entity("agent", "wander", max_speed=max_speed)
    worlds = hs_envs.Worlds(Scenario("slow", [entity], YARD), 20, policies={"agent": "scripted"})
    worlds.reset(0)
    worlds.step()
    assert np.median(np.linalg.norm(worlds.velocities, axis=-1)) >= max_speed / 4
