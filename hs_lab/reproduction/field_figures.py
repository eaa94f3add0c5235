"""The figures of Shu et al. (2018). Lengths are in units of the clips' scale, L."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hs_envs import Clips
from hs_envs.common.typing import FloatArray
from hs_lab.reports.figure_style import add_legend, create_figure, create_marker
from hs_observers.models.cif.base import FieldModel
from hs_observers.models.cif.fields import compress_motion, expand_motion

_PANEL_COUNT = 5
_MAX_EXTENT = 12.0  # the greatest half-width of a field's panel, in L
_FIELD_LEGEND = {
    "Reference, heading up": ("^", "#c0392b"),
    "Partner's relative velocity; darker where it is more probable": (r"$\rightarrow$", "#333333"),
}
_TRAJECTORY_LEGEND = {
    "First entity; darker is later": ("o", "#cb181d"),
    "Second entity; darker is later": ("o", "#238b45"),
}


def _add_marker_legend(figure: Figure, styles: Mapping[str, tuple[str, str]]) -> None:
    add_legend(figure, [create_marker(label, *style) for label, style in styles.items()], 2)


def _style_panel(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.locator_params(nbins=3, steps=[1, 2, 5])
    axes.tick_params(labelsize=7)


def plot_frequencies(models: Mapping[str, FieldModel]) -> Figure:
    """Plot the frequency of each field (Fig. 5). `models` is keyed by training data."""
    figure = create_figure(9, 2.6)
    panels = figure.subplots(1, len(models), sharey=True)
    for axes, (source, model) in zip(panels, models.items(), strict=True):
        axes.bar(np.arange(model.n_fields) + 1, model.chain_.start, color="#4a6fa5")
        ticks = [1, *range(5, model.n_fields + 1, 5)]
        axes.set(title=f"Fitted to {source}", xlabel="Field, by frequency", xticks=ticks)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Fraction of time")
    return figure


def _draw_field(axes: Axes, model: FieldModel, field: int) -> None:
    """Draw E[ṽ | x̃] as arrows, shaded by the density of the partner's position x̃."""
    mean = model.fields_.means[field, :2]
    sd = np.sqrt(model.fields_.covariances[field].diagonal()[:2])
    extent = min(float(np.sinh(np.linalg.norm(np.abs(mean) + 1.5 * sd))), _MAX_EXTENT)
    x, y = np.meshgrid(*[np.linspace(-extent, extent, 14)] * 2)
    motion = np.zeros((x.size, 5))
    motion[:, 0], motion[:, 1] = x.ravel(), y.ravel()
    log_densities, means = model.fields_.condition_on_position(compress_motion(motion)[:, :2])
    densities = np.exp(log_densities[:, field] - log_densities[:, field].max())
    velocities = expand_motion(means[:, field])[:, 2:4]
    speeds = np.linalg.norm(velocities, axis=1)
    mean_speed = np.average(speeds, weights=densities)
    arrows, shades = velocities.T / np.maximum(speeds, 1.3 * mean_speed), 0.12 + 0.88 * densities
    axes.quiver(x, y, *arrows, shades, cmap="Greys", clim=(0, 1), scale=13, width=0.01, pivot="mid")
    axes.plot(0, 0, "^", color="#c0392b")
    _style_panel(axes, "To the right (L)", "Ahead (L)")
    axes.set_aspect("equal")
    axes.set_title(f"Field {field + 1}: {mean_speed:.2f} L/s", fontsize=10)


def plot_fields(models: Mapping[str, FieldModel]) -> Figure:
    """Plot each model's most frequent fields (Fig. 6). `models` is keyed by training data."""
    figure = create_figure(11, 0.4 + 2.5 * len(models))
    rows = figure.subfigures(len(models), squeeze=False)[:, 0]
    for row, (source, model) in zip(rows, models.items(), strict=True):
        for field, axes in enumerate(row.subplots(1, _PANEL_COUNT)):
            _draw_field(axes, model, field)
        row.suptitle(f"Fitted to {source}")
    _add_marker_legend(figure, _FIELD_LEGEND)
    return figure


def _draw_trajectories(axes: Axes, positions: FloatArray) -> None:
    shades = np.linspace(0.2, 1, len(positions))
    for trajectory, colormap in zip(positions.swapaxes(0, 1), ("Reds", "Greens"), strict=True):
        axes.scatter(trajectory[:, 0], trajectory[:, 1], s=7, c=shades, cmap=colormap, vmin=0)
    _style_panel(axes, "x (L)", "y (L)")
    axes.set_aspect("equal", "datalim")


def plot_parse(model: FieldModel, clips: Clips) -> Figure:
    """Plot the first clip's longest sub-interactions above its complete parse (Fig. 4)."""
    clip, segments = clips[0], model.parse(clips[:1])[["field", "start", "end"]]
    durations = segments["end"] - segments["start"]
    longest = segments.loc[durations.nlargest(_PANEL_COUNT).index].sort_index()
    figure = create_figure(11, 6.4)
    grid = figure.add_gridspec(3, len(longest), height_ratios=(4, 4, 1))
    for column, (field, start, end) in enumerate(longest.itertuples(index=False)):
        _draw_field(figure.add_subplot(grid[0, column]), model, field)
        axes = figure.add_subplot(grid[1, column])
        mask = (clip.times >= start) & (clip.times <= end)
        _draw_trajectories(axes, clip.positions[mask] / clips.scale)
        axes.set_title(f"{start - clip.times[0]:.1f} to {end - clip.times[0]:.1f} s", fontsize=10)
    timeline = figure.add_subplot(grid[2, :])
    for field, start, end in segments.itertuples(index=False):
        style = {"color": colormaps["Set3"](field % 12), "edgecolor": "white"}
        bar = timeline.barh(0, end - start, left=start - clip.times[0], **style)
        timeline.bar_label(bar, [field + 1], label_type="center")
    timeline.set(yticks=[], xlabel="Time (s)", ylabel="Field", xmargin=0)
    timeline.spines[:].set_visible(False)
    _add_marker_legend(figure, _FIELD_LEGEND | _TRAJECTORY_LEGEND)
    return figure


def plot_online_interactivity(model: FieldModel, clips: Clips) -> Figure:
    """Plot each clip's trajectories above its interactivity over time (Fig. 7)."""
    figure = create_figure(10, 5.2)
    top_row, bottom_row = figure.subplots(2, len(clips))
    curves = model.trace(clips)
    for clip, top, bottom in zip(clips, top_row, bottom_row, strict=True):
        _draw_trajectories(top, clip.positions / clips.scale)
        top.set_title(clip.name.replace(":", "\n").replace("_", " ").replace("+", ", "), fontsize=9)
        curve = curves[curves["clip"] == clip.name]
        is_after_gap = curve["time"].diff() > 1.5 * model.step_
        for _, segment in curve.groupby(is_after_gap.cumsum()):
            times = segment["time"] - clip.times[0]
            bottom.plot(times, segment["interactivity"], color="#d9822b", label="Interactivity")
        bottom.axhline(0.5, color="#bbb", linewidth=0.8, label="Undecided (0.5)")
        bottom.set(ylim=(0, 1), xlabel="Time (s)", ylabel="Probability of interaction")
    _add_marker_legend(figure, _TRAJECTORY_LEGEND)
    return figure
