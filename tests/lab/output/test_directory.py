"""Staged writes into an output directory."""

import random
import shutil
from pathlib import Path

import pytest

from hs_envs import InputError
from hs_envs.common.filesystem import write_bytes
from hs_lab.output.directory import stage_directory


def read_tree(directory):
    paths = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def write_staged(directory, files, **options):
    with stage_directory(directory, overwrite=True, **options) as staging:
        for name, content in files.items():
            write_bytes(staging / name, content)


@pytest.mark.parametrize("seed", range(10))
def test_random_runs_and_edits_lose_no_user_content(tmp_path, seed):
    rng, names = random.Random(seed), ["a", "b", "sub/c", "sub/d", "sub/deep/e"]
    user_contents = {}
    for step in range(12):
        if rng.random() < 0.25:
            name = rng.choice(names)
            if (tmp_path / name).exists():
                user_contents.pop((tmp_path / name).read_bytes(), None)
            write_bytes(tmp_path / name, content := f"user {step}".encode(), overwrite=True)
            user_contents[content] = name
            continue
        files = {name: f"run {step}".encode() for name in rng.sample(names, rng.randint(1, 4))}
        before = read_tree(tmp_path)
        try:
            write_staged(tmp_path, files, producer="test")
        except FileExistsError:
            assert read_tree(tmp_path) == before
            assert any(before.get(name) in user_contents for name in files)
        else:
            after = read_tree(tmp_path)
            assert {n: content for n, content in after.items() if content[:3] == b"run"} == files
            assert user_contents.keys() <= set(after.values())


@pytest.mark.parametrize("completed_moves", [0, 1, 2])
def test_interrupted_commit_lacks_marker_and_can_be_repeated(
    tmp_path, monkeypatch, completed_moves
):
    names, move_file, moves = ["a", "index", "z"], shutil.move, []
    write_staged(tmp_path, dict.fromkeys(names, b"first"), completion_marker="index")

    def move_until_interrupted(source, destination):
        if len(moves) == completed_moves:
            raise KeyboardInterrupt
        moves.append(move_file(source, destination))

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "move", move_until_interrupted)
        with pytest.raises(KeyboardInterrupt):
            write_staged(tmp_path, dict.fromkeys(names, b"second"), completion_marker="index")
    assert not (tmp_path / "index").exists()
    write_staged(tmp_path, dict.fromkeys(names, b"third"), completion_marker="index")
    assert [path.read_bytes() for path in tmp_path.glob("[!.]*")] == [b"third"] * 3


def test_force_keeps_the_files_of_another_command(tmp_path):
    write_staged(tmp_path, {"site/index.html": b"site"})
    write_staged(tmp_path, {"report.html": b"report"})
    assert (tmp_path / "site/index.html").read_bytes() == b"site"


def test_staging_is_locked_and_discarded_after_an_interrupt(tmp_path):
    def write(text, fails=False):
        with stage_directory(tmp_path, "marker", overwrite=True) as staging:
            (staging / "marker").write_text(text)
            with (
                pytest.raises(InputError, match="Another run"),
                stage_directory(tmp_path, "marker", True),
            ):
                pass
            if fails:
                raise KeyboardInterrupt

    write("old")
    with pytest.raises(KeyboardInterrupt):
        write("new", fails=True)
    assert [file.read_text() for file in tmp_path.glob("[!.]*")] == ["old"]
