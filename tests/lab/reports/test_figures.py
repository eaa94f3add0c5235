"""Every figure labels its axes and explains its marks. HS_FIGURES=DIR saves the figures."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure
from matplotlib.text import Text

import hs_envs
import hs_lab
import hs_observers
from hs_agents.zoo import WEIGHTS_DIRECTORY
from hs_lab import stimuli
from hs_lab.reports import agent_figures, benchmark, html, response_figures
from hs_lab.reproduction import field_figures, perception
from hs_lab.study import report
from hs_lab.study.analysis import analyse_study
from hs_lab.study.builder import build_study
from hs_lab.study.simulation import simulate_responses

INVALID_MATHTEXT = "$5^^ or $6"
STUDY_TOML = f"""
stimuli = "set"
consent = false
tasks = ["class", "agent", "hold", "yes_no"]

[[questions]]
name = "alive"
prompt = "How alive?"
ends = ["Not at all", "{INVALID_MATHTEXT}"]
range = [1, 7]

[[questions]]
name = "mood"
prompt = "Which mood?"
options = ["_calm", "{INVALID_MATHTEXT}"]
"""


def find_unlabelled_axes(figure):
    """An axis may share its label with a sibling. A colour bar needs one on its long side."""
    for index, axes in enumerate(figure.axes):
        for name in "y" if axes.get_label() == "<colorbar>" else "xy":
            siblings = getattr(axes, f"get_shared_{name}_axes")().get_siblings(axes)
            labels = [getattr(sibling, f"get_{name}label")() for sibling in siblings]
            if not any([*labels, getattr(figure, f"get_sup{name}label")()]):
                yield f"{name} of axes {index}"


def get_legend_labels(figure):
    return {text.get_text() for legend in figure.legends for text in legend.get_texts()}


def check_figure(figure, name):
    """Assert that `figure` is labelled and contains no mathtext, and return all its text."""
    if directory := os.environ.get("HS_FIGURES"):
        Path(directory, f"{name}.png").write_bytes(html.encode_png(figure))
    assert list(find_unlabelled_axes(figure)) == [], name
    if any(len(axes.lines) + len(axes.collections) > 1 for axes in figure.axes):
        assert get_legend_labels(figure) or figure.axes[0].images, name
    texts = [text.get_text() for text in figure.findobj(Text)]
    assert not any(map(is_math_text, texts)), name
    return "\n".join(texts).replace(r"\$", "$")


def test_unlabelled_axis_is_detected():
    figure = Figure()
    left, right = figure.subplots(1, 2, sharey=True)
    left.set(xlabel="Time", ylabel="Rating")
    assert list(find_unlabelled_axes(figure)) == ["x of axes 1"]
    right.set_xlabel("Time")
    left.set_ylabel("")
    assert list(find_unlabelled_axes(figure)) == ["y of axes 0", "y of axes 1"]


def test_every_public_figure_function_is_tested_here():
    sources = [path.read_text("utf-8") for path in Path(hs_lab.__file__).parent.rglob("*.py")]
    names = {n for text in sources for n in re.findall(r"def (\w+)\([^)]*\) -> Figure:", text)}
    callers = Path(__file__).read_text("utf-8") + Path(report.__file__).read_text("utf-8")
    assert {name for name in names if f".{name}(" not in callers} == {"create_figure"}


def test_study_figures_show_scale_limits_and_user_text(tmp_path):
    kinds = {"_pair": "leave_block", INVALID_MATHTEXT: "block_object", "rod": "rod"}
    factors = {"kind": {name: {"scenario": scenario} for name, scenario in kinds.items()}}
    design = {"count": 3, "seconds": 1, "size": [64, 48], "factors": factors}
    stimuli.make(design | {"observers": ["space", "cif"]}).save(tmp_path / "set")
    (tmp_path / "study.toml").write_text(STUDY_TOML)
    study = build_study(tmp_path / "study.toml", tmp_path / "study")
    simulate_responses(study, tmp_path / "responses", 12)
    result = analyse_study(study.directory, [tmp_path / "responses"])
    expected_texts = {
        "class": ["human-object", "SD over clips", "True class", "Answered object-object"],
        "agent": ["chosen as the agent", "all: 1", "Agent", "90°"],
        "hold": ["not interacting: 0", "unsure: 0.5", "± 1 SD over participants", "Time (s)"],
        "yes_no": ["Answered “yes”", "none: 0", "SEM over participants"],
        "alive": ["Not at all: 1", f"{INVALID_MATHTEXT}: 7"],
        "mood": ["Answered “_calm”", f"Answered “{INVALID_MATHTEXT}”"],
    }
    for question, expected in expected_texts.items():
        figures = enumerate(report.create_figures(result, question))
        text = "\n".join(check_figure(figure, f"{question}-{i}") for i, (figure, _) in figures)
        assert [part for part in [*expected, INVALID_MATHTEXT] if part not in text] == []


def test_benchmark_figure_explains_its_marks():
    columns = {"observer": [INVALID_MATHTEXT, "guess"], "note": ["as it is", "baseline"]}
    rows = pd.DataFrame(columns).assign(score=[0.8, 0], low=[0.7, 0], high=[0.9, 0], measure="r")
    figure = benchmark.plot_scores(rows, 0.93)
    assert INVALID_MATHTEXT in check_figure(figure, "benchmark")
    assert get_legend_labels(figure) == {"Observer", "Baseline", "95% interval", "Noise ceiling"}


@pytest.mark.parametrize("other_roles", [{}, {"blocker": ["random", "scripted"]}])
def test_arena_figure_labels_roles_and_intervals(other_roles):
    table = pd.DataFrame({INVALID_MATHTEXT: ["a", "b" if not other_roles else "a"]} | other_roles)
    table = table.assign(reward=[0.2, 0.6], low=[0.1, 0.5], high=[0.3, 0.7], episodes=10)
    text = check_figure(agent_figures.plot_cross_play(table), f"arena-{len(other_roles)}")
    assert "95% interval" in text
    assert f"Reward of {INVALID_MATHTEXT}" in text


def test_training_figures_are_labelled():
    alternation = pd.read_csv(WEIGHTS_DIRECTORY / "curves.csv")
    text = check_figure(agent_figures.plot_learning_curves(alternation), "alternation")
    assert "leaver learns" in text


def test_reproduction_figures_are_labelled():
    tables = {"People": perception.HUMAN_RESPONSES, "space": perception.HUMAN_RESPONSES[::-1]}
    assert "Proportion of answers" in check_figure(
        response_figures.plot_class_proportions(tables), "proportions"
    )
    clips = hs_envs.record("leave_block", 20, policies={"leaver": "scripted"})
    model = hs_observers.CIF(5, random_state=0).fit(clips)
    models, examples = {"first": model, "second": model}, clips[np.argsort(-clips.n_frames)[:2]]
    check_figure(field_figures.plot_frequencies(models), "frequencies")
    assert "Reference" in check_figure(field_figures.plot_fields(models), "fields")
    assert "darker is later" in check_figure(field_figures.plot_parse(model, examples), "parse")
    assert "Undecided" in check_figure(
        field_figures.plot_online_interactivity(model, examples), "online"
    )
