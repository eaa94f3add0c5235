"""Each feature that has no peer, at a typical size and at ten times that, on one core."""

import json
import os
import subprocess
import sys
import tempfile
import tracemalloc
from contextlib import chdir
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from timing import measure_seconds, pin_to_one_core

import hs_envs
import hs_observers
from hs_lab import regressors, stimuli
from hs_lab.stimuli.design import DEFAULT_OBSERVERS
from hs_lab.study import analysis, builder, simulation
from hs_lab.video.rendering import render

ROOM = Path(__file__).resolve().with_name("twelve_walls.toml")
rng = np.random.default_rng(0)


def record_episodes(n):
    return hs_envs.record("leave_block", n, 7, policies={"leaver": "leaver", "blocker": "blocker"})


def prepare_tracker_file(kind, n):
    """Write `n` rows of two animals in a tracker's format, and return a call that reads them."""
    walks = rng.normal(size=(2, n // 2, 2)).cumsum(axis=1) + np.array([0, 100])
    x, y = walks.reshape(2, n).round(2)
    frame, entity = np.divmod(np.arange(n), 2)
    rows = pd.DataFrame({"frame": frame, "entity": entity, "x": x, "y": y})
    path = Path("rows.xlsx" if kind == "Excel" else "1.txt")
    text = partial(pd.DataFrame.to_csv, index=False, header=False)
    if kind == "Excel":
        rows.to_excel(path, index=False)
    elif kind == "SLEAP HDF5":
        with h5py.File(path, "w") as file:
            file["tracks"] = np.stack([x, y]).reshape(2, 1, -1, 2).transpose(3, 0, 1, 2)
            file["track_names"], file["node_names"] = [b"a", b"b"], [b"nose"]
    elif kind == "TrajNet":
        tracks = rows.set_axis(list("fpxy"), axis=1).to_dict("records")
        path.write_text("\n".join(json.dumps({"track": track}) for track in tracks))
    else:
        header = "scorer,s,s,s\nbodyparts,nose,nose,nose\ncoords,x,y,likelihood\n"
        path.write_text(
            {
                "MOT": lambda: text(rows.assign(width=4, height=4, confidence=1)),
                "SLEAP CSV": lambda: "frame_idx,track,nose.x,nose.y\n" + text(rows),
                "DeepLabCut": lambda: header + rows[["x", "y"]].assign(p=1).to_csv(header=False),
                "ETH/UCY": lambda: text(rows.assign(z=0)[["frame", "entity", *"xzyxzy"]], sep=" "),
                "Charades": lambda: text(
                    rows.assign(t=17 * rows.index, z=0)[[*"txyzyxzzzzz"]], sep=" "
                ),
            }[kind]()
        )
    return partial(hs_observers.read_clips, path, 30, scale=1)


def prepare_load(suffix, n):
    record_episodes(n).save(f"clips.{suffix}", True)
    return partial(hs_envs.load_clips, f"clips.{suffix}", scale=1)


def prepare_render(suffix, n):
    return partial(render, hs_envs.record("follow", max_ticks=n), f"clip.{suffix}", overwrite=True)


def prepare_trace(n):
    prepare_render("mp4", n)()
    return partial(hs_observers.trace_video, "clip.mp4")


def make_design(n):
    kinds = {name: {"scenario": name} for name in ("leave_block", "collision")}
    keys = {"count": n // 2, "seconds": 1, "match": "speed", "size": [64, 48]}
    return keys | {"observers": ["space"], "factors": {"kind": kinds}}


def prepare_analysis(n):
    stimuli.make(make_design(100)).save("set", overwrite=True)
    Path("study.toml").write_text("stimuli = 'set'\nconsent = false\ntasks = ['class', 'agent']")
    study = builder.build_study("study.toml", "study", True)
    simulation.simulate_responses(study, "simulated", n // 100, overwrite=True)
    return partial(analysis.analyse_study, "study", ["simulated"])


def prepare_observe(name, n):
    return partial(hs_observers.load(name).observe, record_episodes(n))


def list_cases():
    """Yield each case's name, unit and typical size, and a function that prepares it for a size."""
    yield "`record`, zoo agents", "clips", 3000, lambda n: partial(record_episodes, n)
    for suffix, n in ("parquet", 3000), ("csv", 1000):
        save = lambda n, s=suffix: partial(record_episodes(n).save, f"clips.{s}", True)  # noqa: E731
        yield f"Save .{suffix}", "clips", n, save
        yield f"Read .{suffix}", "clips", n, partial(prepare_load, suffix)
    for kind in "DeepLabCut", "SLEAP CSV", "SLEAP HDF5", "MOT", "TrajNet", "ETH/UCY", "Charades":
        yield f"Read {kind}", "rows", 10_000, partial(prepare_tracker_file, kind)
    yield "Read Excel", "rows", 1000, partial(prepare_tracker_file, "Excel")
    for name in DEFAULT_OBSERVERS:
        yield f"`{name}`", "clips", 40 if name == "planner" else 300, partial(prepare_observe, name)
    yield "Draw .mp4", "frames", 30, partial(prepare_render, "mp4")
    yield "Draw .gif", "frames", 30, partial(prepare_render, "gif")
    yield "Trace a video", "frames", 60, prepare_trace
    yield "Match stimuli", "clips", 100, lambda n: partial(stimuli.make, make_design(n))
    search = lambda n: partial(stimuli.search, make_design(20), stimuli.Span(), n)  # noqa: E731
    yield "Search with `space`", "clips", 3000, search
    yield "Analyse a study", "trials", 3000, prepare_analysis
    scores = lambda n: partial(regressors.compute_frame_scores, record_episodes(n), "kinematics")  # noqa: E731
    yield "Regressors", "clips", 1000, scores


def measure_peak_memory(run):
    tracemalloc.start()
    run()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


def measure_scaling():
    yield "| Task | Size | Rate per second | Rate at 10× the size | Memory at 10× |"
    yield "|---|---|--:|--:|--:|"
    for name, unit, size, prepare in list_cases():
        rates, peaks = [], []
        for n in size, 10 * size:
            run = prepare(n)
            rates.append(
                f"{n / min(measure_seconds(run) for _ in range(3 if n == size else 1)):,.0f}"
            )
            peaks.append(measure_peak_memory(run))
        yield f"| {name} | {size:,} {unit} | {' | '.join(rates)} | {peaks[1] / peaks[0]:.1f}× |"


def time_command(*arguments, **variables):
    """Return the seconds that a new Python process takes."""
    line, environment = [sys.executable, *arguments], os.environ | variables
    return measure_seconds(subprocess.run, line, env=environment, capture_output=True, check=True)


def time_commands():
    def time_first_step(scenario):
        make = f"gym.make('hs_envs:HeiderSimmel/Leave-v0', scenario={str(scenario)!r})"
        program = f"import gymnasium as gym; env = {make}; env.reset(); env.step(0)"
        return time_command("-c", program, NUMBA_CACHE_DIR="cache")

    hs = partial(time_command, "-m", "hs_lab")
    yield "| Command | Seconds |\n|---|--:|"
    yield f"| `hs --help` | {min(hs('--help') for _ in range(3)):.2f} |"
    yield f"| The first step after installation | {time_first_step('leave_block'):.1f} |"
    yield f"| The first step in each later process | {time_first_step('leave_block'):.1f} |"
    yield f"| The same in a room that has not been used before | {time_first_step(ROOM):.1f} |"
    # The peak memory that a parent reads for its child includes the parent's own.
    main = """
import atexit, pathlib, hs_lab.__main__
atexit.register(lambda: pathlib.Path("status").write_text(open("/proc/self/status").read()))
hs_lab.__main__.main()
"""
    arguments = ("record", "leave_block", "-n", "1000000", "-o", "million.parquet")
    duration = time_command("-c", main, *arguments)
    memory = int(Path("status").read_text().partition("VmHWM:")[2].split()[0]) / 1e6
    size = Path("million.parquet").stat().st_size / 1e9
    usage = f"in {memory:.1f} GB of memory, into {size:.1f} GB"
    yield f"| `hs record leave_block -n 1000000`, {usage} | {duration:.0f} |"


def generate_rows():
    with pin_to_one_core(), tempfile.TemporaryDirectory() as directory, chdir(directory):
        yield from measure_scaling()
        yield ""
        yield from time_commands()
