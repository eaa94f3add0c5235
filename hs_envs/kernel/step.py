"""The step kernel: apply actions, integrate, compute rewards, reset and observe."""

import math

from hs_envs.common.jit import device_function, inline_always, kernel
from hs_envs.common.typing import Array, Struct
from hs_envs.kernel.broad_phase import integrate_block
from hs_envs.kernel.forces import apply_drag, apply_push
from hs_envs.kernel.headings import turn_headings
from hs_envs.kernel.interactions import apply_interactions
from hs_envs.kernel.layout import (
    APPLY_ACTIONS,
    COMPUTE_REWARDS,
    EPISODE_ENDED,
    FULL_TICK,
    INTEGRATE,
    LANE_COUNT,
    MIXED_CONTROLLER,
    OBSERVE,
    RANDOM_CONTROLLER,
    RESET_DONE,
    RESET_PREVIOUSLY_ENDED,
    SCRIPTED_ACTION,
    SCRIPTED_CONTROLLER,
    AnyState,
    ExtendedState,
    StepArguments,
    X,
    Y,
)
from hs_envs.kernel.links import apply_conservative_links, apply_grips, apply_implicit_link
from hs_envs.kernel.observation import write_observations
from hs_envs.kernel.reset import reset_inactive_lanes
from hs_envs.kernel.rewards import compute_rewards
from hs_envs.kernel.rng import derive_agent_seed, sample_action
from hs_envs.kernel.scripted_policies import select_scripted_actions
from hs_envs.kernel.simd import prefetch
from hs_envs.kernel.variants import IS_EXTENDED
from hs_envs.scenarios.scenario import TICK


@device_function
def _load_block(scratch: Struct, position: Array, velocity: Array, first: int, last: int) -> None:
    for entity in range(len(position)):
        disc = scratch.discs[entity]
        x, y = position[entity, X, first:last], position[entity, Y, first:last]
        vx, vy = velocity[entity, X, first:last], velocity[entity, Y, first:last]
        for lane in range(last - first):
            disc.x[lane], disc.y[lane] = x[lane], y[lane]
            disc.vx[lane], disc.vy[lane] = vx[lane], vy[lane]


@device_function
def _store_block(
    scratch: Struct, position: Array, velocity: Array, first: int, last: int, all_lanes: bool
) -> None:
    """Store the active lanes. Storing `all_lanes` vectorises, and is safe before a reset."""
    for entity in range(len(position)):
        disc = scratch.discs[entity]
        x, y = position[entity, X, first:last], position[entity, Y, first:last]
        vx, vy = velocity[entity, X, first:last], velocity[entity, Y, first:last]
        for lane in range(last - first):
            if all_lanes or scratch.is_active[lane]:
                x[lane], y[lane] = disc.x[lane], disc.y[lane]
                vx[lane], vy[lane] = disc.vx[lane], disc.vy[lane]


@inline_always
def _prefetch_room(room: Struct) -> None:
    prefetch(room.interior)
    prefetch(room.box)
    prefetch(room.obstacles[0])
    prefetch(room.obstacles[3])
    prefetch(room.walls[0])
    prefetch(room.walls[5])


@device_function
def _load_extended_block(
    model: Struct, rooms: Array, scratch: Struct, state: ExtendedState, first: int, last: int
) -> None:
    for lane in range(last - first):
        scratch.room_index[lane] = state.room_index[first + lane]
        scratch.open_doors[lane] = state.open_doors[first + lane]
        scratch.exited[lane] = state.exited[first + lane]
        room = rooms[scratch.room_index[lane]]
        if model.room_count > 1:  # a bank does not fit in the cache
            _prefetch_room(room)
    for lane in range(last - first):
        box = rooms[scratch.room_index[lane]].box
        scratch.left[lane], scratch.bottom[lane] = box.left, box.bottom
        scratch.right[lane], scratch.top[lane] = box.right, box.top
    for index in range(2 * model.entity_count):
        scratch.inverse_root_mass[index] = 1 / math.sqrt(model.entities[index // 2].mass)


@inline_always
def _apply_actions(
    model: Struct,
    rooms: Array,
    scratch: Struct,
    state: AnyState,
    actions: Array,
    first: int,
    last: int,
) -> None:
    count = last - first
    keys, ticks = state.episode_key[first:last], state.tick[first:last]
    for agent in range(model.agent_count):  # every agent chooses before any push is applied
        entity, controller = model.agents[agent].entity_index, model.agents[agent].controller_type
        chosen = actions[agent, first:last]
        if controller == RANDOM_CONTROLLER:
            for lane in range(count):
                chosen[lane] = sample_action(derive_agent_seed(keys[lane], entity), ticks[lane])
        elif controller >= SCRIPTED_CONTROLLER:
            for lane in range(count if model.scripts_need_seeds else 0):
                scratch.plan.seed[lane] = derive_agent_seed(keys[lane], entity)
            scripted = scratch.scripted_action[:count] if IS_EXTENDED else chosen
            select_scripted_actions(model, rooms, scratch, entity, ticks, scripted)
            if IS_EXTENDED:
                for lane in range(count):
                    if controller != MIXED_CONTROLLER or chosen[lane] == SCRIPTED_ACTION:
                        chosen[lane] = scripted[lane]
    if IS_EXTENDED and model.panel_count + model.has_items:
        apply_interactions(model, rooms, scratch, state, actions, first, last)
    for entity in range(model.entity_count):
        if model.entities[entity].damping_factor < 1:
            apply_drag(model.entities[entity].damping_factor, scratch.discs[entity], count)
    for agent in range(model.agent_count):
        entity = model.agents[agent].entity_index
        apply_push(
            model.push, model.entities[entity].max_speed, scratch.discs[entity],
            actions[agent, first:last], state.push[agent, X, first:last],
            state.push[agent, Y, first:last], state.action_delay[first:last],
        )  # fmt: skip


@inline_always
def _advance_time(
    scratch: Struct, state: AnyState, done: Array, max_ticks: int, first: int, last: int
) -> int:
    """Count the tick, fill `done`, and return the number of episodes that ended."""
    ticks, has_ended = state.tick[first:last], state.has_ended[first:last]
    delays, act_every = state.action_delay[first:last], state.act_every[first:last]
    terminated, truncated = done[0, first:last], done[1, first:last]
    for lane in range(last - first):
        is_active = scratch.is_active[lane]
        ticks[lane] += is_active
        delays[lane] += act_every[lane] * (is_active & (delays[lane] == 0)) - is_active
    ended_count = 0
    for lane in range(last - first):
        is_terminated = scratch.is_terminated[lane]
        is_truncated = scratch.is_active[lane] & (ticks[lane] >= max_ticks) & (1 - is_terminated)
        terminated[lane], truncated[lane] = is_terminated != 0, is_truncated != 0
        has_ended[lane] |= is_terminated | is_truncated
        ended_count += is_terminated | is_truncated
    return ended_count


@kernel
def step_worlds(start: int, stop: int, scratch_array: Array, arguments: StepArguments) -> int:
    """Run the requested phases on worlds `start` to `stop`, one block at a time.

    A block passes through all phases while it is in the cache. Worlds whose episodes have ended do
    not move.

    Returns:
        The largest status code of any world.
    """
    model, scratch, state = arguments.model[0], scratch_array[0], arguments.state
    phases, done, status = arguments.phases, arguments.done, 0
    rooms = arguments.rooms if IS_EXTENDED else arguments.model
    for first in range(start, stop, LANE_COUNT):
        last = min(first + LANE_COUNT, stop)
        if phases & FULL_TICK:
            _load_block(scratch, state.position, state.velocity, first, last)
            if IS_EXTENDED:
                _load_extended_block(model, rooms, scratch, state, first, last)
            has_ended = state.has_ended[first:last]
            for lane in range(last - first):
                scratch.is_active[lane] = 1 - has_ended[lane]
            if phases & APPLY_ACTIONS:
                _apply_actions(model, rooms, scratch, state, arguments.actions, first, last)
            for _ in range(model.substep_count if phases & INTEGRATE else 0):
                for index in range(model.link_count):
                    link, discs = model.links[index], scratch.discs
                    rest_lengths = state.link_length[index, first:last]
                    if link.is_implicit:
                        apply_implicit_link(
                            link, discs[link.first], discs[link.second], rest_lengths
                        )
                if IS_EXTENDED and model.has_items:
                    apply_grips(model, scratch, state, first, last)
                if IS_EXTENDED and model.link_count:
                    apply_conservative_links(model, scratch, state, first, last, -1.0)
                integrate_block(model, rooms, scratch, last - first, TICK / model.substep_count)
                if IS_EXTENDED and model.link_count:
                    apply_conservative_links(model, scratch, state, first, last, 1.0)
            all_lanes = phases & RESET_PREVIOUSLY_ENDED != 0
            _store_block(scratch, state.position, state.velocity, first, last, all_lanes)
        if phases & COMPUTE_REWARDS:
            compute_rewards(model, rooms, scratch, arguments.rewards, first, last)
            if IS_EXTENDED:
                for lane in range(last - first):
                    state.exited[first + lane] = scratch.exited[lane]
            if IS_EXTENDED and model.has_headings:
                turn_headings(model, scratch, state, first, last)
            if _advance_time(scratch, state, done, model.max_ticks, first, last):
                status = max(status, EPISODE_ENDED)
        if phases & RESET_DONE:
            terminated, truncated = done[0, first:last], done[1, first:last]
            for lane in range(last - first):
                scratch.is_active[lane] = not terminated[lane] | truncated[lane]
        if phases & (RESET_PREVIOUSLY_ENDED | RESET_DONE):
            reset_status = reset_inactive_lanes(model, rooms, scratch, state, phases, first, last)
            status = max(status, reset_status)
        if phases & OBSERVE:
            write_observations(model, rooms, state, arguments.observations, first, last)
    return status


@kernel
def has_invalid_action(start: int, stop: int, actions: Array, action_count: int) -> int:
    """Return 1 if any of `actions[start:stop]` is outside the action space, otherwise 0."""
    values, is_invalid = actions[start:stop], False
    for index in range(stop - start):
        is_invalid |= (values[index] < 0) | (values[index] >= action_count)
    return int(is_invalid)


@kernel
def write_opponent_actions(
    start: int, stop: int, ticks: Array, actions: Array, output: Array
) -> int:
    """Write the last action of agent 1 to `output`, or -1 where the episode's tick is 0."""
    range_ticks, opponent_actions, result = (
        ticks[start:stop],
        actions[1, start:stop],
        output[start:stop],
    )
    for world in range(stop - start):
        action = opponent_actions[world]
        result[world] = action if range_ticks[world] else -1
    return 0
