"""Chooses the number of substeps in a tick, and computes the constants of links and grips."""

import math

from hs_envs.compiler.structs import Fields
from hs_envs.scenarios.entity import Link
from hs_envs.scenarios.scenario import TICK, Scenario

LINK_SUBSTEP_COUNT = 5
GRIP_PERIOD, GRIP_DAMPING = 1.0, 1.0  # in ticks, and as a ratio
_SUBSTEPS_PER_ROOT_PHASE = 16  # keeps a period of 10 ticks within 0.05%, at a moderate cost


def count_substeps(scenario: Scenario) -> int:
    """Return the number of substeps that the stiffest mode of the conservative links needs."""
    if not scenario.links and not scenario.has_items:
        return 1
    links = [link for link in scenario.links if link.integrator == "conservative"]
    ends = [{scenario.find_entity(link.first), scenario.find_entity(link.second)} for link in links]
    phases = [math.tau / link.period for link in links]  # per tick
    # Gershgorin's bound on the highest frequency of links that share entities.
    squared_phases = (
        phase
        * sum(other for other, other_ends in zip(phases, ends, strict=True) if pair & other_ends)
        for phase, pair in zip(phases, ends, strict=True)
    )
    phase = math.sqrt(max(squared_phases, default=0))
    # Verlet's method is stable while a substep advances the phase by less than 2 radians.
    return math.ceil(max(LINK_SUBSTEP_COUNT, _SUBSTEPS_PER_ROOT_PHASE * math.sqrt(phase), phase))


def compute_implicit_constants(
    period: float, damping: float, substep: float
) -> tuple[float, float]:
    """Return the stiffness and the damping factor of an implicit substep of `substep` seconds."""
    frequency = 2 * math.pi / (period * TICK)
    denominator = 1 + 2 * damping * frequency * substep + (frequency * substep) ** 2
    return substep * frequency**2, 1 / denominator


def compile_link(scenario: Scenario, link: Link, substep: float) -> Fields:
    """Return the fields of `LINK`, for substeps of `substep` seconds."""
    first, second = scenario.find_entity(link.first), scenario.find_entity(link.second)
    first_mass, second_mass = scenario.entities[first].mass, scenario.entities[second].mass
    frequency = math.tau / (link.period * TICK)
    decay = link.damping * frequency * substep
    # The first and second integrals of exp(−decay × t) over 0 ≤ t ≤ 1.
    first_integral = -math.expm1(-decay) / decay if decay else 1
    second_integral = (1 - first_integral) / decay if decay > 1e-5 else 1 / 2 - decay / 6
    if link.integrator == "implicit":
        stiffness, damping_factor = compute_implicit_constants(link.period, link.damping, substep)
    else:  # the exact solution over half a substep, at a constant extension
        damping_factor = math.exp(-decay)
        stiffness = frequency**2 * substep / 2 * first_integral
    return {
        "stiffness": stiffness,
        "damping_factor": damping_factor,
        "squared_frequency": frequency**2,
        "half_substep": substep / 2,
        "speed_work": frequency**2 * substep * first_integral,
        "extension_work": (frequency**2 * substep) ** 2 / 2 * second_integral,
        "length": link.length or 0,
        "first_weight": second_mass / (first_mass + second_mass),
        "first": first,
        "second": second,
        "is_slack": link.slack,
        "is_implicit": link.integrator == "implicit",
    }
