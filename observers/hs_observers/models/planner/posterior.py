"""Runs every filter over a clip's steps, and computes the posterior after each step."""

import math
from collections.abc import Sequence

import numpy as np

from hs_envs.common import ragged
from hs_envs.common.jit import device_function, kernel, pause_garbage_collector
from hs_envs.common.typing import Array, FloatArray, IndexArray, Struct
from hs_envs.scenarios.room import Room
from hs_observers.models.planner.agent_filter import (
    AGENT_SCRATCH,
    PERIODS,
    start_agent_filter,
    update_agent_filter,
)
from hs_observers.models.planner.cruising import add_cruising_agents, compute_cruise_rates
from hs_observers.models.planner.exits import ExitField, compute_event_factors
from hs_observers.models.planner.hypotheses import build_agent_filters, build_object_filters
from hs_observers.models.planner.object_filter import (
    OBJECT_SCRATCH,
    start_object_filter,
    update_object_filter,
)
from hs_observers.models.planner.policies import GOALS, TYPE_GOALS, compute_action_probabilities
from hs_observers.models.planner.steps import Steps, accumulate_maxima

POSTERIOR = np.dtype(
    [
        ("goal_pairs", float, (len(GOALS), len(GOALS))),  # the probability of both goals
        ("longest_step", float),  # in disc radii
        # The rest are posterior means. The first two are 0 under the hypothesis of an object.
        ("animacy", float, 2),
        ("parameters", float, (2, 2)),  # each entity's push strength and speed limit, per tick
        ("noise", float),
        ("smooth_probability", float),  # of the smooth filters
        ("paper_probability", float),  # of the filters for objects, or for the paper's pushes
        ("unexplained_count", float),
    ]
)
# Filters are pruned within groups. A group's index has a bit for each entity that is an agent, and
# `_SMOOTH_BIT`. The margins are differences of log weights.
_GROUP_COUNT, _SMOOTH_BIT = 8, 4
_OBJECT_MARGIN, _AGENT_MARGIN = 16.0, 6.5  # below the best filter in the group
_RESERVE_MARGIN = 14.0  # a group this far below the best of all keeps only one filter
_GROUP_MARGIN = 40.0  # a group this far below one that can explain whatever it can is dropped


def compute_posteriors(
    steps: Steps, room: Room, walls: Array, noise_levels: Sequence[float], object_kind: str
) -> Array:
    """Return a `POSTERIOR` for each step. `Planner` documents the noise and the objects."""
    posteriors, exits = np.zeros(len(steps.records), POSTERIOR), ExitField(room)
    object_filters = build_object_filters(noise_levels, object_kind)
    agent_filters = build_agent_filters(noise_levels, bool(room.doors))
    cruise_rates, by_goal = compute_cruise_rates(exits, steps), compute_event_factors(exits, steps)
    policies = compute_action_probabilities(exits, steps)
    policies = np.concat([policies, cruise_rates[..., TYPE_GOALS[1:], None]], axis=-1)
    policies, event_factors = map(np.ascontiguousarray, (policies, by_goal[..., TYPE_GOALS]))
    roles = agent_filters["discs"]["is_agent"]
    groups = roles[:, 0] + 2 * roles[:, 1] + _SMOOTH_BIT * agent_filters["is_smooth"]
    scratch = (
        np.zeros(1, OBJECT_SCRATCH),
        np.zeros(1, AGENT_SCRATCH),
        np.zeros(_GROUP_COUNT),
        np.zeros(_GROUP_COUNT),
    )
    # Copying bytes is much faster than copying records field by field.
    objects, agents = object_filters.copy(), agent_filters.copy()
    with pause_garbage_collector():
        for start, count in zip(ragged.compute_offsets(steps.counts), steps.counts, strict=True):
            objects.view(np.uint8)[:] = object_filters.view(np.uint8)
            agents.view(np.uint8)[:] = agent_filters.view(np.uint8)
            rows = slice(start, start + count)
            inputs = steps.records[rows], walls, policies[rows], event_factors[rows]
            _filter_clip(*inputs, objects, agents, groups, *scratch, posteriors[rows])
    values = posteriors.view(float).reshape(len(posteriors), POSTERIOR.itemsize // 8)
    values /= posteriors["goal_pairs"].sum(axis=(1, 2))[:, None]
    posteriors["longest_step"] = accumulate_maxima(steps, steps.records["length"])
    add_cruising_agents(posteriors, steps, cruise_rates * by_goal)
    swapped = np.flatnonzero(steps.is_swapped)
    posteriors["goal_pairs"][swapped] = posteriors["goal_pairs"][swapped].mT
    for field in "animacy", "parameters":
        posteriors[field][swapped] = posteriors[field][swapped, ::-1]
    return posteriors


@device_function
def _compute_thresholds(bests: FloatArray, thresholds: FloatArray) -> float:
    """Write each group's lowest log weight that is kept, and return the highest of all.

    Some filter of two agents always remains, because an agent may act at any later time.
    """
    best = -math.inf
    for group in range(_GROUP_COUNT):
        best = max(best, bests[group])
    for group in range(_GROUP_COUNT):
        margin = _AGENT_MARGIN if group else _OBJECT_MARGIN
        is_reserve = bests[group] < best - _RESERVE_MARGIN - (0 if group else _OBJECT_MARGIN)
        thresholds[group] = bests[group] - (0.0 if is_reserve else margin)
        for other in range(_GROUP_COUNT):
            has_all_agents = not group & ~(other | _SMOOTH_BIT)
            if has_all_agents and bests[other] > bests[group] + _GROUP_MARGIN:
                thresholds[group] = math.inf
    return best


@device_function
def _add_agent_filter(hypothesis: Struct, weight: float, posterior: Struct) -> None:
    animacy = 0.0
    for schedule in range(len(PERIODS)):
        animacy += hypothesis.schedule_probabilities[schedule] / PERIODS[schedule]
    for row in range(len(TYPE_GOALS)):
        for column in range(len(TYPE_GOALS)):
            probability = weight * hypothesis.type_pairs[row, column]
            posterior.goal_pairs[TYPE_GOALS[row], TYPE_GOALS[column]] += probability
    for index in range(2):
        if hypothesis.discs[index].is_agent:
            posterior.animacy[index] += weight * animacy
            for parameter in range(2):
                posterior.parameters[index, parameter] += weight * hypothesis.parameters[parameter]
    posterior.paper_probability += weight * hypothesis.has_paper_pushes
    posterior.smooth_probability += weight * hypothesis.is_smooth
    posterior.noise += weight * math.sqrt(hypothesis.noise_variance)
    posterior.unexplained_count += weight * hypothesis.unexplained_count


@kernel
def _filter_clip(
    steps: Array, walls: Array, policies: FloatArray, event_factors: FloatArray, objects: Array,
    agents: Array, groups: IndexArray, object_scratch: Array, agent_scratch: Array,
    group_bests: FloatArray, thresholds: FloatArray, posteriors: Array,
) -> None:  # fmt: skip
    """Update the filters in place, and add to `posteriors`, which is left unnormalised."""
    for index in range(len(steps)):
        step, posterior = steps[index], posteriors[index]
        for group in range(_GROUP_COUNT):
            group_bests[group] = -math.inf
        for row in range(len(objects)):
            passive = objects[row]
            if passive.log_weight > -math.inf:
                if step.age == 1:
                    start_object_filter(passive, step)
                elif step.age > 1:
                    update_object_filter(passive, step, walls, object_scratch[0])
                if passive.log_weight > group_bests[0]:
                    group_bests[0] = passive.log_weight
        for row in range(len(agents)):
            active = agents[row]
            if active.log_weight > -math.inf:
                if step.age == 1:
                    start_agent_filter(active, step)
                elif step.age > 1:
                    update_agent_filter(
                        active, step, walls, policies[index], event_factors[index], agent_scratch[0]
                    )
                if active.log_weight > group_bests[groups[row]]:
                    group_bests[groups[row]] = active.log_weight
        best = _compute_thresholds(group_bests, thresholds)
        for row in range(len(objects)):
            passive = objects[row]
            if passive.log_weight >= thresholds[0]:
                weight = math.exp(passive.log_weight - best)
                posterior.goal_pairs[0, 0] += weight
                posterior.paper_probability += weight
                posterior.noise += weight * math.sqrt(passive.noise_variance)
                posterior.unexplained_count += weight * passive.unexplained_count
            else:
                passive.log_weight = -math.inf
        for row in range(len(agents)):
            active = agents[row]
            if active.log_weight >= thresholds[groups[row]]:
                _add_agent_filter(active, math.exp(active.log_weight - best), posterior)
            else:
                active.log_weight = -math.inf
