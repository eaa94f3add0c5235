"""Measures how an observer's class depends on speed, frame rate and position noise.

Run `python benchmarks/robustness.py planner`, or name any observer that gives `p_hh`, `p_ho` and
`p_oo`. A cell is one scenario at one speed, frame rate and noise level. Each clip is sampled at its
own random phase, except in the unchanged cell, which is the recording itself.
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

import hs_envs
import hs_observers
from hs_envs import Clips
from hs_envs.scenarios.builtin import SCENARIOS
from hs_envs.scenarios.scenario import FPS
from hs_observers.base import CLASS_COLUMNS
from hs_observers.coverage import suppress_coverage_logging

SEED = 9001  # not used in development
PAIR_SCENARIOS = tuple(name for name, s in SCENARIOS.items() if len(s.entities) == 2)
SPEEDS = (0.4, 0.7, 1.0, 1.5, 2.5)
FRAME_RATES = (10, 15, 20, 24, 30, 60)
NOISE_LEVELS = (0.0, 0.05, 0.15)
METHODS = ("retime", "scale", "substep")
"""How the speed is changed.

`retime` plays the recording at another speed, and interpolates it linearly, as `hs render` and
`hs stimuli` do. `scale` multiplies the scenario's push, speed limit and start speeds. `substep` is
`retime` on a simulation with shorter ticks, so frames between two pushes show the exact contacts.
"""
SUBSTEP_COUNT = 4
MAX_WRONG_RATE = 0.1


def scale_speeds(scenario, factor):
    """Return the scenario with its push, speed limits and start speeds multiplied by `factor`."""
    entities = tuple(
        replace(
            entity,
            start_speed=tuple(factor * speed for speed in scenario.get_start_speeds(entity)),
            max_speed=entity.max_speed and factor * entity.max_speed,
        )
        for entity in scenario.entities
    )
    push, max_speed = factor * scenario.push, factor * scenario.max_speed
    return replace(scenario, entities=entities, push=push, max_speed=max_speed)


def subdivide_ticks(scenario, count):
    """Return a scenario that takes `count` ticks for the motion of one tick of `scenario`."""
    return replace(
        scale_speeds(scenario, 1 / count),
        links=tuple(replace(link, period=count * link.period) for link in scenario.links),
        drag=scenario.drag / count,
        max_ticks=count * scenario.max_ticks,
        act_every=count * scenario.act_every,
    )


def record_motion(scenario, method, speed, clip_count, seed, policies=None):
    """Return a recording, and the number of its frames that are played in one second."""
    scenario, frame_rate = hs_envs.load_scenario(scenario), speed * FPS
    if method == "scale":
        scenario, frame_rate = scale_speeds(scenario, speed), FPS
    elif method == "substep":
        scenario, frame_rate = subdivide_ticks(scenario, SUBSTEP_COUNT), SUBSTEP_COUNT * frame_rate
    return hs_envs.record(scenario, clip_count, seed, policies=policies), frame_rate


def sample_clips(clips, source_fps, fps, noise, rng, random_phase=True):
    """Play `clips` at `source_fps`, sample them at `fps`, and add noise in disc radii."""
    paths, step = [], source_fps / fps
    for clip in clips:
        last_index = len(clip.positions) - 1
        start = min(rng.uniform(0, step), last_index) if random_phase else 0
        indices = np.arange(start, last_index + 1e-9, step)
        previous = np.minimum(indices.astype(int), last_index - 1)
        before, after = clip.positions[previous], clip.positions[previous + 1]
        path = before + (indices - previous)[:, None, None] * (after - before)
        paths.append(path + rng.normal(0, noise, path.shape))
    return Clips.from_arrays(paths, fps, facts=clips.facts[["class"]], room=clips.room)


def compute_rates(observer, clips):
    """Return the fractions of `clips` that get a wrong class, and that get none."""
    try:
        with suppress_coverage_logging():
            probabilities = observer.observe(clips).per_clip[list(CLASS_COLUMNS)].to_numpy()
    except hs_envs.InputError:
        return 0.0, 1.0
    has_class = ~np.isnan(probabilities).any(axis=1)
    predicted = np.array(CLASS_COLUMNS)[np.nan_to_num(probabilities).argmax(axis=1)]
    is_wrong = has_class & (predicted != "p_" + clips.facts["class"].to_numpy(str))
    return is_wrong.mean(), 1 - has_class.mean()


def run_grid(
    observer, clip_count=40, seed=SEED, scenarios=PAIR_SCENARIOS, methods=METHODS, speeds=SPEEDS,
    frame_rates=FRAME_RATES, noise_levels=NOISE_LEVELS, policies=None,
):  # fmt: skip
    """Return a table with the `wrong` and `abstained` fractions of each cell.

    The first row of each scenario has the method `unchanged`.
    """
    observer, rng, rows = hs_observers.load(observer), np.random.default_rng(seed), []
    for scenario in scenarios:
        roles = hs_envs.load_scenario(scenario).roles
        own_policies = {role: name for role, name in (policies or {}).items() if role in roles}
        clips = hs_envs.record(scenario, clip_count, seed, policies=own_policies)
        rows.append((scenario, "unchanged", 1.0, FPS, 0.0, *compute_rates(observer, clips)))
        for method, speed in product(methods, speeds):
            if method == "scale" and speed == 1 and "retime" in methods:
                continue  # the same motion as `retime`
            motion = record_motion(scenario, method, speed, clip_count, seed, own_policies)
            for fps, noise in product(frame_rates, noise_levels):
                rates = compute_rates(observer, sample_clips(*motion, fps, noise, rng))
                rows.append((scenario, method, speed, fps, noise, *rates))
    columns = ["scenario", "method", "speed", "fps", "noise", "wrong", "abstained"]
    return pd.DataFrame(rows, columns=columns)


def summarize_grid(cells, by="scenario"):
    """Return the mean and the worst rates for each value of the column `by`."""
    return cells.groupby(by, sort=False).agg(
        mean_wrong=("wrong", "mean"),
        max_wrong=("wrong", "max"),
        failed_cells=("wrong", lambda rates: (rates > MAX_WRONG_RATE).sum()),
        mean_abstained=("abstained", "mean"),
        max_abstained=("abstained", "max"),
    )


def print_report(cells):
    """Print the unchanged cells, a summary for each factor, and the worst cells."""
    is_unchanged = cells["method"] == "unchanged"
    changed = cells[~is_unchanged]
    tables = [cells[is_unchanged].set_index("scenario")[["wrong", "abstained"]]]
    tables += [
        summarize_grid(changed, by) for by in ("scenario", "method", "speed", "fps", "noise")
    ]
    for table in (*tables, changed.nlargest(8, "wrong")):
        print(table.round(3).to_string(), end="\n\n")
    print(
        f"{len(changed):,} cells: {changed['wrong'].mean():.2%} wrong and"
        f" {changed['abstained'].mean():.2%} abstained on average; the worst has"
        f" {changed['wrong'].max():.1%} wrong, and {(changed['wrong'] > MAX_WRONG_RATE).sum()} have"
        f" over {MAX_WRONG_RATE:.0%}."
    )


def main():
    """Run the grid that the command line specifies."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("observer", help="a name, a file from hs fit, or module:name")
    parser.add_argument("-n", "--clip-count", type=int, default=40, help="clips in each cell")
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--scenarios", nargs="+", default=PAIR_SCENARIOS)
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--speeds", nargs="+", type=float, default=SPEEDS)
    parser.add_argument("--frame-rates", nargs="+", type=float, default=FRAME_RATES)
    parser.add_argument("--noise-levels", nargs="+", type=float, default=NOISE_LEVELS)
    parser.add_argument("--policy", action="append", default=[], metavar="ROLE=NAME")
    parser.add_argument("-o", "--output", help="also write every cell to this CSV file")
    options = vars(parser.parse_args())
    output, policies = options.pop("output"), dict(p.split("=", 1) for p in options.pop("policy"))
    cells = run_grid(**options, policies=policies)
    if output:
        cells.to_csv(output, index=False)
    print_report(cells)


if __name__ == "__main__":
    main()
