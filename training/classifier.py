"""A small classifier of a few signs, for decisions that would otherwise be thresholds."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn
from torch.nn import functional


def classifier(signs: ArrayLike, answers: ArrayLike) -> nn.Sequential:
    """Return a network from (cases, signs) of about unit size to log-odds, (cases, answers)."""
    x, y = (torch.tensor(np.array(each)).float() for each in (signs, answers))
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(x.shape[1], 24), nn.Tanh(), nn.Linear(24, y.shape[1]))
    optimiser = torch.optim.Adam(network.parameters(), 0.01, weight_decay=0.4 / len(x))
    for _ in range(1500):
        optimiser.zero_grad()
        logits = network(x + 0.06 * torch.randn_like(x))
        functional.binary_cross_entropy_with_logits(logits, y).backward()
        optimiser.step()
    return network
