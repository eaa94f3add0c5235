"""Steps VMAS or JaxMARL on request. They pin older libraries, so they get a venv of their own.

Each line of input names a peer and a number of worlds, and is answered with the steps taken. Both
run `simple_push`, their simplest task with two moving agents, with actions sampled in advance.
"""

import sys
from contextlib import redirect_stdout
from functools import cache

EPISODE_LENGTH = 25


@cache
def make_vmas_run(size):
    import torch
    import vmas

    torch.set_num_threads(1)
    env = vmas.make_env("simple_push", size, continuous_actions=False, seed=0)
    actions = [
        [env.get_random_action(agent) for agent in env.agents] for _ in range(EPISODE_LENGTH)
    ]

    @torch.inference_mode()
    def run():
        for _ in range(episodes := max(8192 // size, 1)):
            env.reset()
            for action in actions:
                env.step(action)
        return episodes * EPISODE_LENGTH * size

    return run


@cache
def make_jaxmarl_run(size):
    """Run a whole episode as one compiled call, which is its fastest mode."""
    import jax
    import jaxmarl

    env, key = jaxmarl.make("MPE_simple_push_v3"), jax.random.key(0)
    actions = {
        agent: jax.random.randint(key, (EPISODE_LENGTH, size), 0, env.action_space(agent).n)
        for agent in env.agents
    }

    @jax.jit
    def run_episode(keys, actions):
        def step(state, action):
            observations, state, rewards, dones, _ = jax.vmap(env.step_env)(keys, state, action)
            return state, (observations, rewards, dones)

        return jax.lax.scan(step, jax.vmap(env.reset)(keys)[1], actions)

    def run():
        for _ in range(episodes := max(8192 // size, 1)):
            jax.block_until_ready(run_episode(jax.random.split(key, size), actions))
        return episodes * EPISODE_LENGTH * size

    return run


for line in sys.stdin:
    name, size = line.split()
    with redirect_stdout(sys.stderr):
        steps = {"VMAS": make_vmas_run, "JaxMARL": make_jaxmarl_run}[name](int(size))()
    print(steps, flush=True)
