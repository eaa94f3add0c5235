"""Tests of the manual, and of the programs in `examples/` and `benchmarks/`.

A page's code blocks run in order, in one directory. A block that starts with `# name.ext` is saved
under that name. A comment `<!-- tested with: OPTIONS -->` before a shell block appends the options
to each of its commands, to shorten them. A `console` block is not run here: a comment
`<!-- tested by: TEST -->` names the test that covers it.
"""

import pkgutil
import re
import runpy
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import gymnasium as gym
import pytest

import hs_envs  # noqa: F401  (registers the environments before a page copies the registry)

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
}
CODE_BLOCK = re.compile(r"(?:<!-- tested (?:with|by): (.*?) -->\n)?```(\w+)\n((?s:.*?))```")
TABLE_HEADER = re.compile(r"^\|(.*)\|\n\|[-:| ]+\|$", re.MULTILINE)


def list_anchors(text):
    headings = re.findall(r"^#+ (.+)$", CODE_BLOCK.sub("", text), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if CODE_BLOCK.search(text)])
def test_page_examples_run(page, hs, monkeypatch):
    namespace = {"__name__": "docs"}
    monkeypatch.setattr(gym.envs.registration, "registry", dict(gym.registry))
    for options, language, code in CODE_BLOCK.findall(PAGES[page]):
        if file_header := re.match(r"# (\w+\.\w+)\n", code):
            Path(file_header[1]).write_text(code[file_header.end() :], encoding="utf-8")
        elif language == "python":
            exec(code, namespace)
        elif language != "console":
            for line in code.replace("\\\n", "").splitlines():
                hs(f"{line.removeprefix('hs ').partition(' # ')[0]} {options}")


def test_console_blocks_name_existing_tests():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    missing = [
        (page, test_name)
        for page, text in PAGES.items()
        for test_name, language, _ in CODE_BLOCK.findall(text)
        if language == "console" and f"def {test_name}(" not in source
    ]
    assert missing == []


@pytest.mark.parametrize("page", PAGES)
def test_links_and_code_references_resolve(page):
    path = ROOT / page
    for link in re.findall(r'(?:\]\(|src=")(?!https:)([^)"]+)', PAGES[page]):
        file_name, _, anchor = link.partition("#")
        target = path.parent / (file_name or path.name)
        assert target.exists(), link
        assert not anchor or anchor in list_anchors(target.read_text(encoding="utf-8")), link
    for reference in re.findall(r"`(hs_\w+[.:][\w.:]+)[`(]", PAGES[page]):
        pkgutil.resolve_name(reference)


def test_every_table_column_has_a_heading():
    incomplete = [
        (page, header)
        for page, text in PAGES.items()
        for header in TABLE_HEADER.findall(text)
        if not all(cell.strip() for cell in header.split("|"))
    ]
    assert incomplete == []


def test_site_navigation_lists_every_page():
    listed = re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text(encoding="utf-8"))
    assert {DOCS / page for page in listed} == set(DOCS.rglob("*.md"))


@pytest.mark.parametrize("package", ["hs_envs", "hs_agents", "hs_observers", "hs_lab.stimuli"])
def test_api_reference_lists_every_export(package):
    listed = re.findall(r"^::: ([\w.]+)$", "\n".join(PAGES.values()), re.MULTILINE)
    exports = {f"{package}.{name}" for name in import_module(package).__all__}
    assert exports - set(listed) == set()


def test_benchmark_scripts_run(monkeypatch):
    """Only the first row is measured, as the full run takes minutes and other environments."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    speed, stepping, timing = map(import_module, ["speed", "stepping", "timing"])
    monkeypatch.setattr(timing, "ROUND_COUNT", 1)
    row = next(stepping.compare_with_other_peers())
    assert speed.ROW.fullmatch(row)
    assert speed.plot_ratios(row).startswith(b"\x89PNG")
    soak = subprocess.check_output([sys.executable, ROOT / "benchmarks/soak.py", "2e6"], text=True)
    assert "2,000,000 steps in 2 scenarios: 0 NaNs, 0 overlaps and 0 crossed" in soak
    rooms = import_module("rooms")
    assert rooms.make_torchrl_run(rooms.BatchedEnv("help", 2))() == 120


@pytest.mark.parametrize(
    ("example", "arguments", "minimum"),
    [
        ("sb3_ppo", ["200000"], 0.95),
        ("single_file_ppo", ["400000"], 0.2),
        ("torchrl_rollout", [], 512),
        ("new_scenario", [], 0.1),
        ("own_opponent", [], 0.99),
        ("own_opponent", ["SameStep"], 0.99),
        ("planner", [], 0.9),
    ],
)
def test_example_prints_result_of_at_least_minimum(example, arguments, minimum):
    command = [sys.executable, ROOT / "examples" / f"{example}.py", *arguments]
    assert float(subprocess.check_output(command, text=True).split()[-1]) >= minimum


def test_minari_example_saves_and_loads_its_episodes(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MINARI_DATASETS_PATH", "")  # so that the example's value is undone
    monkeypatch.setattr(sys, "argv", ["minari_dataset.py", str(tmp_path)])
    with pytest.warns(UserWarning, match="is set to None"):  # about optional metadata
        runpy.run_path(ROOT / "examples/minari_dataset.py")
    output = capsys.readouterr().out
    assert output.startswith("100 episodes")
    assert float(output.split()[-1]) >= 0.95


def test_rooms_example_evaluates_its_model_with_egocentric_observations(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["sb3_rooms.py", "1"])
    names = runpy.run_path(ROOT / "examples/sb3_rooms.py")
    assert "Escape rate in the test rooms: 0." in capsys.readouterr().out
    assert 0 <= names["envs"].reset_infos[0]["room_index"] < 1000
