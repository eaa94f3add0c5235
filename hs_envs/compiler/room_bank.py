"""Compiles a scenario's rooms into the array that the extended kernel indexes by world."""

import math
from functools import cached_property, lru_cache

import numpy as np

from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array
from hs_envs.compiler.navigation_map import MAP_MARGIN, find_waypoints, is_convex_and_empty
from hs_envs.compiler.room import compile_room
from hs_envs.compiler.structs import Fields, write_fields
from hs_envs.kernel.layout import ROOM_GRID_SIZE, WALL_ENDS, make_room_dtype
from hs_envs.kernel.navigation import CLEARANCE
from hs_envs.kernel.visibility_graph import build_visibility_graphs
from hs_envs.scenarios.fixtures import Door
from hs_envs.scenarios.geometry import Point, compute_bounds, compute_orientation
from hs_envs.scenarios.reachability import sample_free_positions
from hs_envs.scenarios.room import MAX_WALLS, Room
from hs_envs.scenarios.scenario import Scenario

# Rooms up to this size share one compilation, and each takes 24 kB. Larger ones share another.
_SMALL_ROOM_WALLS = 32

type _Target = tuple[int, Point, float | None]  # the entity, the point, and the clearance to keep


class CompiledRooms:
    """The geometry of a bank, which any number of simulators may share.

    Attributes:
        array: Shape (rooms,), of a dtype from `make_room_dtype`.
    """

    def __init__(
        self, rooms: tuple[Room, ...], doors: tuple[Door, ...], targets: tuple[_Target, ...],
        agent_radii: tuple[float, float],
    ) -> None:  # fmt: skip
        self._rooms, self._agent_radii, self._has_navigation = rooms, agent_radii, False
        # A wall that stands free has four waypoints.
        size = max(len(room.edges) + len(doors) + 4 * len(room.extra_walls) for room in rooms)
        capacity = _SMALL_ROOM_WALLS if size <= _SMALL_ROOM_WALLS else MAX_WALLS
        self.array: Array = np.zeros(len(rooms), make_room_dtype(capacity))
        for index, room in enumerate(rooms):
            fields = compile_room(room, doors)
            fields["outline_box"] = compute_bounds(room.corners)
            fields |= _sort_walls(room, fields["walls"], len(doors))
            write_fields(self.array[index : index + 1], fields)
            write_fields(self.array["interior"][index : index + 1], _compile_interior(room))
            for entity, point, clearance in targets:
                moved = point if clearance is None else _move_inside(room, point, clearance, index)
                self.array["targets"][index, entity] = moved

    @cached_property
    def wall_ends(self) -> Array:
        """Shape (rooms, walls), of dtype `WALL_ENDS`: a copy for rays, which fits in cache."""
        walls = self.array["walls"][:, : self.array["wall_count"].max()]
        # Lengthen each wall slightly, so that rounding to float32 lets no ray through a corner.
        ends, margin = (
            np.zeros(walls.shape, WALL_ENDS),
            2e-6 * self.array["position_scale"][:, None],
        )
        for axis in "xy":
            direction = walls[f"direction_{axis}"]
            ends[f"start_{axis}"] = walls[axis] - margin * direction
            ends[f"end_{axis}"] = walls[axis] + (walls["length"] + margin) * direction
        return ends

    def build_navigation(self) -> None:
        """Add the visibility graphs, which only scripted policies and contested starts need."""
        if self._has_navigation:
            return
        min_radius, max_radius = self._agent_radii
        graphs = self.array["graph"]
        for index, room in enumerate(self._rooms):
            if is_convex_and_empty(room):
                continue
            points = find_waypoints(room, max_radius)[: graphs["x"].shape[1]]
            self.array["waypoint_count"][index] = len(points)
            graphs["x"][index, : len(points)], graphs["y"][index, : len(points)] = points.T
            fields = _fit_grid(room) | {"clearance": CLEARANCE * max_radius}
            # The centre of a larger cell could be on the other side of a wall from a disc's centre.
            fields["has_grid"] = fields.pop("reach") < min_radius
            write_fields(graphs[index : index + 1], fields)
        build_visibility_graphs(self.array)
        self._has_navigation = True


def compile_rooms(scenario: Scenario) -> CompiledRooms:
    """Return the scenario's compiled bank. Scenarios that would give equal ones share it."""
    targets = tuple(
        (index, point, None if scenario.rooms is None or isinstance(e.target, str) else e.radius)
        for index, e in enumerate(scenario.entities)
        if (point := scenario.get_target_point(e))
    )
    radii = [scenario.get_entity(agent).radius for agent in scenario.agents] or [1.0]
    rooms = _compile_cached(scenario.room_bank, scenario.doors, targets, (min(radii), max(radii)))
    if scenario.starts == "contested":
        rooms.build_navigation()
    return rooms


_compile_cached = lru_cache(8)(CompiledRooms)


def _sort_walls(room: Room, walls: list[Fields], panel_count: int) -> Fields:
    """Put the walls on the convex hull last, since they block no path within the room."""
    starts, ends = np.array(room.walls).swapaxes(0, 1)[:, :, None]
    sides = compute_orientation(room.corners, starts, ends)
    is_on_hull = (sides.min(axis=1) > -1e-4) | (sides.max(axis=1) < 1e-4)
    order = [*range(panel_count), *(panel_count + np.argsort(is_on_hull, kind="stable"))]
    return {"walls": [walls[i] for i in order], "inner_wall_end": len(walls) - is_on_hull.sum()}


def _fit_grid(room: Room) -> Fields:
    """Return the origin and density of a grid over the room, and half a cell's diagonal."""
    left, bottom, right, top = room.extent
    width, height = (
        (size + 2 * MAP_MARGIN) / ROOM_GRID_SIZE for size in (right - left, top - bottom)
    )
    origin = {"left": left - MAP_MARGIN, "bottom": bottom - MAP_MARGIN}
    density = {"cells_per_x": 1 / width, "cells_per_y": 1 / height}
    return origin | density | {"reach": math.hypot(width, height) / 2}


def _compile_interior(room: Room) -> Fields:
    grid, centres = _fit_grid(room), np.arange(ROOM_GRID_SIZE) + 0.5
    xs = grid["left"] + centres / grid["cells_per_x"]
    ys = grid["bottom"] + centres / grid["cells_per_y"]
    is_inside = np.zeros((ROOM_GRID_SIZE, ROOM_GRID_SIZE), bool)
    # The outermost cells stay clear, since they also stand for all points beyond them.
    is_inside[1:-1, 1:-1] = room.contains(np.dstack(np.meshgrid(xs[1:-1], ys[1:-1])))
    return grid | {"bits": np.packbits(is_inside, bitorder="little")}


def _move_inside(room: Room, point: Point, radius: float, room_index: int) -> Point:
    """Return `point` if a disc fits there inside the outline, or else a near one that does."""
    if room.contains(point) and room.compute_wall_distance(point) >= radius:
        return point
    candidates = sample_free_positions(room, radius, room.extent)
    if not len(candidates):
        raise InputError(f"rooms[{room_index}] has no space for a disc of radius {radius:g}.")
    x, y = candidates[np.linalg.norm(candidates - point, axis=1).argmin()]
    return x, y
