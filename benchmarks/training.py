"""Compares our A2C with Stable-Baselines3's, on the same environment, network and cores.

Both train a leaver against the scripted blocker, with two shared ReLU layers of 64 units.
Stable-Baselines3 gets the native `VecEnv`, and the best of several batch sizes, thread counts and
learning rates.
"""

import os
import time
from functools import partial
from itertools import product
from statistics import median

import torch
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from timing import HEADER, compare_rates, measure_rate

import hs_agents
from hs_agents.sb3 import VecEnv

TARGET_RATE = 0.9  # the escape rate over the last 4,000 or so training episodes
SEEDS = (1, 2, 3)
TIMEOUT = 20  # seconds


class SharedLayers(BaseFeaturesExtractor):
    """The hidden layers that the actor and the critic share."""

    def __init__(self, space):
        super().__init__(space, 64)
        linear, relu = torch.nn.Linear, torch.nn.ReLU
        self.layers = torch.nn.Sequential(linear(10, 64), relu(), linear(64, 64), relu())

    def forward(self, observations):
        return self.layers(observations)


class StopAtTargetRate(BaseCallback):
    """Stops training at `TARGET_RATE`, and records the `duration`, or else at `TIMEOUT`."""

    duration, escapes, episodes = float("inf"), 0, 0

    def _on_training_start(self):
        self.start_time = time.perf_counter()

    def _on_step(self):
        elapsed = time.perf_counter() - self.start_time
        self.escapes += self.locals["rewards"].sum()
        self.episodes += self.locals["dones"].sum()
        if self.episodes >= 4000:
            if self.escapes >= TARGET_RATE * self.episodes:
                self.duration = elapsed
            self.escapes = self.episodes = 0
        return elapsed < min(self.duration, TIMEOUT)


def train_sb3(num_envs, threads, steps=250_000, learning_rate=3e-3, seed=0, callback=None):
    """Train Stable-Baselines3's A2C, and return the number of samples."""
    torch.set_num_threads(threads)
    model = A2C(
        "MlpPolicy",
        VecEnv("HeiderSimmel/Leave-v0", num_envs),
        learning_rate=learning_rate,
        n_steps=8,
        gamma=0.95,
        gae_lambda=0.9,
        ent_coef=0.03,
        use_rms_prop=False,
        normalize_advantage=True,
        policy_kwargs={"features_extractor_class": SharedLayers, "net_arch": []},
        seed=seed,
        device="cpu",
    )
    return model.learn(steps, callback).num_timesteps


def train_ours(steps, **overrides):
    """Train our A2C, and return its learning curve."""
    task = {"scenario": "leave_block", "opponents": {"blocker": "scripted"}}
    return hs_agents.train(steps=steps, **task, **overrides).curves


def measure_sb3_time(num_envs, learning_rate, seed=0):
    """Return the seconds that Stable-Baselines3 takes to reach `TARGET_RATE`."""
    train_sb3(num_envs, 1, 10**9, learning_rate, seed, callback := StopAtTargetRate())
    return callback.duration


def measure_our_time(seed):
    """Return the seconds that our A2C takes to reach `TARGET_RATE`."""
    start_time = time.perf_counter()
    curve = train_ours(3_000_000, seed=seed)
    fraction = curve["steps"][curve["reward"] >= TARGET_RATE].min() / curve["steps"].max()
    return (time.perf_counter() - start_time) * fraction


def generate_rows():
    """Yield the lines of the manual's section on training speed."""
    train_sb3(256, 1)  # warm-up
    candidates = product((256, 1024, 4096), {1, os.process_cpu_count()})
    runs = [partial(train_sb3, *candidate) for candidate in candidates]
    sb3_run = max(runs, key=lambda run: max(measure_rate(run), measure_rate(run)))
    num_envs, threads = sb3_run.args
    sb3_label = f"Stable-Baselines3, {num_envs:,} worlds, threads: {threads}"
    yield HEADER
    for label, worlds in ("512 worlds, the default", 512), ("the same batch size", num_envs):

        def run_a2c(worlds=worlds):
            return train_ours(750_000, a2c={"worlds": worlds})["steps"].max()

        yield compare_rates(f"A2C samples, {label}", run_a2c, sb3_label, sb3_run)

    a2c_seconds = median(map(measure_our_time, SEEDS))
    fastest = min(product((128, 512), (3e-3, 1e-2)), key=lambda pair: measure_sb3_time(*pair))
    sb3 = median(measure_sb3_time(*fastest, seed) for seed in SEEDS)
    times = f"{a2c_seconds:.1f} s for our A2C, and {sb3:.1f} s for Stable-Baselines3"
    yield f"\nReaching an escape rate of {TARGET_RATE} takes {times}."
