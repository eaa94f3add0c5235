"""The layout, legend and label escaping that all figures share."""

import textwrap
from collections.abc import Iterable
from typing import Any

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

_MAX_LABEL_LENGTH = 90


def create_figure(width: float, height: float) -> Figure:
    """Return an empty figure, `width` by `height` inches, with constrained layout."""
    return Figure((width, height), layout="constrained")


def escape_label(text: object, line_length: int = 45) -> str:
    """Wrap a user's text, and prevent Matplotlib from parsing it as mathtext or a hidden label.

    A text over `_MAX_LABEL_LENGTH` is elided in the middle, since similar names usually differ at
    the start or the end.
    """
    label, half = str(text), _MAX_LABEL_LENGTH // 2
    if len(label) > _MAX_LABEL_LENGTH:
        label = f"{label[:half]}…{label[1 - half :]}"
    label = textwrap.fill(label, line_length).replace("$", r"\$")
    return f"\u200b{label}" if label.startswith("_") else label


def create_marker(label: str, marker: str, colour: Any) -> Line2D:
    """Return a legend entry for markers that have no single artist or colour."""
    return Line2D([], [], linestyle="none", marker=marker, color=colour, label=label, markersize=8)


def add_legend(figure: Figure, handles: Iterable[Artist] = (), column_count: int = 4) -> None:
    """Add one legend above `figure`, with `handles` and then each distinct label in its axes.

    It also removes the top and right spines, which would crowd the legend.
    """
    entries = {str(handle.get_label()): handle for handle in handles}
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    if entries:
        figure.legend(
            entries.values(), entries, frameon=False, loc="outside upper center", ncols=column_count
        )
