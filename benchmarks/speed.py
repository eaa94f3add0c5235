"""Times every feature, and rewrites the tables and the plot in docs/speed.md.

    ./run --extra peers python benchmarks/speed.py [stepping] [training] [fields] [features]

uv installs VMAS and JaxMARL into a separate virtual environment.
"""

import re
import sys
from importlib import import_module
from pathlib import Path

from matplotlib.figure import Figure

from hs_envs.common.filesystem import write_bytes
from hs_lab.reports.html import encode_png

DOCS = Path(__file__).resolve().parents[1] / "docs"
SECTIONS = ("stepping", "training", "fields", "features")
ROW = re.compile(r"^\| (.*) \| [\d,]+ \| ([^|]*[a-z][^|]*) \| [\d,]+ \| ([\d.]+)× \|$", re.M | re.I)


def plot_ratios(page):
    """Return a PNG of the ratio in every comparison row of `page`."""
    rows = [(f"{a} ÷ {b}".replace("`", ""), float(ratio)) for a, b, ratio in ROW.findall(page)]
    labels, ratios = zip(*rows[::-1], strict=True)
    figure = Figure((10, 0.9 + 0.22 * len(rows)), layout="constrained")
    axes, indices = figure.subplots(), range(len(rows))
    axes.axvline(1, color="black", linewidth=0.8, label="equal speed")
    axes.hlines(indices, 1, ratios, "#2f5d9e", linewidth=1)
    axes.scatter(ratios, indices, color="#2f5d9e", s=22, label="measured ratio")
    axes.set_yticks(indices, labels, fontsize=8)
    axes.set(xscale="log", xlabel="Ratio of speeds", ylabel="Task ÷ what it is compared with")
    axes.margins(y=0.01)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=8, loc="upper right")
    return encode_png(figure)


if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        lines = [print(line, flush=True) or line for line in import_module(section).generate_rows()]
        before, marker, after = (DOCS / "speed.md").read_text().partition(f"<!-- {section} -->\n")
        page = before + marker + "\n".join(lines) + after[after.index("\n<!-- end -->") :]
        write_bytes(DOCS / "speed.md", page.encode(), overwrite=True)
    write_bytes(DOCS / "images" / "speed.png", plot_ratios(page), overwrite=True)
