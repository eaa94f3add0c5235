import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pettingzoo.test import api_test, parallel_api_test

import hs_envs
from hs_envs import Entity, InputError, Scenario, Team, Worlds

ENTITIES = [Entity("leaver", "leave")] * 2 + [Entity("blocker", "block")]


@pytest.mark.parametrize(
    ("end_when", "teams", "expected"),
    [
        ("any", [], {2: [1, 0, -1]}),
        ("any", [Team("red", ["leaver"], "sum")], {2: [1, 1, -1]}),
        ("all", [], {2: [1, 0, -1], 5: [0, 1, -1]}),
        ("all", [Team("red", ["leaver"])], {2: [0.5, 0.5, -1], 5: [0.5, 0.5, -1]}),
    ],
)
def test_exits_are_rewarded_once_and_end_the_episode(make_worlds, end_when, teams, expected):
    scenario = Scenario("team", ENTITIES, end_when=end_when, teams=teams)
    positions, velocities = [(-6.5, 6.5), (-3.5, 6.5), (5, -5)], [(-20, 0), (-20, 0), (0, 0)]
    worlds = make_worlds(scenario, positions, velocities, continuous=True)
    results = [worlds.step(np.zeros((3, 1, 2))) for _ in range(8)]
    rewards = {tick: r.rewards[:, 0].tolist() for tick, r in enumerate(results) if r.rewards.any()}
    assert rewards == expected
    assert [tick for tick, result in enumerate(results) if result.terminated[0]] == [max(expected)]


def test_scripted_leavers_all_get_out():
    clips = hs_envs.record(Scenario("crowd", ENTITIES[:1] * 3, end_when="all", max_ticks=80), 100)
    assert clips.facts["escaped"].mean() > 0.9
    assert (clips[clips.facts["escaped"]].events.groupby("clip").size() == 3).all()


def test_custom_reward_sees_actions_adds_to_the_goal_and_is_shared(make_worlds):
    def charge_for_pushes(batch):
        assert_array_equal(batch.pushes.any(axis=-1), (batch.actions >= 0) & (batch.actions < 8))
        return -0.1 * (batch.actions[:, batch.own] == 4)

    entities = [Entity("leaver", "leave", reward=charge_for_pushes), Entity("helper", "help")]
    scenario = Scenario(
        "effort", entities, teams=[Team("red", ["leaver", "helper"], "sum")], act_every=2
    )
    worlds = make_worlds(scenario, [(-6.8, 6.5), (5, -5)], [(0, 0)] * 2)
    rewards = [worlds.step([[4], [8]]).rewards[:, 0] for _ in range(3)]
    assert_allclose(rewards, [[-0.1] * 2, [0] * 2, [1.9] * 2], rtol=1e-6)


def test_pettingzoo_policies_fix_roles():
    env = hs_envs.parallel_env("help", policies={"blocker": "scripted"})
    worlds = Worlds("help", policies={"blocker": "scripted"})
    assert env.possible_agents == ["leaver_0", "helper_0"]
    env.reset(seed=3)
    worlds.reset(3)
    for _ in range(5):
        observations = env.step({"leaver_0": 3, "helper_0": 1})[0]
        assert_array_equal(list(observations.values()), worlds.step([[3], [1]]).observations[:, 0])
    with pytest.raises(InputError, match="policies covers every agent"):
        hs_envs.parallel_env(policies={"leaver": "random", "blocker": "random"})


def test_global_state_keeps_the_scenarios_order_with_fixed_roles():
    env = hs_envs.parallel_env("help", policies={"leaver": "random"}, observation="egocentric")
    env.reset(options={"positions": [(0, 4), (2, 0), (4, -4)]})
    assert_allclose(env.state()[:12].reshape(3, 4)[:, :2] * 8, [(0, 4), (2, 0), (4, -4)])


def test_pettingzoo_api_checks_pass_with_all_new_keywords():
    options = {"policies": {"blocker": "scripted"}, "observation": "egocentric"}
    options |= {"rooms": hs_envs.generate_rooms(3), "starts": "contested", "sight_radius": 9}
    parallel_api_test(hs_envs.parallel_env("help", **options), 60)
    api_test(hs_envs.env("help", **options), 60)
