"""The recurrent network that predicts the motion of two objects (Shu et al. 2019, Fig. 4)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_HIDDEN_SIZE = 128
_BATCH_SIZE = 16
_LEARNING_RATE = 1e-2
_WEIGHT_DECAY = 0.1  # stabilises the predictions for agents, whose motion is out of distribution
_MAX_GRADIENT_NORM = 1.0


def compute_features(positions: Tensor, corners: Tensor) -> Tensor:
    """Concatenate both positions, their offsets from each other, and those from every corner.

    Args:
        positions: Shape (..., 2 entities, 2).
        corners: Shape (corners, 2).

    Returns:
        Shape (..., 8 + 4 × corners).
    """
    from_other = positions - positions.flip(-2)
    from_corners = positions[..., None, :] - corners
    return torch.cat([positions.flatten(-2), from_other.flatten(-2), from_corners.flatten(-3)], -1)


class PhysicsNetwork(nn.Module):
    """A ReLU layer and an LSTM. The output layer predicts the change in velocity.

    That target converges much faster than the velocity itself.

    Args:
        corners: Shape (corners, 2). The room's corners, or none if the room is unknown.
    """

    corners: Tensor
    feature_mean: Tensor
    feature_std: Tensor
    velocity_scale: Tensor

    def __init__(self, corners: Tensor) -> None:
        super().__init__()
        feature_count = 8 + 4 * len(corners)
        self.register_buffer("corners", corners)
        self.register_buffer("feature_mean", torch.zeros(feature_count))
        self.register_buffer("feature_std", torch.ones(()))
        self.register_buffer("velocity_scale", torch.ones(()))
        self.embedding = nn.Linear(feature_count, _HIDDEN_SIZE)
        self.lstm = nn.LSTM(_HIDDEN_SIZE, _HIDDEN_SIZE)
        self.readout = nn.Linear(_HIDDEN_SIZE, 4)

    def forward(self, positions: Tensor) -> Tensor:
        """Predict the displacement to the next frame, from every frame but the first and last.

        Args:
            positions: Shape (frames, batch, 2 entities, 2).

        Returns:
            Shape (frames − 2, batch, 2 entities, 2), in length units per frame.
        """
        features = compute_features(positions[:-1], self.corners)
        inputs = (features - self.feature_mean) / self.feature_std
        hidden, _ = self.lstm(self.embedding(inputs).relu())
        change: Tensor = self.readout(hidden[1:]).unflatten(-1, (2, 2)) * self.velocity_scale
        return positions[:-1].diff(dim=0) + change


def compute_squared_errors(positions: Tensor, predicted_velocities: Tensor) -> Tensor:
    """Return the terms of Eq. 3, with shape (frames − 2, batch, entities)."""
    return (positions[1:].diff(dim=0) - predicted_velocities).square().sum(-1)


def train_network(
    corners: Tensor,
    positions: Tensor,
    loss_mask: Tensor,
    update_count: int,
    seed: int,
    progress_callback: Callable[[float], object],
) -> PhysicsNetwork:
    """Train a new network with AdamW and a linear warm-up and decay of the learning rate.

    Args:
        corners: Shape (corners, 2).
        positions: Shape (frames, windows, 2 entities, 2).
        loss_mask: Shape (frames − 2, windows). The steps that contribute to the loss.
        update_count: The number of gradient steps.
        seed: Seeds the initial weights and the batches.
        progress_callback: Receives the completed fraction after each update.

    Returns:
        The trained network, with gradients disabled.
    """
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = PhysicsNetwork(corners)
    features = compute_features(positions[1:-1][loss_mask], corners)
    network.feature_mean = features.mean(0)
    network.feature_std = (features - network.feature_mean).std()
    network.velocity_scale = positions[1:].diff(dim=0)[loss_mask].square().mean().sqrt()
    optimizer = torch.optim.AdamW(
        network.parameters(), betas=(0.9, 0.99), weight_decay=_WEIGHT_DECAY, fused=True
    )
    generator = torch.Generator().manual_seed(seed)
    batches = torch.randint(positions.shape[1], (update_count, _BATCH_SIZE), generator=generator)
    for update, window_indices in enumerate(batches):
        progress = update / update_count
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(20 * progress, 1 - progress)
        batch = positions[:, window_indices]
        batch[:, ::2] = batch[:, ::2].flip(-2)  # augmentation: the two objects are exchangeable
        errors = compute_squared_errors(batch, network(batch))[loss_mask[:, window_indices]]
        optimizer.zero_grad()
        torch.autograd.backward(errors.mean() / network.velocity_scale.square())
        nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM, foreach=True)
        optimizer.step()
        progress_callback((update + 1) / update_count)
    return network.requires_grad_(False)
