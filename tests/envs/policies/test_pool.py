import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import hs_envs
from hs_envs import InputError, record

LEAVE = "HeiderSimmel/Leave-v0"


def make_constant_policy(action):
    return lambda observations: np.full(len(observations), action)


def test_pool_is_sampled_by_weight_once_per_episode():
    envs = gym.make_vec(
        LEAVE,
        4000,
        opponent=[
            (make_constant_policy(0), 3),
            (make_constant_policy(1), 1),
            (make_constant_policy(2), 0),
        ],
    )
    first = envs.reset(seed=0)[1]["opponent_id"]
    assert np.bincount(first, minlength=3) / 4000 == pytest.approx([0.75, 0.25, 0], abs=0.02)
    for _ in range(30):
        infos = envs.step(np.full(4000, 8))[4]
        same = infos["opponent_action"] == first
        assert same.mean() > 0.99  # a few leavers are pushed out of the room
    second = envs.step(np.full(4000, 8))[4]
    assert (second["opponent_id"] != first).mean() == pytest.approx(0.375, abs=0.03)
    assert (second["opponent_action"] == -1).mean() > 0.99


@pytest.mark.parametrize(
    "make", [gym.make, lambda name, **keywords: gym.make_vec(name, 2, **keywords)]
)
def test_replaced_opponent_starts_at_next_episode(make):
    env, control = (make(LEAVE, opponent="random") for _ in range(2))
    stop = np.full(env.action_space.shape, 8)
    for instance in env, control:
        instance.reset(seed=1)
        instance.step(stop)
    env.unwrapped.set_opponent([(make_constant_policy(5), 0), (make_constant_policy(3), 1)])
    for _ in range(9):
        assert data_equivalence(env.step(stop), control.step(stop), exact=True)
    env.reset()
    info = env.step(stop)[4]
    assert np.all(info["opponent_id"] == 1)
    assert np.all(info["opponent_action"] == 3)
    env.unwrapped.set_opponent("random")
    assert data_equivalence(env.reset(seed=2), control.reset(seed=2), exact=True)
    assert data_equivalence(env.step(stop), control.step(stop), exact=True)


def test_stateful_policy_keeps_world_rows_in_pool():
    class TickCounter:
        def reset(self, seeds, restarted):
            self.ticks = np.where(restarted, 0, getattr(self, "ticks", 0))

        def __call__(self, observations):
            self.ticks = self.ticks + 1
            return self.ticks % 8

    envs = gym.make_vec(LEAVE, 50, autoreset_mode="SameStep", max_ticks=5)
    envs.reset(seed=0)
    envs.unwrapped.set_opponent(["random", TickCounter])
    for step in range(1, 30):
        infos = envs.step(np.full(50, 8))[4]
        if step > 5 and step % 5:
            assert set(infos["opponent_action"][infos["opponent_id"] == 1]) == {step % 5}


def test_several_opponents_are_set_by_role_and_reported_per_agent():
    env = gym.make(
        "HeiderSimmel/Help-v0",
        opponent={"blocker": make_constant_policy(2), "leaver_0": make_constant_policy(6)},
    )
    env.reset(seed=0)
    assert env.step(0)[4]["opponent_action"].tolist() == [6, 2]


def test_clips_record_sampled_pool_member():
    facts = record("leave_block", 200, policies={"blocker": ["random", "blocker"]}).facts
    rates = facts.groupby("policies")["escaped"].mean()
    assert rates["scripted,random"] > 0.95 > 0.7 > rates["scripted,blocker-v0"]


@pytest.mark.parametrize("pool", [[], [("random", -1)], [("random", 0)], [("random", 1, 2)]])
def test_invalid_pool_raises(pool):
    with pytest.raises(InputError, match=r"pool|weight"):
        gym.make(LEAVE, opponent=pool)


def test_recurrent_model_is_rejected():
    class RecurrentModel:
        observation_space = gym.spaces.Box(-1, 1, (10,))

        def predict(self, observations):
            return np.zeros(len(observations), int), (np.zeros(1),)

    with pytest.raises(InputError, match="recurrent"):
        hs_envs.record("leave_block", policies={"leaver": RecurrentModel()})


def test_wrapped_agent_is_rejected_for_another_goal():
    class Wrapper:
        def __getattr__(self, name):
            return getattr(leaver, name)

        def __call__(self, observations):
            return leaver(observations)

    leaver = hs_envs.load_policy("leaver")
    with pytest.raises(InputError, match="trained to leave"):
        gym.make(LEAVE, opponent=Wrapper())


def test_pixel_policy_with_image_size_none_gets_default_images():
    def policy(observations):
        shapes.append(observations.shape)
        return [8]

    shapes, policy.observation, policy.image_size = [], "pixels", None
    record("leave_block", policies={"blocker": policy}, max_ticks=1)
    assert shapes == [(1, 64, 64, 3)]
