"""Commands that receive a signal, run out of disk space, or get oversized input."""

import resource
import signal
import subprocess
import sys
import time
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hs_envs import Clips, load_clips, record
from hs_envs.clips.io.formats import excel

HS_COMMAND = [sys.executable, "-m", "hs_lab"]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_recording_keeps_the_existing_file(tmp_path, signal_number):
    record("rod", 3).save(path := tmp_path / "clips.parquet")
    line = [*HS_COMMAND, "record", "collision", "-n", "3000000", "-o", path, "--force"]
    with subprocess.Popen(
        line, stderr=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:  # fmt: skip
        while not any(file.stat().st_size for file in tmp_path.glob(".*.partial")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal_number)
        message = process.communicate()[1]
    assert len(load_clips(path)) == 3
    if signal_number != signal.SIGKILL:
        assert (process.returncode, message[:7], message.count("\n")) == (130, "Stopped", 1)
        assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "line",
    [
        "record collision -n 2000 -o out.parquet",
        "record collision -n 2000 -o out.csv",
        "record collision -n 2000 -o out",
        "render follow -o out.mp4",
        "render follow -o out.gif",
        "stimuli make design.toml -o out",
    ],
)
def test_full_disk_is_reported_and_leaves_no_partial_output(hs, line):
    Path("design.toml").write_text("scenario = 'follow'\ncount = 2\nobservers = []")
    record("collision"), record("follow")  # fills Numba's cache before the limit applies
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        message = hs(line, fails=True).err
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "not enough disk space" in message
    remaining = {path.name for path in Path().rglob("*") if path.is_file()}
    assert remaining <= {"design.toml", "_plan.json"}
    hs(line)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("record collision -n 100000000 -o out.parquet", "at most 250,000,000"),
        ("record collision -n 10000000000000 -o out", "shards"),
        ("record crowd.toml -o out.parquet", "[1, 64]"),
        ("record walls.toml -o out.parquet", "[3, 256]"),
        ("record huge.toml -o out.parquet", "over 1,000,000 bytes"),
        ("observe huge.csv --fps 1 --observer intention", "over 2,000,000,000 bytes"),
        ("observe rows.parquet --fps 1 --observer intention", "samples"),
        ("observe packed.xlsx --fps 1 --observer intention", "unpacks"),
        ("render slow.parquet -o out.mp4", "frames to render"),
        ("synthesize --seconds 1e9 -o out.parquet", "samples"),
    ],
)
def test_oversized_input_is_refused_before_allocation(hs, monkeypatch, line, expected):
    for name in "huge.toml", "huge.csv":
        with Path(name).open("wb") as file:
            file.truncate(3 * 10**9)
    Path("crowd.toml").write_text("[[entities]]\nrole = 'a'\n" * 65)
    walls = [[[0, k], [1, k]] for k in range(300)]
    room = f"room = {{ corners = [[0, 0], [9, 0], [0, 9]], extra_walls = {walls} }}"
    Path("walls.toml").write_text(f"{room}\n[[entities]]\nrole = 'a'")
    pq.write_table(pa.table({"x": pa.nulls(2000)}), "rows.parquet")
    if "rows" in line:
        monkeypatch.setattr("hs_envs.clips.base.MAX_SAMPLES", 1000)
    monkeypatch.setattr(excel, "MAX_UNCOMPRESSED_BYTES", 1000)
    with zipfile.ZipFile("packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 2000)
    slow = Clips.from_arrays([[[[0, 0]], [[1, 1]]]], 30)
    replace(slow, times=slow.times * 1e8).save("slow.parquet")
    hs(line, fails=True)  # so that imports are not measured
    tracemalloc.start()
    message = hs(line, fails=True).err
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert expected in message
    assert peak < 50e6


def wait_until(condition, timeout):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def list_workers(parent):
    return [child for child in parent.children() if "LokyProcess" in " ".join(child.cmdline())]


@pytest.mark.parametrize(
    "line", ["record collision -n 3000000 --jobs 2 -o out", "reproduce out --zoo"]
)
def test_workers_exit_after_their_parent_is_killed(tmp_path, line):
    parent = psutil.Popen([*HS_COMMAND, *line.split()], cwd=tmp_path, stderr=subprocess.DEVNULL)
    children = []
    try:
        # A worker starts a thread only once it has read its arguments from the parent.
        wait_until(lambda: sum(w.num_threads() > 1 for w in list_workers(parent)) == 2, 120)
        children = parent.children(recursive=True)
        parent.kill()
        wait_until(lambda: not any(map(is_running, children)), 30)
    finally:
        for process in filter(is_running, [parent, *children]):
            process.kill()
        parent.wait()
