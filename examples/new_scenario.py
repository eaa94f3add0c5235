"""A scenario from a file, with a goal that is a plain function, under a Gymnasium id."""

from pathlib import Path

import gymnasium as gym
import numpy as np

import hs_envs


def reward_shadowing(batch):
    """Stay level with the target. Leaving the room ends the episode."""
    own, target = batch.positions[:, batch.own], batch.positions[:, batch.target]
    return np.exp(-np.abs(own[:, 1] - target[:, 1])), own[:, 0] < -13


scenario = hs_envs.load_scenario(
    Path(__file__).with_name("guard_post.toml"), goals={"shadow": reward_shadowing}
)
hs_envs.register("GuardPost-v0", scenario, agent="guard")

envs = gym.make_vec("GuardPost-v0", num_envs=256)
observations, _ = envs.reset(seed=0)
rewards = []
for _ in range(200):
    gap, speed = observations[:, 5] - observations[:, 1], observations[:, 3]
    actions = np.where(2 * gap - speed > 0.15, 2, np.where(2 * gap - speed < -0.15, 6, 8))
    observations, reward, *_ = envs.step(actions)
    rewards.append(reward)
print(f"Mean reward a step: {np.mean(rewards):.3f}")
