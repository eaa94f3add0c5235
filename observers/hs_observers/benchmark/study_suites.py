"""A study's responses as a suite: a directory of `suite.json`, `ratings.csv`, `clips.parquet`."""

import json
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hs_envs.clips.dataset import Clips
from hs_envs.clips.io.loading import load_clips
from hs_envs.clips.io.tables.columns import parse_numbers
from hs_envs.common.csv_io import encode_csv
from hs_envs.common.errors import InputError, add_error_context
from hs_envs.common.filesystem import open_versioned_json, require_file
from hs_observers.benchmark.suites import MIN_RATED_CLIPS, build_rated_task, has_enough_ratings
from hs_observers.benchmark.tasks import UNUSED, Task
from hs_observers.datasets.clip_tables import find_clip_indices, read_clip_keyed_table

FORMAT_VERSION = 1
_MEASURE_KEYS = ("question", "measure", "column")
_RATING_COLUMNS = ["clip", "measure", "rating"]
_REQUIREMENT = f"at least {MIN_RATED_CLIPS} clips whose responses differ"

logger = logging.getLogger(__name__)


def write_suite(
    output_directory: Path,
    values: pd.DataFrame,
    columns: Mapping[tuple[str, str], str | None],
    simulated: bool,
) -> None:
    """Write `suite.json` and `ratings.csv`, in which integers replace the participant ids.

    Args:
        output_directory: An existing directory.
        values: A row for each `value`, with its `participant`, `clip`, `question` and `measure`.
        columns: For each question and measure, the observer's column that answers it directly.
        simulated: Whether the responses are simulated.
    """
    measures = [dict(zip(_MEASURE_KEYS, (*key, c), strict=True)) for key, c in columns.items()]
    metadata = {"format_version": FORMAT_VERSION, "simulated": simulated, "measures": measures}
    (output_directory / "suite.json").write_text(json.dumps(metadata, indent=1), encoding="utf-8")
    measure_indices = {key: index for index, key in enumerate(columns)}
    keys = zip(values["question"], values["measure"], strict=True)
    table = {
        "clip": values["clip"],
        "measure": [measure_indices[key] for key in keys],
        "rating": values["value"],
        "rater": values["participant"].factorize()[0] + 1,
    }
    (output_directory / "ratings.csv").write_bytes(encode_csv(pd.DataFrame(table)))


def read_suite(directory: Path) -> tuple[str, list[Task]]:
    """Return the suite's name, and a task for each measure that has enough ratings."""
    with open_versioned_json(directory / "suite.json", FORMAT_VERSION) as metadata:
        measures = [[str(row[key] or "") for key in _MEASURE_KEYS] for row in metadata["measures"]]
        suffix = " (simulated)" if metadata["simulated"] else ""
    clips = load_clips(directory / "clips.parquet")
    with add_error_context(file := require_file(directory / "ratings.csv")):
        table = read_clip_keyed_table(file)
        if (names := table.column_names) not in (_RATING_COLUMNS, [*_RATING_COLUMNS, "rater"]):
            raise InputError(
                f"Expected the columns clip, measure, rating and optionally rater, got {names}."
            )
        ratings = pd.DataFrame({name: parse_numbers(name, table[name]) for name in names[1:]})
        ratings["clip"] = np.array(find_clip_indices(table["clip"].to_pylist(), clips), np.int64)
    tasks, first_entity_choices, skipped_names = [], [], []
    for index, (question, measure, column) in enumerate(measures):
        rows = ratings[ratings["measure"] == index].dropna()
        name = ": ".join(dict.fromkeys([question, measure]))
        if question == "agent":
            is_first = clips.entities[clips.entity_offsets[rows["clip"]]] == measure
            is_pair = clips.n_entities[rows["clip"]] == 2
            first_entity_choices.append(rows.loc[is_first & is_pair, ["clip", "rating"]])
        elif has_enough_ratings(rows):
            task, _ = build_rated_task(clips, rows, "study")
            topic = "interaction" if column == "interactivity" else "own"
            classes = tuple(option for other, option, _ in measures if other == question)
            task = replace(task, name=name, topic=topic, column=column)
            tasks.append(replace(task, classes=classes, target=measure))
        else:
            skipped_names.append(name)
    if first_entity_choices:
        tasks += _build_agent_task(clips, pd.concat(first_entity_choices))
    if not tasks:
        raise InputError(f"{directory} has no question with {_REQUIREMENT}.")
    if skipped_names:
        skipped = ", ".join(skipped_names)
        logger.warning("%s has no task for %s; a task needs %s.", directory, skipped, _REQUIREMENT)
    return directory.resolve().name + suffix, tasks


def _build_agent_task(clips: Clips, first_entity_choices: pd.DataFrame) -> Iterator[Task]:
    """Yield the task of predicting which entity most raters chose, if enough clips are not tied."""
    if has_enough_ratings(first_entity_choices):
        task, first_indices = build_rated_task(clips, first_entity_choices, "study")
        proportions = task.truth.astype(float)
        if (has_majority := proportions != 0.5).sum() >= MIN_RATED_CLIPS:
            truth = np.where(proportions > 0.5, first_indices, 1 - first_indices)
            folds = np.where(has_majority, task.folds, UNUSED)
            yield Task("agent", "agent", "entity", task.clips, truth, folds, names=task.names)
