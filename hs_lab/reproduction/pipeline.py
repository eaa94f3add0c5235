"""Trains the agents, records clips, fits the observers, and runs both papers' experiments."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config

import hs_agents
from hs_agents.training.runner import TrainingResult, train
from hs_agents.zoo import WEIGHTS_DIRECTORY
from hs_envs import Clips, Policy, record
from hs_envs.common.typing import Array, FloatArray
from hs_envs.common.workers import get_worker_options
from hs_envs.simulation.paper_protocol import sample_classes
from hs_lab.reproduction.departures import compare_recipes
from hs_lab.reproduction.interactions import InteractionResult, run_interaction_experiments
from hs_lab.reproduction.participant import ParticipantFit, fit_participant
from hs_lab.reproduction.perception import (
    HUMAN_RESPONSES,
    PerceptionResult,
    run_perception_experiments,
)
from hs_lab.reproduction.population import sample_population
from hs_lab.stimuli.paper import ACT_EVERY_BY_CONDITION, DEFAULT_AGENTS, paper_set
from hs_observers import Physics, Space
from hs_observers.base import CLASS_COLUMNS
from hs_observers.coverage import suppress_coverage_logging
from hs_observers.datasets.corpora import get_data_directory
from hs_observers.models.gaussians import CLASSES, MixtureClassifier, cross_validate_probabilities
from hs_observers.models.physics.model import compute_constant_velocity_violation
from hs_observers.models.space import COORDINATES, compute_points

ACT_EVERY_VALUES = tuple(sorted(ACT_EVERY_BY_CONDITION.values()))
COLLISION_COUNT = 2000
PHYSICS_FOLD_COUNT = 4
CLIPS_PER_CLASS = 1000
EPISODES_PER_ESCAPE_RATE = 4000


@dataclass(frozen=True)
class ReproductionResult:
    """The result of `run_reproduction`.

    Attributes:
        seed: The random seed.
        training: None if the agents were loaded from the zoo.
        curves: The agents' learning curves.
        clips: The clips of the three classes.
        population: The result of `sample_population`.
        space: The space, fitted to `population`.
        population_accuracy: The fraction of `clips` that `space` classifies correctly.
        points: For each clip, its class, its coordinates, and its out-of-fold probabilities.
        physics_errors: Each fold's error for the `network` and for constant velocity (`steady`).
        escape_rates: The `escape_rate` for each `leaver`, `blocker` and `act_every`.
        interactions: The experiments of Shu et al. (2018).
        perception: The experiments of Shu et al. (2019).
        recipes: The result of `compare_recipes`.
        participant: The model that is fitted to the human responses.
    """

    seed: int
    training: TrainingResult | None
    curves: pd.DataFrame
    clips: Clips
    population: Clips
    space: Space
    population_accuracy: float
    points: pd.DataFrame
    physics_errors: pd.DataFrame
    escape_rates: pd.DataFrame
    interactions: InteractionResult
    perception: PerceptionResult
    recipes: pd.DataFrame
    participant: ParticipantFit

    @property
    def confusion(self) -> pd.DataFrame:
        """The confusion matrix, with a normalized row for each true class."""
        matrix = pd.crosstab(self.points["class"], self.points["predicted"], normalize="index")
        return matrix.reindex(index=CLASSES, columns=CLASSES, fill_value=0.0)

    @property
    def accuracy(self) -> float:
        """The cross-validated accuracy on `clips`. A clip with no class counts as an error."""
        return float((self.points["class"] == self.points["predicted"]).mean())


def run_reproduction(
    *,
    zoo: bool = False,
    full: bool = False,
    steps: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    checkpoints: Path | None = None,
    progress_callback: Callable[[str, float], object] = lambda stage, fraction: None,
) -> ReproductionResult:
    """Train or load the agents, fit the observers, and compute both papers' results.

    Args:
        zoo: Load the pretrained agents instead of training.
        full: Train the paper's pixel network, and synthesize as many clips as the paper did.
        steps: The number of training steps. None for the preset's.
        seed: The random seed.
        device: The training device.
        checkpoints: The directory from which interrupted training resumes.
        progress_callback: Called with the stage's name and its completed fraction.
    """
    seeds = derive_seeds(seed)
    collisions = record("collision", COLLISION_COUNT, seeds["collisions"])
    folds = np.arange(COLLISION_COUNT) % PHYSICS_FOLD_COUNT
    # These jobs run in the background during training. The last physics model uses every fold.
    jobs = [delayed(run_interaction_experiments)(get_data_directory(), seed, full)]
    jobs += [
        delayed(Physics(random_state=seed, literal=True).fit)(collisions[folds != fold])
        for fold in range(PHYSICS_FOLD_COUNT + 1)
    ]
    pending = _start_jobs(jobs)
    training = None
    agents: Mapping[str, Policy]
    if zoo:
        agents = {role: hs_agents.load(name) for role, name in DEFAULT_AGENTS.items()}
        curves = pd.read_csv(WEIGHTS_DIRECTORY / "curves.csv")
    else:
        overrides: dict[str, Any] = {"steps": steps} if steps else {}
        preset = "paper" if full else "smooth"
        training = train(
            checkpoints, preset=preset, resume=True, seed=seed, device=device,
            progress_callback=partial(progress_callback, "Training agents"), **overrides,
        )  # fmt: skip
        agents, curves = training.agents, training.curves
    job_results = []
    progress_callback("Fitting observers", 0)
    for result in pending:
        job_results.append(result)
        progress_callback("Fitting observers", len(job_results) / len(jobs))
    interactions, *fold_models, literal_physics = job_results
    errors = pd.DataFrame(
        _evaluate_physics(model, collisions[folds == fold])
        for fold, model in enumerate(fold_models)
    )
    agents = {role: agents[role] for role in DEFAULT_AGENTS}
    stimuli = paper_set(agents, seeds["stimuli"], observers=("planner",))
    arguments = stimuli.clips, stimuli.manifest["condition"], HUMAN_RESPONSES
    pending = _start_jobs([delayed(fit_participant)(*arguments, seed=seed)])
    physics = copy(literal_physics).set_params(literal=False)
    clips = sample_classes(agents, CLIPS_PER_CLASS, seeds["classes"])
    population = sample_population(agents, seeds["population"])
    space = Space(physics).fit(population)
    literal_space = Space(literal_physics, literal=True).fit(clips)
    with suppress_coverage_logging():  # the report gives the counts
        scores = space.observe(clips).per_clip
        perception = run_perception_experiments(stimuli, space, literal_space, seeds["stimuli"])
    points = cross_validate_space(physics, clips, seed)
    for index, name in enumerate(COORDINATES, 3):
        points.insert(index, name, scores[name])
    predicted = _predict_classes(scores[list(CLASS_COLUMNS)].to_numpy())
    return ReproductionResult(
        seed, training, curves, clips, population, space,
        float(np.mean(predicted == clips.facts["class"])),
        points, errors,
        _measure_escape_rates(agents, seeds["escapes"]), interactions, perception,
        compare_recipes(physics, clips, population, stimuli.clips, seeds["stimuli"]), *pending,
    )  # fmt: skip


def derive_seeds(seed: int) -> dict[str, int]:
    """Return an independent seed for each set of clips."""
    names = "collisions", "classes", "escapes", "stimuli", "population"
    return dict(zip(names, np.random.SeedSequence(seed).generate_state(5).tolist(), strict=True))


def _start_jobs(jobs: Iterable[Any]) -> Iterator[Any]:
    """Run `delayed` calls in two background processes, and return an iterator of their results."""
    with parallel_config("loky", inner_max_num_threads=1, **get_worker_options()):
        parallel = Parallel(2, return_as="generator", pre_dispatch="all", max_nbytes=None)
        results: Iterator[Any] = parallel(jobs)
        return results


def _evaluate_physics(physics: Physics, test_clips: Clips) -> dict[str, float]:
    network_error = physics.observe(test_clips).per_clip["violation"].mean()
    baseline_error = np.nanmean(compute_constant_velocity_violation(test_clips))
    return {"network": float(network_error), "steady": float(baseline_error)}


def cross_validate_space(physics: Physics, clips: Clips, seed: int) -> pd.DataFrame:
    """Return each clip's class probabilities and predicted class when it is held out."""
    points, classes = compute_points(physics, clips), clips.facts["class"].to_numpy(str)
    probabilities = cross_validate_probabilities(MixtureClassifier, points, classes, seed)
    table = clips.facts[["clip", "class", "scenario"]].copy()
    table[list(CLASS_COLUMNS)] = probabilities
    return table.assign(predicted=_predict_classes(probabilities))


def _predict_classes(probabilities: FloatArray) -> Array:
    """Return each row's most probable class, or `none` for a row of NaN."""
    classes = np.array(CLASSES)[probabilities.argmax(axis=1)]
    return np.where(np.isnan(probabilities[:, 0]), "none", classes)


def _measure_escape_rates(agents: Mapping[str, Policy], seed: int) -> pd.DataFrame:
    rows = []
    leavers, blockers = ("trained", "scripted", "object"), ("random", "scripted", "trained")
    for leaver, blocker, act_every in product(leavers, blockers, ACT_EVERY_VALUES):
        scenario, trained_blocker = "leave_block", agents["blocker"]
        policies = {"leaver": agents["leaver"] if leaver == "trained" else leaver}
        if leaver == "object":
            scenario, trained_blocker, policies = "block_object", agents["object-blocker"], {}
        policies["blocker"] = trained_blocker if blocker == "trained" else blocker
        clips = record(
            scenario, EPISODES_PER_ESCAPE_RATE, seed, policies=policies, act_every=act_every
        )
        rows.append((leaver, blocker, act_every, clips.facts["escaped"].mean()))
    return pd.DataFrame(rows, columns=["leaver", "blocker", "act_every", "escape_rate"])
