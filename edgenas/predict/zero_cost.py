"""Zero-cost proxies: scores of an untrained network from one batch, as NAS-Bench-Suite-Zero defines them."""

from collections.abc import Callable
from math import log, prod, sqrt

import torch
from torch import Tensor
from torch.nn import functional

from edgenas.arch import ops
from edgenas.arch.network import Architecture
from edgenas.training.module import Network, Tensors, convolve, run_op

_JACOBIAN_JITTER = 1e-5
_ZEN_NUDGE = 0.01
_TINY = 1e-30


def zero_cost_scores(
    architecture: Architecture, images: Tensor, labels: Tensor, seed: int = 0
) -> dict[str, float]:
    """All nine proxies and the two baselines. Higher is meant to be better; `images` are normalised."""
    generator = torch.Generator().manual_seed(seed)
    # torch's own initialisation, which the published scores were computed with.
    network = _untrained(
        architecture, lambda shape: (2 * torch.rand(shape, generator=generator) - 1) / sqrt(prod(shape[1:]))
    )
    normal = _untrained(architecture, lambda shape: torch.randn(shape, generator=generator))
    return _batch_scores(network, images, labels) | {
        "l2_norm": sum(weight.norm().item() for weight in _filters(network.tensors())),
        "synflow": _synflow(network),
        "zen": _zen(normal, torch.randn((2, *images.shape), generator=generator)),
        "params": architecture.params,
        "macs": architecture.macs,
    }


def _untrained(architecture: Architecture, draw: Callable[[tuple[int, ...]], Tensor]) -> Network:
    def initial(name: str, shape: tuple[int, ...]) -> Tensor:
        if name.endswith("/weight"):
            return draw(shape)
        return torch.full(shape, float(name.endswith(("/scale", "/variance"))))

    weights = {name: initial(name, shape) for name, shape in architecture.weight_shapes.items()}
    return Network(architecture, weights)


def _filters(tensors: Tensors) -> list[Tensor]:
    return [tensor for name, tensor in tensors.items() if name.endswith("/weight")]


def _gradients(value: Tensor, wanted: list[Tensor], twice: bool = False) -> tuple[Tensor, ...]:
    """Zero for what the value does not depend on, as in a dead branch."""
    if not value.requires_grad:
        return tuple(map(torch.zeros_like, wanted))
    return torch.autograd.grad(value, wanted, retain_graph=True, create_graph=twice, materialize_grads=True)


def _batch_scores(network: Network, images: Tensor, labels: Tensor) -> dict[str, float]:
    """Those that share one forward pass."""
    tensors = network.tensors()
    filtered: list[Tensor] = []
    agreements = torch.zeros(len(images), len(images), dtype=torch.float64)

    def apply(path: str, op: ops.Op, inputs: list[Tensor]) -> Tensor:
        if isinstance(op, ops.Activation):
            signs = (inputs[0] > 0).flatten(1).float() - 0.5
            agreements.add_(2 * signs @ signs.T + signs.shape[1] / 2)
        if isinstance(op, ops.Conv):
            filtered.append(convolve(op, inputs[0], tensors[f"{path}/weight"], tensors.get(f"{path}/bias")))
            return (
                run_op(tensors, path, ops.BatchNorm(), filtered[-1:], live_norm=True)
                if op.norm
                else filtered[-1]
            )
        output = run_op(tensors, path, op, inputs, live_norm=True)
        if isinstance(op, ops.Linear):
            filtered.append(output)
        return output

    images = images.detach().requires_grad_()
    logits = network.architecture.evaluate(images, apply).flatten(1)
    weights = _filters(tensors)
    gradients = _gradients(functional.cross_entropy(logits, labels), weights + filtered, twice=True)
    of_weights, of_outputs = gradients[: len(weights)], gradients[len(weights) :]
    # The Hessian times the gradient is the gradient of half its squared length.
    curvatures = _gradients(torch.stack([each.square().sum() for each in of_weights]).sum() / 2, weights)
    (jacobian,) = _gradients(logits.sum(), [images])
    correlations = torch.corrcoef(jacobian.flatten(1).double()).nan_to_num(1)
    eigenvalues = torch.linalg.eigvalsh(correlations).clamp(min=0) + _JACOBIAN_JITTER
    return {
        "nwot": torch.linalg.slogdet(agreements + 1e-6 * torch.eye(len(images))).logabsdet.item(),
        "jacov": -(eigenvalues.log() + 1 / eigenvalues).sum().item(),
        "grad_norm": sum(each.norm().item() for each in of_weights),
        "snip": sum(
            (each * slope).abs().sum().item() for each, slope in zip(weights, of_weights, strict=True)
        ),
        "grasp": -sum((each * bend).sum().item() for each, bend in zip(weights, curvatures, strict=True)),
        "fisher": sum(
            (output * slope).sum((2, 3)).square().mean(0).sum().item() / 2
            for output, slope in zip(filtered, of_outputs, strict=True)
        ),
    }


def _synflow(network: Network) -> float:
    """In logs: the flow of an image of ones through the weights' sizes, with no batch norm."""
    tensors = {
        name: each.detach().double().abs().requires_grad_() for name, each in network.tensors().items()
    }

    def apply(path: str, op: ops.Op, inputs: list[Tensor]) -> Tensor:
        if isinstance(op, ops.Conv):
            return convolve(op, inputs[0], tensors[f"{path}/weight"], None)
        return inputs[0] if isinstance(op, ops.BatchNorm) else run_op(tensors, path, op, inputs)

    architecture, weights = network.architecture, _filters(tensors)
    flow = architecture.evaluate(torch.ones(1, *architecture.input_shape, dtype=torch.float64), apply).sum()
    slopes = _gradients(flow, weights)
    return log(_TINY + sum((each * slope).sum().item() for each, slope in zip(weights, slopes, strict=True)))


@torch.no_grad()
def _zen(network: Network, noise: Tensor) -> float:
    """In logs: how far a nudge to the input moves the last map, times what batch norm divided away."""
    tensors = network.tensors()
    maps: list[Tensor] = []

    def last_map(images: Tensor) -> Tensor:
        def apply(path: str, op: ops.Op, inputs: list[Tensor]) -> Tensor:
            if isinstance(op, ops.GlobalPool):
                maps[:] = inputs
            return run_op(tensors, path, op, inputs, live_norm=True)

        network.architecture.evaluate(images, apply)
        return maps[0]

    moved = (
        last_map(noise[0]) - last_map(noise[0] + _ZEN_NUDGE * noise[1])
    ).abs().sum().item() / noise.shape[1]
    variances = [each.mean().item() for name, each in tensors.items() if name.endswith("/variance")]
    return log(_TINY + moved) + sum(map(log, variances)) / 2
