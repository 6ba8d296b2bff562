"""The torch module of an architecture."""

from collections.abc import Callable, Mapping
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from edgenas.arch import ops
from edgenas.arch.network import Architecture
from edgenas.graph.rounding import activation_grid, weight_steps
from edgenas.graph.weights import Array, Weights
from edgenas.training.machine import torch_device
from edgenas.training.pacing import arrays_of

type Tensors = dict[str, Tensor]

_CPU = torch.device("cpu")
_RANGE_MOMENTUM = 0.2
_ACTIVATIONS: dict[ops.Nonlinearity, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "relu6": functional.relu6,
    "hard_swish": functional.hardswish,
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "hard_sigmoid": functional.hardsigmoid,
}


def convolve(op: ops.Conv, source: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if op.kind == "int8_conv":
        steps = weight_steps(weight.detach().abs().amax((1, 2, 3), keepdim=True))
        weight = weight + ((weight / steps).round() * steps - weight).detach()
    side = max(source.shape[2:])
    padding = op.padding
    if op.dilation == 1 and op.kernel % 2 and (idle := padding - side + 1) > 0:
        # These taps only ever meet padding, and oneDNN is many times slower with them.
        weight, padding = weight[:, :, idle:-idle, idle:-idle], padding - idle
    if side == 1 and op.groups == 1 and weight.shape[-1] == 1:
        return functional.linear(source.flatten(1), weight.flatten(1), bias)[:, :, None, None]
    return functional.conv2d(source, weight, bias, op.stride, padding, op.dilation, op.groups)


def run_op(
    tensors: Mapping[str, Tensor], path: str, op: ops.Op, inputs: list[Tensor], live_norm: bool = False
) -> Tensor:
    """A `live_norm` uses the batch's statistics and updates the stored ones."""
    source = inputs[0]
    match op:
        case ops.Conv() if op.norm and live_norm:
            convolved = convolve(op, source, tensors[f"{path}/weight"], tensors.get(f"{path}/bias"))
            return run_op(tensors, path, ops.BatchNorm(), [convolved], live_norm)
        case ops.Conv():
            return convolve(op, source, *ops.folded(op, path, tensors))
        case ops.BatchNorm():
            mean, variance, scale, shift = (
                tensors[f"{path}/{role}"] for role in ("mean", "variance", "scale", "shift")
            )
            return functional.batch_norm(
                source, mean, variance, scale, shift, live_norm, eps=ops.NORM_EPSILON
            )
        case ops.Linear():
            dense = functional.linear(source.flatten(1), tensors[f"{path}/weight"], tensors[f"{path}/bias"])
            return dense[:, :, None, None]
        case ops.Activation():
            return _ACTIVATIONS[op.function](source)
        case ops.Pool(reduction="max"):
            return functional.max_pool2d(source, op.kernel, op.stride, op.padding)
        case ops.Pool():
            return functional.avg_pool2d(source, op.kernel, op.stride, op.padding, count_include_pad=False)
        case ops.GlobalPool():
            return functional.adaptive_avg_pool2d(source, 1)
        case ops.Add():
            return reduce(torch.add, inputs)
        case ops.Multiply():
            return source * inputs[1]
        case ops.Concat():
            return torch.cat(inputs, 1)
        case ops.Zero():
            return torch.zeros_like(source[:, :, :: op.stride, :: op.stride])
        case ops.Quantise():
            if live_norm:
                observe_range(tensors, path, source, _RANGE_MOMENTUM)
            step, lowest, highest = activation_grid(op, path, tensors)
            rounded = source.clone()  # the gradient passes straight through
            rounded.detach().mul_(1 / step).round_().clamp_(lowest, highest).mul_(step)
            return rounded


@torch.no_grad()
def observe_range(tensors: Mapping[str, Tensor], path: str, source: Tensor, share: float) -> None:
    """A typical image's extremes, with some room: the rare outlier is better clipped."""
    rows = source.permute(0, 2, 3, 1).flatten(1)
    tensors[f"{path}/below"].lerp_(-rows.amin(1).quantile(0.1), share)
    tensors[f"{path}/above"].lerp_(rows.amax(1).quantile(0.9), share)


def as_tensor(name: str, array: Tensor | Array, device: torch.device | None = None) -> Tensor:
    """A copy, laid out and marked for training."""
    tensor = array.detach().clone() if isinstance(array, Tensor) else torch.tensor(array)
    if tensor.ndim == 4:
        tensor = tensor.contiguous(memory_format=torch.channels_last)
    return tensor.to(device or torch_device()).requires_grad_(not ops.is_statistic(name))


class Network(torch.nn.Module):
    """Takes normalised images of any size and gives logits. It owns a copy of the weights it is given."""

    def __init__(
        self, architecture: Architecture, weights: Mapping[str, Tensor | Array], device: torch.device = _CPU
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.rounds = True
        for name, shape in architecture.weight_shapes.items():
            tensor = as_tensor(name, weights[name].reshape(shape), device)
            if ops.is_statistic(name):
                self.register_buffer(name, tensor)
            else:
                self.register_parameter(name, torch.nn.Parameter(tensor))
        self.eval()

    @classmethod
    def on_device(cls, architecture: Architecture, weights: Mapping[str, Tensor | Array]) -> Network:
        """Where training runs."""
        return cls(architecture, weights, torch_device())

    def tensors(self) -> Tensors:
        return dict(self.named_parameters()) | dict(self.named_buffers())

    def weights(self) -> Weights:
        return arrays_of(self.tensors())

    def block_outputs(self, source: Tensor, first_block: int = 0) -> list[Tensor]:
        """`source` is what `first_block` reads."""
        tensors = self.tensors()

        def apply(path: str, op: ops.Op, inputs: list[Tensor]) -> Tensor:
            if isinstance(op, ops.Quantise) and not self.rounds:
                return inputs[0]
            return run_op(tensors, path, op, inputs, self.training)

        rest = Architecture(self.architecture.input_px, self.architecture.blocks[first_block:])
        return rest.outputs(source, lambda block, inputs: block.evaluate(inputs, apply))

    def features_and_logits(self, source: Tensor, first_block: int = 0) -> tuple[Tensor, Tensor]:
        """Features are what the classifier reads."""
        *_, features, logits = self.block_outputs(source, first_block)
        return features.flatten(1), logits.flatten(1)

    def forward(self, images: Tensor) -> Tensor:
        return self.features_and_logits(images)[1]
