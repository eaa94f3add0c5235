"""The entities of a scenario, their goals, and the links and teams between them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from hs_envs.common.config import make_optional_field, validate_fields
from hs_envs.common.typing import BoolArray, Float32Array, FloatArray, IndexArray
from hs_envs.common.validation import (
    MAX_COORDINATE,
    as_tuple,
    make_value_error,
    validate_choice,
    validate_coordinates,
    validate_float,
    validate_word,
)
from hs_envs.scenarios.geometry import Point, compute_bounds

GOALS = ("leave", "block", "chase", "flee", "follow", "wander", "reach", "help")
SHAPES = {"circle": (0, 1.0), "triangle": (3, 1.0), "small_triangle": (3, 0.75), "square": (4, 1.0)}
"""Each shape's side count and circumradius."""


class Batch(NamedTuple):
    """The argument of a custom goal or reward function, which is called after each tick.

    Attributes:
        positions: Shape (worlds, entities, 2), in room units.
        velocities: Shape (worlds, entities, 2), in room units per second.
        ticks: Shape (worlds,). The length of each episode so far.
        own: The index of the entity that has the goal.
        target: The index of its target, or None if it has none.
        actions: Shape (worlds, entities). The tick's actions: 9 is a continuous push, and -1 marks
            an object, or a tick on which actions take no effect.
        pushes: Shape (worlds, entities, 2). The same actions as vectors of length up to 1.
        rewards: Shape (worlds,). The entity's reward from its built-in goal, or 0.
        room_indices: Shape (worlds,). Each world's index into the scenario's `room_bank`.
        regions: For each region's name, whether each entity is in it, of shape (worlds, entities).
        held: Shape (worlds, entities). The index of the entity that each one holds, or -1.
        open_doors: Shape (worlds, doors). Whether each of the scenario's `doors` is open.
    """

    positions: FloatArray
    velocities: FloatArray
    ticks: IndexArray
    own: int
    target: int | None
    actions: IndexArray
    pushes: FloatArray
    rewards: Float32Array
    room_indices: IndexArray
    regions: Mapping[str, BoolArray]
    held: IndexArray
    open_doors: BoolArray


type GoalFunction = Callable[[Batch], Any]
"""Returns rewards of shape (worlds,), or a tuple of rewards and termination flags."""


@dataclass(frozen=True)
class Entity:
    """A disc. It is an agent if it has a goal, and otherwise an object.

    Attributes:
        role: The prefix of its name. The first entity with the role `leaver` is `leaver_0`.
        goal: The name of a built-in goal, a function of a `Batch`, or None.
        target: The role or name of the entity that the goal refers to. For `reach`, a point or
            the name of a region.
        subtlety: For `chase`, the scripted policy's maximum heading error in degrees.
        start: A point, two corners of a box, or the name of a region. The default is anywhere
            inside the outline, with a gap of at least 1 to the sides of its bounding box.
        start_speed: A speed or a range, in room units per second. The default is 0 to half of
            `max_speed`.
        start_heading: `"random"`, `"door"` for the centre of the first door, or degrees from +x.
        max_speed: Its speed limit after a push, which replaces the scenario's.
        exit_ends: Whether its exit from the room ends the episode. The default is true for
            objects and for the goal `leave`.
        shape: `"circle"`, `"triangle"`, `"small_triangle"` or `"square"`. It only affects drawing.
        radius: Its radius, in room units.
        mass: Its mass, which matters in collisions, links and grips. A push changes the velocity
            by the same amount at any mass.
        drag: Its drag, which replaces the scenario's.
        turn_rate: The degrees per second at which its heading turns toward its direction of motion.
            The heading only affects drawing. By default it has none, and is drawn upright.
        grabbable: Whether agents can grab it.
        reward: A function of a `Batch`, whose result is added to the reward of its goal.
    """

    role: str
    goal: str | GoalFunction | None = None
    target: str | Point | None = None
    subtlety: Annotated[float, Meta(ge=0, le=180)] = 0.0
    start: str | Point | tuple[Point, Point] | None = None
    start_speed: float | tuple[float, float] | None = None
    start_heading: Literal["random", "door"] | float = "random"
    max_speed: float | None = None
    exit_ends: bool | None = None
    shape: str = "circle"
    radius: Annotated[float, Meta(ge=0.1, le=100)] = make_optional_field(1.0)
    mass: Annotated[float, Meta(ge=0.001, le=1000)] = make_optional_field(1.0)
    drag: Annotated[float, Meta(ge=0, le=1000)] | None = make_optional_field(None)
    turn_rate: Annotated[float, Meta(ge=0, le=3600)] | None = make_optional_field(None)
    grabbable: bool = make_optional_field(False)
    reward: GoalFunction | None = make_optional_field(None)

    def __post_init__(self) -> None:
        validate_fields(self)
        validate_word("role", self.role, "leaver")
        if self.reward is not None and not callable(self.reward):
            raise make_value_error("reward", "a function, or a name in goals=", self.reward)
        if self.reward is not None and self.goal is None:
            raise make_value_error("reward", "omitted for an object", self.reward)
        fields = vars(self)
        fields["shape"] = validate_choice("shape", self.shape, SHAPES)
        if self.goal is not None and not callable(self.goal):
            fields["goal"] = validate_choice("goal", self.goal, GOALS)
        if self.goal == "reach" and not isinstance(self.target, str):
            expected = "a point [x, y] or a region's name"
            fields["target"] = validate_coordinates("target", self.target, [(2,)], expected)
        elif self.target is not None and self.goal in (None, "leave", "wander"):
            raise make_value_error("target", f"omitted for the goal {self.goal_name}", self.target)
        if self.subtlety and self.goal != "chase":
            raise make_value_error("subtlety", "0 unless the goal is chase", self.subtlety)
        if self.goal == "leave" and self.exit_ends is False:
            raise make_value_error("exit_ends", "true for the goal leave", self.exit_ends)
        if self.start is not None and not isinstance(self.start, str):
            expected = "a point [x, y] or a box [[x, y], [x, y]]"
            points = validate_coordinates("start", self.start, [(2,), (2, 2)], expected)
            box = compute_bounds(points)
            fields["start"] = box[:2] if box[:2] == box[2:] else (box[:2], box[2:])
        if (speeds := self.start_speed) is not None:
            speeds = validate_coordinates("start_speed", speeds, [(), (2,)], "a speed or a range")
            fields["start_speed"] = tuple(sorted(np.resize(speeds, 2).tolist()))
        if isinstance(heading := self.start_heading, str):
            fields["start_heading"] = validate_choice("start_heading", heading, ("random", "door"))
        else:
            fields["start_heading"] = validate_float("start_heading", heading, -360, 360)

    @property
    def ends_episode(self) -> bool:
        """Whether its exit ends the episode: `exit_ends`, with the default applied."""
        return self.goal in (None, "leave") if self.exit_ends is None else self.exit_ends

    @property
    def goal_name(self) -> str:
        """The name of its goal or goal function, or `"none"` for an object."""
        return str(getattr(self.goal, "__name__", self.goal or "none"))


@dataclass(frozen=True)
class Link:
    """An invisible damped spring between two entities.

    Attributes:
        first: The role, name or index of the entity at one end.
        second: The role, name or index of the entity at the other end.
        period: The period of the undamped oscillation, in ticks.
        damping: The damping ratio.
        length: The rest length in room units. The default is the initial distance.
        slack: Whether it only pulls, as a rope does.
        integrator: With `"conservative"`, only `damping` removes energy. `"implicit"` is Box2D's
            distance joint, which the paper's links use. It also loses energy without damping.
    """

    first: str | int
    second: str | int
    period: Annotated[float, Meta(ge=0.01, le=MAX_COORDINATE)] = 3.0
    damping: Annotated[float, Meta(ge=0, le=1000)] = 0.0
    length: Annotated[float, Meta(ge=0.2, le=MAX_COORDINATE)] | None = None
    slack: bool = False
    integrator: str = make_optional_field("conservative", implied="implicit")

    def __post_init__(self) -> None:
        validate_fields(self)
        integrators = "conservative", "implicit"
        vars(self)["integrator"] = validate_choice("integrator", self.integrator, integrators)
        for end in "first", "second":
            if isinstance(index := vars(self)[end], Integral) and not isinstance(index, bool):
                vars(self)[end] = int(index)


@dataclass(frozen=True)
class Team:
    """Agents that all receive the same reward.

    Attributes:
        name: The team's name.
        members: The roles or names of its agents.
        reward: How the members' own rewards are combined at each tick: `"mean"` or `"sum"`.
    """

    name: str
    members: tuple[str, ...]
    reward: str = "mean"

    def __post_init__(self) -> None:
        validate_word("name", self.name, "red")
        members = as_tuple(self.members)
        if not members or not all(isinstance(member, str) for member in members):
            raise make_value_error("members", "a non-empty list of roles or names", self.members)
        reward = validate_choice("reward", self.reward, ("mean", "sum"))
        vars(self).update(members=members, reward=reward)
