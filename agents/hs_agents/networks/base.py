"""The interface that A2C requires of a network, and conversions between arrays and tensors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hs_envs.backends.cpu import Device
from hs_envs.common.jit import kernel
from hs_envs.common.serialization import Arrays
from hs_envs.common.typing import Array
from hs_envs.kernel.rng import sample_uniform

type Sampler = Callable[[Array, Array, Array, Array, Array], None]
"""Takes observations, episode start flags, seeds, random counters, and the actions to fill."""


class NetworkOutputs(NamedTuple):
    """A network's outputs for a rollout, whose steps × worlds samples are ordered by step.

    Attributes:
        logits: Shape (9, samples). The batch axis is last, so that a softmax vectorises.
        values: Shape (samples,).
        last_values: Shape (worlds,). The values of the states after the last step.
        hidden_states: Shape (samples, units), or None if the network is not recurrent.
    """

    logits: Tensor
    values: Tensor
    last_values: Tensor
    hidden_states: Tensor | None = None


class Network(nn.Module, ABC):
    """An actor-critic network."""

    @abstractmethod
    def make_optimizer(self) -> torch.optim.Optimizer:
        """Create the optimiser that suits this architecture."""

    @abstractmethod
    def make_sampler(self, num_worlds: int, horizon: int, device: Device) -> Sampler:
        """Return a sampler for `horizon` steps. Any recurrent state carries over to the next."""

    @abstractmethod
    def unroll(self, observations: Tensor, episode_starts: Tensor) -> NetworkOutputs:
        """Evaluate the last sampler's inputs and one more step, shaped (steps + 1, worlds, ...)."""

    def load_weights(self, weights: Arrays) -> None:
        """Copy arrays into the parameters, by their keys in the state dict."""
        self.load_state_dict({key: torch.tensor(array) for key, array in weights.items()})


@contextmanager
def use_single_thread(enabled: bool = True) -> Iterator[None]:
    """Limit torch to one thread. More don't speed up a small network, and change its rounding."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1 if enabled else thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


@contextmanager
def use_deterministic_tf32() -> Iterator[None]:
    """Let a GPU multiply on tensor cores, with deterministic algorithms for exact resuming."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    previous = cudnn.deterministic, cudnn.benchmark, matmul.fp32_precision
    cudnn.deterministic, cudnn.benchmark, matmul.fp32_precision = True, False, "tf32"
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark, matmul.fp32_precision = previous


def to_tensor(array: Array, device: torch.device | str) -> Tensor:
    """Return `array` as a tensor on `device`, which shares its memory if it is already there."""
    return torch.from_dlpack(array).to(device)  # type: ignore[attr-defined]


def to_array(tensor: Tensor, device: Device) -> Array:
    """Return `tensor` as an array of the device's array module."""
    return tensor.numpy(force=True) if device.xp is np else device.xp.from_dlpack(tensor.detach())


def sample_softmax(logits: Tensor, seeds: Array, ticks: Array, out: Array, device: Device) -> None:
    """Fill `out` with a sample for each row of `logits`, from the streams `seeds` at `ticks`."""
    probabilities = to_array(logits.softmax(1).contiguous(), device)
    device.run(_sample_categorical, len(out), None, probabilities, seeds, ticks, out, cost=0)


@kernel
def _sample_categorical(
    start: int, stop: int, probabilities: Array, seeds: Array, ticks: Array, out: Array
) -> int:
    for world in range(start, stop):
        uniform, total, action = sample_uniform(seeds[world], ticks[world]), np.float32(0), 0
        for column in range(probabilities.shape[1] - 1):
            total += probabilities[world, column]
            action += int(total < uniform)
        out[world] = action
    return 0


def copy_to_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    """Return NumPy copies of the tensors of a state dict."""
    return {key: tensor.numpy(force=True).copy() for key, tensor in tensors.items()}
