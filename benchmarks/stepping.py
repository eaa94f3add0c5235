"""Steps per second compared with peers, including resets, with actions sampled in advance."""

import shutil
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pettingzoo
from mpe2 import simple_push_v3
from stable_baselines3.common.env_util import make_vec_env
from timing import HEADER, compare_rates, measure_rate, pin_to_one_core

import hs_envs
from hs_agents.sb3 import VecEnv
from hs_envs.adapters.registration import GYMNASIUM_IDS

LEAVE = "HeiderSimmel/Leave-v0"
ROOM = Path(__file__).with_name("twelve_walls.toml")
rng = np.random.default_rng(0)


def make_vector_env_run(env_id, size, steps=2**20, **options):
    envs = gym.make_vec(env_id, num_envs=size, **options)
    envs.reset(seed=0)
    step_count = min(max(steps // size, 62), 3000)
    actions = list(rng.integers(envs.single_action_space.n, size=(step_count, size)))

    def run():
        for action in actions:
            envs.step(action)
        return len(actions) * size

    return run


def make_copy_run(size, side):
    """Copy frames into an existing array, which is the fastest copy that NumPy has."""
    frames = rng.integers(256, size=(size, side, side, 3), dtype=np.uint8)
    copies = frames.copy()

    def run():
        for _ in range(90):
            np.copyto(copies, frames)
        return 90 * size

    return run


def make_single_env_run(env_id, **options):
    env = gym.make(env_id, **options)
    env.reset(seed=0)
    actions = rng.integers(env.action_space.n, size=20_000).tolist()

    def run():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return run


def make_parallel_env_run(env, steps):
    env.reset(seed=0)
    actions = [
        {agent: int(rng.integers(env.action_space(agent).n)) for agent in env.possible_agents}
        for _ in range(steps)
    ]

    def run():
        for action in actions:
            env.step(action)
            if not env.agents:
                env.reset()
        return steps

    return run


def make_worlds_run(size, scenario="leave_block", **options):
    worlds = hs_envs.Worlds(scenario, size, **options)
    worlds.reset(0)
    step_count = 62 if size > 100 else 31
    actions = list(rng.integers(9, size=(step_count, len(worlds.agents), size)))

    def run():
        for action in actions:
            worlds.step(action)
        return step_count * size

    return run


def make_sb3_run(envs):
    envs.reset()
    actions = list(rng.integers(envs.action_space.n, size=(2**16 // envs.num_envs, envs.num_envs)))
    return lambda: sum(len(envs.step(action)[1]) for action in actions)


def make_recording_run(n, scenario, policies):
    return lambda: len(hs_envs.record(scenario, n, policies=policies).frames) - n


@contextmanager
def start_peer_process():
    """Yield a function that runs a named peer at a batch size, and returns its step count."""
    uv = shutil.which("uv") or Path(__file__).parents[1] / ".uv/bin/uv"
    options = ["--with", "vmas", "--with", "jaxmarl", "--python", "3.14", "--no-compile-bytecode"]
    command = [
        uv,
        "run",
        "--isolated",
        "--no-project",
        *options,
        ROOM.with_name("batched_peers.py"),
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:

        def run(name, size):
            print(name, size, file=child.stdin, flush=True)
            # JaxMARL prints other text too.
            return int(next(text for text in child.stdout if text[0].isdigit()))

        yield run


def compare_with_cartpole():
    batches = [(size, "Leave", "random") for size in (16, 1000, 20_000)]
    names = [name.split("/")[1].removesuffix("-v0") for name in GYMNASIUM_IDS]
    for size, name, opponent in batches + [(1000, name, "scripted") for name in names]:
        run_task = make_vector_env_run(f"HeiderSimmel/{name}-v0", size, opponent=opponent)
        label = f"`make_vec`, {size:,} worlds, {name}, `{opponent}`"
        yield compare_rates(
            label, run_task, "CartPole's batch", make_vector_env_run("CartPole-v1", size)
        )
    for name, opponent in [*((name, "scripted") for name in names), ("Leave", "blocker")]:
        run_task = make_single_env_run(f"HeiderSimmel/{name}-v0", opponent=opponent)
        label = f"`gym.make`, {name}, `{opponent}`"
        yield compare_rates(label, run_task, "CartPole", make_single_env_run("CartPole-v1"))
    run_task, run_peer = (
        make_sb3_run(VecEnv(LEAVE, 256)),
        make_sb3_run(make_vec_env("CartPole-v1", 256)),
    )
    yield compare_rates(
        "Stable-Baselines3's `VecEnv`, 256 worlds", run_task, "its own CartPole", run_peer
    )


def compare_with_batched_peers():
    with start_peer_process() as run:
        for size in 1000, 5000, 20_000:
            peers = {name: partial(run, name, size) for name in ("VMAS", "JaxMARL")}
            fastest = max(peers, key=lambda name: max(measure_rate(peers[name]) for _ in range(3)))
            yield compare_rates(
                f"`Worlds`, {size:,}", make_worlds_run(size), fastest, peers[fastest]
            )
            run_task = make_vector_env_run(LEAVE, size, opponent="blocker")
            label = f"`make_vec`, {size:,} worlds, Leave, `blocker`"
            yield compare_rates(label, run_task, "VMAS", peers["VMAS"])


def compare_with_other_peers():
    run_task = make_parallel_env_run(hs_envs.parallel_env(), 30_000)
    run_peer = make_parallel_env_run(simple_push_v3.parallel_env(), 1000)
    yield compare_rates("PettingZoo parallel", run_task, "`mpe2`", run_peer)
    yield compare_rates(
        "`Worlds`, 100", make_worlds_run(100), "Box2D", make_worlds_run(100, engine="box2d")
    )
    run_task = make_parallel_env_run(hs_envs.parallel_env(observation="pixels"), 5000)
    pistonball = pettingzoo.make("parallel", "butterfly/pistonball-v6", continuous=False)
    yield compare_rates(
        "PettingZoo parallel, pixels",
        run_task,
        "`pistonball`",
        make_parallel_env_run(pistonball, 20),
    )
    for side in 64, 86:
        run_task = make_vector_env_run(LEAVE, 256, 0, observation="pixels", image_size=side)
        label = f"`make_vec`, 256 worlds, {side} × {side} pixels"
        yield compare_rates(label, run_task, "a copy of the frames", make_copy_run(256, side))
    for opponent in "random", "scripted":
        run_task, baseline = (
            make_vector_env_run(LEAVE, 1000, opponent=opponent, scenario=s)
            for s in (ROOM, "leave_block")
        )
        label = f"`make_vec`, 1,000 rooms of 12 walls, `{opponent}`"
        yield compare_rates(label, run_task, "the paper's room", baseline)
    for n, policy_kind in (
        (1000, "scripted"),
        (50_000, "scripted"),
        (50_000, "random"),
        (20_000, "zoo"),
    ):
        policies = {
            role: role if policy_kind == "zoo" else policy_kind for role in ("leaver", "blocker")
        }
        run_task = make_recording_run(n, "leave_block", policies)
        run_peer = make_worlds_run(min(n, 4000), policies=policies)
        yield compare_rates(
            f"`record`, {n:,} clips, {policy_kind}", run_task, "bare steps", run_peer
        )


def generate_rows():
    yield HEADER
    two, one = (make_vector_env_run(LEAVE, 100_000, opponent="random", threads=n) for n in (2, 1))
    yield compare_rates("`make_vec`, 100,000 worlds, two threads", two, "one thread", one)
    with pin_to_one_core():
        for part in compare_with_cartpole, compare_with_batched_peers, compare_with_other_peers:
            yield from part()
