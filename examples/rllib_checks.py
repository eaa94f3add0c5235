"""RLlib's wrapper and checks, with no cluster. RLlib pins Gymnasium, so give it its own venv.

uv run --isolated --no-project --with . --with 'ray[rllib]' examples/rllib_checks.py
"""

from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv
from ray.rllib.utils.pre_checks.env import check_multiagent_environments

import hs_envs

for observation in "state", "pixels":
    env = ParallelPettingZooEnv(hs_envs.parallel_env("leave_block", observation=observation))
    check_multiagent_environments(env)
    observations, _ = env.reset(seed=0)
    ticks, done = 0, False
    while not done:
        actions = {agent: env.action_space[agent].sample() for agent in observations}
        observations, rewards, terminated, truncated, _ = env.step(actions)
        ticks, done = ticks + 1, terminated["__all__"] or truncated["__all__"]
    print(f"With {observation}: checked, and played an episode of {ticks} ticks.")
check_multiagent_environments(PettingZooEnv(hs_envs.env("leave_block")))
