"""Finds, once for each tuned parent, which of its channels the task needs most.

The loss from an error `e` in a block's output is taken as `e' S e`, where the sensitivity `S` is the
covariance of the gradients that the network's outputs send there. Losses are shares of the outputs' variance.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edgenas.allocator import release_freed_memory
from edgenas.arch import ops
from edgenas.data.image_set import ImageSet
from edgenas.spaces.carved import CarvedSpace
from edgenas.training.module import Network, run_op
from edgenas.training.views import whole_batches

_ROWS = 6000
# Some regard for all the features, not only the logits, keeps channels that fine-tuning can still use.
_FEATURE_SHARE = 0.3


@dataclass(frozen=True)
class Ranking:
    """Channels from most to least useful; `losses[k]` is what is lost when only the first k stay."""

    order: Tensor
    losses: NDArray[np.float64]


@dataclass(frozen=True)
class Rotation:
    """A trunk's directions as rows, from most to least useful, with `losses` as in `Ranking`."""

    directions: Tensor
    losses: NDArray[np.float64]


@dataclass(frozen=True)
class Importance:
    units: dict[str, Ranking]
    heads: dict[str, Ranking]
    trunks: dict[str, Rotation]


@lru_cache(maxsize=256)
def _sampled_positions(total: int, count: int) -> Tensor:
    return torch.from_numpy(np.sort(np.random.default_rng(0).choice(total, count, replace=False)))


def pixel_rows(maps: Tensor, most: int) -> Tensor:
    """One row a pixel. Maps of the same size give the same pixels, so their rows can be compared."""
    rows = maps.permute(0, 2, 3, 1).reshape(-1, maps.shape[1])
    return rows if len(rows) <= most else rows[_sampled_positions(len(rows), most)]


def rank_channels(source: Tensor, target: Tensor) -> Ranking:
    """Greedily, each channel that explains most of what the earlier ones leave: a pivoted Cholesky."""
    centred = source - source.mean(0)
    gram = (centred.T @ centred / len(source)).double().cpu().numpy()
    moments = (centred.T @ target / len(source)).double().cpu().numpy()
    count = len(gram)
    gram[np.diag_indices(count)] += gram.trace() / count * (1e-3 + 0.05 * count / len(source)) + 1e-12
    unexplained = gram.diagonal().copy()
    factor = np.zeros((count, count))
    order: list[int] = []
    gains = []
    for step in range(count):
        scores = np.einsum("ij,ij->i", moments, moments) / np.maximum(unexplained, 1e-12)
        scores[order] = -1
        best = int(scores.argmax())
        scale = unexplained[best] ** -0.5
        factor[step] = (gram[best] - factor[:step, best] @ factor[:step]) * scale
        moments -= np.outer(factor[step], moments[best] * scale)
        unexplained -= factor[step] ** 2
        order.append(best)
        gains.append(scores[best])
    return Ranking(torch.tensor(order, device=source.device), _tail_sums(np.array(gains)))


def _tail_sums(gains: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.append(np.cumsum(gains[::-1])[::-1], 0.0)


def _root(matrix: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix.double())
    root: Tensor = ((vectors * values.clamp(min=0).sqrt()) @ vectors.T).float()
    return root


def _rotate(trunks: list[Tensor], sensitivities: list[Tensor]) -> Rotation:
    covariance = torch.stack([rows.T.cov() for rows in trunks]).mean(0)
    root = _root(torch.stack(sensitivities).mean(0))
    values, vectors = torch.linalg.eigh(root @ covariance @ root)
    directions = vectors.flip(1).T @ root
    directions *= (covariance.diagonal().mean() / values.mean().clamp(min=1e-20)).sqrt()
    return Rotation(directions, _tail_sums(values.flip(0).clamp(min=0).double().cpu().numpy()))


def _unit_variance(rows: Tensor) -> Tensor:
    centred = rows - rows.mean(0)
    return centred / centred.detach().square().sum(1).mean().sqrt().clamp(min=1e-9)


def measure_importance(space: CarvedSpace, network: Network, images: ImageSet) -> Importance:
    architecture = network.architecture
    tensors = {name: tensor.detach() for name, tensor in network.tensors().items()}
    kept: dict[str, list[Tensor]] = defaultdict(list)
    sensitivity: dict[str, Tensor] = {}
    generator = torch.Generator().manual_seed(0)

    def keep_rows(name: str, maps: Tensor) -> None:
        kept[name].append(pixel_rows(maps.detach(), _ROWS * len(maps) // len(images) + 1))

    def apply(path: str, op: ops.Op, inputs: list[Tensor]) -> Tensor:
        output = run_op(tensors, path, op, inputs)
        if path.endswith("/project"):
            keep_rows(f"{path}/input", inputs[0])
            keep_rows(path, output)
        elif path.endswith("/expand_act"):
            kept[path].append(output.detach().mean((2, 3)))
        return output

    units = space.parent.chain.units
    for index, batch in enumerate(whole_batches(images, architecture.input_px)):
        # Gradients are dear, and a few batches settle their covariance.
        with torch.set_grad_enabled(index < 8 and len(batch) > 1):
            outputs = architecture.outputs(
                batch, lambda block, inputs: _traced(block.evaluate(inputs, apply))
            )
            trunks, (features, logits) = outputs[1:-2], (each.flatten(1) for each in outputs[-2:])
            if logits.requires_grad:
                result = _outcome(features, logits)
                noise = torch.randn(result.shape, generator=generator).to(result.device)
                for unit, gradient in zip(units, torch.autograd.grad(result, trunks, noise), strict=True):
                    rows = pixel_rows(gradient, gradient.numel())
                    share = rows.T @ rows / len(batch)
                    sensitivity[unit.name] = torch.lerp(
                        sensitivity.get(unit.name, share), share, 1 / (index + 1)
                    )
        for unit, trunk in zip(units, trunks, strict=True):
            keep_rows(unit.name, trunk)
        kept["features"].append(features.detach())
        kept["logits"].append(logits.detach())
        if index % 4 == 3:  # the kept rows split the heap's free space, and it would grow by a gigabyte
            release_freed_memory()

    rows_of = {name: torch.cat(parts) for name, parts in kept.items()}
    outcome = _outcome(rows_of["features"], rows_of["logits"])
    outcome = outcome @ torch.linalg.svd(outcome, full_matrices=False).Vh[:64].T
    trunk_rotations: dict[str, Rotation] = {}
    for stage in set(space.stage_of_unit):
        names = [unit.name for unit, each in zip(units, space.stage_of_unit, strict=True) if each == stage]
        rotation = _rotate([rows_of[name] for name in names], [sensitivity[name] for name in names])
        trunk_rotations |= dict.fromkeys(names, rotation)
    return Importance(
        units={
            name: rank_channels(rows_of[f"{name}/project/input"], rows_of[f"{name}/project"] @ _root(matrix))
            for name, matrix in sensitivity.items()
        },
        heads={
            name: rank_channels(rows_of[f"{name}/expand_act"], outcome)
            for name in map(space.head_source, space.depths)
        },
        trunks=trunk_rotations,
    )


def _traced(output: Tensor) -> Tensor:
    return output.requires_grad_() if torch.is_grad_enabled() else output


def _outcome(features: Tensor, logits: Tensor) -> Tensor:
    parts = [
        (1 - _FEATURE_SHARE) ** 0.5 * _unit_variance(logits),
        _FEATURE_SHARE**0.5 * _unit_variance(features),
    ]
    return torch.cat(parts, 1)
