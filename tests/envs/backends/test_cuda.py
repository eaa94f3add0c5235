import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hs_agents import zoo
from hs_envs import Worlds
from hs_envs.backends.cpu import Device


def test_cuda_kernels_match_cpu_in_simulator():
    script = Path(__file__).parents[3] / "benchmarks/gpu.py"
    result = subprocess.run(
        [sys.executable, script, "check"],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert "| pixels |" in result.stdout


class MockGpuArray(np.ndarray):
    """Counts the operations for which a CuPy array would wait for the GPU."""

    sync_count = 0

    def read_on_host(self):
        MockGpuArray.sync_count += 1
        return np.asarray(self)

    def __bool__(self):
        return bool(self.read_on_host())

    def __int__(self):
        return int(self.read_on_host())

    def nonzero(self):
        return self.read_on_host().nonzero()


class MockGpu(Device):
    """An asynchronous device, which runs the CPU's kernels and counts them."""

    is_asynchronous = True
    launch_count = 0
    xp = property(lambda self: self)

    def __getattr__(self, name):
        def call_numpy(*arguments, **options):
            result = getattr(np, name)(*arguments, **options)
            return result if result is None else result.view(MockGpuArray)

        return call_numpy

    def to_host(self, array):
        return array.read_on_host()

    def raise_deferred_error(self, wait=False):
        MockGpuArray.sync_count += wait

    def run(self, *arguments, **options):
        self.launch_count += 1
        super().run(*arguments, **options)
        return 0


@pytest.mark.parametrize(
    ("options", "expected_launch_count", "is_synchronous"),
    [
        ({}, 2, False),
        ({"autoreset": "same_step"}, 3, False),
        ({"policies": {"blocker": zoo.blocker_v0}}, 4, False),
        ({"observation": "pixels"}, 4, False),
        ({"policies": {"blocker": ["random", zoo.blocker_v0]}}, None, True),
    ],
)
def test_launch_and_sync_counts_of_step(
    monkeypatch, options, expected_launch_count, is_synchronous
):
    monkeypatch.setattr("hs_envs.simulation.worlds._load_device", lambda *_: MockGpu())
    worlds = Worlds("leave_block", 8, **options)
    worlds.reset(0)
    actions = memoryview(np.zeros((len(worlds.agents), 8), np.int64))  # not a known host type
    MockGpuArray.sync_count = worlds.device.launch_count = 0
    for _ in range(40):  # more than one episode
        worlds.step(actions)
    assert (MockGpuArray.sync_count > 0) == is_synchronous
    if not is_synchronous:
        assert worlds.device.launch_count == 40 * expected_launch_count
