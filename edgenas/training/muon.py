"""Muon (Jordan et al., 2024): momentum, orthogonalised, for a network's matrices.

torch's own takes no convolutions and works in bfloat16, which most CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 4
_SIZE_STEP = 32
_MOST_ELEMENTS = 250_000


def suits_muon(weight: Tensor) -> bool:
    """Filters that mix channels; but orthogonalising a parent's hidden layer would double the time of a step."""
    return weight.ndim == 4 and weight.shape[1] > 3 and weight.numel() <= _MOST_ELEMENTS


class Muon:
    """Newton-Schulz runs on each matrix's small Gram matrix, and on all those of a similar size at once."""

    def __init__(self, filters: Sequence[Tensor]) -> None:
        self._filters = list(filters)
        self.momenta = [torch.zeros_like(each) for each in filters]
        self._directions = [torch.zeros_like(each) for each in filters]
        groups = defaultdict(list)
        for weight, direction in zip(filters, self._directions, strict=True):
            tallness = len(weight) / weight[0].numel()
            pair = (_wide(weight.detach()), _wide(direction))
            groups[-(-len(pair[0]) // _SIZE_STEP) * _SIZE_STEP].append((*pair, max(1, tallness) ** 0.5))
        self._groups = [_Group(size, members) for size, members in groups.items()]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Also clears the gradients."""
        if not self._filters:
            return
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in self._filters]
        torch._foreach_lerp_(self.momenta, gradients, 1 - _MOMENTUM)
        torch._foreach_copy_(self._directions, gradients)
        torch._foreach_lerp_(self._directions, self.momenta, _MOMENTUM)
        for weight in self._filters:
            weight.grad = None
        for group in self._groups:
            group.step(rate)


def _wide(filters: Tensor) -> Tensor:
    """A view of channels-last filters as a matrix with no more rows than columns."""
    matrix = filters.permute(0, 2, 3, 1).view(len(filters), -1)
    return matrix.T if len(matrix) > matrix.shape[1] else matrix


class _Group:
    def __init__(self, size: int, members: list[tuple[Tensor, Tensor, float]]) -> None:
        """A member is a weight, its direction and the length of its step."""
        self._members = members
        self._grams, self._whiteners = members[0][0].new_zeros(2, len(members), size, size)
        self._identity = torch.eye(size, device=self._grams.device)
        self._own = [
            (
                self._grams[index, : len(weight), : len(weight)],
                self._whiteners[index, : len(weight), : len(weight)],
            )
            for index, (weight, *_) in enumerate(members)
        ]
        self._transposed = [direction.T for _, direction, _ in members]

    def step(self, rate: float) -> None:
        linear, cubic, quintic = _NEWTON_SCHULZ
        for (_, direction, _), transposed, (gram, _) in zip(
            self._members, self._transposed, self._own, strict=True
        ):
            torch.mm(direction, transposed, out=gram)
        squared_norms = torch.einsum("bii->b", self._grams)[:, None, None] + 1e-14
        grams, whiteners = self._grams / squared_norms, self._identity * squared_norms.rsqrt()
        for left in reversed(range(_ITERATIONS)):
            factors = torch.baddbmm(grams, grams, grams, beta=cubic, alpha=quintic).add_(
                self._identity, alpha=linear
            )
            whiteners = torch.bmm(factors, whiteners)
            grams = torch.bmm(torch.bmm(factors, grams), factors) if left else grams
        self._whiteners.copy_(whiteners)
        for (weight, direction, length), (_, whitener) in zip(self._members, self._own, strict=True):
            weight.addmm_(whitener, direction, alpha=-rate * length)
