"""Integration by pybox2d, the paper's engine, as an independent check of the native kernel.

Box2D's objects can't be pickled, and a reused Box2D world is not deterministic. Each tick therefore
gets a new one, so seeds, snapshots and copies work as they do with the native engine.
"""

import math
import warnings
from typing import Any

import numpy as np

from hs_envs.common.errors import InputError
from hs_envs.compiler.links import (
    GRIP_DAMPING,
    GRIP_PERIOD,
    LINK_SUBSTEP_COUNT,
    compile_link,
    count_substeps,
)
from hs_envs.compiler.structs import Fields
from hs_envs.kernel.layout import ExtendedState
from hs_envs.scenarios.scenario import TICK, Scenario

try:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # from SWIG
        import Box2D
except ModuleNotFoundError:
    raise InputError("engine='box2d' needs: pip install 'heider-simmel[box2d]'") from None

_SOLVER_ITERATIONS = (10, 10)  # for velocities and for positions


class Box2DEngine:
    """Replaces the integration phase of the step kernel."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._substep_count = max(count_substeps(scenario), LINK_SUBSTEP_COUNT)
        self._substep = TICK / self._substep_count
        self._links = [compile_link(scenario, link, self._substep) for link in scenario.links]
        self._shapes: list[Any] = []  # a fixture's definition does not keep its shape alive
        self._discs = [
            self._define_fixture(Box2D.b2CircleShape(radius=e.radius), e.mass / e.radius**2)
            for e in scenario.entities
        ]
        self._walls: dict[int, list[Any]] = {}
        self._body = Box2D.b2BodyDef(type=Box2D.b2_dynamicBody, bullet=True, fixedRotation=True)

    def _define_fixture(self, shape: Any, density: float = 1.0) -> Any:
        self._shapes.append(shape)
        restitution = self._scenario.restitution
        return Box2D.b2FixtureDef(
            shape=shape, friction=0.0, restitution=restitution, density=density
        )

    def _get_walls(self, room_index: int) -> list[Any]:
        """Return the fixtures of a room: first its doors that move, and then its walls."""
        if room_index not in self._walls:
            room = self._scenario.room_bank[room_index]
            panels = [door.get_segment(room) for door in self._scenario.doors]
            shapes = [Box2D.b2EdgeShape(vertices=wall) for wall in (*panels, *room.walls)]
            for shape in shapes:
                shape.radius = 0.0  # the default skin is 0.01
            self._walls[room_index] = list(map(self._define_fixture, shapes))
        return self._walls[room_index]

    def integrate(self, state: ExtendedState) -> None:
        """Advance every world whose episode has not ended by one tick, in place."""
        for index in np.flatnonzero(state.has_ended == 0).tolist():
            # Box2D rejects NumPy's scalars.
            world = ExtendedState(*(array[..., index].tolist() for array in state))
            state.position[..., index], state.velocity[..., index] = self._integrate_world(world)

    def _integrate_world(self, state: Any) -> Any:
        world = Box2D.b2World(gravity=(0, 0), doSleep=False)
        room = world.CreateStaticBody()
        for index, wall in enumerate(self._get_walls(state.room_index)):
            if not state.open_doors >> index & 1:
                room.CreateFixture(wall)
        bodies = []
        for position, velocity, disc in zip(
            state.position, state.velocity, self._discs, strict=True
        ):
            self._body.position, self._body.linearVelocity = position, velocity
            bodies.append(world.CreateBody(self._body))
            bodies[-1].CreateFixture(disc)
        for holder, (item, length) in enumerate(zip(state.held, state.grip_length, strict=True)):
            if item >= 0:
                _create_joint(
                    world, bodies[holder], bodies[item], length, GRIP_PERIOD, GRIP_DAMPING
                )
        ropes, springs = [], []
        for link, fields, length in zip(
            self._scenario.links, self._links, state.link_length, strict=True
        ):
            a, b = bodies[fields["first"]], bodies[fields["second"]]
            if link.integrator == "conservative":
                springs.append((a, b, length, fields))
            elif link.slack:
                ropes.append((a, b, length, link.period, link.damping))
            else:
                _create_joint(world, a, b, length, link.period, link.damping)
        for _ in range(self._substep_count):
            taut = [
                rope for rope in ropes if math.dist(rope[0].position, rope[1].position) > rope[2]
            ]
            joints = [_create_joint(world, *rope) for rope in taut]
            for spring in springs:
                _apply_spring_impulse(*spring)
            world.Step(self._substep, *_SOLVER_ITERATIONS)
            for spring in springs:
                _apply_spring_impulse(*spring)
            for joint in joints:
                world.DestroyJoint(joint)
        return [b.position.tuple for b in bodies], [b.linearVelocity.tuple for b in bodies]


def _create_joint(world: Any, a: Any, b: Any, length: float, period: float, damping: float) -> Any:
    return world.CreateDistanceJoint(
        bodyA=a, bodyB=b, localAnchorA=(0, 0), localAnchorB=(0, 0), length=length,
        frequencyHz=1 / (period * TICK), dampingRatio=damping, collideConnected=True,
    )  # fmt: skip


def _apply_spring_impulse(a: Any, b: Any, length: float, link: Fields) -> None:
    """Apply half a substep of a conservative link, since all of Box2D's joints lose energy."""
    axis = b.position - a.position
    extension = axis.Normalize() - length
    speed = axis.dot(b.linearVelocity - a.linearVelocity)
    change = speed * (link["damping_factor"] - 1) - link["stiffness"] * extension
    if not link["is_slack"] or (extension > 0 and change < 0):
        impulse = axis * (change * link["first_weight"] * a.mass)
        a.ApplyLinearImpulse(-impulse, a.position, True)
        b.ApplyLinearImpulse(impulse, b.position, True)
