"""Compares interactive fields with hmmlearn on one core, and measures how time and memory scale.

Both fit 15 full-covariance Gaussians to the same observations, initialised by k-means, until an
iteration gains under 0.002 in log likelihood per observation. Our chain also has durations.
hmmlearn runs the faster of its two implementations.
"""

import tracemalloc

import numpy as np
from hmmlearn.hmm import GaussianHMM
from timing import HEADER, compare_rates, measure_rate, measure_seconds, pin_to_one_core

import hs_observers
from hs_envs import Clips
from hs_observers.models.cif.examples import build_examples
from hs_observers.models.cif.fields import compress_motion, compute_quadratic_features
from hs_observers.models.cif.learning import fit_hard_em

N_FIELDS, MIN_STD, MAX_ITER = 15, 0.15, 200
cif = hs_observers.load("cif")


def compare_with_hmmlearn(clip_count, seconds):
    """Yield table rows for fitting and for filtering, in observations per second."""
    clips = cif.sample(clip_count, seconds)
    positives, *_ = build_examples(clips, None, None, 0.2, np.random.default_rng(0))
    z, lengths = compress_motion(positives.observations[0]), positives.lengths

    def fit_ours(durations=True):
        data, rng = positives._replace(observations=z), np.random.default_rng(0)
        return fit_hard_em(data, N_FIELDS, durations, MIN_STD, MAX_ITER, rng)

    def fit_peer(implementation):
        options = {"tol": 2e-3 * len(z), "covars_prior": MIN_STD**2 * np.eye(5), "random_state": 0}
        options |= {"n_iter": MAX_ITER, "implementation": implementation}
        return GaussianHMM(N_FIELDS, "full", **options).fit(z, lengths)

    def make_run(function, *arguments):
        return lambda: (function(*arguments), len(z))[1]

    def compare_task(name, run_task, run_peer):
        fastest = max((make_run(run_peer, mode) for mode in ("log", "scaling")), key=measure_rate)
        label = f"{name}, {len(z):,} observations"
        return compare_rates(label, make_run(run_task), "hmmlearn", fastest)

    yield compare_task("Fit one chain", fit_ours, fit_peer)
    (fields, chain, _), peer = fit_ours(durations=False), fit_peer("scaling")

    def filter_ours():
        chain.filter_forward(fields.compute_log_densities(compute_quadratic_features(z)), lengths)

    def filter_peer(implementation):
        peer.set_params(implementation=implementation).score(z, lengths)

    yield compare_task("HMM filter", filter_ours, filter_peer)


def measure_cost(label, clips, pair_count):
    """Return a table row with the time and peak memory of scoring `clips`."""
    seconds = measure_seconds(cif.observe, clips)
    tracemalloc.start()
    cif.observe(clips)
    peak_megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return f"| {label} | {pair_count:,} | {seconds:.2f} | {peak_megabytes:.0f} |"


def generate_rows():
    """Yield the lines of both Markdown tables."""
    rng = np.random.default_rng(0)
    with pin_to_one_core():
        yield HEADER
        yield from compare_with_hmmlearn(40, 10)
        yield from compare_with_hmmlearn(100, 20)
        yield "\n| `cif` on | Pairs | Seconds | Peak MB |\n|---|--:|--:|--:|"
        cif.observe(cif.sample(1))
        for n, step_count in (2, 10_000), (2, 100_000), (20, 100), (64, 100):
            clips = Clips.from_arrays([rng.normal(size=(step_count, n, 2)).cumsum(axis=0)], 5)
            yield measure_cost(f"{n} entities for {step_count:,} steps", clips, n * (n - 1) // 2)
