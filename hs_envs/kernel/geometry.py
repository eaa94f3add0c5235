"""Distance and intersection tests against walls and regions."""

from hs_envs.common.jit import device_function, force_inline
from hs_envs.common.typing import Struct
from hs_envs.kernel.layout import ROOM_GRID_SIZE

type Line = tuple[float, float, float, float, float, float]


@force_inline
def compute_offset(segment: Struct, x: float, y: float) -> tuple[float, float]:
    """Return the vector from the segment's nearest point to (x, y)."""
    dx, dy = x - segment.x, y - segment.y
    along = min(max(dx * segment.direction_x + dy * segment.direction_y, 0.0), segment.length)
    return dx - along * segment.direction_x, dy - along * segment.direction_y


@force_inline
def load_line(segment: Struct) -> Line:
    """Return a segment's fields as a tuple, so that a loop over lanes reads them only once."""
    direction_x, direction_y = segment.direction_x, segment.direction_y
    return segment.x, segment.y, direction_x, direction_y, segment.length, segment.end_y


@force_inline
def intersects_ray(line: Line, x: float, y: float) -> bool:
    """Return whether the ray from (x, y) toward +x crosses the line, for the even-odd rule."""
    start_x, start_y, direction_x, direction_y, _, end_y = line
    is_left = (y - start_y) * direction_x - (x - start_x) * direction_y > 0
    return ((start_y > y) != (end_y > y)) & (is_left == (direction_y > 0))


@force_inline
def intersects_path(line: Line, x: float, y: float, dx: float, dy: float, margin: float) -> bool:
    """Return whether a move from (x, y) by (dx, dy) crosses the line, extended by `margin`."""
    start_x, start_y, direction_x, direction_y, length, _ = line
    x, y = x - start_x, y - start_y
    side, side_change = y * direction_x - x * direction_y, dy * direction_x - dx * direction_y
    first = x * dy - y * dx  # each end's signed distance from the path, times the path's length
    second = first - length * side_change
    crosses = (side * (side + side_change) < 0) & (first * second <= 0)
    squared, along = dx * dx + dy * dy, -(x * dx + y * dy)
    crosses |= (first * first < margin * margin * squared) & (along > 0) & (along < squared)
    along += length * (direction_x * dx + direction_y * dy)
    return crosses | (second * second < margin * margin * squared) & (along > 0) & (along < squared)


@force_inline
def is_wall_open(open_doors: int, index: int) -> bool:
    """Return whether the wall with this index is a door that is open."""
    return open_doors >> min(index, 63) & 1 != 0


@device_function
def is_occluded(room: Struct, open_doors: int, x: float, y: float, dx: float, dy: float) -> bool:
    """Return whether a wall or a closed door lies between (x, y) and (x + dx, y + dy)."""
    for index in range(room.wall_count):
        is_crossed = intersects_path(load_line(room.walls[index]), x, y, dx, dy, 0.0)
        if is_crossed and not is_wall_open(open_doors, index):
            return True
    return False


@force_inline
def is_in_region(region: Struct, x: float, y: float) -> bool:
    """Return whether (x, y) is in the region."""
    dx = x - min(max(x, region.core.left), region.core.right)
    dy = y - min(max(y, region.core.bottom), region.core.top)
    return dx * dx + dy * dy <= region.radius * region.radius  # type: ignore[no-any-return]


@force_inline
def get_cell_index(grid: Struct, size: int, x: float, y: float) -> int:
    """Return the cell that is nearest to (x, y), in a grid of `size` × `size` cells."""
    column = min(max((x - grid.left) * grid.cells_per_x, 0.0), size - 1.0)
    row = min(max((y - grid.bottom) * grid.cells_per_y, 0.0), size - 1.0)
    return int(row) * size + int(column)


@force_inline
def is_in_interior_cell(room: Struct, x: float, y: float) -> bool:
    """Return whether (x, y) is in a cell whose centre is inside the outline of a bank's room."""
    cell = get_cell_index(room.interior, ROOM_GRID_SIZE, x, y)
    return room.interior.bits[cell >> 3] >> (cell & 7) & 1 != 0  # type: ignore[no-any-return]
