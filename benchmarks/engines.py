"""How closely the native engine and Box2D agree, from the same states with the same policies.

python benchmarks/engines.py
"""

from dataclasses import replace

import numpy as np

from hs_envs import SCENARIOS, Entity, Link, Scenario, Worlds, generate_rooms, record

WORLD_COUNT, EPISODE_COUNT, SEED = 300, 4000, 7
BODIES = (
    Entity("leaver", "leave", radius=0.3),
    Entity("blocker", "block", radius=3, mass=100),
    Entity("crate", radius=1.5, mass=4, drag=2),
)
SCENARIOS = dict(list(SCENARIOS.items())[:6]) | {
    "train rooms": replace(SCENARIOS["leave_block"], rooms="train"),
    "bodies": Scenario("bodies", BODIES, rooms=generate_rooms(100, radius=1.5)),
    "conservative link": replace(SCENARIOS["spring"], links=[Link(0, 1, period=10)]),
}


def measure_one_tick_errors(name):
    policies = dict.fromkeys(SCENARIOS[name].agents, "random")
    native, box2d = (
        Worlds(SCENARIOS[name], WORLD_COUNT, policies=policies, engine=e)
        for e in ("native", "box2d")
    )
    native.reset(SEED)
    for _ in range(30):
        box2d.set_state(native.get_state())
        native.step()
        box2d.step()
        yield np.linalg.norm(native.positions - box2d.positions, axis=-1).max(axis=1)


print("| Scenario | Median error | 99th percentile |\n|---|--:|--:|")
for name in SCENARIOS:
    median, percentile_99 = np.quantile(list(measure_one_tick_errors(name)), [0.5, 0.99])
    print(f"| `{name}` | {median:.0e} | {percentile_99:.4f} |", flush=True)

print("\n| Scenario | Policies | Native escapes | Box2D escapes |\n|---|---|--:|--:|")
for name, policies in [
    ("leave_block", {"leaver": "random", "blocker": "random"}),
    ("leave_block", {"leaver": "scripted", "blocker": "scripted"}),
    ("leave_block", {"leaver": "leaver", "blocker": "blocker"}),
    ("block_object", {"blocker": "scripted"}),
    *((name, {}) for name in ("collision", "rod", "spring", "rope")),
    ("train rooms", {"leaver": "scripted", "blocker": "scripted"}),
    ("bodies", {"leaver": "scripted", "blocker": "random"}),
    ("conservative link", {}),
]:
    runs = (
        record(SCENARIOS[name], EPISODE_COUNT, SEED, policies=policies, engine=e)
        for e in ("native", "box2d")
    )
    rates = " | ".join(f"{clips.facts['escaped'].mean():.3f}" for clips in runs)
    print(f"| `{name}` | {', '.join(policies.values())} | {rates} |", flush=True)
