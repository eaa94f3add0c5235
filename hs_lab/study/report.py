"""Writes the output of `hs study analyse`, which is also a suite for `hs benchmark`."""

import shutil
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hs_envs.common.csv_io import encode_csv
from hs_envs.common.typing import PathLike
from hs_lab.output.directory import stage_directory
from hs_lab.reports import response_figures as figures
from hs_lab.reports.html import encode_figure_url, render_page
from hs_lab.reports.segments import compute_segments
from hs_lab.study.analysis import Analysis
from hs_lab.study.observer_fits import FOLD_COUNT, get_score_column
from hs_lab.study.statistics import SPLIT_COUNT
from hs_observers.benchmark.study_suites import write_suite
from hs_observers.models.space import COORDINATES

_MAX_ROWS = 200  # of each table in the HTML report
_SPACE_COLUMNS = {f"space.{name}": name for name in COORDINATES}


def save_report(result: Analysis, output_directory: PathLike, overwrite: bool = False) -> None:
    """Write `report.html`, a CSV file for each table, and the benchmark suite.

    Args:
        result: The result of `analyse_study`.
        output_directory: The directory to write.
        overwrite: Whether to accept an `output_directory` that is not empty.
    """
    trials = result.trials
    tables = {"participants": trials.participants, "answers": trials.answers}
    tables |= {"clips": result.clips, "frames": result.frames, **_get_summary_tables(result)}
    measures = result.values[["question", "measure"]].drop_duplicates().itertuples(False, None)
    score_columns = {key: get_score_column(*key) for key in measures}
    with stage_directory(output_directory, "report.html", overwrite) as staging:
        for name, table in tables.items():
            flagged = table if "simulated" in table else table.assign(simulated=trials.simulated)
            (staging / f"{name}.csv").write_bytes(encode_csv(flagged))
        shutil.copyfile(result.study.stimuli.directory / "clips.parquet", staging / "clips.parquet")
        write_suite(staging, result.values, score_columns, trials.simulated)
        sections = [_create_section(result, name) for name in result.study.questions]
        counts = {"split_count": SPLIT_COUNT, "fold_count": FOLD_COUNT}
        html = render_page("analysis.html", result=result, sections=sections, **counts)
        (staging / "report.html").write_bytes(html)


def _get_summary_tables(result: Analysis) -> dict[str, Any]:
    """Return the tables that the HTML report shows, by the stem of their CSV file."""
    tables = {"conditions": result.conditions, "reliability": result.reliability}
    return tables | {"tests": result.tests, "fits": result.fits}


def _create_section(result: Analysis, name: str) -> dict[str, Any]:
    """Return the template's variables for the question `name`."""
    question = result.study.questions[name]
    section = {"name": name, "prompt": question["prompt"], "figures": [], "answer_counts": []}
    if question["kind"] == "text" or question["when"] == "end":
        rows = result.trials.answers.query(
            "question == @name & excluded == '' & kind != 'practice'"
        )
        section["answer_counts"] = list(rows["answer"].value_counts().head(_MAX_ROWS).items())
    for key, table in _get_summary_tables(result).items():
        section[key] = table[table["question"] == name].head(_MAX_ROWS).to_dict("records")
    if section["conditions"]:
        for figure, caption in create_figures(result, name):
            section["figures"].append((encode_figure_url(figure), caption))
    return section


def _create_scale(question: Mapping[str, Any]) -> figures.Scale:
    """Return the y axis for a question's mean answers."""
    if question["kind"] != "slider":
        return figures.HOLD_SCALE if question["kind"] == "hold" else figures.PROPORTION_SCALE
    minimum, maximum = question["range"]
    values = np.linspace(minimum, maximum, max(len(question["ends"]), 2)).round(9).tolist()
    ticks = dict(zip_longest(values, question["ends"], fillvalue=""))
    ticks.setdefault(round((minimum + maximum) / 2, 9), "")
    return figures.Scale(f"Mean rating: {question['name']}", ticks)


def create_figures(result: Analysis, name: str) -> Iterator[tuple[Figure, str]]:
    """Yield each figure for the question `name`, with its caption."""
    stimuli, question = result.study.stimuli, result.study.questions[name]
    table = result.conditions[result.conditions["question"] == name].sort_values(
        "condition", key=lambda names: names.map(stimuli.conditions.index), kind="stable"
    )
    error = "sd" if name == "class" else "sem"
    if name == "class":
        table["measure"] = table["measure"].map(figures.CLASS_NAMES)
    elif question["kind"] in ("choice", "agent"):
        template = "{} chosen as the agent" if name == "agent" else "Answered “{}”"
        table["measure"] = table["measure"].map(template.format)
    caption = f"The bars show each condition's mean, {figures.ERROR_LABELS[error]}."
    yield figures.plot_condition_means(table, error, _create_scale(question)), caption
    if name == "hold":
        caption = "Each panel shows a clip's mean rating ± 1 SD, as in Fig. 9 of Shu et al. (2018)."
        yield figures.plot_time_courses(result.frames, stimuli.manifest["condition"]), caption
    if name == "class" and {*_SPACE_COLUMNS, "class"} <= set(stimuli.manifest):
        points = stimuli.manifest[["condition", "class", *_SPACE_COLUMNS]]
        proportions = result.clip_means[name].add_prefix("p_")
        points = points.rename(columns=_SPACE_COLUMNS).join(proportions)
        if len(points := points.dropna()):
            caption = (
                "Each marker is a clip, as in Fig. 6 of Shu et al. (2019). Its red, green and blue"
                " components are the proportions of the answers hh, ho and oo."
            )
            yield figures.plot_space(points, "Answered"), caption
            caption = "Each marker is a condition's centroid, as in Fig. 7 of Shu et al. (2019)."
            yield figures.plot_centroids(points, "Answered"), caption
    if name == "agent" and set(_SPACE_COLUMNS) <= set(stimuli.entities):
        rows = result.clips[result.clips["question"] == name]
        votes = rows.assign(entity=rows["measure"], agent=rows["mean"] * rows["raters"])
        entities = stimuli.entities.rename(columns=_SPACE_COLUMNS)
        if len(segments := compute_segments(entities.merge(votes, on=["clip", "entity"]))):
            caption = (
                "Each segment runs from the dot that fewer participants chose as the agent (square)"
                " to the other dot (circle), as in Fig. 8 of Shu et al. (2019). Ties are omitted."
            )
            yield figures.plot_segments(segments), caption
