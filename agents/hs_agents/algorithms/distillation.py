"""On-policy distillation of a state agent into a pixel network, as the network's pretraining."""

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from hs_agents.algorithms.a2c import Learner, RolloutBuffer
from hs_agents.algorithms.settings import Settings
from hs_agents.algorithms.task import AgentBatch
from hs_agents.inference.agent import Agent
from hs_agents.networks.base import Network, NetworkOutputs
from hs_agents.networks.mlp import ActorCritic
from hs_agents.networks.pixel_network import LSTM_SIZE
from hs_envs.common.typing import Array

_STATE_LOSS_WEIGHT = 20.0


class DistillationLearner(Learner):
    """Learns a teacher's policy and values while `is_distilling` is set, and otherwise by A2C.

    An auxiliary loss for decoding the state from the LSTM makes the encoder learn much faster.
    """

    is_distilling = True

    def __init__(self, network: Network, teacher: Agent, device: str) -> None:
        self._state_decoder = nn.utils.skip_init(nn.Linear, LSTM_SIZE, teacher.observation_size)  # type: ignore[no-untyped-call]
        for parameter in self._state_decoder.parameters():
            nn.init.zeros_(parameter)
        network.add_module("state_reader", self._state_decoder)  # checkpoints store this name
        super().__init__(network, device)
        self._teacher = ActorCritic.from_agent(teacher).to(device).requires_grad_(False)
        self._states: list[Array] = []

    def on_step(self, batch: AgentBatch, step: int) -> None:
        self._states[step:] = [batch.state_observations]

    def compute_loss(
        self, rollout: RolloutBuffer, outputs: NetworkOutputs, settings: Settings
    ) -> Tensor:
        if not self.is_distilling:
            return super().compute_loss(rollout, outputs, settings)
        states = self._to_tensor(np.concatenate(self._states))
        logits, values = self._teacher(states)
        cross_entropy: Tensor = -(logits.softmax(0) * outputs.logits.log_softmax(0)).sum(0).mean()
        state_loss = mse_loss(self._state_decoder(outputs.hidden_states), states)
        value_loss = mse_loss(outputs.values, values)
        return cross_entropy + _STATE_LOSS_WEIGHT * state_loss + settings.value_weight * value_loss
