"""Cross-validates interactive fields on the benchmark's suites and on rollouts. It needs HS_DATA.

Usage: python benchmarks/interactivity.py [cif|cif-paper|cif-hmm|cif-single]
"""

import sys
from dataclasses import replace

import numpy as np

import hs_envs
import hs_observers
from hs_observers.benchmark import metrics, suites
from hs_observers.benchmark.baselines import BoostingBaseline, DistanceBaseline
from hs_observers.benchmark.evaluators import Evaluator, ObserverEvaluator
from hs_observers.benchmark.runner import load_suites
from hs_observers.benchmark.swapped_pairs import append_swapped_pairs, build_interaction_task
from hs_observers.benchmark.tasks import TRAIN_ONLY
from hs_observers.datasets import corpora
from hs_observers.models.cif.variants import fit_general_model

# The leaver, the blocker, the episode count, and the minimum episode length in ticks.
ROLLOUT_SETTINGS = [
    ("scripted", "scripted", 500, 1),
    ("leaver", "blocker", 500, 1),
    ("leaver", "blocker", 1000, 20),
]


class GeneralRecipeEvaluator(Evaluator):
    """Refits the pretrained general model for fold k, without fold k of any public suite."""

    def __init__(self, name, data_directory):
        walks = list(corpora.load_walks(data_directory).values())
        chases = corpora.load_chases(data_directory)
        charades = corpora.load_charades(data_directory)
        chase_folds = corpora.assign_chase_folds(chases, suites.CHASE_FOLD_COUNT)
        verb_folds = suites.assign_verb_folds(charades)
        self.models = [
            fit_general_model(
                name,
                walks[:k] + walks[k + 1 :],
                chases[chase_folds != k],
                charades[verb_folds != k],
            )
            for k in range(suites.CHASE_FOLD_COUNT)
        ]

    def predict_fold(self, task, train, test):
        return self.models[task.folds[test[0]]].predict_proba(task.clips[test])[:, 1], "fitted"


def build_rollout_task(leaver, blocker, episode_count, min_ticks):
    """Build the task of distinguishing rollouts from swapped partners, with one test fold."""
    policies, folds = {"leaver": leaver, "blocker": blocker}, {}
    for fold, seed in (TRAIN_ONLY, 11), (0, 12):
        clips = hs_envs.record("leave_block", episode_count, seed, policies=policies)
        folds[fold] = append_swapped_pairs(clips[clips.n_frames > min_ticks])
    return build_interaction_task(f"{leaver} and {blocker}, {min_ticks}+ ticks", "rollouts", folds)


def list_small_group_pairs(data_directory):
    """Yield the names of the walking pairs whose group has two or three members."""
    for scene in corpora.SCENES:
        groups = hs_observers.read_eth_ucy(data_directory / "eth_ucy" / scene).facts["groups"][0]
        for group in map(str.split, groups.split(",")):
            if len(group) <= 3:
                yield from (f"{scene}:{first}+{second}" for first in group for second in group)


def select_walking_subsets(task, data_directory):
    """Return masks of a walking task's clips: each scene, and the small groups with negatives."""
    masks = {f"  {scene}": task.folds == fold for fold, scene in enumerate(corpora.SCENES)}
    is_small = np.isin(task.groups, list(list_small_group_pairs(data_directory)))
    is_stranger = ~task.truth & task.name.endswith("strangers")
    return masks | {"  groups of two or three": is_small | is_stranger}


def format_cell(task, answers, mask):
    """Return `r / RMSE` for a rating task, and otherwise the AUC of the clips in `mask`."""
    if task.kind == "rating":
        return "{r:.3f} / {rmse:.3f}".format(**metrics.compute_regression_metrics(task, answers))
    return f"{metrics.compute_metric(task, answers, mask[None])[0]:.3f}"


def print_rows(suite, task, evaluators, subsets):
    """Print a row for the task and for each subset of its clips, with a column per evaluator."""
    columns = [evaluator.evaluate(task).answers for evaluator in evaluators]
    masks = {f"{suite}: {task.name}": np.ones(len(task.test_indices), bool)} | subsets
    for label, mask in masks.items():
        cells = " | ".join(format_cell(task, answers, mask) for answers in columns)
        print(f"| {label} | {cells} |", flush=True)


def print_estimated_scale_rows(observer):
    """Print the pretrained observer's AUC on rollouts whose scale is estimated for each clip."""
    for settings in ROLLOUT_SETTINGS:
        task = build_rollout_task(*settings)
        task = replace(task, clips=replace(task.clips, scale=None))
        print_rows("estimated scale", task, [ObserverEvaluator(observer, learns=())], {})


def main():
    """Print the table in Markdown."""
    name, data_directory = [*sys.argv, "cif"][1], corpora.get_data_directory()
    if data_directory is None:
        sys.exit("Set HS_DATA to the directory of the public data.")
    observer, general = hs_observers.load(name), GeneralRecipeEvaluator(name, data_directory)
    evaluators = [ObserverEvaluator(observer), DistanceBaseline(), BoostingBaseline()]
    print("| Task | Pretrained | Fitted | Mean distance | Boosting |\n|---|--:|--:|--:|--:|")
    for suite, tasks in load_suites(["chases-v0", "walking-v0", "charades-v0"]).items():
        for task in tasks:
            subsets = select_walking_subsets(task, data_directory) if suite == "walking-v0" else {}
            print_rows(suite, task, [general, *evaluators], subsets)
    evaluators.insert(0, ObserverEvaluator(observer.rollouts, learns=()))
    for settings in ROLLOUT_SETTINGS:
        print_rows("rollouts", build_rollout_task(*settings), evaluators, {})
    print_estimated_scale_rows(observer)


if __name__ == "__main__":
    main()
