"""Records the scripted leaver, and saves its transitions as a Minari data set.

python examples/minari_dataset.py [DIRECTORY]
"""

import os
import sys

import gymnasium as gym
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

import hs_envs

os.environ["MINARI_DATASETS_PATH"] = sys.argv[1] if len(sys.argv) > 1 else "out/minari"
clips = hs_envs.record("leave_block", n=100, seed=0, policies={"blocker": "random"})
data = clips.to_transitions("leaver")

episodes = [
    EpisodeBuffer(
        observations=np.concat([data.observations[rows[:1]], data.next_observations[rows]]),
        actions=data.actions[rows],
        rewards=data.rewards[rows],
        terminations=data.terminated[rows],
        truncations=data.truncated[rows],
    )
    for rows in (np.flatnonzero(data.clip_indices == index) for index in range(len(clips)))
]
minari.create_dataset_from_buffers(
    "heider-simmel/leave/scripted-v0", episodes,
    env=gym.make("HeiderSimmel/Leave-v0", opponent="random"), algorithm_name="scripted",
    description="The scripted leaver against a random blocker.",
)  # fmt: skip

dataset = minari.load_dataset("heider-simmel/leave/scripted-v0")
print(f"{dataset.total_episodes} episodes with {dataset.total_steps} steps.")
print(f"Mean return: {np.mean([episode.rewards.sum() for episode in dataset]):.3f}")
