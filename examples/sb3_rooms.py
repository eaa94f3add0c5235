"""Stable-Baselines3's PPO learns to escape in the "train" rooms, and is tried in unseen ones.

python examples/sb3_rooms.py [STEPS] [ROOMS]
"""

import sys

from stable_baselines3 import PPO

import hs_envs
from hs_agents.sb3 import VecEnv

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000
evaluation_rooms = sys.argv[2] if len(sys.argv) > 2 else "test"
envs = VecEnv(
    "HeiderSimmel/Leave-v0", 256, rooms="train", observation="egocentric", opponent="random"
)
model = PPO(
    "MlpPolicy", envs, learning_rate=1e-3, n_steps=32, batch_size=1024, n_epochs=4, gamma=0.95,
    seed=0, device="cpu",
).learn(steps)  # fmt: skip

for rooms in "train", evaluation_rooms:
    policies = {"leaver": model, "blocker": "random"}  # the model gets its egocentric observation
    clips = hs_envs.record("leave_block", 5000, seed=1, rooms=rooms, policies=policies)
    print(f"Escape rate in the {rooms} rooms: {clips.facts['escaped'].mean():.3f}")
