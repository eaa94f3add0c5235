"""The data structures that kernels work on: the model, the state and the scratch space.

The model holds a scenario's constants. Its type does not depend on the scenario, so scenarios
share each compiled variant of a kernel. The state holds all that changes, with worlds on the
last axis.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hs_envs.common.typing import Array
from hs_envs.scenarios.fixtures import MAX_DOORS, MAX_REGIONS
from hs_envs.scenarios.room import MAX_WALLS
from hs_envs.scenarios.scenario import MAX_ENTITIES, MAX_LINKS

X, Y = 0, 1
NO_GOAL, LEAVE, BLOCK, CHASE, FLEE, FOLLOW, WANDER, REACH, HELP = range(9)  # as `entity.GOALS`
EXTERNAL_CONTROLLER, RANDOM_CONTROLLER, SCRIPTED_CONTROLLER = range(3)
MIXED_CONTROLLER = 3  # external, but scripted in the worlds whose action is `SCRIPTED_ACTION`
ACTION_COUNT = 9
STOP_ACTION = 8
CONTINUOUS_ACTION = 9  # the push is in `WorldState.push`, and is zero for a discrete action
GRAB_ACTION, RELEASE_ACTION, DOOR_ACTION = 10, 11, 12
INTERACTIVE_ACTION_COUNT = 13  # in a scenario with items or manual doors
SCRIPTED_ACTION = -1

# Bit flags for the phases of `step_worlds`, in order of execution.
APPLY_ACTIONS, INTEGRATE, COMPUTE_REWARDS = 1, 2, 4
RESET_PREVIOUSLY_ENDED = 8  # the worlds whose episodes had ended before this step
RESET_DONE = 16  # the worlds that `StepArguments.done` flags
OBSERVE = 32
KEEP_POSITIONS, KEEP_VELOCITIES, KEEP_ROOM = 64, 128, 256  # options of a reset
FULL_TICK = APPLY_ACTIONS | INTEGRATE | COMPUTE_REWARDS
# Status codes other than 0. The index of the entity that did not fit is added to the second,
# or the entity count if no start was contested.
EPISODE_ENDED, PLACEMENT_FAILED = 1, 2

GRID_SIZE = 64  # cells along each side of the navigation map
MAX_WAYPOINTS = 96
ROOM_GRID_SIZE = 32  # cells along each side of the grids of a room in a bank
MAX_GRAPH_WAYPOINTS = 63  # one for each bit of a positive int64
LANE_COUNT = 128  # worlds in a block, which must fit in the L1 cache


class WorldState(NamedTuple):
    """The mutable state of a batch. Add a field here and in `allocate_state`.

    Attributes:
        position: Shape (entities, 2, worlds), in room units.
        velocity: Shape (entities, 2, worlds), in room units per second.
        link_length: Shape (links, worlds). The rest lengths.
        push: Shape (agents, 2, worlds). Continuous actions, of length up to 1.
        stream_key: Shape (worlds,), as are the fields below. Keys the world's random numbers.
        episode_index: The number of episodes since the world was seeded.
        episode_key: Keys the random numbers of the current episode.
        tick: The number of ticks in the current episode so far.
        act_every: The number of ticks between actions.
        action_delay: The number of ticks until the next action takes effect.
        has_ended: 1 if the episode has ended and the world has not been reset, otherwise 0.
    """

    position: Array
    velocity: Array
    link_length: Array
    push: Array
    stream_key: Array
    episode_index: Array
    episode_key: Array
    tick: Array
    act_every: Array
    action_delay: Array
    has_ended: Array


class ExtendedState(NamedTuple):
    """The state of the extended variant: the fields of `WorldState`, and then these.

    Each array adds to the time of a kernel call, which is why the basic variant has fewer.

    Attributes:
        link_energy_error: Shape (links, worlds). The integration error that is yet to be removed.
        heading: Shape (entities, worlds), in radians from +x.
        grip_length: Shape (entities, worlds). The distance at which each entity holds another.
        held: Shape (entities, worlds). The index of the entity that each one holds, or -1.
        room_index: Shape (worlds,), as are the fields below. The index into the room bank.
        open_doors: A bit for each of the scenario's doors that is open.
        exited: A bit for each entity that has been outside, and whose exit counts.
    """

    position: Array
    velocity: Array
    link_length: Array
    push: Array
    stream_key: Array
    episode_index: Array
    episode_key: Array
    tick: Array
    act_every: Array
    action_delay: Array
    has_ended: Array
    link_energy_error: Array
    heading: Array
    grip_length: Array
    held: Array
    room_index: Array
    open_doors: Array
    exited: Array


type AnyState = Any
"""A `WorldState` in the basic variant, and an `ExtendedState` in the extended one."""


def allocate_state(
    entity_count: int, link_count: int, agent_count: int, world_count: int, xp: Any = np,
    is_extended: bool = False,
) -> AnyState:  # fmt: skip
    """Return a state of zeros in which nothing is held, allocated by the array module `xp`."""

    def allocate_floats(*shapes: tuple[int, ...]) -> list[Array]:
        # `zeros` would leave pages unmapped, which makes masked reads of them slow.
        return [xp.full((*shape, world_count), 0.0) for shape in shapes]

    floats = allocate_floats((entity_count, 2), (entity_count, 2), (link_count,), (agent_count, 2))
    integers = xp.zeros((len(WorldState._fields) - len(floats), world_count), np.int64)
    if not is_extended:
        return WorldState(*floats, *integers)
    more_floats = allocate_floats((link_count,), (entity_count,), (entity_count,))
    held = xp.full((entity_count, world_count), -1, np.int64)
    arrays = *floats, *integers, *more_floats, held, *xp.zeros((3, world_count), np.int64)
    return ExtendedState(*arrays)


class StepArguments(NamedTuple):
    """The argument struct of `step_worlds`. All arrays are C-contiguous.

    Attributes:
        model: Shape (1,), of dtype `MODEL`.
        state: Updated in place.
        actions: Shape (agents, worlds), int64. The kernel fills the rows of built-in controllers.
        rewards: Shape (agents, worlds), float32.
        done: Shape (2, worlds), bool: terminated and truncated.
        observations: Shape (observed agents, worlds, features), float32.
        phases: The bit flags of the phases to run.
        rooms: The compiled room bank of the extended variant. The basic variant reads `model`.
    """

    model: Array
    state: AnyState
    actions: Array
    rewards: Array
    done: Array
    observations: Array
    phases: int
    rooms: Any = 0


def make_struct_dtype(floats: str = "", integers: str = "", **others: Any) -> np.dtype[Any]:
    """Return a struct dtype from space-separated float64 and int64 names, and further fields."""
    fields: list[tuple[str, Any]] = [(name, np.float64) for name in floats.split()]
    fields += [(name, np.int64) for name in integers.split()]
    # A GPU reads a struct that is not marked as aligned one byte at a time.
    return np.dtype((np.record, np.dtype(fields + list(others.items()), align=True)))


SEGMENT = make_struct_dtype("x y direction_x direction_y length end_y")  # (x, y) is its start
BOX = make_struct_dtype("left bottom right top")
DOOR = make_struct_dtype("x y normal_x normal_y width", "is_in_corner")  # (x, y) is its centre
OBSTACLE = make_struct_dtype(integers="is_oblique", box=BOX, segment=SEGMENT)
# `first_weight` is the fraction of a change of the separation speed that the first entity takes.
# `speed_work` and `extension_work` are the coefficients of the spring's work in half a substep.
LINK = make_struct_dtype(
    "stiffness damping_factor length first_weight squared_frequency half_substep speed_work"
    " extension_work",
    "first second is_slack is_implicit",
)
REGION = make_struct_dtype("radius", core=BOX)  # the points within `radius` of `core`
# A door that moves. With a cycle, it is open while (tick + phase) % period < open_ticks.
PANEL = make_struct_dtype(integers="is_manual switch_region phase period open_ticks")
# `target` is the entity that its goal refers to, or -1. `tracked` is the entity that its scripted
# policy reacts to. `agent_index` is -1 for an object. Entities with the same `side` are allies.
# `max_turn` is in radians per tick, and it and the region indices are -1 if there is none.
ENTITY = make_struct_dtype(
    "min_start_speed max_start_speed start_heading max_speed subtlety target_x target_y radius"
    " mass damping_factor max_turn",
    "goal ends_episode starts_toward_door starts_inside target tracked agent_index side is_blocked"
    " is_grabbable has_default_start has_scaled_start start_region target_region",
    start_box=BOX,
)
AGENT = make_struct_dtype(integers="entity_index controller_type")
# From each cell to each waypoint: the straight distance (inf if blocked) and the shortest path.
NAVIGATION_MAP = make_struct_dtype(
    "left bottom cells_per_x cells_per_y",
    x=(np.float64, MAX_WAYPOINTS),
    y=(np.float64, MAX_WAYPOINTS),
    direct_distance=(np.float32, (GRID_SIZE * GRID_SIZE, MAX_WAYPOINTS)),
    path_distance=(np.float32, (GRID_SIZE * GRID_SIZE, MAX_WAYPOINTS)),
)


def _make_room_fields(max_walls: int) -> dict[str, Any]:
    """Return the fields that `MODEL` and a room of a bank share, so that code can read either."""
    counts = "wall_count edge_count door_count obstacle_count gap_count waypoint_count panel_count"
    return {
        **dict.fromkeys(counts.split(), np.int64),
        "position_scale": np.float64,
        "box": BOX,  # bounds the centre of a disc of radius 1
        "doors": (DOOR, max_walls),
        "walls": (SEGMENT, max_walls),  # the first `panel_count` are the doors that move
        "edges": (SEGMENT, max_walls),
        "obstacles": (OBSTACLE, 2 * max_walls + 4),  # the last `gap_count` are gaps in `box`
    }


WALL_ENDS = make_struct_dtype(
    start_x=np.float32, start_y=np.float32, end_x=np.float32, end_y=np.float32
)
# A bit for each cell whose centre is inside the outline. `reach` is half a cell's diagonal.
_INTERIOR_GRID = make_struct_dtype(
    "left bottom cells_per_x cells_per_y reach", bits=(np.uint8, ROOM_GRID_SIZE**2 // 8)
)


@cache
def make_room_dtype(max_walls: int) -> np.dtype[Any]:
    """Return the dtype of a room in a bank."""
    waypoint_count = min(max_walls, MAX_GRAPH_WAYPOINTS)
    graph = make_struct_dtype(
        "left bottom cells_per_x cells_per_y clearance",
        "has_grid",
        x=(np.float64, waypoint_count),
        y=(np.float64, waypoint_count),
        path_length=(np.float32, (waypoint_count, waypoint_count)),
        visible=(np.int64, ROOM_GRID_SIZE**2),  # a bit for each waypoint
    )
    return make_struct_dtype(
        interior=_INTERIOR_GRID,
        inner_wall_end=np.int64,  # the walls from this index on lie on the convex hull
        **_make_room_fields(max_walls),
        outline_box=BOX,
        targets=(np.float64, (MAX_ENTITIES, 2)),  # the point of each goal `reach`
        graph=graph,
    )


MODEL = make_struct_dtype(
    "restitution push max_speed grip_stiffness grip_damping_factor",
    "max_ticks substep_count max_placement_attempts scripts_need_seeds entity_count link_count"
    " agent_count room_count max_impacts has_items has_headings"
    " has_contested_starts ends_when_all"
    " ending_entities initial_open_doors",  # these two are bit masks
    reference_box=BOX,  # bounds the outline to which a scaled start refers
    entities=(ENTITY, MAX_ENTITIES),
    agents=(AGENT, MAX_ENTITIES),
    **_make_room_fields(MAX_WALLS),
    links=(LINK, MAX_LINKS),
    regions=(REGION, MAX_REGIONS),
    panels=(PANEL, MAX_DOORS),
    navigation_map=NAVIGATION_MAP,
)

# The normal points toward `first`. `second` is an entity's index, or the complement of a wall's.
CONTACT = make_struct_dtype("normal_x normal_y min_separation_speed", "first second")


@cache
def make_scratch_dtype(lane_count: int, entity_count: int, wall_count: int) -> np.dtype[Any]:
    """Return the dtype of one thread's scratch space."""

    def make_lane_fields(names: str, dtype: type = np.float64) -> dict[str, Any]:
        return dict.fromkeys(names.split(), (dtype, (lane_count,)))

    # `deviation_bound` bounds the distance of a disc's path from a straight line.
    disc = make_struct_dtype(
        **make_lane_fields("x y vx vy end_x end_y end_vx end_vy deviation_bound")
    )
    # A scripted policy's destination (x, y), and the door that it has selected.
    plan = make_struct_dtype(
        **make_lane_fields("x y best_x best_y best_score door_x door_y normal_x normal_y"),
        **make_lane_fields("is_blocked should_press", np.int64),
        **make_lane_fields("seed", np.uint64),
        own=disc,
        tracked=disc,
    )
    size = 2 * entity_count
    max_contacts = entity_count * (entity_count - 1) // 2 + entity_count * wall_count
    return make_struct_dtype(
        plan=plan,
        **make_lane_fields("min_x max_x min_y max_y"),
        **make_lane_fields("is_inside is_active needs_narrow_phase is_terminated queue", np.int64),
        discs=(disc, (entity_count,)),
        # The narrow phase of one world. Vectors interleave x and y of each disc.
        position=(np.float64, size),
        velocity=(np.float64, size),
        projected_velocity=(np.float64, size),
        active_set=(np.int64, size + 1),
        impulse=(np.float64, size + 1),
        dual_direction=(np.float64, size + 1),
        q_factor=(np.float64, (size + 1, size)),
        r_factor=(np.float64, (size + 1, size + 1)),
        contacts=(CONTACT, (max_contacts + 1,)),
        # Only the extended variant uses these.
        **make_lane_fields("left bottom right top"),
        **make_lane_fields("room_index open_doors exited scripted_action", np.int64),
        inverse_root_mass=(np.float64, size),
        last_waypoints=(np.int64, MAX_GRAPH_WAYPOINTS + 1),
        last_legs=(np.float64, MAX_GRAPH_WAYPOINTS),
    )


@cache
def make_egocentric_scratch_dtype(lane_count: int, wall_count: int) -> np.dtype[Any]:
    """Return the dtype of one thread's scratch space for egocentric observations."""
    # Without padding, one lane's walls would all map to a few sets of the L1 cache.
    lanes = (np.float32, (lane_count + lane_count // 8,))
    # Separate arrays let LLVM prove that a loop over lanes has no aliasing, and so vectorise it.
    walls = (np.float32, (wall_count, *lanes[1]))
    return make_struct_dtype(
        squared_distance=(np.float64, MAX_ENTITIES),
        x=lanes, y=lanes, forward=lanes, backward=lanes,
        start_x=walls, start_y=walls, end_x=walls, end_y=walls,
    )  # fmt: skip


SCRATCH = make_scratch_dtype(LANE_COUNT, MAX_ENTITIES, MAX_WALLS)
