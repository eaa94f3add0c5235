"""Timing utilities. Runs of a task and of its peer alternate, so that machine load affects both."""

import os
import statistics
import time
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

ROUND_COUNT = 5
HEADER = "| Task | Rate per second | Compared with | Its rate | Ratio |\n|---|--:|---|--:|--:|"


@contextmanager
def pin_to_one_core():
    """Restrict this process, and any that it starts, to one core."""
    if not hasattr(os, "sched_setaffinity"):
        raise SystemExit("The benchmarks pin themselves to one core, which needs Linux.")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        with threadpool_limits(1):
            yield
    finally:
        os.sched_setaffinity(0, cores)


def measure_seconds(task, *arguments, **keywords):
    start = time.perf_counter()
    task(*arguments, **keywords)
    return time.perf_counter() - start


def measure_rate(run, clock=time.perf_counter):
    """Return items per second, where `run` returns the number of items that it processed."""
    start = clock()
    return run() / (clock() - start)


def compare_rates(task, run_task, peer_name, run_peer, clock=time.perf_counter):
    """Return a table row with the median rates and the median ratio."""
    run_task(), run_peer()
    rates = [
        (measure_rate(run_task, clock), measure_rate(run_peer, clock)) for _ in range(ROUND_COUNT)
    ]
    our_rate, peer_rate = (statistics.median(column) for column in zip(*rates, strict=True))
    ratio = statistics.median(a / b for a, b in rates)
    ratio_text = f"{ratio:.3f}" if ratio < 0.2 else f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}"
    return f"| {task} | {our_rate:,.0f} | {peer_name} | {peer_rate:,.0f} | {ratio_text}× |"
