"""The building blocks of the MobileNet and EfficientNet families, and how they lower to primitive ops."""

from dataclasses import dataclass
from functools import lru_cache

from edgenas.arch.network import Architecture, Block, BlockBuilder
from edgenas.arch.ops import Activation, Add, Conv, GlobalPool, Linear, Multiply, Nonlinearity


@dataclass(frozen=True, slots=True)
class Unit:
    """Expand, filter, gate, project. A kernel or a `squeeze` of 0 leaves that step out.

    It covers inverted residuals, separable blocks (no expansion), MobileNetV4's universal blocks
    (`start_kernel`) and its pairs of plain convolutions (a wide expansion, and an activated projection).
    """

    name: str
    inner: int
    channels: int
    kernel: int
    stride: int
    activation: Nonlinearity
    residual: bool
    squeeze: int = 0
    squeeze_activation: Nonlinearity = "relu"
    gate: Nonlinearity = "hard_sigmoid"
    expand_kernel: int = 1
    start_kernel: int = 0
    activate_output: bool = False


@dataclass(frozen=True, slots=True)
class Head:
    """Expand, pool and, where `hidden` is not 0, one dense layer more."""

    inner: int
    activation: Nonlinearity
    hidden: int = 0
    hidden_norm: bool = False
    start_kernel: int = 0


@dataclass(frozen=True, slots=True)
class Chain:
    """A whole network of these families, but for its classifier."""

    input_px: int
    stem: int
    stem_activation: Nonlinearity
    units: tuple[Unit, ...]
    head: Head

    def lower(self, classes: int) -> Architecture:
        blocks = [_stem_block(self.stem, self.stem_activation)]
        channels = self.stem
        for unit in self.units:
            blocks.append(_unit_block(unit, channels))
            channels = unit.channels
        return Architecture(
            self.input_px, (*blocks, _head_block(self.head, channels), classifier_block(classes))
        )

    def describe(self) -> list[str]:
        """One line a block, for people."""
        lines = [f"stem: {self.stem} {self.stem_activation}"]
        for unit in self.units:
            parts = [
                f"{unit.name}: {unit.inner}>{unit.channels} k{unit.kernel or unit.expand_kernel}",
                f"s{unit.stride} {unit.activation}",
                f"se{unit.squeeze}" if unit.squeeze else "",
                "residual" if unit.residual else "",
            ]
            lines.append(" ".join(filter(None, parts)))
        hidden = f">{self.head.hidden}" if self.head.hidden else ""
        return [*lines, f"head: {self.head.inner}{hidden} {self.head.activation}"]


def _activated(block: BlockBuilder, name: str, conv: Conv, function: Nonlinearity) -> int:
    block.add(name, conv)
    return block.add(f"{name}_act", Activation(function))


def _start(name: str, kernel: int, channels: int) -> BlockBuilder:
    block = BlockBuilder(name)
    if kernel:
        block.add("start", Conv(channels, kernel, groups=channels))
    return block


@lru_cache(maxsize=64)
def _stem_block(channels: int, activation: Nonlinearity) -> Block:
    block = BlockBuilder("stem")
    _activated(block, "expand", Conv(channels, 3, 2), activation)
    return block.build()


@lru_cache(maxsize=20_000)
def _unit_block(unit: Unit, input_channels: int) -> Block:
    block = _start(unit.name, unit.start_kernel, input_channels)
    if unit.expand_kernel:
        stride = 1 if unit.kernel else unit.stride
        _activated(block, "expand", Conv(unit.inner, unit.expand_kernel, stride), unit.activation)
    if unit.kernel:
        _activated(block, "filter", Conv(unit.inner, unit.kernel, unit.stride, unit.inner), unit.activation)
    if unit.squeeze:
        ungated = block.last
        block.add("pool", GlobalPool())
        _activated(block, "squeeze", Conv(unit.squeeze, norm=False, bias=True), unit.squeeze_activation)
        gate = _activated(block, "excite", Conv(unit.inner, norm=False, bias=True), unit.gate)
        block.add("gated", Multiply(), ungated, gate)
    block.add("project", Conv(unit.channels))
    if unit.activate_output:
        block.add("project_act", Activation(unit.activation))
    if unit.residual:
        block.add("sum", Add(), block.last, 0)
    return block.build()


@lru_cache(maxsize=4096)
def _head_block(head: Head, input_channels: int) -> Block:
    block = _start("head", head.start_kernel, input_channels)
    _activated(block, "expand", Conv(head.inner), head.activation)
    block.add("pool", GlobalPool())
    if head.hidden:
        hidden = Conv(head.hidden, norm=head.hidden_norm, bias=not head.hidden_norm)
        _activated(block, "hidden", hidden, head.activation)
    return block.build()


@lru_cache(maxsize=64)
def classifier_block(classes: int) -> Block:
    block = BlockBuilder("classifier")
    block.add("linear", Linear(classes))
    return block.build()
