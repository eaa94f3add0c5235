"""The SOAP optimiser (Vyas et al. 2024): Adam in the eigenbasis of each layer's gradients.

For layers this small it costs 10% more than Adam. In self-play it converges where Adam cycles.
"""

from typing import Any

import torch
from torch import Tensor

_BETA1, _BETA2 = 0.9, 0.99
_EIGENBASIS_INTERVAL = 40  # steps
_WARMUP_STEPS = 30


class Soap(torch.optim.Optimizer):
    """SOAP for linear layers, given as alternating weights and biases. Each pair is one matrix."""

    def __init__(self, parameters: list[Tensor]) -> None:
        super().__init__(parameters, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight, bias in zip(group["params"][::2], group["params"][1::2], strict=True):
            gradient = torch.column_stack([weight.grad, bias.grad])
            update = _compute_direction(self.state[weight], gradient).mul_(-group["lr"])
            weight.add_(update[:, :-1])
            bias.add_(update[:, -1])


def _compute_direction(state: dict[str, Tensor], gradient: Tensor) -> Tensor:
    """Update `state`, and return the preconditioned gradient.

    Checkpoints store the keys of `state`: `mean` and `square` are Adam's first and second moments,
    `rows` and `columns` the gradient's Gram matrices, and `left` and `right` their eigenvectors.
    """
    if not state:
        state["step"] = torch.zeros((), dtype=torch.float64)
        state["mean"], state["square"] = torch.zeros_like(gradient), torch.zeros_like(gradient)
        state["rows"], state["columns"] = (gradient.new_zeros(n, n) for n in gradient.shape)
    state["step"] = state["step"].cpu() + 1  # reading it from a GPU would synchronise
    step = int(state["step"])
    state["rows"].addmm_(gradient, gradient.T, beta=_BETA2)
    state["columns"].addmm_(gradient.T, gradient, beta=_BETA2)
    if step < 10 or step % _EIGENBASIS_INTERVAL == 1:
        for basis_key, gram_key in ("left", "rows"), ("right", "columns"):
            state[basis_key] = torch.linalg.eigh(state[gram_key].double())[1].float().contiguous()
    left, right = state["left"], state["right"]
    state["mean"].lerp_(gradient, 1 - _BETA1)
    state["square"].lerp_((left.T @ gradient @ right).square_(), 1 - _BETA2)
    rotated = (left.T @ state["mean"] @ right).div_(state["square"].sqrt().add_(1e-8))
    bias_correction = (1 - _BETA2**step) ** 0.5 / (1 - _BETA1**step)
    return (left @ rotated @ right.T).mul_(bias_correction * min(step / _WARMUP_STEPS, 1))
