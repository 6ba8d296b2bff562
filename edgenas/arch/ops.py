"""The primitive ops that every network is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Literal, NamedTuple

NORM_EPSILON = 1e-5

type Nonlinearity = Literal["relu", "relu6", "hard_swish", "silu", "sigmoid", "hard_sigmoid"]
type Rounding = Literal["positive", "affine", "symmetric"]


class Shape(NamedTuple):
    channels: int
    height: int
    width: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def elements(self) -> int:
        return self.channels * self.pixels


@dataclass(frozen=True, slots=True)
class Conv:
    """A convolution, padded so that only its stride shrinks the map. `norm` puts batch norm after it."""

    channels: int
    kernel: int = 1
    stride: int = 1
    groups: int = 1
    dilation: int = 1
    norm: bool = True
    bias: bool = False
    kind: Literal["conv", "int8_conv"] = "conv"

    @property
    def padding(self) -> int:
        return self.dilation * (self.kernel - 1) // 2


@dataclass(frozen=True, slots=True)
class Linear:
    """A dense layer on a 1x1 map."""

    channels: int
    kind: Literal["linear"] = "linear"


@dataclass(frozen=True, slots=True)
class BatchNorm:
    """Batch norm that follows no convolution."""

    kind: Literal["batch_norm"] = "batch_norm"


@dataclass(frozen=True, slots=True)
class Activation:
    function: Nonlinearity
    kind: Literal["activation"] = "activation"


@dataclass(frozen=True, slots=True)
class Pool:
    """Padding counts for nothing in an average."""

    reduction: Literal["average", "max"]
    kernel: int
    stride: int = 1
    kind: Literal["pool"] = "pool"

    @property
    def padding(self) -> int:
        return (self.kernel - 1) // 2


@dataclass(frozen=True, slots=True)
class GlobalPool:
    kind: Literal["global_pool"] = "global_pool"


@dataclass(frozen=True, slots=True)
class Add:
    kind: Literal["add"] = "add"


@dataclass(frozen=True, slots=True)
class Multiply:
    """The second input may be a 1x1 gate."""

    kind: Literal["multiply"] = "multiply"


@dataclass(frozen=True, slots=True)
class Concat:
    kind: Literal["concat"] = "concat"


@dataclass(frozen=True, slots=True)
class Zero:
    """A cut edge of a cell."""

    stride: int = 1
    kind: Literal["zero"] = "zero"


@dataclass(frozen=True, slots=True)
class Quantise:
    """Rounds a tensor to 8 bits, over the range that it reached on training images."""

    form: Rounding
    kind: Literal["quantise"] = "quantise"


type Op = (
    Conv | Linear | BatchNorm | Activation | Pool | GlobalPool | Add | Multiply | Concat | Zero | Quantise
)


def output_shape(op: Op, inputs: Sequence[Shape]) -> Shape:
    first = inputs[0]

    def slide(channels: int, reach: int, stride: int, padding: int) -> Shape:
        return Shape(channels, *((side + 2 * padding - reach) // stride + 1 for side in first[1:]))

    match op:
        case Conv():
            return slide(op.channels, op.dilation * (op.kernel - 1) + 1, op.stride, op.padding)
        case Pool():
            return slide(first.channels, op.kernel, op.stride, op.padding)
        case Zero():
            return slide(first.channels, 1, op.stride, 0)
        case Linear():
            return Shape(op.channels, 1, 1)
        case GlobalPool():
            return Shape(first.channels, 1, 1)
        case Concat():
            return first._replace(channels=sum(shape.channels for shape in inputs))
        case _:
            return first


def weight_shapes(op: Op, source: Shape) -> dict[str, tuple[int, ...]]:
    """The arrays that an op holds, by their role."""
    norm_roles = ("scale", "shift", "mean", "variance")
    match op:
        case Conv():
            per_channel = (("bias",) if op.bias else ()) + (norm_roles if op.norm else ())
            filters = (op.channels, source.channels // op.groups, op.kernel, op.kernel)
            return {"weight": filters} | dict.fromkeys(per_channel, (op.channels,))
        case Linear():
            return {"weight": (op.channels, source.channels), "bias": (op.channels,)}
        case BatchNorm():
            return dict.fromkeys(norm_roles, (source.channels,))
        case Quantise():
            return {"below": (1,), "above": (1,)}
        case _:
            return {}


def is_statistic(weight_name: str) -> bool:
    """Observed on images, so no parameter."""
    return weight_name.endswith(("mean", "variance", "below", "above"))


def filter_elements(op: Op, source: Shape) -> int:
    """How many numbers an op multiplies its input by, at each output pixel."""
    return prod(weight_shapes(op, source).get("weight", (0,)))


def folded(op: Conv, path: str, arrays: Mapping[str, Any]) -> tuple[Any, Any]:
    """The weight and bias (if any) that do a convolution and its batch norm at once, in numpy or torch."""
    weight = arrays[f"{path}/weight"]
    bias = arrays[f"{path}/bias"] if op.bias else None
    if not op.norm:
        return weight, bias
    gain = arrays[f"{path}/scale"] * (arrays[f"{path}/variance"] + NORM_EPSILON) ** -0.5
    centre = arrays[f"{path}/mean"] - bias if op.bias else arrays[f"{path}/mean"]
    return weight * gain[:, None, None, None], arrays[f"{path}/shift"] - gain * centre
