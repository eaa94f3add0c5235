"""The built-in scenarios: the six of Shu et al. (2019), and examples of the other goals."""

from hs_envs.scenarios.entity import Entity, Link
from hs_envs.scenarios.room import Room
from hs_envs.scenarios.scenario import Scenario


def _make_object_pair(name: str, *links: Link) -> Scenario:
    disc = Entity("object", start_speed=(21, 31))
    return Scenario(name, (disc, disc), links=links, restitution=1)


_LEAVER, _BLOCKER = Entity("leaver", "leave"), Entity("blocker", "block")
_LAUNCHED_OBJECT = Entity("object", start_speed=(13, 17), start_heading="door")
_PAPER_SCENARIOS = (
    Scenario("leave_block", (_LEAVER, _BLOCKER)),
    Scenario("block_object", (_LAUNCHED_OBJECT, _BLOCKER)),
    _make_object_pair("collision"),
    _make_object_pair("rod", Link(0, 1, period=3, damping=0.5, integrator="implicit")),
    _make_object_pair("spring", Link(0, 1, period=40, integrator="implicit")),
    _make_object_pair("rope", Link(0, 1, period=120, integrator="implicit")),
)

_SQUARE_ROOM = Room(((-14, -14), (14, -14), (14, 14), (-14, 14)))
_CHASE = (
    Entity("chaser", "chase", start=((-12, -12), (-4, 12))),
    Entity("runner", "flee", start=((4, -12), (12, 12))),
)
_FOLLOW = (Entity("follower", "follow"), Entity("wanderer", "wander"))
_HELP = (_LEAVER, _BLOCKER, Entity("helper", "help", "leaver"))
_MAZE_ROOM = Room(_SQUARE_ROOM.corners, extra_walls=(((-4, -14), (-4, 6)), ((4, 14), (4, -6))))
_REACHER = Entity("reacher", "reach", (10, 10), start=((-12, -12), (-6, 12)))

# The house of Heider and Simmel's film, with its door open, inside the picture's frame.
_FRAME = ((-18, -13), (18, -13), (18, 13), (-18, 13))
_HOUSE = Room(
    corners=((-14, -3), (1, -3), (1, 9), (-14, 9)),
    doors=(((1, 4.5), (1, 9)),),
    extra_walls=(((1, 4.5), (5, 2.5)), *zip(_FRAME, (*_FRAME[1:], _FRAME[0]), strict=True)),
)
_OUTSIDE = ((7, -10), (16, 10))
_HOUSE_AGENTS = (
    Entity("big", "chase", "circle", start=((-12, -1), (-4, 7)), shape="triangle"),
    Entity("small", "help", "circle", start=_OUTSIDE, shape="small_triangle"),
    Entity("circle", "flee", "big", start=_OUTSIDE),
)

_OTHER_SCENARIOS = (
    Scenario("chase", _CHASE, _SQUARE_ROOM, push=5, max_speed=25, max_ticks=60),
    Scenario("follow", _FOLLOW, _SQUARE_ROOM, push=5, max_speed=25, max_ticks=100),
    Scenario("help", _HELP),
    Scenario("reach", (_REACHER,), _MAZE_ROOM, push=5, max_speed=25, max_ticks=120),
    Scenario("house", _HOUSE_AGENTS, _HOUSE, push=5, max_speed=25, max_ticks=200),
)

SCENARIOS = {scenario.name: scenario for scenario in (*_PAPER_SCENARIOS, *_OTHER_SCENARIOS)}
"""The built-in scenarios by name."""
