"""The Gymnasium spaces of one agent."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from hs_envs.policies.egocentric_settings import EgocentricSettings
from hs_envs.scenarios.scenario import TICK, Scenario
from hs_envs.simulation.initial_state import MAX_START_DISTANCE
from hs_envs.simulation.worlds import Worlds

_EGOCENTRIC_BOUND = 1e15  # finite, as checkers require, and beyond what any scenario can reach


def make_action_space(worlds: Worlds) -> Space[Any]:
    """Return the space of a discrete action or of a continuous push."""
    if worlds.continuous:
        return Box(-1, 1, (2,), np.float32)
    return Discrete(worlds.simulator.action_count)


def make_observation_space(worlds: Worlds) -> Space[Any]:
    """Return the space of an image, an egocentric observation or a state observation."""
    if isinstance(worlds.sensor, EgocentricSettings):
        return _make_egocentric_space(worlds.sensor)
    shape = worlds.image_shape
    return Box(0, 255, shape, np.uint8) if shape else make_state_space(worlds.scenario)


def make_state_space(scenario: Scenario) -> Box[Any]:
    """Return bounds that no episode can exceed. Typical values are within ±1."""
    coordinate, speed = _compute_motion_bounds(scenario)
    scale = min(room.position_scale for room in scenario.room_bank)
    bounds = np.repeat(np.ceil([coordinate / scale, speed / scenario.max_speed]), 2)
    bounds = np.tile(bounds, len(scenario.entities))
    unit_count = scenario.observation_size - len(bounds)  # these features are from 0 to 1
    low, high = np.array([[*-bounds, *[0] * unit_count], [*bounds, *[1] * unit_count]], np.float32)
    return Box(low, high, dtype=np.float32)


def _make_egocentric_space(settings: EgocentricSettings) -> Box[Any]:
    """Return the same bounds for every scenario, so that a library lets one model act in all."""
    high = np.full(settings.size, _EGOCENTRIC_BOUND, np.float32)
    low = -high
    low[: settings.ray_count] = 0
    return Box(low, high, dtype=np.float32)


def _compute_motion_bounds(scenario: Scenario) -> tuple[float, float]:
    """Return the largest absolute coordinate and the largest speed that any disc can reach.

    A collision can accelerate a disc beyond `max_speed`, and a blocker that exits keeps moving.
    However, only resets and pushes add energy, so no disc can have more than their total.
    """
    entity_count, push_count = len(scenario.entities), len(scenario.agents) * scenario.max_ticks
    speed = math.sqrt(
        entity_count * scenario.max_start_speed**2 + push_count * scenario.max_speed**2
    )
    scale = max(room.position_scale for room in scenario.room_bank)
    boxes = [scenario.get_start_box(entity) for entity in scenario.entities]
    start = max(MAX_START_DISTANCE * scale, np.abs(boxes).max())
    for link in scenario.links:  # a link that starts stretched holds energy too
        if link.length:
            speed += (3 * start + link.length) * 2 * math.pi / (link.period * TICK)
    masses = [entity.mass for entity in scenario.entities]
    speed *= math.sqrt(max(masses) / min(masses))
    return start + speed * scenario.max_ticks * TICK, speed
