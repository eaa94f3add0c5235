"""The output, error messages and help of the commands."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import hs_agents
from hs_envs import load_clips
from hs_lab.cli import app


def test_observe_outputs_one_row_per_clip_entity_pair_or_frame(hs):
    hs("record leave_block -n 4 -o clips.parquet --policy leaver=leaver --act-every 2")
    clips = load_clips("clips.parquet")
    assert set(clips.facts["policies"]) == {"leaver-v0,scripted"}
    for per, rows in {"clip": 4, "entity": 8, "pair": 4, "frame": len(clips.frames)}.items():
        table = pd.read_csv(
            io.StringIO(hs(f"observe clips.parquet --observer space --per {per}").out)
        )
        assert len(table) == rows
        assert {"clip", "violation", "intention"} <= set(table)


def test_csv_and_parquet_recordings_get_equal_scores(hs):
    for suffix in "csv", "parquet":
        hs(f"record collision -n 3 -o clips.{suffix}")
    from_csv = hs("observe clips.csv --observer space --room paper").out
    assert from_csv == hs("observe clips.parquet --observer space").out


def test_1944_film_is_scored_despite_missing_samples(hs, data):
    film = data / "heider_simmel_1944/traced.csv"
    table = pd.read_csv(
        io.StringIO(hs(f"observe {film} --fps 15 --observer intention --per entity").out)
    )
    assert table["entity"].tolist() == ["big_triangle", "small_triangle", "circle"]
    assert table["intention"].between(0, 1).all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("record escape -o a.parquet", "expected one of leave_block"),
        ("record rod -o a.txt", ".parquet or .csv"),
        ("record rod -o clips.parquet", "already exists"),
        ("record rod -n 0 -o a.csv", "-n"),
        ("record rod -n 999999999 -o a.csv", "at most"),
        ("record rod", "--output"),
        ("record leave_block -o a.csv --policy leaver", "ROLE=POLICY"),
        ("record leave_block -o a.csv --policy leaver=best", "expected one of random"),
        ("observe nothing.csv --observer intention", "no file nothing.csv"),
        ("observe truncated.parquet --observer intention", "is truncated"),
        ("observe clips.parquet --observer mind", "kinematics, participant, physics"),
        ("observe clips.parquet --observer truncated.parquet", "not a saved observer"),
        ("observe clips.parquet --observer intention --room attic", "paper"),
        ("observe clips.parquet --observer intention -o clips.parquet", "already exists"),
        ("render clips.parquet -o a.avi", ".mp4"),
        ("render clips.parquet -o a.mp4 --clip 5", "from 0 to 1"),
        ("fit space clips.parquet -o a.safetensors", "0 of hh"),
        ("fit mind clips.parquet -o a.safetensors", "physics, space"),
        ("train .", "has files but no checkpoint"),
        ("reproduce .", "already holds"),
        ("reproduce clips.parquet", "not a directory"),
        ("train new --device abacus", "device abacus"),
        ("train new --scenario rod", "no role to train"),
        ("arena --leaver blocker", "trained to block"),
        ("arena --policy chaser=random", "leaver, blocker"),
        ("arena --exploit --leaver random --leaver scripted", "one policy for each role"),
        ("zoo scripted-v9", "expected one of"),
        ("fit cif-single clips.parquet --fields 2 -o a.safetensors", "--fields is not an option"),
        ("fit cif clips.parquet --start cif -o a.safetensors", "--start requires --ratings"),
        ("synthesize --observer space -o a.csv", "--observer must be an interactive field model"),
        ("dance", "No such command"),
    ],
)
def test_invalid_command_prints_one_line_and_changes_no_file(hs, line, message):
    hs("record rod -n 2 -o clips.parquet")
    Path("truncated.parquet").write_bytes(Path("clips.parquet").read_bytes()[:500])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = hs(line, fails=True)
    assert message in result.err
    assert (result.out, result.err.count("\n")) == ("", 1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_missing_optional_dependency_prints_install_command():
    program = "import sys; sys.modules['typer'] = None; from hs_lab.__main__ import main; main()"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr == "typer is required; install it with: pip install 'heider-simmel[all]'\n"


@pytest.mark.parametrize(
    "command",
    ["observe", "convert", "render", "regressors", "fit", "benchmark", "stimuli make"],
)
def test_command_has_every_reader_option(hs, command):
    options = "fps columns room scale body-part min-confidence plane time-unit one-clip"
    assert {f"--{name}" for name in options.split()} <= set(hs(f"{command} --help").out.split())


def test_reader_options_reach_the_reader_from_commands_and_designs(hs):
    for name, y in ("a", 0), ("b", 4):  # 2 units in every 100 ms
        rows = "".join(f"{100 * frame},{2 * frame},{y}\n" for frame in range(10))
        Path(f"{name}.csv").write_text(f"stamp,x,y\n{rows}")
    options = "--one-clip --columns time=stamp --time-unit ms"
    observed = pd.read_csv(
        io.StringIO(hs(f"observe a.csv b.csv --observer kinematics {options}").out)
    )
    assert observed[["speed", "distance"]].to_numpy() == pytest.approx(np.array([[20, 4]]))
    Path("design.toml").write_text(
        "clips = ['a.csv', 'b.csv']\nobservers = 'kinematics'\nsize = [32, 32]\n"
        "reader = { one_clip = true, columns.time = 'stamp' }"
    )
    manifest = pd.read_csv(io.StringIO(hs("stimuli make design.toml -o set --time-unit ms").out))
    assert manifest.loc[0, ["kinematics.speed", "kinematics.distance"]].tolist() == [20, 4]


def test_arena_labels_rows_with_the_given_policy_sources(hs):
    Path("arena_policies.py").write_text(
        "class Still:\n    def __call__(self, observations):\n"
        "        return [8] * len(observations)\n\nfirst, second = Still(), Still()"
    )
    hs_agents.load("leaver").save("saved.safetensors")
    names = ["arena_policies:first", "arena_policies:second", "saved.safetensors"]
    leavers = " ".join(f"--leaver {name}" for name in [*names, "leaver"])
    table = pd.read_csv(io.StringIO(hs(f"arena {leavers} --blocker random -n 2").out))
    assert table["leaver"].tolist() == [*names, "leaver-v0"]


def test_help_imports_no_numerical_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "hs_lab", "observe", "--help"]
    imports = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    assert "typer" in imports
    assert "numpy" not in imports


def list_commands(group):
    for command in group.commands.values():
        yield command
        if isinstance(command, typer.core.TyperGroup):
            yield from list_commands(command)


def test_every_command_and_parameter_has_a_help_sentence():
    for command in list_commands(typer.main.get_command(app)):
        assert command.get_short_help_str(65) == command.help.splitlines()[0]
        for parameter in command.params:
            sentence = parameter.help.partition(" [default: ")[0]
            assert sentence[0].isupper(), (command.name, parameter.name)
            assert sentence.endswith("."), (command.name, parameter.name)
