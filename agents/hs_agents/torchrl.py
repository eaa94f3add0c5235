"""A batched multi-agent TorchRL environment over the native batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hs_envs.adapters.spaces import make_observation_space, make_state_space
from hs_envs.adapters.viewer import Viewer
from hs_envs.common.errors import InputError
from hs_envs.common.validation import make_value_error
from hs_envs.scenarios.loading import ScenarioSource
from hs_envs.scenarios.scenario import Scenario
from hs_envs.simulation.loading import load_scenario
from hs_envs.simulation.worlds import Worlds

try:
    import torch
    from tensordict import TensorDict, TensorDictBase
    from torchrl.data import Bounded, Categorical, Composite, Unbounded
    from torchrl.envs import EnvBase
except ModuleNotFoundError as error:
    message = "hs_agents.torchrl needs: pip install 'heider-simmel[torchrl]'"
    raise ModuleNotFoundError(message, name=error.name) from None

_RESERVED_KEYS = ("done", "terminated", "truncated", "next", "state", "info", "_reset", "_step")


class BatchedEnv(EnvBase):
    """A TorchRL environment that steps all its worlds in one kernel call.

    Its batch size is (worlds,). Each group of agents has the keys `observation`, `action` and
    `reward`, with leading axes (worlds, agents). `done`, `terminated` and `truncated` are shared.
    With `rooms`, `("info", "room_index")` holds each world's room.

    A world that has ended keeps its flags until it is reset. A `"_step"` mask may exclude only
    such worlds. `reset` takes `seed`, `positions`, `velocities` and `room_index`.

    Args:
        scenario: A `Scenario`, a built-in name or a TOML file.
        num_worlds: The batch size.
        seed: The seed of the first `reset`. The default is random.
        max_ticks: Replaces the scenario's episode length.
        group_map: The agents of each group, by their roles or names. By default each team is a
            group, and the other agents are grouped by role.
        with_state: Whether to add the key `state`, for a centralised critic.
        device: `"cpu"` or `"cuda"`, for both the simulation and the tensors.
        **options: Further keywords of `hs_envs.Worlds`, such as `policies`, `rooms`, `starts`,
            `observation` and `continuous`, but not `autoreset`.

    Attributes:
        worlds: The batch.
        group_map: The names of each group's agents, in the order of its agent axis.
    """

    def __init__(
        self,
        scenario: ScenarioSource = "leave_block",
        num_worlds: int = 1,
        *,
        seed: int | None = None,
        max_ticks: int | None = None,
        group_map: Mapping[str, Sequence[str]] | None = None,
        with_state: bool = False,
        device: "str | torch.device" = "cpu",
        **options: Any,
    ) -> None:
        if "autoreset" in options:
            raise InputError(
                "BatchedEnv takes no autoreset, because TorchRL resets the worlds; use"
                " step_and_maybe_reset, or rollout with break_when_any_done=False."
            )
        worlds = Worlds(
            load_scenario(scenario, max_ticks), num_worlds, autoreset="disabled",
            device=str(device).partition(":")[0], **options,
        )  # fmt: skip
        if not worlds.agents:
            raise InputError(f"{worlds.scenario.name} has no agent without a policy to control.")
        super().__init__(device=torch.device(device), batch_size=torch.Size([worlds.num_worlds]))
        self.worlds, self._next_seed, self._with_state = worlds, seed, with_state
        self.group_map = _resolve_groups(worlds.scenario, worlds.agents, group_map)
        self._agent_indices = {
            group: [worlds.agents.index(name) for name in names]
            for group, names in self.group_map.items()
        }
        self._terminated = worlds.device.xp.zeros(worlds.num_worlds, bool)
        self._viewer = Viewer(worlds, "rgb_array", ["rgb_array"])
        self._make_specs()

    def _make_specs(self) -> None:
        worlds, count = self.worlds, self.worlds.num_worlds
        observations, actions, rewards = (Composite(shape=(count,)) for _ in range(3))
        space = make_observation_space(worlds)
        for group, names in self.group_map.items():
            shape = (count, len(names))
            if worlds.image_shape:
                observation = Bounded(0, 255, (*shape, *worlds.image_shape), dtype=torch.uint8)
            else:
                observation = Unbounded((*shape, *(space.shape or ())))
            if worlds.continuous:
                action = Bounded(-1, 1, (*shape, 2))
            else:
                action = Categorical(worlds.simulator.action_count, shape)
            observations[group] = Composite(observation=observation, shape=shape)
            actions[group] = Composite(action=action, shape=shape)
            rewards[group] = Composite(reward=Unbounded((*shape, 1)), shape=shape)
        if self._with_state:
            observations["state"] = Unbounded((count, *make_state_space(worlds.scenario).shape))
        if worlds.scenario.rooms is not None:
            room_index = Categorical(len(worlds.scenario.room_bank), (count, 1))
            observations["info"] = Composite(room_index=room_index, shape=(count,))
        flags = {
            key: Categorical(2, (count, 1), dtype=torch.bool)
            for key in ("done", "terminated", "truncated")
        }
        self.observation_spec, self.action_spec = (
            observations.to(self.device),
            actions.to(self.device),
        )
        self.reward_spec = rewards.to(self.device)
        self.done_spec = Composite(flags, shape=(count,)).to(self.device)

    def _set_seed(self, seed: int | None) -> None:
        self._next_seed = seed

    def _reset(
        self, tensordict: TensorDictBase | None = None, seed: int | None = None, **keywords: Any
    ) -> TensorDictBase:
        if "mask" in keywords:
            raise InputError("reset takes no mask; set the key '_reset' of its tensordict.")
        worlds, mask = self.worlds, None if tensordict is None else tensordict.get("_reset", None)
        mask = (
            None if mask is None or not worlds.simulator.is_started else self._to_array(mask)[:, 0]
        )
        observations = worlds.reset(
            self._next_seed if seed is None else seed, mask=mask, **keywords
        )
        self._next_seed = None
        flags = worlds.device.xp.zeros((2, worlds.num_worlds), bool)
        return self._pack(observations, None, flags[0], flags[1])

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        worlds, had_ended = self.worlds, self.worlds.ended
        mask = tensordict.get("_step", None)
        if mask is not None and not (self._to_array(mask).reshape(-1) | had_ended).all():
            raise InputError(
                "The '_step' mask excludes a world whose episode has not ended, but BatchedEnv"
                " steps all such worlds together."
            )
        shape = (len(worlds.agents), worlds.num_worlds, *(2,) * worlds.continuous)
        actions = worlds.device.xp.empty(shape, np.float32 if worlds.continuous else np.int64)
        for group, indices in self._agent_indices.items():
            chosen = self._to_array(tensordict.get((group, "action"))).swapaxes(0, 1)
            if chosen.shape != (len(indices), *shape[1:]):
                expected = f"{(shape[1], len(indices), *shape[2:])}"
                received = chosen.swapaxes(0, 1).shape
                raise make_value_error(f"The shape of ({group!r}, 'action')", expected, received)
            if not worlds.continuous and chosen.dtype.kind not in "iu":
                raise make_value_error(f"({group!r}, 'action')", "integers", chosen.dtype)
            actions[indices] = chosen
        observations, rewards, terminated, _ = worlds.step(actions)
        # `Worlds` sets a flag only in the final step, but TorchRL expects it until the reset.
        self._terminated = terminated = terminated | (self._terminated & had_ended)
        return self._pack(observations, rewards, terminated.copy(), worlds.ended & ~terminated)

    def _to_array(self, tensor: torch.Tensor) -> Any:
        tensor = tensor.detach()
        xp = self.worlds.device.xp
        return tensor.numpy(force=True) if xp is np else xp.asarray(tensor.to(self.device))

    def _pack(self, observations: Any, rewards: Any, terminated: Any, truncated: Any) -> TensorDict:
        """Wrap the arrays of `Worlds`. Their shapes are known, so they need no checks."""
        worlds, count, device = self.worlds, self.worlds.num_worlds, self.device

        def to_tensor(array: Any) -> torch.Tensor:
            array = worlds.device.xp.ascontiguousarray(array)
            return (
                torch.from_numpy(array)
                if isinstance(array, np.ndarray)
                else torch.utils.dlpack.from_dlpack(array)
            )

        def wrap(entries: dict[Any, Any], *shape: int) -> TensorDict:
            return TensorDict._new_unsafe(entries, batch_size=torch.Size(shape), device=device)

        flags = {"done": terminated | truncated, "terminated": terminated, "truncated": truncated}
        entries: dict[str, Any] = {key: to_tensor(flag[:, None]) for key, flag in flags.items()}
        for group, indices in self._agent_indices.items():
            values = {"observation": to_tensor(observations[indices].swapaxes(0, 1))}
            if rewards is not None:
                values["reward"] = to_tensor(rewards[indices].T[..., None])
            entries[group] = wrap(values, count, len(indices))
        if self._with_state:
            entries["state"] = to_tensor(worlds.global_states)
        if worlds.scenario.rooms is not None:
            entries["info"] = wrap({"room_index": to_tensor(worlds.room_indices[:, None])}, count)
        return wrap(entries, count)

    def render(self, mode: str = "rgb_array") -> Any:
        """Draw the first world.

        Args:
            mode: Only `"rgb_array"` is supported.

        Returns:
            An image of shape (480, 640, 3).
        """
        if mode != "rgb_array":
            raise make_value_error("mode", "'rgb_array'", mode)
        return self._viewer.render()


def _resolve_groups(
    scenario: Scenario, agents: Sequence[str], group_map: Mapping[str, Sequence[str]] | None
) -> dict[str, list[str]]:
    """Return the names in each group, which together must be `agents`."""
    groups: dict[str, list[str]] = {}
    if group_map is None:
        teams = {name: team.name for team in scenario.teams for name in scenario.get_members(team)}
        team_names = {teams[name] for name in agents if name in teams}
        for name in agents:
            role = scenario.get_entity(name).role
            if name not in teams and role in team_names:
                raise InputError(
                    f"{role!r} is both a team and the role of {name}, which is not a member of it;"
                    " name the groups with group_map."
                )
            groups.setdefault(teams.get(name, role), []).append(name)
    else:
        for group, members in group_map.items():
            groups[group] = [name for member in members for name in scenario.find_agents(member)]
    for group in groups:
        if group in _RESERVED_KEYS:
            raise InputError(
                f"The group name {group!r} is a reserved key of the tensordict; choose another"
                " with group_map."
            )
    if (
        sorted(name for names in groups.values() for name in names) != sorted(agents)
        or [] in groups.values()
    ):
        raise make_value_error(
            "group_map", f"groups that hold each of {', '.join(agents)} once", group_map
        )
    return groups
