"""Measures the accuracy and speed of the planner and the video tracker, on one core.

Run `python benchmarks/observing.py`. The chase videos need HS_DATA.
"""

import sys
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from timing import pin_to_one_core

import hs_envs
import hs_observers
from hs_envs.rendering.canvas import Canvas
from hs_envs.rendering.style import PALETTE
from hs_lab.video.encoding import encode_video
from hs_lab.video.rendering import get_entity_shapes, render
from hs_observers import trace_video
from hs_observers.datasets import corpora

SEED = 45


def time_call(function, *arguments):
    """Return the function's result, and its duration in seconds."""
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def benchmark_planner():
    """Print the planner's accuracy and speed on noisy rollouts of `leave_block` of at least 1 s."""
    planner, rng = hs_observers.load("planner"), np.random.default_rng(SEED)
    planner.observe(hs_envs.record("rod", 1))
    print("| Agents | act_every | Class right | No class | Leaver right | Clips a second |")
    print("|---|--:|--:|--:|--:|--:|")
    for suffix, act_every in product(("", "-alt3", "-smooth"), (1, 5)):
        policies = {role: role + suffix for role in ("leaver", "blocker")}
        clips = hs_envs.record("leave_block", 3000, SEED, policies=policies, act_every=act_every)
        clips = clips[clips.n_frames > 20][:200]
        noisy = replace(clips, positions=rng.normal(clips.positions, 0.05))
        scores, seconds = time_call(planner.observe, noisy)
        classes, p_leave = scores.per_clip.iloc[:, 1:].to_numpy(), scores.per_entity["p_leave"]
        has_class = ~np.isnan(classes[:, 0])
        is_leaver_correct = p_leave.to_numpy()[::2] > p_leave.to_numpy()[1::2]
        rates = has_class & (classes.argmax(axis=1) == 0), ~has_class, is_leaver_correct
        cells = " | ".join(f"{values.mean():.3f}" for values in rates)
        names = ", ".join(policies.values())
        print(f"| {names} | {act_every} | {cells} | {len(clips) / seconds:.0f} |")


def print_tracking_row(name, videos, expected_paths):
    """Track `videos`, and print their errors. `expected_paths` has each one's paths by entity."""
    trace_video(videos[0])
    clips, seconds = time_call(lambda: [trace_video(video)[0] for video in videos])
    errors = np.concat(
        [
            np.linalg.norm(clip.positions[:, clip.entities.index(entity)] - path, axis=1)
            for clip, paths in zip(clips, expected_paths, strict=True)
            for entity, path in paths.items()
        ]
    )
    median, p95 = np.nanquantile(errors, [0.5, 0.95])
    speed = sum(len(clip.times) / clip.fps for clip in clips) / seconds
    print(f"| {name} | {median:.2f} | {p95:.2f} | {np.isnan(errors).mean():.1%} | {speed:.0f}× |")


def benchmark_tracker():
    """Print the tracker's error in pixels and its speed, on rendered videos and on the chases."""
    print("\n| Videos | Median error | 95th percentile | Missing | Real time |")
    print("|---|--:|--:|--:|--:|")
    policies = {"leaver": "leaver", "blocker": "blocker"}
    parts = [hs_envs.record("leave_block", 30, SEED, policies=policies)]
    parts += [hs_envs.record(name, 10, SEED) for name in ("block_object", "collision", "rod")]
    clips = hs_envs.Clips.concat(parts)
    with tempfile.TemporaryDirectory() as directory:
        videos = [Path(directory) / f"{index}.mp4" for index in range(len(clips))]
        for index, video in enumerate(videos):
            render(clips[[index]], video)
        pixels = (clip.positions * (20, -20) + (320, 240) for clip in clips)
        paths = [{"red": p[:, 0], "green": p[:, 1]} for p in pixels]
        print_tracking_row("60 of our own", videos, paths)
    if data_directory := corpora.get_data_directory():
        chases = corpora.load_chases(data_directory)
        paths = [dict(zip(c.entities, c.positions.swapaxes(0, 1), strict=True)) for c in chases]
        videos = [data_directory / "psyanim" / "videos" / name for name in chases.names]
        print_tracking_row("84 chases", videos, paths)


def benchmark_calibration():
    """Print the error in radii after rendering, tracking and calibrating each built-in scenario."""
    print("\n| Videos | Calibrated | Median error | 95th percentile | Missing |")
    print("|---|--:|--:|--:|--:|")
    parts = [hs_envs.record(name, 5, SEED + 1) for name in hs_envs.SCENARIOS]
    for size in (640, 480), (1280, 720), (320, 240):
        errors = []
        for clips in (part[[index]] for part in parts for index in range(len(part))):
            clip = clips[0]
            canvas = Canvas(clip.room, shapes=get_entity_shapes(clips, 0), size=size)
            with tempfile.NamedTemporaryFile(suffix=".mp4") as file:
                encode_video(map(canvas.render_bgra, clip.positions), clip.fps, "mp4", file)
                file.flush()
                try:
                    tracked = trace_video(file.name, room=clip.room)[0]
                    order = list(map(tracked.entities.index, list(PALETTE)[: len(clip.entities)]))
                except ValueError as error:
                    print(f"{clip.name}: {error}", file=sys.stderr)
                    continue
            errors.append(
                np.linalg.norm(tracked.positions[:, order] - clip.positions, axis=2).ravel()
            )
        count, errors = f"{len(errors)} of {sum(map(len, parts))}", np.concat(errors)
        median, p95 = np.nanquantile(errors, [0.5, 0.95])
        print(f"| {size} | {count} | {median:.3f} | {p95:.3f} | {np.isnan(errors).mean():.1%} |")


if __name__ == "__main__":
    with pin_to_one_core():
        benchmark_planner()
        benchmark_tracker()
        benchmark_calibration()
