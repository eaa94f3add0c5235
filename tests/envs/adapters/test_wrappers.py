import gymnasium as gym
import numpy as np
from gymnasium import wrappers

LEAVE = "hs_envs:HeiderSimmel/Leave-v0"


def test_standard_wrappers_work_on_single_env():
    env = gym.make(LEAVE, observation="pixels", max_episode_steps=5, render_mode="rgb_array_list")
    env = wrappers.FrameStackObservation(wrappers.GrayscaleObservation(env), 4)
    env = wrappers.RecordEpisodeStatistics(wrappers.NormalizeReward(env))
    env.reset(seed=0)
    *_, (observation, _, _, truncated, info) = (env.step(8) for _ in range(5))
    assert (observation.shape, truncated, info["episode"]["l"]) == ((4, 64, 64), True, 5)
    assert len(env.render()) == 6


def test_standard_wrappers_work_on_vector_env():
    envs = wrappers.vector.RecordEpisodeStatistics(
        gym.make_vec(LEAVE, 4, continuous=True, opponent="random")
    )
    envs = wrappers.vector.NormalizeReward(wrappers.vector.NormalizeObservation(envs))
    envs = wrappers.vector.DictInfoToList(wrappers.vector.ClipAction(envs))
    envs.reset(seed=0)
    infos = [info for _ in range(70) for info in envs.step(np.full((4, 2), 5.0))[4]]
    assert [info["episode"]["l"] for info in infos if "episode" in info] == [30] * 8
