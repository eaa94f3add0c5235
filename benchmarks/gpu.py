"""Checks worlds on a GPU against the CPU's, and then times them and training.

    python benchmarks/gpu.py [check] [time] [train]

It runs from a bare checkout, on Python 3.12 too. With NUMBA_ENABLE_CUDASIM=1, `check` needs no GPU.
"""

import array
import pickle
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "agents")]

import gymnasium as gym  # noqa: E402
import numpy as np  # noqa: E402

import hs_agents  # noqa: E402
from hs_agents import zoo  # noqa: E402
from hs_envs import SCENARIOS, Entity, InputError, Scenario, Worlds, generate_rooms, load_scenario  # noqa: E402
from hs_envs.backends.cuda import IS_SIMULATED  # noqa: E402

LEAVE = "HeiderSimmel/Leave-v0"
WORKSHOP = ROOT / "examples/workshop.toml"
TOLERANCE = 1e-9  # in a position after one tick from the same state
MAX_OUTLIERS = (
    1e-4  # the fraction of ticks that may exceed it: rounding decides tangential contacts
)
MAX_CHANGED_CHOICES = 1e-3  # the fraction of ticks on which rounding may break a policy's tie
WORLD_COUNT, TICK_COUNT = (3, 8) if IS_SIMULATED else (20_000, 70)
rng = np.random.default_rng(0)


def move_away(observations):
    return observations[:, :2] - observations[:, 4:6]


def reward_centre(batch):
    distance = np.linalg.norm(batch.positions[:, batch.own], axis=1)
    return -distance, distance < 2


def list_cases():
    for name, scenario in SCENARIOS.items():
        yield name, name, {"policies": dict.fromkeys(scenario.agents[1:], "scripted")}
    room = ROOT / "benchmarks/twelve_walls.toml"
    yield "12 walls", room, {"policies": {"blocker": "scripted"}}
    pool = ["random", "scripted", zoo.blocker_v0, move_away]
    for name, options in {
        "zoo": {"policies": {"blocker": zoo.blocker_v0}, "autoreset": "same_step"},
        "pool": {"policies": {"blocker": pool}},
        "continuous": {"policies": {"blocker": "random"}, "continuous": True, "act_every": 2},
        "pixels": {"observation": "pixels", "image_size": 24},
    }.items():
        yield name, "leave_block", options
    yield "own goal", Scenario("centre", (Entity("seeker", reward_centre),)), {}
    rooms = {"rooms": generate_rooms(8), "policies": {"blocker": ["scripted", "random"]}}
    yield "rooms", "leave_block", rooms | {"observation": "egocentric", "starts": "contested"}
    yield "bodies, items and doors", WORKSHOP, {"observation": "pixels", "image_size": 16}
    yield "sight radius", WORKSHOP, {"observation": "egocentric", "sight_radius": 6}


def check_case(name, scenario, options):
    if IS_SIMULATED:  # so that episodes restart within its few ticks
        scenario = load_scenario(scenario, 5)
    cpu, gpu = (
        Worlds(scenario, WORLD_COUNT, device=device, **options) for device in ("cpu", "cuda")
    )
    to_host, errors, differences, changed_choices = gpu.device.to_host, [], [], []
    cpu.reset(1)
    gpu.reset(1)
    errors.append(np.abs(to_host(gpu.positions) - cpu.positions).max(axis=(1, 2)))
    shape = (len(cpu.agents), WORLD_COUNT)
    for _ in range(TICK_COUNT):
        gpu.set_state(state := cpu.get_state())
        cpu.set_state(state)
        actions = rng.integers(cpu.simulator.action_count, size=shape)
        actions = rng.normal(size=(*shape, 2)) if cpu.continuous else actions
        actual, expected = gpu.step(actions), cpu.step(actions)
        errors.append(np.abs(to_host(gpu.positions) - cpu.positions).max(axis=(1, 2)))
        differs = ~(errors[-1] <= TOLERANCE)
        for a, b in zip(map(to_host, actual), expected, strict=True):
            assert (a.shape, a.dtype) == (b.shape, b.dtype)
            is_different = ~(np.abs(a.astype(float) - b) <= (1 if a.dtype == np.uint8 else 1e-5))
            differs |= is_different.any(
                axis=tuple(k for k in range(a.ndim) if k != min(a.ndim - 1, 1))
            )
        changed_choices.append((to_host(gpu.last_actions) != cpu.last_actions).any(axis=0))
        differences.append(differs & ~changed_choices[-1])
    fraction, choices = np.mean(differences), np.mean(changed_choices)
    print(
        f"| {name} | {np.quantile(errors, 0.9999):.0e} | {choices:.0e} | {fraction:.0e} |",
        flush=True,
    )
    return (
        fraction <= MAX_OUTLIERS and choices <= MAX_CHANGED_CHOICES and errors[0].max() <= TOLERANCE
    )


def check_vector_env():
    make = partial(gym.make_vec, LEAVE, WORLD_COUNT, autoreset_mode="SameStep", max_ticks=2)
    cpu, gpu = make(), make(device="cuda")
    for envs in cpu, gpu:
        envs.reset(seed=0, options={"positions": [[4, -4], [-6, 6]]})
        envs.step([3] * WORLD_COUNT)
    gpu = pickle.loads(pickle.dumps(gpu))
    to_host = gpu.worlds.device.to_host
    expected, infos = (envs.step([3] * WORLD_COUNT)[-1] for envs in (cpu, gpu))
    assert np.allclose(to_host(infos["final_obs"]), np.stack(expected["final_obs"]), atol=1e-5)
    actions = [i["final_info"]["opponent_action"] for i in (infos, expected)]
    assert (to_host(actions[0]) != actions[1]).mean() <= MAX_OUTLIERS
    assert "got 9" in get_error_message(partial(gpu.step, [9] * WORLD_COUNT))


def get_error_message(*functions):
    """Call `functions` in order, and return the message of the `InputError` that one raises."""
    try:
        for function in functions:
            function()
    except InputError as error:
        return str(error)
    raise AssertionError("No InputError was raised.")


def check_deferred_errors():
    """Check that an error in a kernel is raised once, at the latest by `get_state`."""
    envs = gym.make_vec(LEAVE, WORLD_COUNT, device="cuda", max_ticks=1)
    envs.reset(seed=0)
    worlds = envs.worlds
    make_device_array = partial(array.array, "q") if IS_SIMULATED else worlds.device.xp.array
    valid, invalid = (
        partial(envs.step, make_device_array([0] * (WORLD_COUNT - 1) + [last])) for last in (8, 9)
    )
    assert "GPU memory" in get_error_message(invalid, valid, worlds.get_state)
    valid()
    worlds.get_state()
    worlds.simulator.model["max_placement_attempts"] = 1  # too few for two entities
    worlds.device.invalidate_constant(worlds.simulator.model)
    assert "no room to fit" in get_error_message(valid, valid, worlds.get_state)


def capture_graph(function):
    """Return the GPU work of `function` as a graph and its memory. A synchronisation raises."""
    import cupy

    function()
    cupy.cuda.Device().synchronize()
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.Stream() as stream, cupy.cuda.using_allocator(pool.malloc):
        stream.begin_capture()
        try:
            function()
        finally:
            graph = stream.end_capture()
    return graph, pool


def check_steps_do_not_synchronize():
    for options in {}, {"opponent": zoo.blocker_v0}, {"observation": "pixels"}:
        for mode in "NextStep", "SameStep":
            envs = gym.make_vec(LEAVE, 64, device="cuda", autoreset_mode=mode, **options)
            envs.reset(seed=0)
            capture_graph(partial(envs.step, envs.worlds.device.xp.zeros(64, int)))


def check_torch():
    import torch

    envs = gym.make_vec(LEAVE, 64, device="cuda", observation="pixels")
    envs.reset(seed=0)
    images = envs.step(torch.randint(9, (64,), device="cuda"))[0]
    assert torch.from_dlpack(images).data_ptr() == images.data.ptr


def check_results():
    print("| Case | Error, 99.99% | Other choices | Other results |\n|---|--:|--:|--:|")
    failed = [case[0] for case in list_cases() if not check_case(*case)]
    check_vector_env()
    check_deferred_errors()
    if not IS_SIMULATED:
        check_steps_do_not_synchronize()
        check_torch()
    assert not failed, failed


def measure_step_time(step, actions):
    """Return the seconds for each call of `step`, on each row of `actions` in turn."""
    import cupy

    rows, times = list(actions), []
    for _ in range(6):
        start = time.perf_counter()
        for row in rows:
            step(row)
        cupy.cuda.Device().synchronize()
        times.append((time.perf_counter() - start) / len(rows))
    return statistics.median(times[1:])


def sample_actions(*shape):
    import cupy

    return cupy.random.default_rng(0).integers(9, size=(62, *shape))


def measure_step_rate(size, **options):
    envs = gym.make_vec(LEAVE, size, device="cuda", **options)
    envs.reset(seed=0)
    return size / measure_step_time(envs.step, sample_actions(size))


def time_latency(size=4096):
    worlds, actions = Worlds("leave_block", size, device="cuda"), sample_actions(2, size)
    worlds.reset(0)
    call_time = measure_step_time(worlds.step, actions)
    graph, _pool = capture_graph(lambda: list(map(worlds.step, actions)))
    graph_time = measure_step_time(lambda _: graph.launch(), range(4)) / len(actions)
    print(
        f"\n`Worlds.step` of {size:,} worlds takes {call_time * 1e6:.0f} µs, and"
        f" {graph_time * 1e6:.0f} µs in a CUDA graph."
    )


def time_steps():
    time_latency()
    print("\n| `make_vec` | Worlds | Million steps per second |\n|---|--:|--:|")
    for name, size, options in [
        *(("`random`", size, {"opponent": "random"}) for size in (2**10, 2**16, 2**20, 2**22)),
        ("`scripted`", 2**22, {}),
        ("`blocker`", 2**20, {"opponent": zoo.blocker_v0}),
        ("`scripted`, 64 × 64 pixels", 2**16, {"observation": "pixels"}),
    ]:
        print(
            f"| {name} | {size:,} | {measure_step_rate(size, **options) / 1e6:,.0f} |", flush=True
        )


def check_learning(observation, worlds, steps, **options):
    config = {"scenario": "leave_block", "opponents": {"blocker": "scripted"}, "device": "cuda"}
    run = partial(hs_agents.train, observation=observation, a2c={"worlds": worlds}, **config)
    run(steps=1)
    start = time.perf_counter()
    curves = run(steps=steps, **options).curves
    rate, escapes = curves["steps"].max() / (time.perf_counter() - start), curves["reward"]
    print(f"| {observation} | {worlds:,} | {rate:,.0f} | {escapes.iloc[-1]:.2f} |", flush=True)
    assert escapes.iloc[-1] > escapes.iloc[0]


def check_resuming(**config):
    """Check that a resumed run equals an uninterrupted run without CUDA graphs."""
    from hs_agents.training import runner, trainer

    def interrupt_late(fraction):
        if fraction > 0.8:
            raise KeyboardInterrupt

    run = partial(hs_agents.train, device="cuda", **config)
    with tempfile.TemporaryDirectory() as directory, patch.object(runner, "CHECKPOINT_INTERVAL", 0):
        try:
            run(directory, progress_callback=interrupt_late)
        except KeyboardInterrupt:
            resumed = run(directory, resume=True)
    with patch.object(trainer, "_supports_cuda_graph", lambda worlds: False):
        expected = run()
    for name, agent in expected.agents.items():
        assert resumed.agents[name].name == agent.name, (name, config)


LEARNING_CASES = [
    {"observation": "state", "worlds": 512, "steps": 2_000_000},
    {"observation": "state", "worlds": 65_536, "steps": 500_000_000},
    {"observation": "pixels", "worlds": 256, "steps": 1_000_000}
    | {"teachers": {"leaver": zoo.leaver_alt3_v0}, "imitation_steps": 500_000},
]
_LEAGUE = {"preset": "league", "iterations": 2}
_ALTERNATION = {"scenario": "leave_block", "iterations": 1}
RESUMING_CASES = [  # each turn of alternation has several phases, so it resumes within a turn
    _LEAGUE | {"observation": "state", "steps": 40_000, "response_steps": 40_000},
    _LEAGUE | {"observation": "pixels", "steps": 2000, "response_steps": 2000},
    _ALTERNATION | {"steps": 5_000_000, "effort_cost": 0.01, "a2c": {"worlds": 16_384}},
    _ALTERNATION | {"observation": "pixels", "steps": 80_000, "a2c": {"worlds": 256}},
]


def check_training():
    """Check that each network learns on the GPU, and that a resumed run gives equal weights."""
    print("\n| Training | Worlds | Samples per second | Escape rate |\n|---|--:|--:|--:|")
    for case in LEARNING_CASES:
        check_learning(**case)
    for case in RESUMING_CASES:
        check_resuming(**case)


if __name__ == "__main__":
    jobs = {"check": check_results, "time": time_steps, "train": check_training}
    for job in sys.argv[1:] or jobs:
        jobs[job]()
