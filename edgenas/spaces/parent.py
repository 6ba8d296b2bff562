"""A public ImageNet checkpoint and the network that it fits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgenas.arch.ops import Nonlinearity
from edgenas.spaces.units import Chain, Head, Unit

IMAGENET_CLASSES = 1000


@dataclass(frozen=True)
class Parent:
    name: str
    repository: str
    revision: str
    chain: Chain


def unit(
    inner: int, channels: int, kernel: int, stride: int, activation: Nonlinearity, squeeze: int = 0
) -> Unit:
    """An inverted residual that `assemble` has yet to name and connect."""
    return Unit("", inner, channels, kernel, stride, activation, residual=False, squeeze=squeeze)


def assemble(stem: int, stem_activation: Nonlinearity, units: Sequence[Unit], head: Head) -> Chain:
    """Name the units, and give a shortcut to each that keeps its shape."""
    connected = []
    channels = stem
    for index, each in enumerate(units):
        residual = each.stride == 1 and each.channels == channels
        connected.append(replace(each, name=f"block{index}", residual=residual))
        channels = each.channels
    return Chain(224, stem, stem_activation, tuple(connected), head)


def staged_units(
    stem: int, stages: Sequence[tuple[int, int, int, int, int]], activation: Nonlinearity
) -> list[Unit]:
    """Units from rows of (expansion ratio, channels, kernel, first stride, depth). Ratio 1 does not expand."""
    units: list[Unit] = []
    for ratio, channels, kernel, stride, depth in stages:
        for index in range(depth):
            inner = ratio * (units[-1].channels if units else stem)
            made = unit(inner, channels, kernel, 1 if index else stride, activation)
            units.append(replace(made, expand_kernel=int(ratio > 1)))
    return units
