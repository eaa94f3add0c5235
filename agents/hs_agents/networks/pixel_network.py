"""The network of Shu et al. (2019, Fig. 3): three convolutions and an LSTM, on pixels."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from hs_agents.networks.base import Network, NetworkOutputs, Sampler, sample_softmax, to_tensor
from hs_envs.backends.cpu import Device
from hs_envs.common.typing import Array
from hs_envs.kernel.layout import ACTION_COUNT

IMAGE_SIZE = 86
LSTM_SIZE = 256
# The number of images that pass through the convolutions at once, which bounds memory use.
_CPU_CHUNK_SIZE, _GPU_CHUNK_SIZE = 256, 8192
# Saved agents and checkpoints store these names, and also `convolutions` and `head`.
_INPUT_PROJECTION, _RECURRENT_PROJECTION = "from_picture", "from_memory"


class PixelNetwork(Network):
    """A recurrent actor-critic network. Its LSTM state has the shape (2, worlds, `LSTM_SIZE`)."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            layers = [nn.Conv2d(3, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)]
            self.convolutions = nn.Sequential()
            for layer in layers:
                layer.to(memory_format=torch.channels_last)
                self.convolutions.extend([layer, nn.ReLU(True)])
                nn.init.kaiming_normal_(layer.weight)
                nn.init.zeros_(layer.get_parameter("bias"))
            # The LSTM's projections are separate, so that the larger runs once for a whole rollout.
            self.add_module(_INPUT_PROJECTION, nn.Linear(64 * 7 * 7, 4 * LSTM_SIZE))
            self.add_module(_RECURRENT_PROJECTION, nn.Linear(LSTM_SIZE, 4 * LSTM_SIZE, bias=False))
            self.head = nn.Linear(LSTM_SIZE, ACTION_COUNT + 1)
        self._state = self._rollout_start_state = torch.zeros(2, 0, LSTM_SIZE)

    def make_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), eps=1e-6, fused=True)

    def _encode_images(self, images: Tensor) -> Tensor:
        """Map uint8 images (batch, 86, 86, 3) to the gates' inputs. White is normalised to 0."""
        size = _CPU_CHUNK_SIZE if images.is_cpu else _GPU_CHUNK_SIZE
        chunks = map(self._convolve_images, images.split(size))  # type: ignore[no-untyped-call]
        features = [chunk.permute(0, 2, 3, 1).flatten(1) for chunk in chunks]
        return self.get_submodule(_INPUT_PROJECTION)(torch.cat(features))  # type: ignore[no-any-return]

    def _convolve_images(self, images: Tensor) -> Tensor:
        """Apply `convolutions`. A GPU gets an equivalent first layer, which suits tensor cores."""
        first: Any
        first, *others = self.convolutions
        weight, stride = first.weight, first.stride
        if images.is_cuda:  # 2 × 2 with stride 1 on 48 channels, for 8 × 8 with stride 4 on 3
            weight = _fold_blocks(weight.permute(0, 2, 3, 1), stride[0]).permute(0, 3, 1, 2)
            images, stride = _fold_blocks(images, stride[0]), 1
        features = conv2d((255 - images).permute(0, 3, 1, 2) / 255, weight, first.bias, stride)
        for layer in others:
            features = layer(features)
        return features

    def _step_lstm(self, gate_inputs: Tensor, state: Tensor, episode_starts: Tensor) -> Tensor:
        """Return the next LSTM state, after zeroing `state` where an episode starts."""
        hidden, cell = state * ~episode_starts[:, None]
        gates = gate_inputs + self.get_submodule(_RECURRENT_PROJECTION)(hidden)
        forget_gate, input_gate, output_gate, candidate = gates.chunk(4, 1)
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
        return torch.stack([output_gate.sigmoid() * cell.tanh(), cell])

    @torch.no_grad()
    def sample_actions(
        self, state: Tensor, images: Array, episode_starts: Array, seeds: Array, ticks: Array,
        out: Array, device: Device,
    ) -> None:  # fmt: skip
        """Fill `out` with actions from the streams `seeds` at `ticks`. Update `state` in place."""
        gate_inputs = self._encode_images(to_tensor(images, state.device))
        state.copy_(self._step_lstm(gate_inputs, state, to_tensor(episode_starts, state.device)))
        sample_softmax(self.head(state[0])[:, :ACTION_COUNT], seeds, ticks, out, device)

    def make_sampler(self, num_worlds: int, horizon: int, device: Device) -> Sampler:
        if self._state.shape[1] != num_worlds:
            self._state = self.head.bias.new_zeros(2, num_worlds, LSTM_SIZE)
        self._rollout_start_state = self._state.clone()
        return partial(self.sample_actions, self._state, device=device)

    def unroll(self, observations: Tensor, episode_starts: Tensor) -> NetworkOutputs:
        state, hidden_per_step = self._rollout_start_state, []
        encoded = self._encode_images(observations[:-1].flatten(0, 1))
        inputs_per_step = encoded.unflatten(0, (len(observations) - 1, -1)).unbind()  # type: ignore[no-untyped-call]
        for gate_inputs, starts in zip(inputs_per_step, episode_starts, strict=False):
            state = self._step_lstm(gate_inputs, state, starts)
            hidden_per_step.append(state[0])
        with torch.no_grad():
            gate_inputs = self._encode_images(observations[-1])
            last_hidden, _ = self._step_lstm(gate_inputs, state, episode_starts[-1])
            last_values = self.head(last_hidden)[:, ACTION_COUNT]
        outputs = self.head(hidden := torch.cat(hidden_per_step)).T
        return NetworkOutputs(outputs[:ACTION_COUNT], outputs[ACTION_COUNT], last_values, hidden)


def _fold_blocks(images: Tensor, size: int) -> Tensor:
    """Move each whole `size` × `size` block of (batch, side, side, channels) into the channels."""
    count = images.shape[1] // size
    blocks = images[:, : count * size, : count * size].reshape(len(images), count, size, count, -1)
    return blocks.transpose(2, 3).flatten(3)
