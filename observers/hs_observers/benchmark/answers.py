"""Extracts the answers that an observer gives directly. They are scored without a fitted model."""

import re
from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from hs_envs.clips.io.tables.columns import normalize_name
from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array, FloatArray
from hs_observers.base import Scores
from hs_observers.benchmark.tasks import Task

type _Columns = Mapping[str, pd.Series[Any]]

_TOPIC_COLUMNS = {"interaction": "interactivity", "animacy": "animacy", "own": "rating"}
# The names of each role, as a class column or as a string value for an entity.
_ROLE_NAMES = {"agent": ("agent",), "goal": ("leave", "leaver")}
_ANSWER_COLUMNS = ("prediction", "answer", "label")
# The columns in which 0 and 1 are boolean answers. `score` holds a plug-in function's return value.
_BINARY_COLUMNS = (*_ANSWER_COLUMNS, "score")
_PROBABILITY_AFFIX = "p|prob|proba|probability|logit|score"
_OTHER_AFFIX = "p|probs?|probability_of|logits|scores|pred|predicted|is|class|votes|percent|%"
_POSITIVE_CLASSES = ("yes", "true", "interacting")
_BOOLEAN_VALUES = dict.fromkeys(_POSITIVE_CLASSES, 1.0) | dict.fromkeys(
    ("no", "false", "not_interacting", "non_interacting"), 0.0
)
_MISSING_STRINGS = ("", "na", "n_a", "nan", "none", "null")


class NoAnswer(Enum):
    """The cause of a missing answer. In an object array, a member replaces the answer."""

    NO_ROW = "no row in the predictions file"
    NO_VALUE = "an empty or NaN score"
    TIE = "a tie for the highest score"


def extract_answers(scores: Scores, task: Task, is_fitted: bool = False) -> Array | None:
    """Return the answers that `scores` gives as strings, class columns or the task's column.

    Args:
        scores: An observer's output. Column names and strings are case-insensitive.
        task: The task to answer.
        is_fitted: Whether the observer was fitted to this task, which makes its `prediction`
            column the answer, regardless of its values.

    Returns:
        Shape (clips,), with NaN or a `NoAnswer` where there is none. None if `scores` does
        not answer this task directly.

    Raises:
        ValueError: An answer is none of the task's classes.
        InputError: The class columns are incomplete, or several string columns hold answers.
    """
    clip_columns, entity_columns = _get_columns(scores.per_clip), _get_columns(scores.per_entity)
    if is_fitted and "prediction" in clip_columns and "prediction" not in entity_columns:
        prediction = clip_columns["prediction"]
        if task.kind in ("class", "entity") or not is_numeric_dtype(prediction):
            return _decode_answers("prediction", prediction, _build_vocabulary(task))
        return prediction.to_numpy(float)
    if task.kind == "class":
        return _extract_classes(clip_columns, task)
    if task.kind == "entity":
        return _extract_entity_indices(clip_columns, entity_columns, task)
    column = _normalize_name(task.column or _TOPIC_COLUMNS.get(task.topic, ""))
    if column in clip_columns and is_numeric_dtype(clip_columns[column]):
        return clip_columns[column].to_numpy(float)
    if column in entity_columns and is_numeric_dtype(entity_columns[column]):
        by_clip = entity_columns[column].groupby(scores.per_entity["clip"], sort=False)
        return by_clip.max().to_numpy(float)
    return None if task.topic == "animacy" else _extract_probabilities(clip_columns, task)


def _normalize_name(name: object) -> str:
    """Map `P(Friendly)` and `p_friendly`, or 1.0 and `1`, to the same string."""
    text = f"{name:g}" if isinstance(name, float) else normalize_name(str(name))
    return re.sub(r"[\s_()/:*`'\"]+|(?<=\w)[-.](?!\d)", "_", text).strip("_") or text


def _get_columns(table: pd.DataFrame) -> _Columns:
    return {_normalize_name(name): table[name] for name in table if name not in ("clip", "entity")}


def _normalize_values(column: pd.Series[Any]) -> pd.Series[str]:
    return column.astype(object).map(lambda value: "" if pd.isna(value) else _normalize_name(value))


def _build_vocabulary(task: Task) -> dict[str, Any]:
    """Map each normalized string that is a valid answer to the value that is scored."""
    if task.kind == "entity":
        return {"0": 0, "1": 1}
    if task.kind == "class":
        return {_normalize_name(name): name for name in task.classes or np.unique(task.truth)}
    indicators = {_normalize_name(name): float(name == task.target) for name in task.classes}
    return indicators if len(indicators) > 1 else _BOOLEAN_VALUES


def _decode_answers(name: str, column: pd.Series[Any], vocabulary: Mapping[str, Any]) -> Array:
    strings = _normalize_values(column)
    if len(unknown := column[~strings.isin([*vocabulary, *_MISSING_STRINGS])].tolist()):
        raise ValueError(
            f"The column {name} must hold one of {list(vocabulary)}, or be empty for no answer, got"
            f" {unknown[0]!r}."
        )
    return np.array([vocabulary.get(string, NoAnswer.NO_VALUE) for string in strings], object)


def _find_string_answers(columns: _Columns, task: Task) -> Array | None:
    """Decode the column that holds strings from the task's vocabulary, if there is one."""
    vocabulary = _build_vocabulary(task)
    names = [
        name
        for name, column in columns.items()
        if (name in _ANSWER_COLUMNS or not is_numeric_dtype(column))
        and _normalize_values(column).isin(list(vocabulary)).any()
    ]
    question = _normalize_name(task.name.partition(":")[0])
    # `label` has no precedence, since it may hold the ground truth.
    names = [name for name in (question, "prediction", "answer") if name in names][:1] or names
    if len(names) > 1:
        raise InputError(
            f"The columns {' and '.join(names)} each hold answers; rename one of them to answer."
        )
    return _decode_answers(names[0], columns[names[0]], vocabulary) if names else None


def _find_class_column(columns: _Columns, *aliases: str) -> FloatArray | None:
    """Return the numeric or boolean column `p_NAME` or similar, or else `NAME`, or `is_NAME`."""
    name = "|".join(re.escape(_normalize_name(alias)) for alias in aliases)
    for pattern in (
        f"({_PROBABILITY_AFFIX})_({name})|({name})_({_PROBABILITY_AFFIX})",
        name,
        f"(log_?)?({_OTHER_AFFIX})_?({name})|({name})_({_OTHER_AFFIX})",
    ):
        for column in (columns[label] for label in columns if re.fullmatch(pattern, label)):
            if is_numeric_dtype(column):
                return column.to_numpy(float)
            if (strings := _normalize_values(column)).isin([*_BOOLEAN_VALUES, ""]).all():
                return np.asarray(strings.map(_BOOLEAN_VALUES), np.float64)
    return None


def _select_argmax(values: FloatArray, choices: Array) -> Array:
    """Return, for each row of `values` (clips, choices), the choice with the highest value."""
    answers = choices.astype(object)[values.argmax(axis=1)]
    answers[(values == values.max(axis=1, keepdims=True)).sum(axis=1) > 1] = NoAnswer.TIE
    answers[np.isnan(values).any(axis=1)] = NoAnswer.NO_VALUE
    return answers


def _extract_classes(clip_columns: _Columns, task: Task) -> Array | None:
    vocabulary = _build_vocabulary(task)
    if (answers := _find_string_answers(clip_columns, task)) is not None:
        return answers
    columns = {name: _find_class_column(clip_columns, name) for name in vocabulary.values()}
    if class_scores := [values for values in columns.values() if values is not None]:
        if missing := [name for name, values in columns.items() if values is None]:
            raise InputError(f"Some classes have columns, but not {', '.join(missing)}.")
        return _select_argmax(np.column_stack(class_scores), np.array(list(columns)))
    labels = [next((label for label in clip_columns if name in label), "") for name in vocabulary]
    if all(labels):  # it is unknown whether the highest value wins, as for `loss_NAME`
        raise InputError(
            f"The columns {', '.join(labels)} are named after the classes; rename each to p_CLASS,"
            " with the highest value for the answer."
        )
    for name in sorted(clip_columns.keys() & _ANSWER_COLUMNS):
        # A readout would fit the meaning of unknown strings or class indices to the ground truth.
        if not is_numeric_dtype(clip_columns[name]) or (clip_columns[name].dropna() % 1 == 0).all():
            return _decode_answers(name, clip_columns[name], vocabulary)
    return None


def _find_role_scores(entity_columns: _Columns, task: Task) -> FloatArray | None:
    """Return each entity's score for the task's role, from a numeric or a string column."""
    roles = _ROLE_NAMES[task.topic]
    if (role_scores := _find_class_column(entity_columns, *roles)) is not None:
        return role_scores
    for name, column in entity_columns.items():
        if name in _BINARY_COLUMNS and _is_binary(column):
            return column.to_numpy(float)
        if not is_numeric_dtype(column):
            strings = _normalize_values(column)
            has_role = strings.isin(roles + _POSITIVE_CLASSES if name in roles else roles)
            if has_role.any() or name == task.topic:
                is_empty = (strings == "").to_numpy().reshape(-1, 2).all(axis=1).repeat(2)
                return np.where(is_empty, np.nan, has_role)
    return None


def _extract_entity_indices(
    clip_columns: _Columns, entity_columns: _Columns, task: Task
) -> Array | None:
    if (role_scores := _find_role_scores(entity_columns, task)) is not None:
        return _select_argmax(role_scores.reshape(-1, 2), np.arange(2))
    for name in (*_ROLE_NAMES[task.topic], *_ANSWER_COLUMNS):
        if name in clip_columns and name not in entity_columns and _is_binary(clip_columns[name]):
            return _decode_answers(name, clip_columns[name], _build_vocabulary(task))
    return None


def _is_binary(column: pd.Series[Any]) -> bool:
    return bool(_normalize_values(column).isin(("0", "1", "")).all() and column.notna().any())


def _extract_probabilities(clip_columns: _Columns, task: Task) -> Array | None:
    """Return the score for `task.target`, or for a positive answer if it has no target."""
    vocabulary = _build_vocabulary(task)
    positives = [string for string, value in vocabulary.items() if value]
    for aliases in [task.target] if task.target else [], positives:
        if aliases and (values := _find_class_column(clip_columns, *aliases)) is not None:
            return values
    if (answers := _find_string_answers(clip_columns, task)) is not None:
        return answers
    if len(task.classes) > 1:
        if _find_class_column(clip_columns, *task.classes) is not None:
            raise InputError(f"Some classes have columns, but not {task.target}.")
    elif task.kind == "label":
        for name in _BINARY_COLUMNS:
            if name in clip_columns and _is_binary(clip_columns[name]):
                return clip_columns[name].to_numpy(float)
    return None
