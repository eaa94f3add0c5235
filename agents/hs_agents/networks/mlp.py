"""The actor-critic network for state observations."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from hs_agents.inference.agent import Agent
from hs_agents.inference.mlp import Layer, MlpInference
from hs_agents.networks.base import Network, NetworkOutputs, Sampler, sample_softmax, to_tensor
from hs_agents.networks.soap import Soap
from hs_envs.backends.cpu import Device
from hs_envs.common.typing import Array
from hs_envs.kernel.layout import ACTION_COUNT


class ActorCritic(Network):
    """A multilayer perceptron with ReLUs, which outputs nine action logits and a value.

    Its state dict has the keys of `Agent.weights`.
    """

    def __init__(self, feature_count: int, hidden: Sequence[int] = (64, 64), seed: int = 0) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        self._layers: list[Any] = []
        widths = [feature_count, *hidden, ACTION_COUNT + 1]
        for index, (fan_in, width) in enumerate(pairwise(widths)):
            gain = 2**0.5 if index < len(hidden) else 0.01  # the initial policy is nearly uniform
            weight = nn.init.orthogonal_(torch.empty(width, fan_in), gain, generator)
            layer = nn.ParameterDict([("weight", weight), ("bias", torch.zeros(width))])
            self.add_module(str(index), layer)
            self._layers.append(layer)
        self._inference = MlpInference(self.layers)
        self._buffer: Array = np.empty(0)
        self._activations: list[Array] = []

    @classmethod
    def from_agent(cls, agent: Agent) -> Self:
        """Create a network with a copy of the agent's weights."""
        network = cls(agent.layers[0][0].shape[1], [len(bias) for _, bias in agent.layers[:-1]])
        network.load_weights(agent.weights)
        return network

    def make_optimizer(self) -> torch.optim.Optimizer:
        return Soap(list(self.parameters()))

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Map observations (batch, features) to logits (9, batch) and values (batch,)."""
        activations = observations.T
        for index, layer in enumerate(self._layers):
            inputs = activations.relu_() if index else activations
            activations = torch.addmm(layer.bias[:, None], layer.weight, inputs)
        logits, values = activations.split([ACTION_COUNT, 1])  # type: ignore[no-untyped-call]
        return logits, values.squeeze(0)

    @property
    def layers(self) -> list[Layer]:
        """The parameters as NumPy arrays, which share their memory on a CPU."""
        return [(p.weight.numpy(force=True), p.bias.numpy(force=True)) for p in self._layers]

    def make_sampler(self, num_worlds: int, horizon: int, device: Device) -> Sampler:
        if device.is_asynchronous:  # `MlpInference` would copy the weights through host memory
            return partial(self._sample_with_torch, device)
        inference, sample_count = self._inference, num_worlds * horizon
        inference.set_weights(self.layers)
        if not self._activations or len(self._activations[0]) != sample_count:
            self._buffer, self._activations = inference.allocate_activations(sample_count, device)
        offsets = iter(range(0, sample_count, num_worlds))

        def sample_actions(states: Array, _: Array, seeds: Array, ticks: Array, out: Array) -> None:
            inference.sample_actions(states, seeds, ticks, out, device, self._buffer, next(offsets))

        return sample_actions

    @torch.no_grad()
    def _sample_with_torch(
        self, device: Device, states: Array, _: Array, seeds: Array, ticks: Array, out: Array
    ) -> None:
        logits, _values = self(to_tensor(states, self._layers[0].weight.device))
        sample_softmax(logits.T, seeds, ticks, out, device)

    def unroll(self, observations: Tensor, episode_starts: Tensor) -> NetworkOutputs:
        with torch.no_grad():
            _, last_values = self(observations[-1])
        if not self._activations:
            logits, values = self(observations[:-1].flatten(0, 1))
            return NetworkOutputs(logits, values, last_values)
        # Converted at each call, since `to_tensor` makes a copy on some devices.
        activations = [to_tensor(array, observations.device).T for array in self._activations]
        parameters = (p for layer in self._layers for p in (layer.weight, layer.bias))
        logits, values = _CachedForward.apply(activations, *parameters).split([ACTION_COUNT, 1])
        return NetworkOutputs(logits, values.squeeze(0), last_values)


class _CachedForward(torch.autograd.Function):
    """The forward pass, which reuses the activations that `MlpInference` stored while sampling."""

    @staticmethod
    def forward(context: Any, activations: list[Tensor], *parameters: Tensor) -> Tensor:
        context.inputs = activations[:-1]
        context.save_for_backward(*parameters[::2])
        return activations[-1].contiguous()

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        parameter_grads: list[Tensor] = []
        for index, weight in reversed(list(enumerate(context.saved_tensors))):
            inputs = context.inputs[index]
            # BLAS is twice as fast when the matrix with fewer rows comes first.
            weight_grad = (inputs @ grad.T).T if len(inputs) < len(grad) else grad @ inputs.T
            parameter_grads[:0] = weight_grad, grad.sum(1)
            if index:
                grad = (grad.T @ weight).T  # with the memory layout of `inputs`
                torch.ops.aten.threshold_backward(grad, inputs, 0, grad_input=grad)  # the ReLU
        return None, *parameter_grads
