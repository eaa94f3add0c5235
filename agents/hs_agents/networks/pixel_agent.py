"""The trained agent that observes pixels. Running it needs torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from hs_agents.inference.agent import TrainedAgent
from hs_agents.networks.base import use_single_thread
from hs_agents.networks.pixel_network import IMAGE_SIZE, LSTM_SIZE, PixelNetwork
from hs_envs.backends.cpu import SINGLE_THREAD, Device
from hs_envs.common.errors import InputError
from hs_envs.common.serialization import Arrays
from hs_envs.common.typing import Array, IndexArray
from hs_envs.kernel.rng import splitmix64
from hs_envs.policies.builtin import EpisodeTracker, SeededPolicy


class PixelAgent(TrainedAgent, EpisodeTracker):
    """A recurrent `StatefulPolicy` with float16 weights. Call `reset` before each episode."""

    observation = "pixels"
    image_size = IMAGE_SIZE

    def __init__(self, weights: Arrays, card: Mapping[str, Any], name: str | None = None) -> None:
        with use_single_thread():
            self._network = PixelNetwork().requires_grad_(False)
            weights = {key: weights[key].astype(np.float16) for key in self._network.state_dict()}
            self._network.load_weights(weights)
        super().__init__(weights, card, name)
        self._lstm_state = torch.empty(2, 0, LSTM_SIZE)

    def __call__(self, observations: ArrayLike) -> IndexArray:
        images = np.array(observations, order="C")  # torch rejects reversed and read-only views
        if images.ndim == 3:
            return self(images[None])[0]  # type: ignore[no-any-return]
        if images.shape[1:] != (IMAGE_SIZE, IMAGE_SIZE, 3) or images.dtype != np.uint8:
            raise InputError(
                f"observations for {self.name} must be uint8 images of shape"
                f" ({IMAGE_SIZE}, {IMAGE_SIZE}, 3), got {images.dtype} of shape {images.shape[1:]}."
            )
        if len(images) != len(self._seeds):
            self.reset(splitmix64(0, np.arange(len(images))))
        if len(images) != self._lstm_state.shape[1]:
            self._lstm_state = torch.from_numpy(np.zeros((2, len(images), LSTM_SIZE), np.float32))
        actions, ticks = np.empty(len(images), np.int64), self._ticks
        with use_single_thread():  # torch's thread pool deadlocks in a forked worker
            self._network.sample_actions(
                self._lstm_state, images, ticks == 0, self._seeds, ticks, actions, SINGLE_THREAD
            )
        self._ticks += 1
        return actions


class DevicePixelPolicy(SeededPolicy):
    """Runs a `PixelAgent`'s network on the worlds' device, with no copy through host memory.

    It keeps an LSTM state for each of `world_count` worlds, so it must be the only policy of one
    agent in one `Worlds`.
    """

    observation = "pixels"
    image_size = IMAGE_SIZE

    def __init__(self, agent: PixelAgent, world_count: int, torch_device: str) -> None:
        super().__init__()
        self.name, self._network = agent.name, PixelNetwork().to(torch_device)
        self._network.load_weights(agent.weights)
        self._lstm_state = torch.zeros(2, world_count, LSTM_SIZE, device=torch_device)

    def act(
        self, observations: Array, seeds: Array, ticks: Array, out: Array, device: Device
    ) -> None:
        state = self._lstm_state
        self._network.sample_actions(state, observations, ticks == 0, seeds, ticks, out, device)
