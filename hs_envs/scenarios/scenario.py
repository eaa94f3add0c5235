"""A scenario: a room, entities with goals, and links."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from hs_envs.common.config import make_optional_field, validate_fields
from hs_envs.common.errors import InputError, add_error_context, make_unknown_name_error
from hs_envs.common.validation import (
    make_value_error,
    validate_choice,
    validate_float,
    validate_int,
)
from hs_envs.scenarios.entity import Entity, Link, Team
from hs_envs.scenarios.fixtures import MAX_DOORS, MAX_REGIONS, Door, Region
from hs_envs.scenarios.geometry import Box, Point, compute_bounds
from hs_envs.scenarios.room import MAX_WALLS, PAPER_ROOM, Room
from hs_envs.scenarios.room_banks import MAX_ROOMS, read_bank, resolve_bank_name

TICK = 0.05  # seconds
FPS = 1 / TICK

MAX_ENTITIES = 64
MAX_LINKS = 128
MAX_MASS_RATIO = 1000
MAX_TICKS = 1_000_000
MAX_START_SPEED = 10  # times the scenario's max_speed
_MIN_SPEED, _MAX_SPEED = 0.001, 10_000


@dataclass(frozen=True)
class Scenario:
    """The definition of a world.

    Attributes:
        name: The name that recordings and error messages use.
        entities: The agents and objects, in the order of every array's entity axis.
        room: The walls and doors.
        links: The springs between entities.
        restitution: The fraction of the closing speed that remains after a collision.
        push: The change of velocity from one action, in room units per second.
        max_speed: The speed limit after a push, in room units per second.
        drag: Each tick multiplies velocities by exp(−drag × 0.05 s).
        max_ticks: The number of ticks after which an episode is truncated.
        act_every: The action interval k. Actions take effect on ticks 0, k, 2k, and so on.
        rooms: Rooms that replace `room`, of which each episode draws one: `"train"`, `"test"` or a
            list of `Room` objects.
        starts: `"random"`, or `"contested"` for only those starts that favour neither side.
        end_when: Whether an episode ends when `"any"` or `"all"` with `exit_ends` have left.
        teams: The groups of agents that share rewards.
        regions: The named parts of the room.
        doors: The doors that open and close.
    """

    name: Annotated[str, Meta(min_length=1)]
    entities: tuple[Entity, ...]
    room: Room = PAPER_ROOM
    links: tuple[Link, ...] = ()
    restitution: Annotated[float, Meta(ge=0, le=1)] = 0.0
    push: Annotated[float, Meta(ge=_MIN_SPEED, le=_MAX_SPEED)] = 40 / 3
    max_speed: Annotated[float, Meta(ge=_MIN_SPEED, le=_MAX_SPEED)] = 40.0
    drag: Annotated[float, Meta(ge=0, le=1000)] = 0.0
    max_ticks: Annotated[int, Meta(ge=1, le=MAX_TICKS)] = 30
    act_every: Annotated[int, Meta(ge=1, le=MAX_TICKS)] = 1
    rooms: str | tuple[Room, ...] | None = make_optional_field(None)
    starts: str = make_optional_field("random")
    end_when: str = make_optional_field("any")
    teams: tuple[Team, ...] = make_optional_field(())
    regions: tuple[Region, ...] = make_optional_field(())
    doors: tuple[Door, ...] = make_optional_field(())

    def __post_init__(self) -> None:
        validate_fields(self)
        if not isinstance(self.room, Room):
            raise make_value_error("room", "a Room", self.room)
        vars(self).update(
            entities=_validate_items("entities", self.entities, Entity, 1, MAX_ENTITIES),
            links=_validate_items("links", self.links, Link, 0, MAX_LINKS),
            teams=_validate_items("teams", self.teams, Team, 0, MAX_ENTITIES),
            regions=_validate_items("regions", self.regions, Region, 0, MAX_REGIONS),
            doors=_validate_items("doors", self.doors, Door, 0, MAX_DOORS),
            starts=validate_choice("starts", self.starts, ("random", "contested")),
            end_when=validate_choice("end_when", self.end_when, ("any", "all")),
        )
        if isinstance(self.rooms, str):
            vars(self)["rooms"] = resolve_bank_name(self.rooms)
        elif self.rooms is not None:
            vars(self)["rooms"] = _validate_items("rooms", self.rooms, Room, 1, MAX_ROOMS)
        for key, items in ("teams", self.teams), ("regions", self.regions):
            if len({item.name for item in items}) < len(items):
                raise make_value_error(f"The names of {key}", "distinct", [i.name for i in items])
        lightest = min(entity.mass for entity in self.entities)
        for index, link in enumerate(self.links):
            with add_error_context(f"links[{index}]"):
                self._validate_link(link)
        for index, entity in enumerate(self.entities):
            with add_error_context(f"entities[{index}] ({self.names[index]})"):
                if entity.mass > MAX_MASS_RATIO * lightest * (1 + 1e-9):
                    expected = f"at most {MAX_MASS_RATIO} times the smallest mass, {lightest:g}"
                    raise make_value_error("mass", expected, entity.mass)
                self._validate_start(entity)
                self._validate_goal(entity, self.find_target(index))
        for index, door in enumerate(self.doors):
            with add_error_context(f"doors[{index}]"):
                self._validate_door(door, self.doors[:index])
        for index, team in enumerate(self.teams):
            with add_error_context(f"teams[{index}] ({team.name})"):
                self._validate_team(team, self.teams[:index])
        if self.starts == "contested" and not any(
            e.goal in ("block", "chase") for e in self.entities
        ):
            raise InputError(
                "starts is contested, which needs an agent whose goal is block or chase."
            )
        if self.end_when == "all" and not any(entity.ends_episode for entity in self.entities):
            raise InputError("end_when is all, but no entity's exit ends the episode.")

    def label_rooms(self) -> Iterator[tuple[str, Room]]:
        """Name the rooms for error messages.

        Yields:
            A label such as `rooms[3]`, and the room.
        """
        for index, room in enumerate(self.room_bank):
            yield "the room" if self.rooms is None else f"rooms[{index}]", room

    def _validate_link(self, link: Link) -> None:
        first, second = (
            self.find_entity(link.first, "first"),
            self.find_entity(link.second, "second"),
        )
        if first == second:
            raise make_value_error("second", "a different entity from first", link.second)
        min_length = self.entities[first].radius + self.entities[second].radius
        if link.length is not None and link.length < min_length:
            raise make_value_error("length", f"at least the two radii, {min_length:g}", link.length)

    def _validate_door(self, door: Door, earlier_doors: tuple[Door, ...]) -> None:
        if door.switch is not None:
            self.get_region(door.switch, "switch")
        if any(
            (door.index, door.segment) == (other.index, other.segment) for other in earlier_doors
        ):
            raise InputError("An earlier door has the same index or segment.")
        for label, room in self.label_rooms():
            with add_error_context(label):
                door.get_segment(room)
                validate_int("The number of walls", len(room.walls) + len(self.doors), 1, MAX_WALLS)

    def _validate_team(self, team: Team, earlier_teams: tuple[Team, ...]) -> None:
        with add_error_context("members"):
            members = self.get_members(team)
        for other in earlier_teams:
            for name in set(members) & set(self.get_members(other)):
                raise InputError(f"members includes {name}, which is in the team {other.name}.")
        for name in members:
            entity, target = self.get_entity(name), self.find_target(self.names.index(name))
            for other_name in members if entity.goal in ("block", "chase", "flee") else ():
                is_blocked = target is None and self.get_entity(other_name).ends_episode
                if is_blocked or target == self.names.index(other_name):
                    raise InputError(
                        f"members includes {other_name} and {name}, whose goal {entity.goal}"
                        " opposes it, so their rewards would cancel."
                    )

    def _validate_start(self, entity: Entity) -> None:
        if entity.max_speed is not None:
            validate_float("max_speed", entity.max_speed, _MIN_SPEED, self.max_speed)
        for speed in self.get_start_speeds(entity):
            validate_float("start_speed", speed, 0, self.max_start_speed)
        box = self.get_start_box(entity)
        is_point = box[:2] == box[2:] and (entity.start is not None or self.rooms is None)
        for label, room in self.label_rooms():
            if not room.doors and entity.start_heading == "door":
                raise InputError(f"start_heading is door, but {label} has no door.")
            if is_point and room.compute_wall_distance(box[:2]) < entity.radius - 1e-9:
                expected = f"at least {entity.radius:g} from every wall"
                expected += "" if self.rooms is None else f" of {label}"
                raise make_value_error("start", expected, list(box[:2]))

    def _validate_goal(self, entity: Entity, target_index: int | None) -> None:
        target = None if target_index is None else self.entities[target_index]
        for label, room in self.label_rooms() if entity.goal == "leave" else ():
            if not any(math.dist(*door) > 2 * entity.radius for door in room.doors):
                cause = "" if entity.radius == 1 else ", which is twice its radius"
                width = f"{2 * entity.radius:g}{cause}"
                raise InputError(f"goal is leave, but {label} has no door wider than {width}.")
        if entity.goal == "reach" and isinstance(entity.target, str):
            self.get_region(entity.target, "target")
        if entity.goal == "block":
            if entity.exit_ends or not any(other.ends_episode for other in self.entities):
                raise InputError("goal is block, which needs a leaver or an object to block.")
            if target and not target.ends_episode:
                raise make_value_error("target", "a leaver or an object", entity.target)
        is_helpable = not target or (isinstance(target.goal, str) and target.goal != "help")
        if entity.goal == "help" and not is_helpable:
            raise make_value_error("target", "an agent with another built-in goal", entity.target)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each entity's name, which is its role and a number: `leaver_0`, `blocker_0`."""
        roles = [entity.role for entity in self.entities]
        return tuple(f"{role}_{roles[:index].count(role)}" for index, role in enumerate(roles))

    @cached_property
    def agents(self) -> tuple[str, ...]:
        """The names of the entities that have a goal."""
        return tuple(name for name in self.names if self.get_entity(name).goal)

    @property
    def roles(self) -> tuple[str, ...]:
        """The distinct roles of the agents."""
        return tuple(dict.fromkeys(self.get_entity(agent).role for agent in self.agents))

    @property
    def max_start_speed(self) -> float:
        """The largest valid initial speed, in room units per second."""
        return MAX_START_SPEED * self.max_speed

    @property
    def room_bank(self) -> tuple[Room, ...]:
        """The rooms of which each episode draws one: those of `rooms`, or else only `room`."""
        return read_bank(self.rooms) if isinstance(self.rooms, str) else self.rooms or (self.room,)

    @cached_property
    def max_wall_count(self) -> int:
        """The largest number of walls in any room, including the doors that move."""
        return max(len(room.walls) for room in self.room_bank) + len(self.doors)

    @property
    def has_interactions(self) -> bool:
        """Whether agents have further actions, for grabbable entities or manual doors."""
        return self.has_items or any(door.is_manual for door in self.doors)

    @property
    def has_items(self) -> bool:
        """Whether any entity is grabbable."""
        return any(entity.grabbable for entity in self.entities)

    @property
    def has_headings(self) -> bool:
        """Whether any entity has a turn rate."""
        return any(entity.turn_rate is not None for entity in self.entities)

    @property
    def observation_size(self) -> int:
        """The number of features in a state observation."""
        return (4 + self.has_items) * len(self.entities) + 2 + len(self.doors)

    def get_region(self, name: object, parameter: str = "name") -> Region:
        """Look up a region.

        Args:
            name: The region's name.
            parameter: The parameter that an error message names.

        Returns:
            The region with that name.
        """
        for region in self.regions:
            if region.name == name:
                return region
        names = ", ".join(region.name for region in self.regions) or "there are none"
        raise make_value_error(parameter, f"the name of one of the regions ({names})", name)

    def get_target_point(self, entity: Entity) -> Point | None:
        """Resolve the target of the goal `reach`.

        Args:
            entity: One of `entities`.

        Returns:
            The point, or the centre of the region. None for other goals.
        """
        if entity.goal != "reach" or isinstance(entity.target, tuple):
            return entity.target if isinstance(entity.target, tuple) else None
        left, bottom, right, top = self.get_region(entity.target).core
        return (left + right) / 2, (bottom + top) / 2

    def get_members(self, team: Team) -> tuple[str, ...]:
        """Resolve a team's members.

        Args:
            team: One of `teams`.

        Returns:
            The names of its agents, in the order of `agents`.
        """
        names = {name for member in team.members for name in self.find_agents(member)}
        return tuple(agent for agent in self.agents if agent in names)

    def get_entity(self, name: str) -> Entity:
        """Look up an entity.

        Args:
            name: One of `names`.

        Returns:
            The entity with that name.
        """
        return self.entities[self.names.index(name)]

    def find_entity(self, reference: object, parameter: str = "reference") -> int:
        """Resolve a reference to one entity.

        Args:
            reference: An index, a name, or a role that only one entity has.
            parameter: The parameter that an error message names.

        Returns:
            The entity's index.
        """
        if isinstance(reference, int):
            return validate_int(parameter, reference, 0, len(self.entities) - 1)
        if reference in self.names:
            return self.names.index(reference)
        matches = [name for name in self.names if self.get_entity(name).role == reference]
        if len(matches) != 1:
            expected = f"one of {', '.join(matches or self.names)}"
            raise make_value_error(parameter, expected, reference)
        return self.names.index(matches[0])

    def find_target(self, index: int) -> int | None:
        """Resolve the target of an entity's goal. With two entities, the default is the other.

        Args:
            index: The entity's index.

        Returns:
            The target's index, or None if the goal refers to no particular entity.
        """
        entity = self.entities[index]
        if entity.target is not None and entity.goal != "reach":
            if (target := self.find_entity(entity.target, "target")) == index:
                raise make_value_error("target", "another entity", entity.target)
            return target
        if entity.goal not in ("chase", "flee", "follow", "help"):
            return None
        if len(self.entities) != 2:
            raise InputError(f"target is missing, and the goal {entity.goal} needs one.")
        return 1 - index

    def find_agents(self, role_or_name: str) -> tuple[str, ...]:
        """Resolve a role or a name to agents.

        Args:
            role_or_name: One of `roles` or of `agents`.

        Returns:
            The names of the matching agents, of which there is at least one.
        """
        if not self.agents:
            raise InputError(f"{self.name} has only objects, so there is no {role_or_name!r}.")
        matches = tuple(a for a in self.agents if role_or_name in (a, self.get_entity(a).role))
        if not matches:
            choices = [*self.roles, *self.agents]
            raise make_unknown_name_error(f"agent of {self.name}", role_or_name, choices)
        return matches

    def has_scaled_start(self, entity: Entity) -> bool:
        """Test whether an entity's start box is stretched from `room` to each of `rooms`.

        Args:
            entity: One of `entities`.

        Returns:
            Whether `rooms` replaces a room other than the default, inside which the box lies.
        """
        if self.rooms is None or self.room == PAPER_ROOM or np.shape(entity.start or ()) != (2, 2):
            return False
        return bool(self.room.contains(np.array(entity.start).mean(axis=0)))

    def get_start_box(self, entity: Entity, room: Room | None = None) -> Box:
        """Apply the default to an entity's `start`.

        Args:
            entity: One of `entities`.
            room: One of `room_bank`. The default is the first.

        Returns:
            The left, bottom, right and top of the box in which it starts.
        """
        if isinstance(entity.start, str):
            if entity.start not in [region.name for region in self.regions]:
                raise make_value_error("start", "a point, a box or a region's name", entity.start)
            return self.get_region(entity.start).extent
        if entity.start is not None:
            return compute_bounds(entity.start)
        left, bottom, right, top = compute_bounds((room or self.room_bank[0]).corners)
        margin = entity.radius + 1
        margin_x, margin_y = min(margin, (right - left) / 2), min(margin, (top - bottom) / 2)
        return left + margin_x, bottom + margin_y, right - margin_x, top - margin_y

    def get_start_speeds(self, entity: Entity) -> Any:
        """Apply the default to an entity's `start_speed`.

        Args:
            entity: One of `entities`.

        Returns:
            Its minimum and maximum initial speed, in room units per second.
        """
        return entity.start_speed or (0.0, (entity.max_speed or self.max_speed) / 2)


def _validate_items(key: str, items: Any, item_type: type, minimum: int, maximum: int) -> Any:
    if not isinstance(items, list | tuple) or not all(isinstance(i, item_type) for i in items):
        raise make_value_error(key, f"a list of {item_type.__name__} objects", items)
    validate_int(f"The number of {key}", len(items), minimum, maximum)
    return tuple(items)


def set_implicit_links(scenario: Scenario) -> Scenario:
    """Return a copy of `scenario` in which every link has the implicit integrator."""
    links = tuple(replace(link, integrator="implicit") for link in scenario.links)
    return replace(scenario, links=links)
