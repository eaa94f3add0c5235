"""Times room banks, egocentric observations and the TorchRL environment, and scores the starts.

    ./run --with vmas python benchmarks/rooms.py [speed] [starts]

Rates are per second of CPU time on one core, with resets, and with actions sampled in advance.
"""

import sys
import time
from functools import partial

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from stepping import LEAVE, make_vector_env_run, make_worlds_run
from timing import HEADER, compare_rates, pin_to_one_core

import hs_envs
from hs_agents.torchrl import BatchedEnv

WORLD_COUNT = 1000
VMAS_EPISODE_LENGTH = 100
BANK = {"rooms": "train", "observation": "egocentric"}
compare = partial(compare_rates, clock=time.process_time)


def make_vmas_run(**options):
    import vmas

    env = vmas.make_env("navigation", WORLD_COUNT, continuous_actions=False, seed=0, **options)
    actions = [env.get_random_actions() for _ in range(VMAS_EPISODE_LENGTH)]

    @torch.inference_mode()
    def run():
        env.reset()
        for action in actions:
            env.step(action)
        return len(actions) * WORLD_COUNT

    return run


def make_torchrl_run(env):
    """Roll out TorchRL's random policy, which includes resets and stacking the results."""
    return torch.no_grad(lambda: env.rollout(60, break_when_any_done=False).numel())


def time_steps():
    from torchrl.envs import VmasEnv

    print(HEADER)
    make_run = partial(make_vector_env_run, LEAVE, WORLD_COUNT, 2**17)
    for opponent in "random", "scripted":
        task, paper = make_run(opponent=opponent, **BANK), make_run(opponent=opponent)
        print(
            compare(
                f"`make_vec`, `train`, egocentric, `{opponent}`", task, "the paper's room", paper
            )
        )
    task, paper = make_worlds_run(WORLD_COUNT, **BANK), make_worlds_run(WORLD_COUNT)
    print(compare("`Worlds`, `train`, egocentric for both agents", task, "the paper's room", paper))
    paper = make_run(opponent="random")
    for label, options in [
        ("`train`, state", {"rooms": "train"}),
        ("the paper's room, egocentric", {"observation": "egocentric"}),
        ("the paper's room, contested", {"starts": "contested"}),
    ]:
        task = make_run(opponent="random", **options)
        print(compare(f"`make_vec`, {label}, `random`", task, "the paper's room", paper))
    task = make_run(opponent="random", **BANK)
    for label, options in ("4 agents, its default", {}), ("2 agents", {"n_agents": 2}):
        peer = f"VMAS's `navigation`, {label}"
        print(
            compare(
                "`make_vec`, `train`, egocentric, `random`", task, peer, make_vmas_run(**options)
            )
        )
    for scenario, options, peer in ("leave_block", {}, "simple_push"), ("help", BANK, "navigation"):
        task = make_torchrl_run(BatchedEnv(scenario, WORLD_COUNT, **options))
        vmas_env = VmasEnv(peer, num_envs=WORLD_COUNT, continuous_actions=False, max_steps=30)
        label = f"`BatchedEnv`, `{scenario}`" + ", `train`, egocentric" * bool(options)
        print(compare(label, task, f"`VmasEnv`, `{peer}`", make_torchrl_run(vmas_env)), flush=True)


def score_starts():
    print("\n| Starts | Escapes | Nearer side wins | Logistic regression | Boosted trees |")
    print("|---|--:|--:|--:|--:|")
    for starts in "random", "contested":
        policies = {"leaver": "leaver-v0", "blocker": "blocker-v0"}
        clips = hs_envs.record("leave_block", 20_000, starts=starts, policies=policies)
        distances = np.linalg.norm(clips.padded()[:, 0] - clips.room.door_centres[0], axis=-1)
        escaped, lead = clips.facts["escaped"], distances[:, 1] - distances[:, 0]
        features = np.column_stack([distances, lead])
        models = LogisticRegression(), HistGradientBoostingClassifier(max_depth=3, random_state=0)
        scores = [escaped.mean(), np.mean((lead > 0) == escaped)]
        scores += [cross_val_score(model, features, escaped).mean() for model in models]
        print(f"| `{starts}` | {' | '.join(f'{score:.3f}' for score in scores)} |")


if __name__ == "__main__":
    jobs = {"speed": time_steps, "starts": score_starts}
    with pin_to_one_core():
        for job in sys.argv[1:] or jobs:
            jobs[job]()
