"""Writes the output files of `hs benchmark`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hs_envs.clips.base import deduplicate_names
from hs_envs.clips.dataset import Clip
from hs_envs.common.csv_io import encode_csv
from hs_envs.rendering.style import COLOURS, format_hex_colour
from hs_envs.scenarios.geometry import compute_bounds
from hs_lab.output.directory import stage_directory
from hs_lab.reports.figure_style import add_legend, create_figure, escape_label
from hs_lab.reports.html import encode_figure_url, render_page
from hs_observers.benchmark.runner import BenchmarkResult
from hs_observers.benchmark.tasks import Task

_MAX_ERROR_EXAMPLES = 3  # clips for each observer and task
_MAX_POINTS, _MAX_ENTITIES = 80, 8  # in a thumbnail
_MEASURE_LABELS = {
    "accuracy": "Accuracy (1: every clip correct)",
    "AUC": "Area under the ROC curve (0.5: chance; 1: perfect)",
    "r": "Correlation with the true values, r (0: none; 1: perfect)",
}


def save_report(result: BenchmarkResult, output_directory: Path, overwrite: bool) -> None:
    """Write `results.csv`, `answers.csv` and then `report.html`, which marks completion."""
    suites = {
        suite: [_create_section(result, suite, task) for task in tasks]
        for suite, tasks in result.tasks.items()
    }
    with stage_directory(output_directory, "report.html", overwrite) as staging:
        (staging / "results.csv").write_bytes(encode_csv(result.results))
        (staging / "answers.csv").write_bytes(encode_csv(result.answers))
        (staging / "report.html").write_bytes(render_page("benchmark.html", suites=suites))


def export_clips(suites: Mapping[str, Sequence[Task]], directory: Path, overwrite: bool) -> None:
    """Write each distinct set of clips in `suites` as Parquet and as CSV, without the labels."""
    sets = {task.clips.names[0]: task.clips for tasks in suites.values() for task in tasks}
    stems = deduplicate_names([first_name.rpartition("-")[0] for first_name in sets])
    with stage_directory(directory, overwrite=overwrite) as staging:
        for stem, clips in zip(stems, sets.values(), strict=True):
            for suffix in "parquet", "csv":
                clips.save(staging / f"{stem}.{suffix}")


def _create_section(result: BenchmarkResult, suite: str, task: Task) -> dict[str, Any]:
    """Return the template's variables for one task."""
    rows, answers = (
        table[(table["suite"] == suite) & (table["task"] == task.name)]
        for table in (result.results, result.answers)
    )
    scored = rows[rows["status"] == "ok"].sort_values("score", ascending=False, kind="stable")
    indices = {name: index for index, name in enumerate(task.display_names)}
    examples = {}
    for observer in scored["observer"][scored["observer"] != "guess"]:
        errors = answers[(answers["observer"] == observer) & (answers["miss"] > 0)]
        worst = errors.nlargest(_MAX_ERROR_EXAMPLES, "miss").to_dict("records")
        thumbnails = [_create_thumbnail(task.clips[indices[row["clip"]]]) for row in worst]
        examples[observer] = list(zip(worst, thumbnails, strict=True))
    return {
        "task": task,
        "rows": pd.concat([scored, rows[rows["status"] != "ok"]]).to_dict("records"),
        "first_row": rows.iloc[0],
        "plot": encode_figure_url(plot_scores(scored, task.ceiling)),
        "error_examples": examples,
    }


def plot_scores(scored: pd.DataFrame, ceiling: float) -> Figure:
    """Plot one task's rows of `BenchmarkResult.results`, and its noise `ceiling` if finite."""
    names = [escape_label(name, 40) for name in scored["observer"]]
    line_count = len(names) * (1 + max(name.count("\n") for name in names))
    figure = create_figure(7, 1.2 + 0.24 * line_count)
    axes, positions = figure.subplots(), -np.arange(len(scored))
    is_baseline = (scored["note"] == "baseline").to_numpy()
    groups = ("Observer", "#2f5d9e", ~is_baseline), ("Baseline", "#999999", is_baseline)
    for label, colour, mask in groups:
        if mask.any():
            axes.scatter(scored["score"][mask], positions[mask], 16, colour, label=label, zorder=3)
    axes.hlines(positions, scored["low"], scored["high"], "#555555", lw=1, label="95% interval")
    if np.isfinite(ceiling):
        axes.axvline(ceiling, color="#c0392b", linestyle="--", linewidth=1, label="Noise ceiling")
    axes.set_yticks(positions, names)
    axes.set(xlabel=_MEASURE_LABELS[scored["measure"].iloc[0]], ylabel="Model")
    axes.set(xlim=(None, 1.01), ylim=(0.4 - len(names), 0.6))
    add_legend(figure)
    return figure


def _create_thumbnail(clip: Clip) -> dict[str, Any]:
    """Return the template's variables for an animated SVG of `clip`, in a 100 × 100 view box."""
    paths = clip.positions[:: -(-len(clip.frames) // _MAX_POINTS), :_MAX_ENTITIES] * (1, -1)
    walls = np.reshape(clip.room.walls if clip.room else [], (-1, 2, 2)) * (1, -1)
    points = np.concat([paths.reshape(-1, 2), walls.reshape(-1, 2)])
    points = points[np.isfinite(points[:, 0])]
    bounds = np.reshape(compute_bounds(points if len(points) else (0, 0)), (2, 2))
    scale = 88 / max(np.ptp(bounds, axis=0).max(), 1e-9)

    def format_points(path: Any) -> list[str]:
        svg_points = (path[np.isfinite(path[:, 0])] - bounds.mean(axis=0)) * scale + 50
        return [f"{x:.1f},{y:.1f}" for x, y in svg_points]

    entities = zip(COLOURS, map(format_points, paths.swapaxes(0, 1)), strict=False)
    return {
        "walls": [format_points(wall) for wall in walls],
        "paths": [(format_hex_colour(colour), path) for colour, path in entities if path],
        "radius": round(scale, 1) if clip.room and 1 < scale < 10 else 3,
        "seconds": round(max(float(np.ptp(clip.times)), 0.1), 2),
    }
