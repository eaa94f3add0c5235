"""The figures of Shu et al. (2018, 2019), for human responses or an observer's probabilities."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hs_lab.reports.figure_style import add_legend, create_figure, create_marker, escape_label

CLASS_NAMES = {"hh": "human-human", "ho": "human-object", "oo": "object-object"}
ERROR_LABELS = {"sd": "± 1 SD over clips", "sem": "± 1 SEM over participants"}
_MARKERS = {"hh": "o", "ho": "^", "oo": "s"}
_BRIGHTNESS = 0.85
_CLASS_COLOURS = dict(zip(CLASS_NAMES.values(), map(tuple, _BRIGHTNESS * np.eye(3)), strict=True))
_PROPORTION_COLUMNS = [f"p_{name}" for name in CLASS_NAMES]
_MAX_CONDITIONS, _MAX_CLIPS, _MAX_SEGMENTS = 40, 8, 10
_CHARACTERS_PER_INCH = 11


class Scale(NamedTuple):
    """A response scale, shown as a y axis.

    Attributes:
        label: The axis label.
        ticks: The label at each tick value, which may be empty. The outermost ticks are the limits.
    """

    label: str
    ticks: Mapping[float, str]


PROPORTION_SCALE = Scale(
    "Proportion of answers", {0: "none", 0.25: "", 0.5: "", 0.75: "", 1: "all"}
)
HOLD_SCALE = Scale("Mean held rating", {0: "not interacting", 0.5: "unsure", 1: "interacting"})


def _apply_scale(axes: Axes, scale: Scale) -> None:
    """Show the whole scale on the y axis, with each tick's text and value."""
    labels = [
        escape_label(f"{text}: {value:g}" if text else f"{value:g}", 20)
        for value, text in scale.ticks.items()
    ]
    minimum, maximum = min(scale.ticks), max(scale.ticks)
    margin = 0.03 * (maximum - minimum)
    axes.set_yticks(list(scale.ticks), labels)
    axes.set(ylim=(minimum - margin, maximum + margin), ylabel=escape_label(scale.label, 30))


def _label_space_axes(axes: Axes) -> Axes:
    axes.set(xlabel="Violation of physics (squared units per tick)", ylabel="Intention (0 to 1)")
    return axes


def _add_class_legend(figure: Figure, classes: pd.Series[str], legend_prefix: str) -> None:
    """Add a legend with one column for the marker shapes and one for the class colours."""
    shapes = [
        create_marker(f"True class: {CLASS_NAMES[name]}", marker, "#555555")
        for name, marker in _MARKERS.items()
    ]
    if not classes.isin(list(_MARKERS)).all():
        shapes.append(create_marker("True class: other", "D", "#555555"))
    colours = [
        Patch(color=c, label=f"{legend_prefix} {name}") for name, c in _CLASS_COLOURS.items()
    ]
    add_legend(figure, [*shapes, *colours], 2)


def plot_space(points: pd.DataFrame, legend_prefix: str) -> Figure:
    """Plot each clip in the violation-intention space (Shu et al. 2019, Fig. 6).

    Args:
        points: Each clip's `class`, `violation`, `intention`, `p_hh`, `p_ho` and `p_oo`.
        legend_prefix: The first word of each colour's legend label, such as "Answered".
    """
    figure = create_figure(7.5, 5.5)
    axes = _label_space_axes(figure.subplots())
    for name, rows in points.groupby("class"):
        axes.scatter(
            rows["violation"], rows["intention"], 14 if len(points) > 500 else 36,
            _BRIGHTNESS * rows[_PROPORTION_COLUMNS].to_numpy(), marker=_MARKERS.get(str(name), "D"),
            alpha=0.6, linewidths=0,
        )  # fmt: skip
    _add_class_legend(figure, points["class"], legend_prefix)
    return figure


def plot_centroids(points: pd.DataFrame, legend_prefix: str) -> Figure:
    """Plot each condition's centroid (Shu et al. 2019, Fig. 7).

    Args:
        points: As for `plot_space`, with each clip's `condition`.
        legend_prefix: As for `plot_space`.
    """
    figure = create_figure(7.5, 5.5)
    axes, groups = _label_space_axes(figure.subplots()), list(points.groupby("condition"))
    labels = []
    for condition, rows in groups[:_MAX_CONDITIONS]:
        (x, y), (x_sem, y_sem) = rows[["violation", "intention"]].agg(["mean", "sem"]).to_numpy()
        marker = _MARKERS.get(rows["class"].iloc[0], "D")
        colour = tuple(_BRIGHTNESS * rows[_PROPORTION_COLUMNS].mean())
        axes.errorbar(x, y, y_sem, x_sem, marker, color=colour, markersize=9, elinewidth=0.7)
        labels.append((y, x, escape_label(condition)))
    axes.margins(0.12)
    width, height = np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim())
    positions: list[tuple[float, float]] = []
    for y, x, label in sorted(labels):  # bottom to top, each shifted above its neighbours
        lower_bounds = [v + 0.05 * height for u, v in positions if abs(u - x) < 0.13 * width]
        label_y = max([y + 0.03 * height, *lower_bounds])
        positions.append((x, label_y))
        line = {"arrowstyle": "-", "color": "#aaaaaa", "linewidth": 0.6, "shrinkB": 6}
        axes.annotate(label, (x, y), (x + 0.04 * width, label_y), va="center", arrowprops=line)
    title = f"Condition centroids{_describe_truncation(len(groups))}, ± 1 SEM over clips"
    axes.set_title(title, fontsize="medium")
    _add_class_legend(figure, points["class"], legend_prefix)
    return figure


def _describe_truncation(condition_count: int) -> str:
    is_truncated = condition_count > _MAX_CONDITIONS
    return f" (the first {_MAX_CONDITIONS} of {condition_count})" if is_truncated else ""


def plot_segments(table: pd.DataFrame) -> Figure:
    """Plot the result of `compute_segments` and its orientations (Shu et al. 2019, Fig. 8)."""
    figure = create_figure(9, 4.2)
    space_axes, histogram_axes = figure.subplots(1, 2)
    rows = table.head(_MAX_SEGMENTS)
    x, y = (rows[[f"object_{c}", f"agent_{c}"]].to_numpy().T for c in ("violation", "intention"))
    _label_space_axes(space_axes).plot(x, y, color="0.6", linewidth=1, zorder=1, label="One clip")
    for index, (label, name) in enumerate({"Object": "oo", "Agent": "hh"}.items()):
        colour = _CLASS_COLOURS[CLASS_NAMES[name]]
        space_axes.scatter(x[index], y[index], marker=_MARKERS[name], color=colour, label=label)
    space_axes.set_title(f"The {len(rows)} clips with the largest margin")
    angles = (table["orientation"] + 90) % 360 - 90
    histogram_axes.hist(angles, np.arange(-90, 271, 20), color="#4a6fa5")
    histogram_axes.axvline(90, color="black", linestyle=":", label="90°: only more intention")
    histogram_axes.set(xticks=range(-90, 271, 90), title=f"All {len(table)} clips")
    histogram_axes.set(xlabel="Direction from object to agent (degrees)", ylabel="Number of clips")
    histogram_axes.locator_params("y", integer=True)
    add_legend(figure)
    return figure


def _draw_bars(axes: Axes, table: pd.DataFrame, error: str | None, scale: Scale) -> None:
    """Draw a bar for each `measure` and `condition`, from the scale's lower end to its `mean`."""
    conditions = pd.Index(table["condition"].unique()[:_MAX_CONDITIONS])
    groups = table[table["condition"].isin(conditions)].groupby("measure", sort=False)
    width, bottom = 0.8 / groups.ngroups, min(scale.ticks)
    palette = colormaps["tab10"] if len(groups) <= 10 else colormaps["turbo"].resampled(len(groups))
    rows_with_x = []
    for index, (measure, rows) in enumerate(groups):
        x = conditions.get_indexer(pd.Index(rows["condition"])) + (index + 0.5) * width - 0.4
        colour = _CLASS_COLOURS.get(str(measure), palette(index))
        label = escape_label(measure, 32)
        axes.bar(x, rows["mean"] - bottom, width, bottom, color=colour, label=label)
        rows_with_x.append(rows.assign(x=x))
    if error and len(rows := pd.concat(rows_with_x).dropna(subset=error)):
        axes.errorbar(
            rows["x"], rows["mean"], rows[error], fmt="none", color="black", linewidth=0.8,
            label=ERROR_LABELS[error],
        )  # fmt: skip
    labels = [escape_label(condition) for condition in conditions]
    max_characters = _CHARACTERS_PER_INCH * (axes.figure.bbox.width / axes.figure.dpi - 2)
    angle = 0 if len(labels) * max(map(len, labels)) < max_characters else 30
    axes.set_xticks(range(len(labels)), labels, rotation=angle, ha="right" if angle else "center")
    axes.set_xlabel(f"Condition{_describe_truncation(table['condition'].nunique())}")
    _apply_scale(axes, scale)


def plot_condition_means(table: pd.DataFrame, error: str, scale: Scale) -> Figure:
    """Plot a bar for each measure and condition (Shu et al. 2019, Fig. 5; 2018, Fig. 8).

    Args:
        table: The `mean` for each `measure` and `condition`. A `measure` is its legend label.
        error: The column of the error bars, a key of `ERROR_LABELS`.
        scale: The y axis.
    """
    height = 3.8 + 0.15 * table["measure"].nunique()
    figure = create_figure(min(6.5 + 0.15 * len(table), 10), height)
    _draw_bars(figure.subplots(), table, error, scale)
    add_legend(figure, column_count=2)
    return figure


def plot_class_proportions(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """Plot a panel of class proportions for each table (Shu et al. 2019, Fig. 5).

    Args:
        tables: By panel title, a table with a row per `condition` and a column per class.
    """
    figure = create_figure(9, 0.8 + 2 * len(tables))
    panels = figure.subplots(len(tables), sharex=True, sharey=True, squeeze=False)[:, 0]
    conditions = next(iter(tables.values())).index  # the panels share one x axis
    for axes, (name, table) in zip(panels, tables.items(), strict=True):
        rows = table.reindex(conditions).rename(columns=CLASS_NAMES).reset_index()
        _draw_bars(axes, rows.melt("condition", None, "measure", "mean"), None, PROPORTION_SCALE)
        axes.set_title(name, fontsize="medium")
        axes.label_outer()
    add_legend(figure)
    return figure


def plot_time_courses(frames: pd.DataFrame, conditions: pd.Series[str]) -> Figure:
    """Plot the mean rating over time for a sample of clips (Shu et al. 2018, Fig. 9).

    The clips are selected round-robin over conditions.

    Args:
        frames: As `Analysis.frames`.
        conditions: Each clip's condition, indexed by the clip's name.
    """
    conditions = conditions[conditions.index.isin(frames["clip"])]
    clips = conditions.groupby(conditions).cumcount().sort_values(kind="stable").index[:_MAX_CLIPS]
    column_count = min(len(clips), 4)
    row_count = -(-len(clips) // column_count)
    figure = create_figure(10, 0.7 + 2.2 * row_count)
    for index, clip in enumerate(clips):
        first_in_row = figure.axes[index - index % column_count] if index % column_count else None
        axes = figure.add_subplot(row_count, column_count, index + 1, sharey=first_in_row)
        rows = frames[frames["clip"] == clip]
        low, high = ((rows["mean"] + sign * rows["sd"]).clip(0, 1) for sign in (-1, 1))
        times = rows["time"]
        axes.plot(times, rows["mean"], label="Participants' mean")
        axes.fill_between(times, low, high, alpha=0.2, lw=0, label="± 1 SD over participants")
        if "cif.interactivity" in rows:
            axes.plot(times, rows["cif.interactivity"], label="The observer cif's interactivity")
        if first_in_row:
            axes.tick_params(labelleft=False)
        else:
            _apply_scale(axes, HOLD_SCALE)
        axes.set_xlabel("Time (s)")
        axes.set_title("\n".join(escape_label(t, 28) for t in (conditions[clip], clip)), fontsize=9)
    add_legend(figure)
    return figure
