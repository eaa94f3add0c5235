"""Figures of agents' learning curves and cross-play results."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hs_lab.reports.figure_style import add_legend, create_figure, escape_label

_COLOURS = {"leaver": "#c0392b", "blocker": "#1e8449"}


def plot_learning_curves(curves: pd.DataFrame) -> Figure:
    """Plot the rewards in alternation, for the leaver and blocker and for the object blocker.

    Args:
        curves: The table in `curves.csv`, with `agent`, `iteration`, `steps` and `reward`.
    """
    figure = create_figure(9, 3.6)
    pair_axes, object_axes = figure.subplots(1, 2, sharey=True, width_ratios=(3, 1))
    curves = curves.assign(steps=curves["steps"] / 1e6)
    is_object_blocker = curves["agent"] == "object-blocker"
    x, y = curves["steps"][is_object_blocker], curves["reward"][is_object_blocker]
    object_axes.plot(x, y, color=_COLOURS["blocker"], linewidth=1, label="blocker learns")
    _draw_alternation(pair_axes, curves[~is_object_blocker])
    pair_axes.set(title="Leaver and blocker", ylabel="Reward per episode")
    object_axes.set(title="Object blocker")
    figure.supxlabel("Training steps (millions)", fontsize="medium")
    add_legend(figure)
    return figure


def _draw_alternation(axes: Axes, curves: pd.DataFrame) -> None:
    """Draw the two agents' training phases consecutively on one step axis."""
    offset = 0.0
    for (iteration, agent), phase in curves.groupby(["iteration", "agent"], sort=False):
        previous = curves["steps"][(curves["agent"] == agent) & (curves["iteration"] < iteration)]
        steps = phase["steps"] - max(previous, default=0)
        colour, label = _COLOURS[str(agent)], f"{agent} learns" if iteration == 1 else None
        axes.plot(offset + steps, phase["reward"], ".-", color=colour, ms=2, lw=1, label=label)
        offset += steps.max()


def plot_cross_play(table: pd.DataFrame) -> Figure:
    """Plot a result of `hs_agents.cross_play` as a heat map, with the first role on the y axis."""
    first, *others, score = table.columns[:-3]
    opponents = table[others].agg(", ".join, axis=1) if others else pd.Series("alone", table.index)
    rows, columns = table[first].unique(), opponents.unique()
    values, errors = (
        column.to_numpy().reshape(len(rows), len(columns))
        for column in (table[score], (table["high"] - table["low"]) / 2)
    )
    figure = create_figure(4 + 0.7 * len(columns), 2.8 + 0.55 * len(rows))
    axes = figure.subplots()
    low, high = (0, 1) if score == "escape_rate" else (values.min(), values.max())
    image = axes.imshow(values, "viridis", vmin=low, vmax=high, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        colour = "black" if value > (low + high) / 2 else "white"
        text = f"{value:.2f}\n±{errors[row, column]:.2f}"
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)
    axes.set_xticks(range(len(columns)), map(escape_label, columns), rotation=35, ha="right")
    axes.set_yticks(range(len(rows)), map(escape_label, rows))
    axes.set_ylabel(escape_label(f"Policy of {first}"))
    axes.set_xlabel(escape_label(f"Policy of {', '.join(others)}" if others else "No other role"))
    figure.suptitle("Each cell shows the mean ± half its 95% interval", fontsize="medium")
    label = "Escape rate" if score == "escape_rate" else f"Reward of {first} per episode"
    figure.colorbar(image, label=escape_label(label))
    return figure
