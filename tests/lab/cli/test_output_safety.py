"""Commands replace only files that they wrote, and never their inputs."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hs_agents
from hs_envs import Clips, load_clips
from hs_envs.common.filesystem import write_bytes

TRACKS = "time,entity,x,y\n" + "".join(
    f"{frame / 10},{name},{frame},{y}\n" for frame in range(8) for name, y in (("a", 0), ("b", 3))
)


def read_tree(directory="."):
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def design(hs):
    paths = np.random.default_rng(0).normal(size=(4, 6, 2, 2))
    Clips.from_arrays(paths, 10).save("source.parquet")
    Path("design.toml").write_text("clips = 'source.parquet'\nobservers = []\nsize = [32, 32]")


@pytest.mark.usefixtures("design")
@pytest.mark.parametrize("has_manifest", [True, False])
def test_force_deletes_stale_videos_and_keeps_user_files(hs, has_manifest):
    Path("study.toml").write_text(
        "stimuli = 'set'\ntitle = 'T'\nconsent = 'C'\ntasks = ['class']\npractice = 0\ncatch = 0"
    )
    hs("stimuli make design.toml -o set")
    hs("study build study.toml -o study")
    if not has_manifest:
        Path("set/.hs-outputs").unlink()
        Path("study/.hs-outputs").unlink()
    user_files = ["set/videos/raw.mp4", "set/videos/clip-0009.mp4", "study/site/CNAME"]
    for name in user_files:
        Path(name).write_text(name)
    edited = "".join(Path("set/manifest.csv").read_text().splitlines(keepends=True)[:-1])
    Path("set/manifest.csv").write_text(edited)

    hs("stimuli make design.toml -o set --count 2 --force")
    hs("study build study.toml -o study --force")

    assert [Path(name).read_text() for name in user_files] == user_files
    expected = {"clip-0001.mp4", "clip-0002.mp4"}
    assert set(read_tree("set/videos")) == expected | {"raw.mp4", "clip-0009.mp4"}
    assert set(read_tree("study/site/videos")) == expected
    assert Path("set/backup-1/manifest.csv.bak").read_text() == edited


@pytest.mark.usefixtures("design")
@pytest.mark.parametrize("name", ["manifest.csv", "set.json", "videos/clip-0002.mp4", "videos"])
def test_user_file_with_an_output_name_is_refused(hs, name):
    write_bytes(Path("set", name), b"user data")
    before = read_tree()
    assert name in hs("stimuli make design.toml -o set --force", fails=True).err
    assert read_tree() == before


@pytest.mark.usefixtures("design")
def test_directory_with_only_system_files_is_empty(hs):
    names = [".DS_Store", "Thumbs.db", "desktop.ini", "._notes", ".lock", ".notes.partial"]
    for line in "render source.parquet --format png -o out", "record rod -n 2 -o out":
        shutil.rmtree("out", ignore_errors=True)
        for name in names:
            write_bytes(Path("out", name), b"kept")
        hs(line)
        assert [Path("out", name).read_bytes() for name in names] == [b"kept"] * len(names)


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("line", "source"),
    [
        ("observe tracks.csv --observer kinematics -o out.csv", "tracks.csv"),
        ("observe tracks.csv --observer kinematics --room room.toml -o out.csv", "room.toml"),
        ("observe tracks.csv --observer safety_plugin:score -o out.csv", "safety_plugin.py"),
        ("convert other.csv tracks.csv -o out.csv", "tracks.csv"),
        ("fit physics tracks.csv -o out.safetensors", "tracks.csv"),
        ("fit cif tracks.csv --ratings other.csv -o out.safetensors", "other.csv"),
        ("regressors tracks.csv --observer cif --events other.csv -o out.tsv", "other.csv"),
        ("render tracks.csv -o out.png", "tracks.csv"),
        ("trace tracks.csv -o out.csv", "tracks.csv"),
        ("record scenario.toml -o out.csv", "scenario.toml"),
        ("record leave_block --policy leaver=agent.safetensors -o out.csv", "agent.safetensors"),
    ],
)
def test_output_linked_to_an_input_is_refused(hs, monkeypatch, link, line, source):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.delitem(sys.modules, "safety_plugin", raising=False)
    for name in "tracks.csv", "other.csv":
        Path(name).write_text(TRACKS)
    Path("room.toml").write_text("corners = [[0, 0], [9, 0], [0, 9]]")
    Path("scenario.toml").write_text("[[entities]]\nrole = 'a'")
    Path("safety_plugin.py").write_text("def score(clip):\n    return 1")
    hs_agents.load("leaver").save("agent.safetensors")
    link(source, line.split()[-1])
    before = read_tree()
    assert "would replace the input" in hs(f"{line} --force", fails=True).err
    assert read_tree() == before


@pytest.mark.usefixtures("design")
def test_inputs_in_an_output_directory_are_not_replaced(hs):
    hs("stimuli make design.toml -o set")
    hs("render source.parquet -o videos")
    Path("design.toml").write_text("clips = 'videos/../set/clips.parquet'")
    before = read_tree()
    for line in (
        "stimuli make design.toml -o set",
        "trace videos/0.mp4 -o out.csv --overlay videos",
        "convert set/clips.parquet -o ./set/../set/clips.parquet",
    ):
        assert "would replace the input" in hs(f"{line} --force", fails=True).err
    assert read_tree() == before


@pytest.mark.usefixtures("design")
def test_python_program_can_save_over_the_file_that_it_loaded(hs):
    hs("convert source.parquet -o copy.parquet")
    load_clips("source.parquet")[:1].save("source.parquet", overwrite=True)
    assert len(load_clips("source.parquet")) == 1


@pytest.mark.parametrize("target_exists", [True, False])
def test_symbolic_link_output_writes_the_target(hs, target_exists):
    Path("tracks.csv").write_text(TRACKS)
    Path("disk").mkdir()
    if target_exists:
        Path("disk/target").touch(0o600)
    Path("out.csv").symlink_to("disk/target")
    Path("stills").symlink_to("disk/stills")
    hs("observe tracks.csv --observer kinematics -o out.csv" + " --force" * target_exists)
    hs("render tracks.csv --format png -o stills")
    assert Path("out.csv").is_symlink()
    assert pd.read_csv("disk/target")["speed"].tolist() == pytest.approx([10])
    assert Path("disk/stills/tracks.png").is_file()
    assert not target_exists or Path("disk/target").stat().st_mode & 0o777 == 0o600


def test_link_loop_and_named_pipe_are_not_replaced(hs):
    Path("loop.csv").symlink_to("loop.csv")
    os.mkfifo("pipe.csv")
    for name in "loop.csv", "pipe.csv":
        assert "not a regular file" in hs(f"record rod -o {name} --force", fails=True).err
    assert Path("loop.csv").is_symlink()
    assert Path("pipe.csv").is_fifo()


def test_resume_updates_the_checkpoint_and_deletes_no_event_file(hs, monkeypatch):
    def interrupt_halfway(fraction):
        if fraction > 0.6:
            raise KeyboardInterrupt

    monkeypatch.setattr("hs_agents.training.runner.CHECKPOINT_INTERVAL", 0)
    with pytest.raises(KeyboardInterrupt):
        hs_agents.train("run", steps=5000, iterations=1, progress_callback=interrupt_halfway)
    assert list(Path("run/tensorboard").iterdir())
    (user_file := Path("run/tensorboard/events.out.tfevents.0.evaluation")).touch()
    hs("train run --resume")
    assert user_file.exists()
    curve = pd.read_csv("run/curves.csv").query("agent == 'leaver'")
    plotted = EventAccumulator("run/tensorboard").Reload().Scalars("reward/leaver")
    assert [point.step for point in plotted] == curve["steps"].tolist()
