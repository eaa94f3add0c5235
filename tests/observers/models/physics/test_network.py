"""The physics network."""

import torch

from hs_envs import PAPER_ROOM
from hs_observers.models.physics.network import compute_features


def test_network_has_28_inputs_in_paper_room():
    inputs = compute_features(torch.tensor([[1.0, 2], [4, 6]]), torch.tensor(PAPER_ROOM.corners))
    assert inputs.shape == (28,)
    assert inputs[:12].tolist() == [1, 2, 4, 6, -3, -4, 3, 4, 9, -3, 9, 10]
