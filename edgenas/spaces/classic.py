"""Random networks in the manner of ResNet, ResNeXt, DenseNet and VGG.

No search uses them. Profiling times a few, so that a table can price the ops of other people's models.
"""

import numpy as np

from edgenas.arch.network import Architecture, Block, BlockBuilder
from edgenas.arch.ops import Activation, Add, BatchNorm, Concat, Conv, GlobalPool, Linear, Pool

_RELU = Activation("relu")
STYLES = ("basic", "bottleneck", "grouped", "dense", "plain", "odd")


def classic_network(style: str, random: np.random.Generator) -> Architecture:
    channels = int(random.choice([16, 32, 64]))
    stem = BlockBuilder("stem")
    stem.add("conv", Conv(channels, int(random.choice([3, 7])), 2))
    stem.add("act", _RELU)
    stem.add("pool", Pool("max", 3, 2))
    blocks = [stem.build()]
    group_width = int(random.choice([4, 8, 16]))
    for stage in range(int(random.integers(3, 5))):
        for index in range(int(random.integers(1, 3))):
            shrinks = stage > 0 and index == 0
            channels *= 1 + shrinks
            blocks.append(_block(f"block{len(blocks)}", style, channels, shrinks, group_width))
    head = BlockBuilder("classifier")
    head.add("pool", GlobalPool())
    head.add("linear", Linear(int(random.choice([10, 1000]))))
    return Architecture(int(random.choice([64, 96, 128, 160])), (*blocks, head.build()))


def _block(name: str, style: str, channels: int, shrinks: bool, group_width: int) -> Block:
    block = BlockBuilder(name)
    stride = 1 + shrinks
    if style in ("dense", "plain"):
        source = block.add("pool", Pool("average" if style == "dense" else "max", 3, 2)) if shrinks else 0
        if style == "dense":
            block.add("norm", BatchNorm())
            block.add("norm_act", _RELU)
        block.add("conv", Conv(32 if style == "dense" else channels, 3))
        block.add("act", _RELU)
        if style == "dense":
            block.add("joined", Concat(), source, block.last)
        return block.build()
    odd = 2 * channels + 2  # as in ReXNet and pruned networks
    convs = {
        "basic": [Conv(channels, 3, stride), Conv(channels, 3)],
        "bottleneck": [Conv(max(channels // 2, 16)), Conv(max(channels // 2, 16), 3, stride), Conv(channels)],
        "odd": [Conv(odd), Conv(odd, 3, stride, odd), Conv(channels)],
        "grouped": [Conv(channels), Conv(channels, 3, stride, channels // group_width), Conv(channels)],
    }[style]
    for index, conv in enumerate(convs):
        if index:
            block.add(f"act{index}", _RELU)
        branch = block.add(f"conv{index}", conv)
    block.add("sum", Add(), branch, block.add("shortcut", Conv(channels, 1, 2), 0) if shrinks else 0)
    block.add("act", _RELU)
    return block.build()
