"""The experiments of Shu et al. (2018), on the public data or, without it, on rollouts."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hs_envs import Clips, record
from hs_envs.common.typing import FloatArray
from hs_observers.benchmark.baselines import BoostingBaseline, DistanceBaseline
from hs_observers.benchmark.evaluators import Evaluator, ObserverEvaluator
from hs_observers.benchmark.metrics import compute_regression_metrics
from hs_observers.benchmark.runner import load_suites
from hs_observers.benchmark.swapped_pairs import append_swapped_pairs, build_interaction_task
from hs_observers.benchmark.tasks import Task
from hs_observers.datasets import corpora
from hs_observers.models.cif.base import FieldModel
from hs_observers.models.cif.model import CIF
from hs_observers.models.cif.paper import PaperCIF
from hs_observers.models.cif.pretrained import PretrainedCIF
from hs_observers.models.cif.variants import select_interacting

# For each column of Table 1: the model's parameters, and the paper's r and RMSE on aerial videos.
TABLE_1: dict[str, tuple[dict[str, Any], float, float]] = {
    "HMM": ({"n_fields": 15, "durations": False}, 0.739, 0.277),
    "One field": ({"n_fields": 1}, 0.855, 0.165),
    "5 fields": ({"n_fields": 5}, 0.882, 0.158),
    "10 fields": ({"n_fields": 10}, 0.911, 0.139),
    "15 fields": ({"n_fields": 15}, 0.921, 0.134),
}
_SCENE_SECONDS = 10.0
_EXAMPLE_COUNT = 4
_ROLLOUT_COUNT, _ROLLOUT_FOLD_COUNT = 120, 3


@dataclass(frozen=True)
class InteractionResult:
    """The result of `run_interaction_experiments`.

    Attributes:
        on_public_data: False if rollouts were used instead.
        models: Two models, by the name of their training data.
        example_model: The model that scores `examples` in the figures.
        examples: Pairs that are not in the training data of `example_model`.
        comparison: For each `model` and `variant`, its cross-validated `r` and `rmse`.
        fold_count: The number of folds in `comparison`.
        synthetic: Samples of the general model: interactive clips, then as many non-interactive.
        synthetic_scores: Shape (2,): the general model's mean score for each half of `synthetic`.
        transfer: With the public data, the two `models`' results on corpora other than their own.
    """

    on_public_data: bool
    models: dict[str, FieldModel]
    example_model: FieldModel
    examples: Clips
    comparison: pd.DataFrame
    fold_count: int
    synthetic: Clips
    synthetic_scores: FloatArray
    transfer: dict[str, float]


def run_interaction_experiments(
    data_directory: Path | None, seed: int = 0, full: bool = False
) -> InteractionResult:
    """Fit interactive fields, cross-validate the variants of Table 1, and synthesize clips.

    Args:
        data_directory: The public data. None to use rollouts and the pretrained models.
        seed: The random seed.
        full: Synthesize as many clips as the paper did, with its real clips' mean duration.
    """
    pretrained, transfer = PretrainedCIF(), {}
    if data_directory is None:
        rollouts = record("leave_block", 4 * _ROLLOUT_COUNT, seed)
        rollouts = rollouts[rollouts.n_frames == rollouts.n_frames.max()][:_ROLLOUT_COUNT]
        folds = {
            fold: append_swapped_pairs(rollouts[fold::_ROLLOUT_FOLD_COUNT], seed=seed)
            for fold in range(_ROLLOUT_FOLD_COUNT)
        }
        task = build_interaction_task("real or swapped", "rollouts", folds)
        models = {"the public data": pretrained.general, "rollouts": pretrained.rollouts}
        example_model, examples = pretrained.rollouts, rollouts[:_EXAMPLE_COUNT]
    else:
        (task,) = load_suites(["chases-v0"], data_directory)["chases-v0"]
        scenes = _split_into_scenes(corpora.load_film(data_directory))
        walks = [select_interacting(c) for c in corpora.load_walks(data_directory).values()]
        walking_model, film_model = (CIF(random_state=seed).fit(c) for c in (walks, scenes))
        models = {"walking groups": walking_model, "the 1944 film": film_model}
        for key, model in ("walking_r", walking_model), ("film_r", film_model):
            transfer[key] = _compute_metrics(ObserverEvaluator(model, learns=()), task)["r"]
        scene_scores = walking_model.observe(scenes).per_clip["interactivity"].dropna()
        transfer["interactive_scene_fraction"] = float((scene_scores > 0.5).mean())
        candidates = np.flatnonzero(scenes.facts["visible_fraction"] >= 0.9)
        indices = np.linspace(0, len(candidates) - 1, _EXAMPLE_COUNT).astype(int)
        example_model, examples = pretrained.general, scenes[candidates[indices]]
    count, seconds = (10, 27) if full else (2, 8)
    synthetic = Clips.concat(
        pretrained.sample(count, seconds, interactive=label, fps=15, seed=seed)
        for label in (True, False)
    )
    scores = pretrained.general.predict_proba(synthetic)[:, 1].reshape(2, count).mean(axis=1)
    return InteractionResult(
        on_public_data=data_directory is not None,
        models=models,
        example_model=example_model,
        examples=examples,
        comparison=_compare_models(task, seed),
        fold_count=len(np.unique(task.folds)),
        synthetic=synthetic,
        synthetic_scores=scores,
        transfer=transfer,
    )


def _split_into_scenes(film: Clips) -> Clips:
    """Return each pair's motion in clips of about 10 s, as in the paper, with y pointing up."""
    clip, length, scenes = film[0], round(_SCENE_SECONDS * film.fps), {}
    for start in range(0, len(clip.frames) - length // 2, length):
        for pair in map(list, combinations(range(len(clip.entities)), 2)):
            name = f"{start / film.fps:.0f} s:{'+'.join(clip.entities[index] for index in pair)}"
            scenes[name] = clip.positions[start : start + length, pair] * (1, -1)
    fractions = np.array([np.isfinite(p).all(axis=(1, 2)).mean() for p in scenes.values()])
    facts = {"visible_fraction": fractions}
    clips = Clips.from_arrays(
        scenes.values(), film.fps, names=list(scenes), facts=facts, scale=film.scale
    )
    return clips[fractions > 0]


def _compute_metrics(evaluator: Evaluator, task: Task) -> dict[str, float]:
    return compute_regression_metrics(task, evaluator.evaluate(task).answers)


def _compare_models(task: Task, seed: int) -> pd.DataFrame:
    """Cross-validate Table 1's variants of both models, and two baselines.

    As in the paper, the fields are fitted to interacting clips, and the readout to the ratings.
    """
    evaluators: dict[tuple[str, str], Evaluator] = {
        (cls.kind, variant): ObserverEvaluator(cls(**parameters, random_state=seed), [task.topic])
        for cls in (PaperCIF, CIF)
        for variant, (parameters, *_) in TABLE_1.items()
    }
    evaluators["mean distance", ""] = DistanceBaseline()
    evaluators["gradient boosting", ""] = BoostingBaseline()
    return pd.DataFrame(
        {"model": model, "variant": variant, **_compute_metrics(evaluator, task)}
        for (model, variant), evaluator in evaluators.items()
    )
