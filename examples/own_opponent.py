"""A plain function as the opponent, alone and then in a pool.

python examples/own_opponent.py [NextStep|SameStep]
"""

import sys

import gymnasium as gym
import numpy as np

import hs_agents


def guard_door(observations):
    """From (worlds, 10) to (worlds,). An observation starts with one's own x, y, vx and vy."""
    position, velocity = 8 * observations[:, :2], 40 * observations[:, 2:4]
    x, y = (10 * ((-7, 6.5) - position) - velocity).T
    return np.where(np.hypot(x, y) < 7, 8, np.rint(np.arctan2(y, x) / (np.pi / 4)).astype(int) % 8)


leaver = hs_agents.load("leaver")
mode = sys.argv[1] if len(sys.argv) > 1 else "NextStep"
envs = gym.make_vec("HeiderSimmel/Leave-v0", 512, opponent=guard_door, autoreset_mode=mode)
observations, _ = envs.reset(seed=0)

names = ["guard_door", "blocker", "random"]
envs.unwrapped.set_opponent([(guard_door, 2), ("blocker", 1), ("random", 1)])
escapes, episodes = np.zeros(3), np.zeros(3)
for _ in range(300):
    observations, _, terminated, truncated, infos = envs.step(leaver(observations))
    # Under SameStep, infos describes the next episode, and final_info the one that has ended.
    opponent_ids = infos.get("final_info", infos)["opponent_id"]
    escapes += np.bincount(opponent_ids, terminated, 3)
    episodes += np.bincount(opponent_ids, terminated | truncated, 3)
for name, rate in zip(names, escapes / episodes, strict=True):
    print(f"Escape rate against {name}: {rate:.3f}")
