"""The SOAP optimiser."""

import numpy as np
import torch

from hs_agents.networks.soap import Soap


def test_soap_beats_adam_on_ill_conditioned_regression():
    generator = torch.Generator().manual_seed(0)
    rotation = torch.linalg.qr(torch.randn(8, 8, generator=generator)).Q
    inputs = torch.randn(256, 8, generator=generator) * torch.logspace(0, -3, 8) @ rotation
    true_weight, errors = torch.randn(3, 8, generator=generator), []
    for optimizer_type in Soap, torch.optim.Adam:
        weight, bias = torch.zeros(3, 8, requires_grad=True), torch.zeros(3, requires_grad=True)
        optimizer = optimizer_type([weight, bias])
        for learning_rate in np.linspace(0.1, 0, 500):
            optimizer.zero_grad()
            (inputs @ (weight - true_weight).T + bias - 1).square().mean().backward()
            optimizer.param_groups[0]["lr"] = learning_rate
            optimizer.step()
        errors.append((weight - true_weight).norm().item())
    assert errors[0] < errors[1] / 3
