"""Computes a study's result tables from its responses."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hs_envs.common.errors import InputError
from hs_envs.common.typing import PathLike
from hs_lab.study import statistics
from hs_lab.study.builder import Study
from hs_lab.study.observer_fits import FIT_COLUMNS, FitRow, fit_observers
from hs_lab.study.responses import read_sessions
from hs_lab.study.trials import Trials

_KEY_COLUMNS = ["participant", "set", "clip", "condition"]


@dataclass(frozen=True)
class Analysis:
    """A study's results. The first column of each table except `frames` is `question`.

    Attributes:
        study: The study.
        trials: The responses, with their exclusions.
        clip_means: For each question, the means with a row per clip and a column per measure.
        values: A number for each answer and `measure`: 1 or 0 for each option of a choice or each
            entity that could be the agent, a slider's value, or a trial's mean held rating.
        clips: The mean for each measure and clip.
        conditions: The mean, SD and SEM for each measure and condition.
        reliability: Each question's split-half reliability.
        tests: The hypothesis tests.
        fits: Each observer's fit to the mean answers.
        frames: For the task `hold`, the `mean` and `sd` over participants at each frame of a clip.
    """

    study: Study
    trials: Trials
    clip_means: dict[str, pd.DataFrame]
    values: pd.DataFrame
    clips: pd.DataFrame
    conditions: pd.DataFrame
    reliability: pd.DataFrame
    tests: pd.DataFrame
    fits: pd.DataFrame
    frames: pd.DataFrame


def analyse_study(directory: PathLike, responses: Iterable[PathLike] = ()) -> Analysis:
    """Analyse a study's responses.

    Args:
        directory: The directory that `build_study` wrote.
        responses: Files, directories or ZIP archives. The default is the pilot's responses.

    Returns:
        The result tables.

    Raises:
        InputError: If a response is invalid, or the rules exclude every trial.
    """
    study = Study.open(directory)
    sources = list(responses) or filter(Path.is_dir, [study.directory / "responses"])
    trials = Trials.from_sessions(study, read_sessions(study, sources))
    if trials.included_answers.empty:
        counts = trials.count_exclusions().drop("", errors="ignore")
        detail = ", ".join(f"{count:,} by the rule {rule}" for rule, count in counts.items())
        if set(counts.index) - {"no_ratings"}:
            detail += "; to keep them, change [exclude] and build again with --force"
        raise InputError(f"No trial is left to analyse{detail and ': '}{detail}.")
    values, frames = dict(_encode_answers(study, trials)), _summarize_frames(study, trials)
    manifest, factors = study.stimuli.manifest, study.stimuli.factors
    clips, clip_means, conditions, tests, reliability, fits = {}, {}, {}, [], [], []
    for name, rows in values.items():
        clips[name] = statistics.summarize_by_clip(rows)
        conditions[name] = statistics.summarize_by_condition(rows, clips[name])
        means = statistics.pivot_clip_means(clips[name], rows["value"].abs().max())
        clip_means[name] = means
        if name == "class":
            tests += [(name, *test) for test in statistics.run_class_tests(means, manifest)]
        if name != "agent":
            comparisons = statistics.compare_conditions(rows, means, manifest, factors)
            tests += [(name, *test) for test in comparisons]
        r, r_pooled = statistics.compute_split_half(rows)
        reliability.append((name, r, 2 * r / (1 + r) if r > 0 else np.nan, r_pooled))
        fits += [(name, *fit) for fit in _fit_question(name, means, study, frames)]
    test_table = pd.DataFrame(tests, columns=["question", *statistics.TEST_COLUMNS])
    return Analysis(
        study,
        trials,
        clip_means,
        _concatenate_questions(values),
        _concatenate_questions(clips),
        _concatenate_questions(conditions),
        pd.DataFrame(reliability, columns=["question", "split_half", "spearman_brown", "pooled"]),
        statistics.add_holm_correction(test_table.astype({"p": float})),
        pd.DataFrame(fits, columns=["question", *FIT_COLUMNS]),
        frames,
    )


def _concatenate_questions(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    if not tables:  # the study has only text questions
        return pd.DataFrame(columns=["question", "measure", *_KEY_COLUMNS, "value"])
    table = pd.concat(tables, names=["question"]).reset_index(0).reset_index(drop=True)
    return table.astype({"measure": str, "condition": str})


def _encode_answers(study: Study, trials: Trials) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each question's name and its rows of `Analysis.values`, except for text questions."""
    stimuli = study.stimuli
    included = trials.included_answers[["participant", "clip", "condition", "question", "answer"]]
    included = included.join(stimuli.manifest["set"], on="clip")
    included["condition"] = pd.Categorical(included["condition"], stimuli.conditions)
    for name, question in study.questions.items():
        answers = included[included["question"] == name]
        if answers.empty or question["kind"] == "text":
            continue
        measures: Any = question["options"][: 1 if name == "yes_no" else None]
        if question["kind"] == "choice":
            rows = answers.merge(pd.DataFrame({"measure": measures}), "cross")
            rows["value"] = rows["answer"] == rows["measure"]
        elif question["kind"] == "agent":
            dots = stimuli.entities[["clip", "entity"]].rename(columns={"entity": "measure"})
            rows = answers.merge(dots.assign(label=stimuli.labels), on="clip")
            rows["value"], measures = rows["answer"] == rows["label"], dots["measure"].unique()
        else:
            measures = ["interacting" if name == "hold" else name]
            rows = answers.assign(measure=measures[0], value=answers["answer"])
        rows["measure"] = pd.Categorical(rows["measure"], measures)
        yield name, rows[[*_KEY_COLUMNS, "measure", "value"]].astype({"value": float})


def _summarize_frames(study: Study, trials: Trials) -> pd.DataFrame:
    """Return `Analysis.frames`. As in Shu et al. (2018), frames with no key held are ignored."""
    tables = []
    for clip, rows in trials.included_answers.query("question == 'hold'").groupby("clip"):
        keys = zip(rows["session"], rows["index"], strict=True)
        ratings = pd.DataFrame([trials.frame_ratings[key] for key in keys])
        columns = {"mean": ratings.mean(), "sd": ratings.std(), "raters": ratings.count()}
        tables.append(pd.DataFrame({"clip": clip, "frame": ratings.columns, **columns}))
    if not tables:
        return pd.DataFrame(columns=["clip", "frame", "mean", "sd", "raters", "time"])
    scores = pd.read_parquet(study.stimuli.directory / "frames.parquet")
    scores = scores[["clip", "frame", "time"]].join(scores.filter(like=".interactivity"))
    return pd.concat(tables).astype({"frame": int}).merge(scores, on=["clip", "frame"])


def _fit_question(
    name: str, clip_means: pd.DataFrame, study: Study, frames: pd.DataFrame
) -> Iterator[FitRow]:
    if name == "agent":
        means = pd.DataFrame(clip_means.stack().dropna().sort_index())
        scores = study.stimuli.entities.set_index(["clip", "entity"]).rename_axis(means.index.names)
        # The choice is forced, even between two objects, so shift each clip's p_agent to sum to 1.
        p_agent = scores.filter(like=".p_agent")
        clips = p_agent.groupby("clip")
        centred = p_agent - clips.transform("mean")
        scores[p_agent.columns] = centred.add(1 / clips.transform("size"), axis=0)
        yield from fit_observers(name, means, scores)
        return
    yield from fit_observers(name, clip_means, study.stimuli.manifest)
    if name == "hold":
        frames = frames.set_index(["clip", "frame"])
        for fit in fit_observers(name, frames[["mean"]], frames.filter(regex=r"\.interactivity$")):
            yield fit[0], "frame by frame", *fit[2:]
