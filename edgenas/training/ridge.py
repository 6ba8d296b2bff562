"""Ridge regression in torch, so that it runs wherever the network does."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Affine:
    weight: Tensor
    bias: Tensor

    def __call__(self, rows: Tensor) -> Tensor:
        return functional.linear(rows, self.weight, self.bias)


def regress(source: Tensor, target: Tensor, penalty: float = 1e-3, prior: Tensor | None = None) -> Affine:
    """Least squares with each weight pulled towards `prior`, in proportion to its input's variance."""
    mean = source.mean(0)
    centred = source - mean
    gram = (centred.T @ centred).double()
    pull = _pull(gram.diagonal(), penalty)
    moments = (centred.T @ (target - target.mean(0))).double()
    if prior is not None:
        moments += pull[:, None] * prior.T
    weight = torch.linalg.solve(gram + pull.diag(), moments).T.float()
    return Affine(weight, target.mean(0) - weight @ mean)


def predict_left_out(source: Tensor, target: Tensor, penalty: float) -> Tensor:
    """For each row, what `regress` on all the others would give, in one solve."""
    centred = source - source.mean(0)
    scaled = centred * _pull(centred.square().sum(0), penalty).rsqrt()
    free_bias = 1e3
    inverse = torch.linalg.inv(
        (scaled @ scaled.T).double() + free_bias + torch.eye(len(source), device=source.device)
    )
    predicted: Tensor = target - (inverse @ target.double() / inverse.diagonal()[:, None]).float()
    return predicted


def _pull(spread: Tensor, penalty: float) -> Tensor:
    # The floor keeps a channel that hardly ever fires from getting a huge weight.
    return penalty * (spread + 0.1 * spread.mean()) + 1e-8


def overfit_penalty(source: Tensor) -> float:
    """A penalty that grows as the inputs come to outnumber the rows."""
    return 1e-3 + 1.5 * source.shape[1] / len(source)
