"""Fits the weights of the planner's policies to agents that are not in the zoo.

Run `python benchmarks/planner_policies.py DIRECTORY`. It trains the agents into DIRECTORY unless
they are there already, and rewrites the planner's `policies.json`.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

import hs_agents
import hs_envs
from hs_envs.kernel.layout import ACTION_COUNT
from hs_observers.models.planner import policies
from hs_observers.models.planner.dynamics import build_walls
from hs_observers.models.planner.exits import ExitField
from hs_observers.models.planner.steps import build_steps

_LEAGUE = {"preset": "league", "steps": 7_000_000, "iterations": 2, "response_steps": 1_500_000}
TRAINING_RUNS = {
    101: _LEAGUE,
    102: _LEAGUE,
    104: {"steps": 2_000_000, "effort_cost": 0.01},
    105: {"steps": 2_000_000},
}
"""The options of each run, by its seed."""
STYLES = {"scripted": (), "league": (101, 102), "alternation": (104, 105)}
RANDOM_REPEAT_RATE = 0.3
NOISE, WEIGHT_DECAY = 0.05, 3e-4
CLIP_COUNTS = {1: 300, 2: 150, 5: 150}  # by act_every


def record_examples(scenario, agents, seed, fraction=1.0):
    """Return each entity's contexts, features, actions and previous actions, where it acts."""
    rng, parts = np.random.default_rng(seed), []
    for act_every, count in CLIP_COUNTS.items():
        count = round(fraction * count)
        clips = hs_envs.record(scenario, count, seed, policies=agents, act_every=act_every)
        noisy = replace(clips, positions=rng.normal(clips.positions, NOISE))
        steps = build_steps(noisy, build_walls(clips.room))
        actions, rows = clips.actions.reshape(-1, 2), np.flatnonzero(steps.records["age"] > 1)
        rows = rows[actions[rows - 1, 1] >= 0]
        contexts, features = policies.compute_features(ExitField(clips.room), steps)
        for values in contexts, features:
            values[steps.is_swapped] = values[steps.is_swapped, ::-1]
        parts.append(
            (contexts[rows], features[rows], actions[rows - 1], actions[rows - 1 - act_every])
        )
    return [
        [np.concat(arrays)[:, entity] for arrays in zip(*parts, strict=True)] for entity in (0, 1)
    ]


def fit_policy(goal, examples):
    """Return the policy with the highest penalised likelihood of the actions in `examples`."""
    contexts, features, actions, previous = map(np.concat, zip(*examples, strict=True))
    rows, shape = np.arange(len(actions)), (contexts.shape[-1], features.shape[-1])
    is_repeat, lapse = actions == previous, policies.LAPSE_RATE

    def compute_loss(parameters):
        weights, rate = parameters[1:].reshape(shape), expit(parameters[0])
        choices = softmax(np.einsum("naf,nf->na", features, contexts @ weights), axis=1)
        fresh = (1 - lapse) * choices[rows, actions] + lapse / ACTION_COUNT
        likelihoods = (1 - rate) * fresh + rate * is_repeat
        fractions = (1 - rate) * (1 - lapse) * choices[rows, actions] / likelihoods
        residuals = features[rows, actions] - np.einsum("na,naf->nf", choices, features)
        gradient = (
            contexts.T @ (fractions[:, None] * residuals) / len(rows) - WEIGHT_DECAY * weights
        )
        rate_gradient = np.mean((is_repeat - fresh) / likelihoods) * rate * (1 - rate)
        loss = WEIGHT_DECAY / 2 * np.sum(weights**2) - np.log(likelihoods).mean()
        return loss, -np.append(rate_gradient, gradient)

    result = minimize(
        compute_loss, np.zeros(1 + np.prod(shape)), jac=True, method="L-BFGS-B", tol=1e-6
    )
    print(f"{goal}: {len(rows):,} actions, loss {result.fun:.3f}", file=sys.stderr)
    weights = result.x[1:].reshape(shape).round(2).tolist()
    return {"goal": goal, "repeat_rate": round(expit(result.x[0]), 2), "weights": weights}


def main(directory):
    """Train the missing agents, and fit one policy for each goal and style."""
    for seed, options in TRAINING_RUNS.items():
        if not (directory / str(seed)).exists():
            hs_agents.train(directory / str(seed), scenario="leave_block", seed=seed, **options)
    fitted = []
    for style, seeds in STYLES.items():
        pairs = [
            {role: directory / str(seed) / f"{role}.safetensors" for role in ("leaver", "blocker")}
            for seed in seeds
        ]
        examples = [record_examples("leave_block", pair, 1) for pair in pairs or [{}]]
        leavers, blockers = map(list, zip(*examples, strict=True))
        if not seeds:
            blockers.append(record_examples("block_object", {}, 1)[1])
        for goal, own in ("leave", leavers), ("block", blockers):
            fitted.append({"style": style} | fit_policy(goal, own))
    others = [*record_examples("chase", {}, 1, 0.15), *record_examples("follow", {}, 1, 0.1)]
    zeros = np.zeros(np.shape(fitted[0]["weights"]), int).tolist()
    fitted.append({"style": "scripted"} | fit_policy("wander", others))
    random = {"goal": "wander", "repeat_rate": RANDOM_REPEAT_RATE, "weights": zeros}
    fitted.append({"style": "random"} | random)
    policies.POLICY_FILE.write_text("[\n" + ",\n".join(map(json.dumps, fitted)) + "\n]\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
