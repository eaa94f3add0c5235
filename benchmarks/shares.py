"""Measures the space's correlation with human responses over five training seeds.

    python benchmarks/shares.py [DIRECTORY]

Each seed has its own agents, physics network, population and stimuli. The last columns apply the
pretrained space to the same stimuli. Training runs in DIRECTORY are resumed.
"""

import sys
from pathlib import Path

import pandas as pd

import hs_agents
import hs_envs
import hs_observers
from hs_envs.simulation.paper_protocol import ROLES, sample_classes
from hs_lab.reproduction import pipeline
from hs_lab.reproduction.perception import average_by_condition, correlate_with_humans
from hs_lab.reproduction.population import sample_population
from hs_lab.stimuli.paper import paper_set
from hs_observers.base import CLASS_COLUMNS


def measure_correlations(space, stimuli):
    probabilities = space.observe(stimuli).per_clip[list(CLASS_COLUMNS)]
    correlations = correlate_with_humans(average_by_condition(probabilities, stimuli))
    return correlations["all"], correlations["animacies"]


def measure_seed(seed):
    directory = Path(sys.argv[1], f"smooth-{seed}") if sys.argv[1:] else None
    trained = hs_agents.train(directory, preset="smooth", resume=True, seed=seed).agents
    agents, seeds = {role: trained[role] for role in ROLES}, pipeline.derive_seeds(seed)
    collisions = hs_envs.record("collision", pipeline.COLLISION_COUNT, seeds["collisions"])
    physics = hs_observers.Physics(random_state=seed).fit(collisions)
    space = hs_observers.Space(physics).fit(sample_population(agents, seeds["population"]))
    classes = sample_classes(agents, pipeline.CLIPS_PER_CLASS, seeds["classes"])
    points = pipeline.cross_validate_space(physics, classes, seed)
    stimuli = paper_set(agents, seeds["stimuli"], observers=()).clips
    return (
        (points["class"] == points["predicted"]).mean(),
        *measure_correlations(space, stimuli),
        *measure_correlations(hs_observers.load("space"), stimuli),
    )


columns = ["space_accuracy", "all", "animacies", "pretrained: all", "pretrained: animacies"]
table = pd.DataFrame(map(measure_seed, range(5)), columns=columns)
print(pd.concat([table, table.agg(["mean", "min", "max"])]).round(3).to_string())
