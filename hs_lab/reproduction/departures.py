"""Compares the paper's literal recipe for the space with ours, one departure at a time."""

from collections.abc import Mapping
from copy import copy
from itertools import product

import numpy as np
import pandas as pd

from hs_envs import Clips
from hs_envs.common.typing import FloatArray
from hs_envs.simulation.paper_protocol import sample_classes
from hs_lab.reproduction.perception import average_by_condition, correlate_with_humans
from hs_lab.stimuli.paper import paper_set
from hs_observers import Physics
from hs_observers.models.gaussians import GaussianClassifier, MixtureClassifier
from hs_observers.models.space import compute_points

DEPARTURES = {
    "effort": "Agents pay for effort",
    "population": "The classes are fitted to a population of agents at all animacies",
    "retiming": "Clips are denoised and retimed, and rest is not scored",
    "mixtures": "Each class is a mixture over both entities' points",
}
# The same training as the smooth agents', without the effort cost.
_EFFORTLESS_AGENTS = {
    "leaver": "leaver-alt3-v0", "blocker": "blocker-alt3-v0", "object-blocker": "object-blocker-v0",
}  # fmt: skip


def compare_recipes(
    physics: Physics, classes: Clips, population: Clips, stimuli: Clips, seed: int
) -> pd.DataFrame:
    """Correlate every combination of `DEPARTURES` with the human responses.

    Args:
        physics: The fitted physics model.
        classes: The three classes at full animacy, with smooth agents.
        population: The result of `sample_population`.
        stimuli: The paper's ten conditions, with smooth agents and the fact `condition`.
        seed: The seed of the clips of agents without an effort cost.

    Returns:
        A row for each combination, with a boolean column for each departure, and the correlations
        over `all` proportions and the five `animacies`. The first row is the literal recipe.
    """
    training = {False: sample_classes(_EFFORTLESS_AGENTS, len(classes) // 3, seed), True: classes}
    tests = {False: paper_set(_EFFORTLESS_AGENTS, seed, observers=()).clips, True: stimuli}
    rows = []
    for retiming in False, True:
        model = copy(physics).set_params(literal=not retiming)
        points = {id(c): compute_points(model, c) for c in (*training.values(), *tests.values())}
        points[id(population)] = compute_points(model, population)
        for mixtures in False, True:
            classifiers = {
                id(clips): (MixtureClassifier if mixtures else GaussianClassifier).fit(
                    points[id(clips)], clips.facts["class"].to_numpy(str)
                )
                for clips in (*training.values(), population)
            }
            for effort, has_population in product((False, True), repeat=2):
                classifier = classifiers[id(population if has_population else training[effort])]
                probabilities = classifier.predict_proba(points[id(tests[effort])])
                correlations = _correlate(probabilities, tests[effort])
                rows.append([effort, has_population, retiming, mixtures, *correlations])
    return pd.DataFrame(rows, columns=[*DEPARTURES, "all", "animacies"])


def _correlate(probabilities: FloatArray, stimuli: Clips) -> list[float]:
    correlations = correlate_with_humans(average_by_condition(probabilities, stimuli))
    return [correlations["all"], correlations["animacies"]]


def summarize_departures(recipes: pd.DataFrame) -> Mapping[str, Mapping[str, float]]:
    """Summarise the correlations over all proportions in the result of `compare_recipes`.

    Returns:
        By departure, in descending order of `effect`: the correlation with it `alone`, that
        `without` it but with all others, and its mean `effect` over the others' combinations.
    """
    counts, r = recipes[list(DEPARTURES)].sum(axis=1), recipes["all"]
    summary = {
        name: {
            "alone": r[recipes[name] & (counts == 1)].item(),
            "without": r[~recipes[name] & (counts == len(DEPARTURES) - 1)].item(),
            "effect": float(np.mean(r[recipes[name]]) - np.mean(r[~recipes[name]])),
        }
        for name in DEPARTURES
    }
    return dict(sorted(summary.items(), key=lambda item: -item[1]["effect"]))
