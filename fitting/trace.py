"""Lists the work in a timm model, by watching the torch ops of one forward pass on shapes alone."""

from collections.abc import Sequence
from math import prod
from typing import Any

import timm
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from edgenas.arch.ops import Shape
from edgenas.arch.work import Work

_KINDS = {
    "convolution": "conv",
    "addmm": "linear",
    **dict.fromkeys(("relu", "leaky_relu"), "relu"),
    "hardtanh": "relu6",
    "hardsigmoid": "hard_sigmoid",
    "hardswish": "hard_swish",
    "silu": "silu",
    **dict.fromkeys(("sigmoid", "_softmax"), "sigmoid"),
    **dict.fromkeys(("add", "sum"), "add"),
    "mul": "multiply",
    "native_batch_norm": "batch_norm",
    **dict.fromkeys(("max_pool2d_with_indices", "avg_pool2d"), "pool"),
    "mean": "global_pool",
    **dict.fromkeys(("cat", "split_with_sizes", "split", "stack"), "copy"),
    "constant_pad_nd": "pad",
}
_FREE = {
    "view",
    "t",
    "empty",
    "slice",
    "detach",
    "expand",
    "alias",
    "as_strided",
    "unsqueeze",
    "squeeze",
    "clone",
    "select",
}


def _shape(tensor: torch.Tensor) -> Shape:
    _, channels, *rest = tensor.shape
    return Shape(channels, prod(rest[:-1]), prod(rest[-1:]))


class _Watcher(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.works: list[Work] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__.rstrip("_")
        if name in _FREE:
            return result
        if name not in _KINDS:
            raise NotImplementedError(f"it uses {name}")
        kind = _KINDS[name]
        after_conv = bool(self.works) and self.works[-1].kind == "conv"
        if kind == "batch_norm" and after_conv:
            return result
        source = args[1] if kind == "linear" else args[0][0] if isinstance(args[0], list) else args[0]
        output = source if "split" in name else result[0] if isinstance(result, tuple) else result
        work = Work(name, kind, _shape(source), _shape(output), after_conv=after_conv)
        if kind == "conv":
            work = work._replace(taps=prod(args[1].shape[2:]), groups=args[-1])
        elif kind == "pool":
            work = work._replace(taps=args[1][0] ** 2)
        self.works.append(work)
        return result


def timm_work(name: str, input_px: int) -> list[Work]:
    with torch.device("meta"):
        model, image = timm.create_model(name).eval(), torch.empty(1, 3, input_px, input_px)
    watcher = _Watcher()
    with torch.no_grad(), watcher:
        model(image)
    return watcher.works
