import pytest
import torch
from numpy.testing import assert_array_equal
from torchrl.envs import check_env_specs

from hs_agents.torchrl import BatchedEnv
from hs_envs import SCENARIOS, Entity, InputError, Scenario, Team, Worlds, generate_rooms


@pytest.mark.parametrize(
    "options",
    [
        {"continuous": True, "with_state": True},
        {"observation": "pixels", "image_size": 8, "policies": {"blocker": "scripted"}},
        {"observation": "egocentric", "rooms": generate_rooms(3)},
    ],
)
def test_specs_match_a_rollout(options):
    check_env_specs(BatchedEnv("help", 4, **options))


def test_rollout_with_partial_resets_equals_same_step_autoreset():
    scenario = Scenario(
        "team", SCENARIOS["help"].entities, teams=[Team("red", ["leaver", "helper"])]
    )
    env = BatchedEnv(scenario, 200, seed=7)
    assert env.group_map == {"red": ["leaver_0", "helper_0"], "blocker": ["blocker_0"]}
    torch.manual_seed(0)
    rollout = env.rollout(35, break_when_any_done=False)
    assert rollout["next", "terminated"].any()

    def merge_groups(data, key):
        return torch.cat([data["red", key], data["blocker", key]], 1)[:, [0, 2, 1]].transpose(0, 1)

    worlds = Worlds(scenario, 200, autoreset="same_step")
    observations = worlds.reset(7)
    for step in rollout.unbind(1):
        assert_array_equal(merge_groups(step, "observation").numpy(), observations)
        observations, rewards, terminated, truncated = worlds.step(
            merge_groups(step, "action").numpy()
        )
        assert_array_equal(merge_groups(step["next"], "reward")[..., 0].numpy(), rewards)
        assert_array_equal(step["next", "terminated"][:, 0].numpy(), terminated)
        assert_array_equal(step["next", "truncated"][:, 0].numpy(), truncated)


def test_group_map_must_cover_each_agent_once():
    assert list(BatchedEnv(group_map={"all": ["leaver", "blocker"]}).group_map) == ["all"]
    with pytest.raises(InputError, match="group_map must be groups that hold each of"):
        BatchedEnv(group_map={"all": ["leaver"]})


def test_ended_worlds_keep_their_flags_until_reset():
    env = BatchedEnv("leave_block", 16, max_ticks=30, policies={"leaver": "scripted"})
    data, steps = env.reset(seed=0), []
    for _ in range(32):
        steps.append(env.rand_step(data.clone())["next"])
    terminated, truncated = (torch.stack(steps)[key] for key in ("terminated", "truncated"))
    assert terminated[28].any()
    assert terminated.equal(terminated.cumsum(0) > 0)
    assert not truncated[:29].any()
    assert truncated[-1].equal(~terminated[-1])
    assert steps[-1]["blocker", "observation"].equal(steps[-2]["blocker", "observation"])
    assert not env.rand_step(env.reset())["next", "done"].any()


def test_step_mask_may_exclude_only_ended_worlds():
    env = BatchedEnv("leave_block", 16, seed=0, max_ticks=30, policies={"leaver": "scripted"})
    rollout = env.rollout(40, break_when_any_done=False, break_when_all_done=True)
    assert rollout["next", "done"][:, -1].all()
    with pytest.raises(InputError, match="'_step' mask excludes"):
        env.rand_step(env.reset().set("_step", torch.arange(16) > 0))


def test_reset_takes_seed_and_constructor_refuses_autoreset():
    observations = BatchedEnv(num_worlds=2, seed=1).reset(seed=0)["leaver", "observation"]
    assert_array_equal(observations[:, 0].numpy(), Worlds("leave_block", 2).reset(0)[0])
    with pytest.raises(InputError, match="takes no autoreset"):
        BatchedEnv(autoreset="same_step")


@pytest.mark.parametrize("role", ["red", "state", "info", "done", "next"])
def test_conflicting_group_names_need_group_map(role):
    entities = [Entity("leaver", "leave"), Entity(role, "wander")]
    scenario = Scenario("conflict", entities, teams=[Team("red", ["leaver"])])
    with pytest.raises(InputError, match=f"'{role}' is .* group_map"):
        BatchedEnv(scenario)
    BatchedEnv(scenario, group_map={"first": ["leaver"], "second": [role]})
