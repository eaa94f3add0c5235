"""Converts one room to the fields that the model and the rooms of a bank share."""

import math
from collections.abc import Iterator, Sequence

from hs_envs.compiler.structs import Fields
from hs_envs.kernel.collision import CONTACT_MARGIN
from hs_envs.scenarios.fixtures import Door
from hs_envs.scenarios.geometry import Box, Segment
from hs_envs.scenarios.room import Room


def compile_room(room: Room, doors: Sequence[Door]) -> Fields:
    """Return the fields of a room, whose first walls are the panels of `doors`."""
    left, bottom, right, top = extent = room.extent
    panels, walls = [door.get_segment(room) for door in doors], room.walls
    inner_walls = [wall for wall in walls if _find_box_side(wall, extent) is None]
    gaps = list(_find_gaps(walls, extent))
    arrays = {
        "wall": [_compile_segment(wall) for wall in (*panels, *walls)],
        "edge": [_compile_segment(edge) for edge in room.edges],
        "door": [_compile_door(room, index) for index in range(len(room.doors))],
        "obstacle": list(map(_compile_obstacle, (*panels, *inner_walls, *gaps))),
    }
    return {
        **{f"{name}s": rows for name, rows in arrays.items()},
        **{f"{name}_count": len(rows) for name, rows in arrays.items()},
        "panel_count": len(panels),
        "gap_count": len(gaps),
        "position_scale": room.position_scale,
        "box": (left + 1, bottom + 1, right - 1, top - 1),
    }


def _compile_segment(segment: Segment) -> Fields:
    (x, y), (end_x, end_y) = segment
    length = math.dist(*segment)
    direction = {"direction_x": (end_x - x) / length, "direction_y": (end_y - y) / length}
    return {"x": x, "y": y, "length": length, "end_y": end_y, **direction}


def _compile_door(room: Room, index: int) -> Fields:
    door, edges, sign = room.doors[index], room.edges, room.winding
    edge_index = edges.index(door if door in edges else (door[1], door[0]))
    edge, (x, y) = _compile_segment(edges[edge_index]), room.door_centres[index]
    normal_x, normal_y = sign * edge["direction_y"], -sign * edge["direction_x"]
    (start, _), (_, end) = edges[edge_index - 1], edges[(edge_index + 1) % len(edges)]
    # How far the two adjacent walls lead into the room.
    depth = max((x - far_x) * normal_x + (y - far_y) * normal_y for far_x, far_y in (start, end))
    fields = {"x": x, "y": y, "normal_x": normal_x, "normal_y": normal_y}
    return fields | {"width": edge["length"], "is_in_corner": depth > edge["length"]}


def _compile_obstacle(segment: Segment) -> Fields:
    (left, right), (bottom, top) = map(sorted, zip(*segment, strict=True))
    margin = 1 + CONTACT_MARGIN
    box = left - margin, bottom - margin, right + margin, top + margin
    is_oblique = left < right and bottom < top
    return {"is_oblique": is_oblique, "box": box, "segment": _compile_segment(segment)}


def _find_box_side(segment: Segment, box: Box) -> int | None:
    """Return the index of the side of `box` that is collinear with the segment, if any."""
    start, end = segment
    return next((side for side in range(4) if start[side % 2] == end[side % 2] == box[side]), None)


def _find_gaps(walls: Sequence[Segment], box: Box) -> Iterator[Segment]:
    """Yield the parts of the bounding box's sides that no wall covers."""
    for side in range(4):
        axis = 1 - side % 2
        covered_until, side_end = box[axis], box[axis + 2]
        intervals = [sorted(p[axis] for p in w) for w in walls if _find_box_side(w, box) == side]
        for low, high in sorted([*intervals, [side_end, side_end]]):
            if low > covered_until:
                a, b = (box[side], covered_until), (box[side], low)
                yield (a, b) if axis else (a[::-1], b[::-1])
            covered_until = max(covered_until, high)
