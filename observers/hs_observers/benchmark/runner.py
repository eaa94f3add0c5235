"""Runs observers on suites, and tabulates the results."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hs_envs.clips.base import deduplicate_names
from hs_envs.clips.dataset import Clips
from hs_envs.common.errors import InputError, make_unknown_name_error
from hs_envs.common.typing import Array, FloatArray, PathLike
from hs_observers.benchmark.baselines import make_baselines
from hs_observers.benchmark.evaluators import (
    Evaluator,
    LoadErrorEvaluator,
    ObserverEvaluator,
    PredictionsEvaluator,
)
from hs_observers.benchmark.metrics import compute_errors, compute_metric, sample_bootstrap_weights
from hs_observers.benchmark.predictions import Predictions
from hs_observers.benchmark.ratings import read_rating_rows
from hs_observers.benchmark.study_suites import read_suite
from hs_observers.benchmark.suites import DATA_SUITES, ROLLOUT_SUITES, build_rated_task
from hs_observers.benchmark.tasks import METRIC_NAMES, Task
from hs_observers.datasets.corpora import get_data_directory
from hs_observers.loading import load

PUBLISHED_OBSERVERS = ("kinematics", "intention", "physics", "space", "cif", "cif-paper", "planner")
_SCORE_COLUMNS = ("score", "low", "high", "behind_best", "behind_low", "behind_high")
_RESULT_COLUMNS = (
    "suite", "task", "observer", "status", "measure", *_SCORE_COLUMNS, "ceiling", "clips",
    "answered", "note", "missing",
)  # fmt: skip
_SUITE_NAMES = (*ROLLOUT_SUITES, *DATA_SUITES)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BenchmarkResult:
    """The result of `run_benchmark`.

    Attributes:
        results: A row for each task and observer. `low` and `high` bound the 95% bootstrap interval
            of `score`, and `behind_best` is the paired difference from the task's best score.
            `status` is `ok`, `does not apply` or `failed`. `note` gives the scoring method or the
            error, and `missing` the number of clips with no answer, by cause.
        answers: A row for each task, observer and test clip, with the `truth`, the `answer` and its
            error, `miss`.
        tasks: The tasks of each suite.
    """

    results: pd.DataFrame
    answers: pd.DataFrame
    tasks: dict[str, list[Task]]

    def raise_if_empty(self) -> None:
        """Raise an `InputError` that names the causes if only the baselines have a score."""
        rows = self.results[~self.results["observer"].isin(list(make_baselines()))]
        if len(rows) and not (rows["status"] == "ok").any():
            notes = rows.groupby("observer", sort=False)["note"].first()
            causes = "; ".join(f"{name}: {note.rstrip('.')}" for name, note in notes.items())
            raise InputError(f"No observer could be scored on any task ({causes}).")


def load_suites(
    names: Iterable[str] | None = None,
    data: PathLike | None = None,
    clips: Clips | None = None,
    ratings: PathLike | None = None,
) -> dict[str, list[Task]]:
    """Load suites. The parameters are those of `run_benchmark`, with `names` for `suites`.

    Returns:
        The tasks of each suite, by the suite's versioned name.
    """
    if (clips is None) != (ratings is None):
        given = "ratings" if clips is None else "clips"
        raise InputError(f"A custom suite needs both clips and ratings, got only {given}.")
    data_directory = get_data_directory(data)
    if names is None and clips is None:
        names = _SUITE_NAMES if data_directory else ROLLOUT_SUITES
        if data_directory is None:
            logger.info("HS_DATA is not set, so only the rollout suites are run.")
    requested = [] if names is None else _to_list(names)
    study_paths = [Path(name) for name in requested if (Path(name) / "suite.json").is_file()]
    suite_names = [_resolve_version(str(n)) for n in requested if Path(n) not in study_paths]
    if data_directory is None and (missing := [n for n in suite_names if n in DATA_SUITES]):
        raise InputError(f"{missing[0]} needs the public data; set HS_DATA or data (--data).")
    studies = [read_suite(path) for path in study_paths]
    suites = _assign_unique_names(studies, ["own", *_SUITE_NAMES])
    if clips is not None and ratings is not None:
        suites["own"] = [build_rated_task(clips, read_rating_rows(ratings, clips))[0]]
    for name in suite_names:
        if data_directory and name in DATA_SUITES:
            suites[name] = list(DATA_SUITES[name](name, data_directory))
        else:
            suites[name] = list(ROLLOUT_SUITES[name](name))
    return suites


def _to_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | Path) or not np.iterable(value) else list(value)


def _assign_unique_names[T](items: list[tuple[str, T]], reserved: list[str]) -> dict[str, T]:
    """Return `items` as a dict, with a suffix on each name that is repeated or `reserved`."""
    names = list(deduplicate_names([*reserved, *(name for name, _ in items)]))[len(reserved) :]
    return {name: item for name, (_, item) in zip(names, items, strict=True)}


def _resolve_version(name: str) -> str:
    """Return a suite's versioned name. A name without a version means the latest."""
    matches = [s for s in _SUITE_NAMES if name.lower() in (s, s.rpartition("-v")[0])]
    if not matches:
        choices = [*_SUITE_NAMES, "or an output directory of hs study analyse"]
        raise make_unknown_name_error("suite", name, choices)
    return matches[-1]


def _make_evaluators(observers: Any, predictions: Iterable[PathLike]) -> dict[str, Evaluator]:
    if isinstance(observers, Mapping):
        sources = list(observers.items())
    else:
        sources = [(_get_source_name(source), source) for source in _to_list(observers)]
    evaluators = [(name, _load_evaluator(source)) for name, source in sources]
    paths = _to_list(predictions)
    stem_counts = Counter(Path(path).stem for path in paths)
    for path in paths:
        name = Path(path).stem if stem_counts[Path(path).stem] == 1 else str(path)
        evaluators.append((name, PredictionsEvaluator(Predictions(path))))
    baselines = make_baselines()
    return _assign_unique_names(evaluators, list(baselines)) | baselines


def _load_evaluator(source: Any) -> Evaluator:
    try:
        return ObserverEvaluator(load(source))
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        return LoadErrorEvaluator(error)


def _get_source_name(source: Any) -> str:
    if isinstance(source, str | Path):
        return str(source)
    return getattr(source, "__name__", type(source).__name__)


def run_benchmark(
    observers: Any = PUBLISHED_OBSERVERS,
    suites: Iterable[str] | None = None,
    *,
    predictions: Iterable[PathLike] = (),
    clips: Clips | None = None,
    ratings: PathLike | None = None,
    data: PathLike | None = None,
    progress_callback: Callable[[float], object] = lambda fraction: None,
) -> BenchmarkResult:
    """Cross-validate observers and the baselines on benchmark suites.

    Args:
        observers: A list of anything that `hs_observers.load` accepts, or a dict of these by name.
        suites: Suite names, or output directories of `hs study analyse`. The default is none if
            `clips` is given, and otherwise every suite whose data is available.
        predictions: CSV files with the predictions of external models for exported clips.
        clips: The clips of a custom suite, named `own`. Requires `ratings`.
        ratings: A CSV or Excel file with ratings or labels of `clips`.
        data: The directory of the public data. The default is the variable `HS_DATA`.
        progress_callback: Called with the completed fraction, in [0, 1].

    Returns:
        The scores, the individual answers and the tasks. An observer that raises an exception gets
        the status `failed`, and the others are still scored.
    """
    evaluators = _make_evaluators(observers, predictions)
    tasks = load_suites(suites, data, clips, ratings)
    rows: list[dict[str, Any]] = []
    answer_tables = []
    row_count = len(evaluators) * sum(map(len, tasks.values()))
    for suite, task in ((suite, task) for suite, items in tasks.items() for task in items):
        weights, metrics_by_row = sample_bootstrap_weights(task), {}
        task_columns = {"measure": METRIC_NAMES[task.kind], "ceiling": task.ceiling}
        for name, evaluator in evaluators.items():
            keys = {"suite": suite, "task": task.name, "observer": name}
            status_columns, answers = _run_evaluator(evaluator, task)
            if answers is not None:
                metrics_by_row[len(rows)] = compute_metric(task, answers, weights)
                answer_tables.append(pd.DataFrame(keys | _tabulate_answers(task, answers)))
            rows.append(keys | task_columns | status_columns | {"clips": len(task.test_indices)})
            progress_callback(len(rows) / row_count)
        best = max(metrics_by_row.values(), key=lambda metrics: metrics[0])
        for index, metrics in metrics_by_row.items():
            values = *_summarize_bootstrap(metrics), *_summarize_bootstrap(best - metrics)
            rows[index].update(zip(_SCORE_COLUMNS, values, strict=True))
    results = pd.DataFrame(rows, columns=_RESULT_COLUMNS)
    _log_missing_results(results)
    return BenchmarkResult(results, pd.concat(answer_tables, ignore_index=True), tasks)


def _run_evaluator(evaluator: Evaluator, task: Task) -> tuple[dict[str, Any], Array | None]:
    """Return the status columns of the evaluator's result, and its answers if it has any."""
    try:
        answers, method, missing_counts = evaluator.evaluate(task)
    except InputError as error:
        return {"status": "does not apply", "note": str(error)}, None
    except (Exception, SystemExit) as error:  # a failing plug-in must not stop the benchmark
        return {"status": "failed", "note": f"{type(error).__name__}: {error}"}, None
    missing_count, clip_count = missing_counts.total(), len(answers)
    causes = ", ".join(f"{n} with {cause.value}" for cause, n in missing_counts.most_common())
    missing = f"No answer for {missing_count} of {clip_count} clips: {causes}." if causes else ""
    if missing_count == clip_count:
        return {"status": "does not apply", "note": missing}, None
    answered = (clip_count - missing_count) / clip_count
    return {"status": "ok", "note": method, "answered": answered, "missing": missing}, answers


def _tabulate_answers(task: Task, answers: Array) -> dict[str, Any]:
    return {
        "clip": task.display_names[task.test_indices],
        "truth": task.truth[task.test_indices].astype(object),
        "answer": answers.astype(object),
        "miss": compute_errors(task, answers),
    }


def _log_missing_results(results: pd.DataFrame) -> None:
    """Log the clips with no answer, and each observer that has no score although others do."""
    is_scored = results["status"] == "ok"
    for row in results[is_scored & (results["missing"] != "")].itertuples():
        logger.warning("%s on %s, %s: %s", row.observer, row.suite, row.task, row.missing)
    scored_names, baseline_names = set(results["observer"][is_scored]), set(make_baselines())
    if scored_names - baseline_names:
        unscored = results[~results["observer"].isin(scored_names | baseline_names)]
        notes = unscored.query("status == 'does not apply'").groupby("observer")["note"].first()
        for name, note in notes.items():
            logger.warning("%s applies to no task: %s", name, note)


def _summarize_bootstrap(metrics: FloatArray) -> tuple[float, ...]:
    """Return the original sample's value, then the bounds of the 95% percentile interval."""
    return metrics[0], *np.nanquantile(metrics[1:], [0.025, 0.975])
