"""The benchmark suites. A released suite never changes; a new version supersedes it."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from hs_envs.clips.dataset import Clips
from hs_envs.clips.io.loading import load_clips
from hs_envs.common.errors import InputError
from hs_envs.common.typing import IndexArray
from hs_envs.simulation.paper_protocol import ROLES, Policies, sample_classes
from hs_observers.benchmark.metrics import has_variance
from hs_observers.benchmark.raters import compute_ceiling, estimate_consensus
from hs_observers.benchmark.swapped_pairs import append_swapped_pairs, build_interaction_task
from hs_observers.benchmark.tasks import SUITE_SEED, TRAIN_ONLY, UNUSED, Task, anonymize_clips
from hs_observers.datasets import corpora

MIN_RATED_CLIPS = 10
CHASE_FOLD_COUNT = 6
_NOISE_SD = 0.05  # in disc radii
_CLIPS_PER_CLASS = 100  # for each act_every, in the training set and again in the test set
_PHASE_FPS = 4  # assumed, because the dataset does not state it
_RELATIONSHIPS = ("friendly", "neutral", "adversarial")

_MIXED_AGENTS = {role: ("scripted", f"{role}-v0") for role in ROLES}
_SCRIPTED_AGENTS = dict.fromkeys(ROLES, ("scripted",))
_TRAINED_AGENTS = {
    role: [f"{role}{variant}-v0" for variant in ("", "-alt1", "-alt2", "-alt3")]
    for role in ("leaver", "blocker")
} | {"object-blocker": ["object-blocker-v0"]}


def build_rollout_suite(
    name: str, train_agents: Policies, test_agents: Policies, noise_sd: float
) -> Iterator[Task]:
    """Yield the tasks on clips that follow the paper's protocol, at `act_every` 1, 2 and 5.

    Args:
        name: The suite's name, which prefixes the clips' names.
        train_agents: The policy pools of the training clips, by role.
        test_agents: The policy pools of the test clips, by role.
        noise_sd: The standard deviation of the Gaussian noise on the positions.
    """
    rollouts = Clips.concat(
        sample_classes(agents, _CLIPS_PER_CLASS, [seed, act_every], act_every, match_each_pair=True)
        for seed, agents in ((SUITE_SEED, train_agents), (SUITE_SEED + 1, test_agents))
        for act_every in (1, 2, 5)
    )
    noise = np.random.default_rng(SUITE_SEED).normal(0, noise_sd, rollouts.positions.shape)
    noisy = replace(rollouts, positions=rollouts.positions + noise)
    clips, order, leaver_indices = anonymize_clips(noisy, name)
    facts, folds = rollouts.facts.iloc[order], np.where(order < len(rollouts) // 2, TRAIN_ONLY, 0)
    classes, animacy = facts["class"].to_numpy(object), 1 / facts["act_every"].to_numpy(float)
    ho_folds, hh_folds, agent_folds = (
        np.where(mask, folds, UNUSED)
        for mask in (classes == "ho", classes == "hh", classes != "oo")
    )
    yield Task("class", "class", "class", clips, classes, folds, classes=("hh", "ho", "oo"))
    yield Task("who is the agent", "agent", "entity", clips, 1 - leaver_indices, ho_folds)
    yield Task("who is the leaver", "goal", "entity", clips, leaver_indices, hh_folds)
    yield Task("animacy", "animacy", "rating", clips, animacy, agent_folds)


def build_chase_suite(name: str, data_directory: Path) -> Iterator[Task]:
    """Yield the task of predicting the chases' mean ratings, in folds stratified by subtlety."""
    chases = corpora.load_chases(data_directory)
    path = data_directory / "psyanim" / "ratings.csv"
    table = corpora.read_clip_table(path, chases, (), ("sd", "n_raters"))
    ratings = chases.facts["rating"].to_numpy()
    ceiling = compute_ceiling(ratings, (table["sd"] ** 2 / table["n_raters"]).mean())
    clips, order, _ = anonymize_clips(chases, name)
    folds = corpora.assign_chase_folds(chases, CHASE_FOLD_COUNT)[order]
    yield Task("ratings", "interaction", "rating", clips, ratings[order], folds, ceiling=ceiling)


def build_phase_suite(name: str, data_directory: Path) -> Iterator[Task]:
    """Yield the task of predicting the plurality vote on each PHASE animation."""
    animations = load_clips(data_directory / "phase" / "trajectories.csv", _PHASE_FPS)
    animations = corpora.share_scale(animations)
    path = data_directory / "phase" / "votes.csv"
    clips, order, _ = anonymize_clips(animations, name)
    votes = corpora.read_clip_table(path, animations, _RELATIONSHIPS).to_numpy()[order]
    if (votes < 0).any() or not votes.any(axis=1).all():
        raise InputError(f"{path}: Vote counts must be >= 0, with at least one vote for each clip.")
    truth = np.array(_RELATIONSHIPS, object)[votes.argmax(axis=1)]
    # The ceiling is the rate at which a rater agrees with the other raters' plurality vote.
    is_agreement = (votes[:, None] - np.eye(3)).argmax(axis=2) == np.arange(3)
    ceiling = ((votes * is_agreement).sum(axis=1) / votes.sum(axis=1)).mean()
    folds = np.asarray(pd.Series(truth).groupby(truth).cumcount() % 5, np.int64)
    task = Task("leading vote", "relationship", "class", clips, truth, folds, ceiling=ceiling)
    yield replace(task, classes=_RELATIONSHIPS)


def build_walking_suite(name: str, data_directory: Path) -> Iterator[Task]:
    """Yield the tasks of recognizing walking groups, with one fold for each scene."""
    scenes = dict(enumerate(corpora.load_walks(data_directory).values()))
    swapped = {
        fold: append_swapped_pairs(scene[scene.facts["interacting"]])
        for fold, scene in scenes.items()
    }
    yield build_interaction_task("groups or swapped", f"{name}-a", swapped)
    yield build_interaction_task("groups or near strangers", f"{name}-b", scenes)


def assign_verb_folds(charades: Clips) -> IndexArray:
    """Return each charade's fold, out of four. All clips of a verb are in the same fold."""
    return np.asarray(charades.facts["verb"].factorize()[0] % 4, np.int64)


def build_charades_suite(name: str, data_directory: Path) -> Iterator[Task]:
    """Yield the task of distinguishing charades from swapped partners."""
    charades = corpora.load_charades(data_directory)
    folds = assign_verb_folds(charades)
    swapped = {fold: append_swapped_pairs(charades[folds == fold]) for fold in np.unique(folds)}
    yield build_interaction_task("acted or swapped", name, swapped)


def has_enough_ratings(ratings: pd.DataFrame) -> bool:
    """Return whether enough values of `clip` have a `rating`, and their means vary."""
    means = ratings.groupby("clip")["rating"].mean()
    return len(means) >= MIN_RATED_CLIPS and has_variance(means, ratings["rating"].abs().max())


def build_rated_task(
    clips: Clips, ratings: pd.DataFrame, prefix: str = "own"
) -> tuple[Task, IndexArray]:
    """Build a task from a user's ratings or labels.

    Args:
        clips: The clips, of which those with a rating are used.
        ratings: As `read_rating_rows` returns them.
        prefix: The start of the anonymized clips' names.

    Returns:
        The task, and `AnonymizedClips.first_entity_indices` for its clips.

    Raises:
        InputError: Too few clips are rated, or their mean ratings are equal.
    """
    raw_means = ratings.groupby("clip")["rating"].mean()
    if not has_enough_ratings(ratings):
        raise InputError(
            f"ratings must cover at least {MIN_RATED_CLIPS} clips whose mean ratings are not all"
            f" equal, got {len(raw_means)} clips."
        )
    rated = clips[raw_means.index.to_numpy()]
    # The digest in the names prevents predictions for other exported clips from matching these.
    digest = hashlib.sha256(np.nan_to_num(rated.positions).tobytes()).hexdigest()[:6]
    anonymized, order, first_entity_indices = anonymize_clips(rated, prefix, f"{digest}_")
    is_binary = raw_means.isin((0, 1)).all()
    means, ceiling = (raw_means.to_numpy(), np.nan) if is_binary else estimate_consensus(ratings)
    means, names = means[order], rated.names[order]
    folds = np.argsort(np.argsort(means, kind="stable")) % 5
    task = Task("ratings", "own", "rating", anonymized, means, folds, ceiling=ceiling, names=names)
    if is_binary:
        task = replace(task, name="labels", kind="label", truth=means == 1)
    return task, first_entity_indices


ROLLOUT_SUITES: dict[str, Callable[[str], Iterator[Task]]] = {
    name: partial(build_rollout_suite, train_agents=train, test_agents=test, noise_sd=noise_sd)
    for name, train, test, noise_sd in (
        ("rollouts-v0", _MIXED_AGENTS, _MIXED_AGENTS, 0),
        ("noisy-v0", _MIXED_AGENTS, _MIXED_AGENTS, _NOISE_SD),
        ("unseen-v0", _SCRIPTED_AGENTS, _TRAINED_AGENTS, _NOISE_SD),
    )
}
DATA_SUITES: dict[str, Callable[[str, Path], Iterator[Task]]] = {
    "chases-v0": build_chase_suite,
    "phase-v0": build_phase_suite,
    "walking-v0": build_walking_suite,
    "charades-v0": build_charades_suite,
}
