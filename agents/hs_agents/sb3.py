"""An adapter from the native vector environment to Stable-Baselines3's `VecEnv`."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from hs_envs.adapters.conventions import get_start_options
from hs_envs.adapters.gymnasium_env import HeiderSimmelEnv, HeiderSimmelVectorEnv
from hs_envs.common.errors import InputError
from hs_envs.common.typing import Array, BoolArray
from hs_envs.common.validation import make_value_error

_VECTOR_KEYWORDS = ("num_envs", "vectorization_mode", "autoreset_mode")


class VecEnv(vec_env.VecEnv):
    """A `VecEnv` that steps all of its environments in one native batch.

    For a given seed, it returns the same results as a `DummyVecEnv` of single environments. An
    episode's last info holds `terminal_observation`, `TimeLimit.truncated`, and `episode` as from a
    `Monitor`. `get_attr` and `env_method` return the results of single environments.

    Args:
        env_id: A Gymnasium id, such as `"HeiderSimmel/Leave-v0"`.
        num_envs: The number of environments.
        seed: The seed of the first environment. The others get the following integers.
        **keywords: Further arguments of `gym.make_vec`.

    Attributes:
        envs: The Gymnasium vector environment, which has the batched spaces.
    """

    def __init__(
        self, env_id: str, num_envs: int = 1, seed: int | None = None, **keywords: Any
    ) -> None:
        envs = gym.make_vec(env_id, num_envs, autoreset_mode="same_step", **keywords)
        if not isinstance(envs, HeiderSimmelVectorEnv):
            raise make_value_error("env_id", "the id of a heider-simmel environment", env_id)
        self.envs, self._start_time = envs, time.time()
        self._returns, self._lengths = np.zeros(num_envs), np.zeros(num_envs, np.int64)
        assert envs.spec is not None
        kwargs = {k: v for k, v in envs.spec.kwargs.items() if k not in _VECTOR_KEYWORDS}
        # The attributes that differ between a single environment and the vector environment.
        self._env_attributes: dict[str, Any] = {
            "observation_space": envs.single_observation_space,
            "action_space": envs.single_action_space,
            "metadata": dict(HeiderSimmelEnv.metadata),
            "spec": replace(envs.spec, kwargs=kwargs),
        }
        super().__init__(num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata = self._env_attributes["metadata"]
        self._env_seeds = [envs.np_random_seed + index for index in range(num_envs)]
        if seed is not None:
            self.seed(seed)

    def reset(self) -> Array:
        observations = self._reset_envs(self._seeds, self._options, np.ones(self.num_envs, bool))
        self._reset_seeds()
        self._reset_options()
        return observations

    def _reset_envs(self, seeds: list[int | None], options: list[Any], mask: BoolArray) -> Array:
        """Reset the environments in `mask`. `seeds` and `options` have an item for every one."""
        starts = [get_start_options(env_options) for env_options in options]
        batch_options: dict[str, Any] = {"reset_mask": mask}
        for name in starts[0]:
            values = [start[name] for start in starts if start[name] is not None]
            if len(values) not in (0, self.num_envs):
                raise make_value_error(name, "in the options of all environments or none", options)
            batch_options[name] = values or None
        has_seed = any(seed is not None for seed in seeds)
        if not has_seed and (first_seed := self.envs.resolve_seed(None)) is not None:
            # A seed for each environment lets its np_random_seed repeat its episodes.
            seeds, has_seed = [first_seed + index for index in range(self.num_envs)], True
        seed = seeds if has_seed else None
        observations, infos = self.envs.reset(seed=seed, options=batch_options)
        reset_infos = _split_infos(infos, self.num_envs)
        for index in np.flatnonzero(mask).tolist():
            self.reset_infos[index] = reset_infos[index]
            if seeds[index] is not None:
                self._env_seeds[index] = seeds[index]
        self._returns[mask] = self._lengths[mask] = 0
        return observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, infos = self.envs.step(self._actions)
        dones = terminated | truncated
        # Episode statistics are kept here, since `VecMonitor` loops over every environment.
        self._returns += rewards
        self._lengths += 1
        env_infos = _split_infos(infos, self.num_envs)
        if len(ended := np.flatnonzero(dones)):
            for index, info, observation, is_truncated, reward, length in zip(
                ended.tolist(),
                _split_infos(infos["final_info"], len(ended), ended),
                infos["final_obs"][ended],
                *(values[ended].tolist() for values in (truncated, self._returns, self._lengths)),
                strict=True,
            ):
                info["terminal_observation"] = observation
                info["TimeLimit.truncated"] = is_truncated
                info["episode"] = {"r": reward, "l": length, "t": time.time() - self._start_time}
                self.reset_infos[index], env_infos[index] = env_infos[index], info
            self._returns[ended] = self._lengths[ended] = 0
        return observations, rewards, dones, env_infos

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Sequence[Array | None]:
        return self.envs.render() or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Read an attribute of single environments.

        Args:
            attr_name: The attribute's name.
            indices: The environments. The default is all.

        Returns:
            The value for each of `indices`.
        """
        if attr_name == "np_random_seed":
            return [self._env_seeds[index] for index in self._get_indices(indices)]
        attributes = self._env_attributes
        value = attributes[attr_name] if attr_name in attributes else getattr(self.envs, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set an attribute of all environments.

        Args:
            attr_name: The attribute's name.
            value: Its new value.
            indices: None, or all environments.
        """
        self._require_all_indices(indices)
        if attr_name in self._env_attributes:
            self._env_attributes[attr_name] = value
        else:
            setattr(self.envs, attr_name, value)

    def env_method(
        self, method_name: str, *arguments: Any, indices: VecEnvIndices = None, **keywords: Any
    ) -> list[Any]:
        """Call a method of single environments.

        Args:
            method_name: The method's name.
            *arguments: Its positional arguments.
            indices: The environments. The default is all. A method that changes the whole batch,
                such as `set_opponent`, is called once, and does not accept a subset.
            **keywords: Its keyword arguments.

        Returns:
            The result for each of `indices`.
        """
        selected = list(self._get_indices(indices))
        match method_name:
            case "get_wrapper_attr":
                return self.get_attr(arguments[0], selected)
            case "has_wrapper_attr":
                return [self.has_attr(arguments[0])] * len(selected)
            case "set_wrapper_attr":
                self.set_attr(arguments[0], arguments[1], selected)
                return [True] * len(selected)
            case "render":
                images = self.get_images()
                return [images[index] for index in selected]
            case "reset":
                mask = np.zeros(self.num_envs, bool)
                mask[selected] = True
                seeds, options = ([keywords.get(k)] * self.num_envs for k in ("seed", "options"))
                observations = self._reset_envs(seeds, options, mask)
                return [(observations[index], self.reset_infos[index]) for index in selected]
            case "step":
                raise InputError("env_method can't step single environments; call step(actions).")
        self._require_all_indices(selected)
        return [getattr(self.envs, method_name)(*arguments, **keywords)] * self.num_envs

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def _require_all_indices(self, indices: VecEnvIndices) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise make_value_error("indices", "all environments, since they are one batch", indices)


def _split_infos(infos: dict[str, Any], count: int, rows: Any = ...) -> list[dict[str, Any]]:
    """Return an info for each of `rows`, without the per-item loops of `DictInfoToList`."""
    env_infos: list[dict[str, Any]] = [{"TimeLimit.truncated": False} for _ in range(count)]
    for key in "opponent_id", "opponent_action", "room_index":
        if key in infos:
            column = infos[key][rows]
            for info, value in zip(
                env_infos, column.tolist() if column.ndim == 1 else column, strict=True
            ):
                info[key] = value
    return env_infos
