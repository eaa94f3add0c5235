"""Chooses the effort cost of the smooth agents, by a rule that uses no human responses.

    python benchmarks/effort.py [DIRECTORY]

An agent's strength is its mean success against the frozen suite's opponents, less that of the
`random` policy. The rule takes the largest of `COSTS` at which every role keeps 90% of the strength
that it has with no cost, on average over `SEEDS`. Runs in DIRECTORY are resumed.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import hs_agents
import hs_envs
from hs_envs.simulation.paper_protocol import ROLES

COSTS = (0.0, 0.003, 0.01, 0.02, 0.03)
SEEDS = (100, 101)
MIN_RELATIVE_STRENGTH = 0.9


def measure_success(role, policy):
    scenario = "block_object" if role == "object-blocker" else "leave_block"
    table = hs_agents.cross_play({role.removeprefix("object-"): policy}, scenario, episodes=2000)
    rate = table["escape_rate"].mean()
    return rate if role == "leaver" else 1 - rate


def measure_action_changes(agents):
    """Return the fraction of ticks on which the leaver or the blocker changes its action."""
    policies = {role: agents[role] for role in ("leaver", "blocker")}
    clips = hs_envs.record("leave_block", 2000, policies=policies)
    earlier, later = (clips.actions[indices] for indices in clips.get_sample_pairs())
    return np.mean((earlier != later)[later >= 0])


baselines, rows = {role: measure_success(role, "random") for role in ROLES}, []
for seed in SEEDS:
    for cost in COSTS:
        directory = Path(sys.argv[1], f"{cost}-{seed}") if sys.argv[1:] else None
        agents = hs_agents.train(directory, resume=True, effort_cost=cost, seed=seed).agents
        row = {role: measure_success(role, agents[role]) - baselines[role] for role in ROLES}
        rows.append({"cost": cost, **row, "action changes": measure_action_changes(agents)})
        print(seed, rows[-1], file=sys.stderr, flush=True)
table = pd.DataFrame(rows).groupby("cost").mean()
table[list(ROLES)] /= table.loc[0.0, list(ROLES)]
print(table.round(2))
print("Chosen:", table.index[table[list(ROLES)].min(axis=1) >= MIN_RELATIVE_STRENGTH].max())
