"""Stable-Baselines3's PPO learns to escape a random blocker, on the native batch.

python examples/sb3_ppo.py [STEPS]
"""

import sys

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

from hs_agents.sb3 import VecEnv

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 400_000
envs = VecEnv("HeiderSimmel/Leave-v0", 64, opponent="random")
model = PPO("MlpPolicy", envs, n_steps=128, batch_size=512, seed=0, device="cpu").learn(steps)

evaluation_envs = VecEnv("HeiderSimmel/Leave-v0", 100, seed=1000, opponent="random")
escape_rate, _ = evaluate_policy(model, evaluation_envs, n_eval_episodes=2000)
print(f"Escape rate: {escape_rate:.3f}")
