"""The state observation."""

from hs_envs.common.jit import device_function, force_inline
from hs_envs.common.typing import Array, Struct
from hs_envs.kernel.layout import AnyState, ExtendedState, X, Y
from hs_envs.kernel.variants import IS_EXTENDED

ENTITY_FEATURE_COUNT = 4  # x, y, vx, vy


@force_inline
def get_observed_entity(slot: int, observer: int) -> int:
    """Return the entity in a slot of an observation: the observer, then the others in order."""
    return observer if slot == 0 else slot - 1 if slot <= observer else slot


@device_function
def _write_fixture_features(
    model: Struct, state: ExtendedState, observer: int, output: Array, first: int
) -> None:
    """Append whether each door is open and, with items, which entity the observer holds."""
    column = ENTITY_FEATURE_COUNT * model.entity_count + 2
    for lane in range(len(output)):
        for door in range(model.panel_count):
            output[lane, column + door] = state.open_doors[first + lane] >> door & 1
        for slot in range(model.entity_count if model.has_items else 0):
            is_held = state.held[observer, first + lane] == get_observed_entity(slot, observer)
            output[lane, column + model.panel_count + slot] = is_held


@device_function
def write_observations(
    model: Struct, rooms: Array, state: AnyState, observations: Array, first: int, last: int
) -> None:
    """Fill worlds `first` to `last` of `observations`, of shape (agents, worlds, features)."""
    inverse_scale, inverse_max_speed = 1 / model.position_scale, 1 / model.max_speed
    max_ticks, inverse_max_ticks = model.max_ticks, 1 / model.max_ticks
    time_column = ENTITY_FEATURE_COUNT * model.entity_count
    ticks, delays = state.tick[first:last], state.action_delay[first:last]
    act_every = state.act_every[first:last]
    for agent in range(len(observations)):
        output = observations[agent, first:last]
        for slot in range(model.entity_count):
            entity = get_observed_entity(slot, model.agents[agent].entity_index)
            x, y = state.position[entity, X, first:last], state.position[entity, Y, first:last]
            vx, vy = state.velocity[entity, X, first:last], state.velocity[entity, Y, first:last]
            column = ENTITY_FEATURE_COUNT * slot
            for lane in range(last - first):
                if IS_EXTENDED:
                    inverse_scale = 1 / rooms[state.room_index[first + lane]].position_scale
                output[lane, column] = x[lane] * inverse_scale
                output[lane, column + 1] = y[lane] * inverse_scale
                output[lane, column + 2] = vx[lane] * inverse_max_speed
                output[lane, column + 3] = vy[lane] * inverse_max_speed
        for lane in range(last - first):
            output[lane, time_column] = (max_ticks - ticks[lane]) * inverse_max_ticks
            output[lane, time_column + 1] = delays[lane] / act_every[lane]
        if IS_EXTENDED and model.panel_count + model.has_items:
            _write_fixture_features(model, state, model.agents[agent].entity_index, output, first)
