"""Steps random rooms, entities and policies, and checks every step of every world.

python benchmarks/soak.py [STEPS] [SEED] [bodies]

With `bodies`, the scenarios have generated rooms, unequal radii and masses, items and doors.
"""

import resource
import sys
from dataclasses import replace

import numba
import numpy as np

from hs_envs import Door, Entity, InputError, Link, Room, Scenario, Worlds, generate_rooms

HAS_BODIES = "bodies" in sys.argv[3:]
WORLD_COUNT, TICK_COUNT = 500 if HAS_BODIES else 4000, 250  # for each scenario
TOLERANCE = 1e-9
rng = np.random.default_rng(int(sys.argv[2]) if sys.argv[2:] else 0)


def generate_room():
    """Generate a rectangular or star-shaped room, with a door and up to three more walls."""
    n = rng.integers(5, 10)
    angles = (np.arange(n) + rng.uniform(-0.3, 0.3, n)) * 2 * np.pi / n
    corners = (rng.uniform(10, 16, n) * np.array([np.cos(angles), np.sin(angles)])).T
    if rng.random() < 0.5:
        x, y, door = rng.uniform(7, 15), rng.uniform(7, 15), rng.uniform(1.1, 4)
        corners = np.array([(-x, door), (-x, -door), (-x, -y), (x, -y), (x, y), (-x, y)])
    return Room(corners, [corners[:2]], rng.uniform(-9, 9, (rng.choice([0, 0, 1, 3]), 2, 2)))


def add_bodies(scenario):
    """Give the scenario generated rooms, radii from 0.3 to 3, mass ratios up to 100, and more."""
    count, has_items = len(scenario.entities), rng.random() < 0.15
    radii, masses = (
        0.3 * 10 ** rng.random(count),
        rng.choice([1, 100, *100 ** rng.random(2)], count),
    )
    entities = [
        replace(entity, radius=radius, mass=mass, drag=rng.choice([0, 2]), grabbable=has_items)
        for entity, radius, mass in zip(scenario.entities, radii, masses, strict=True)
    ]
    rooms = generate_rooms(20, int(rng.integers(2**32)), radius=max(radii[0], radii.max() / 1.5))
    doors = [Door(cycle=(4, 3))] * (rng.random() < 0.15)
    return replace(scenario, entities=entities, rooms=rooms, doors=doors)


def generate_worlds():
    entities = [Entity("leaver", "leave")]
    for _ in range(rng.choice([1, 1, 1, 1, 2, 2, 3, 7])):
        goal = rng.choice([None, "block", "chase", "flee", "follow", "wander", "help"])
        has_target = goal in ("chase", "flee", "follow", "help")
        entities.append(Entity(goal or "object", goal, "leaver" if has_target else None))
    links = [Link(0, 1, rng.uniform(3, 120), rng.random(), slack=rng.random() < 0.5)]
    scenario = Scenario(
        "soak", entities, generate_room(), links * (rng.random() < 0.1),
        restitution=rng.choice([0, 0, rng.random(), 1]), push=rng.uniform(3, 20),
        drag=rng.choice([0, 0.5]), max_ticks=int(rng.integers(20, 100)),
    )  # fmt: skip
    scenario = add_bodies(scenario) if HAS_BODIES else scenario
    pools = ["random", "random", "scripted", ["random", "scripted"]]
    policies = {agent: pools[rng.integers(len(pools))] for agent in scenario.agents}
    if (
        scenario.roles == ("leaver", "block")
        and scenario.observation_size == 10
        and rng.random() < 0.5
    ):
        policies = {"leaver": "leaver", "block": "blocker"}
    if scenario.has_interactions:  # no built-in policy grabs
        policies = dict.fromkeys(scenario.agents, lambda batch: rng.integers(13, size=len(batch)))
    return Worlds(
        scenario, WORLD_COUNT, policies=policies, act_every=rng.choice([1, 1, 2, 5], WORLD_COUNT)
    )


@numba.njit
def compute_orientation(ax, ay, bx, by, x, y):
    return (bx - ax) * (y - ay) - (by - ay) * (x - ax)


@numba.njit
def count_violations(before, after, ticks, radii, rooms, room_indices):
    """Count NaNs, overlaps, wall crossings, and steps around a wall's end.

    This shares no code with the engine. A small, fast disc can bounce around a wall's end within a
    tick, so a step that cuts a wall is counted apart if that detour is less than twice as long.
    """
    counts = np.zeros(4, np.int64)
    for world in range(len(after)):
        walls = rooms[room_indices[world]]
        for disc in range(after.shape[1]):
            x, y = after[world, disc, 0], after[world, disc, 1]
            u, v = before[world, disc, 0], before[world, disc, 1]
            counts[0] += not np.isfinite(x + y)
            for other in range(disc):
                squared_distance = (x - after[world, other, 0]) ** 2 + (
                    y - after[world, other, 1]
                ) ** 2
                counts[1] += squared_distance < (radii[disc] + radii[other] - TOLERANCE) ** 2
            for index in range(len(walls)):
                ax, ay, bx, by = walls[index, 0], walls[index, 1], walls[index, 2], walls[index, 3]
                dx, dy = bx - ax, by - ay
                t = min(max(((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy), 0.0), 1.0)
                counts[1] += (x - ax - t * dx) ** 2 + (y - ay - t * dy) ** 2 < (
                    radii[disc] - TOLERANCE
                ) ** 2
                if (
                    ticks[world]
                    and compute_orientation(ax, ay, bx, by, u, v)
                    * compute_orientation(ax, ay, bx, by, x, y)
                    < 0
                ):
                    detour = min(
                        np.hypot(u - ax, v - ay) + np.hypot(x - ax, y - ay),
                        np.hypot(u - bx, v - by) + np.hypot(x - bx, y - by),
                    )
                    counts[2 + (HAS_BODIES and detour < 2 * np.hypot(x - u, y - v))] += (
                        compute_orientation(u, v, x, y, ax, ay)
                        * compute_orientation(u, v, x, y, bx, by)
                        < 0
                    )
    return counts


def main(steps):
    counts, peaks = np.zeros(4, np.int64), []
    while len(peaks) * WORLD_COUNT * TICK_COUNT < steps:
        try:
            worlds = generate_worlds()
        except InputError:  # its discs don't fit
            continue
        worlds.reset(int(rng.integers(2**32)))
        scenario, after = worlds.scenario, worlds.positions
        size = scenario.max_wall_count  # shorter lists of walls are repeated up to this
        rooms = np.array([np.resize(room.walls, (size, 4)) for room in scenario.room_bank])
        radii = np.array([entity.radius for entity in scenario.entities])
        for _ in range(TICK_COUNT):
            worlds.step()
            before, after = after, worlds.positions
            arguments = worlds.ticks, radii, rooms, worlds.room_indices
            if (violations := count_violations(before, after, *arguments))[:3].any():
                print(violations, scenario.entities, scenario.links, file=sys.stderr)
            counts += violations
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)
    print(
        f"{len(peaks) * WORLD_COUNT * TICK_COUNT:,} steps in {len(peaks):,} scenarios:"
        f" {counts[0]} NaNs, {counts[1]} overlaps and {counts[2]} crossed walls."
        f" {counts[3]} steps went around a wall's end. Peak memory was"
        f" {peaks[len(peaks) // 10]:.0f} MB after a tenth, and {peaks[-1]:.0f} MB at the end."
    )
    return int(counts[:3].any())


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 1e9))
