"""Muon (Jordan et al., 2024): momentum, orthogonalised, for a network's matrices.

torch's own takes no convolutions and works in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 4
_MOST_ELEMENTS = 250_000


def suits_muon(weight: Tensor) -> bool:
    """Filters that mix channels; but orthogonalising a parent's hidden layer would double the time of a step."""
    return weight.ndim == 4 and weight.shape[1] > 3 and weight.numel() <= _MOST_ELEMENTS


class Muon:
    def __init__(self, filters: Sequence[Tensor]) -> None:
        self._filters = filters
        self._momenta = [each.new_zeros(len(each), each[0].numel()) for each in filters]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Also clears the gradients."""
        for weight, momentum in zip(self._filters, self._momenta, strict=True):
            if weight.grad is None:
                continue
            gradient, weight.grad = weight.grad.reshape(momentum.shape), None
            direction = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
            tallness = len(direction) / direction.shape[1]
            update = _orthogonalised(direction.T).T if tallness > 1 else _orthogonalised(direction)
            weight.sub_(update.reshape(weight.shape), alpha=rate * max(1, tallness) ** 0.5)


def _orthogonalised(wide: Tensor) -> Tensor:
    linear, cubic, quintic = _NEWTON_SCHULZ
    wide = wide / (wide.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), wide, beta=linear)
    return wide
