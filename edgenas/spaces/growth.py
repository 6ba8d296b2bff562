"""How any network can grow: by shortcuts that carry an earlier block's output, through a few layers, to a later one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from edgenas.arch.network import Architecture, Block, BlockBuilder
from edgenas.arch.ops import Add, Conv, Op, Pool, Shape
from edgenas.spaces.scratch import RELU, classifying, conv_block

OPERATIONS = (
    "identity",
    "avg_pool",
    "max_pool",
    "separable3",
    "separable5",
    "dilated3",
    "conv3",
    "inverted3",
)
SEED_SIZES_PX = (16, 32, 48, 64)
_SMALLEST_MAP_PX = 4
_MOST_STRIDE = 2


class Shortcut(NamedTuple):
    """From one block's output, to be added to another's or its own. Blocks go by their position."""

    source: int
    target: int
    operation: str


# Shortcuts that are taken or left together: one in a whole network, or the same one in each cell.
type Growth = tuple[Shortcut, ...]


def tiny_seed(size_px: int, classes: int) -> Architecture:
    """One strided convolution to a stage."""
    stages = (size_px // _SMALLEST_MAP_PX - 1).bit_length()
    blocks = [conv_block(f"stage{stage + 1}", min(16 << stage, 96), 2) for stage in range(stages)]
    return classifying(size_px, blocks, classes)


def _stride(source: Shape, target: Shape) -> int:
    """0 where no stride that is allowed leads from one to the other."""
    return next(
        (each for each in range(1, _MOST_STRIDE + 1) if -(-source.height // each) == target.height), 0
    )


def propose(architecture: Architecture, in_cells: bool, random: np.random.Generator) -> list[Growth]:
    """Every growth, in random order. A cell is a run of blocks whose maps have one size."""
    shapes = [block.output for block in architecture.placed]
    maps = [position for position, shape in enumerate(shapes) if shape.height > 1]
    links: list[list[tuple[int, int]]]
    if in_cells:
        ends = [[*run][-1] for _, run in groupby(maps, lambda position: shapes[position].height)]
        links = [[(end - back, end) for end in ends if end >= back] for back in range(3)]
    else:
        links = [[(source, target)] for target in maps for source in range(max(target - 3, 0), target + 1)]
    growths = [
        growth
        for link in links
        for operation in OPERATIONS
        if (
            growth := tuple(
                Shortcut(*pair, operation) for pair in link if _stride(*(shapes[at] for at in pair))
            )
        )
    ]
    return [growths[index] for index in random.permutation(len(growths))]


def branch_ops(shortcut: Shortcut, architecture: Architecture) -> list[Op]:
    """They end in a convolution whose batch norm can scale the whole branch."""
    source, target = (architecture.placed[at].output for at in shortcut[:2])
    stride, channels, wide = _stride(source, target), source.channels, 3 * source.channels
    filters: dict[str, list[Op]] = {
        "identity": [Conv(channels, 1, stride), RELU],
        "avg_pool": [Pool("average", 3, stride)],
        "max_pool": [Pool("max", 3, stride)],
        "separable3": [Conv(channels, 3, stride, channels), RELU],
        "separable5": [Conv(channels, 5, stride, channels), RELU],
        "dilated3": [Conv(channels, 3, stride, channels, 2), RELU],
        "conv3": [Conv(max(target.channels, 32), 3, stride), RELU],
        "inverted3": [Conv(wide), RELU, Conv(wide, 3, stride, wide), RELU],
    }
    return [*filters[shortcut.operation], Conv(target.channels)]


def grown(architecture: Architecture, branches: Sequence[tuple[str, Shortcut]]) -> Architecture:
    """Each named shortcut becomes a block after its target, and whatever read the target now reads that."""
    blocks: list[Block] = []
    place_of = {-1: -1}  # where each old block's value now comes from; -1 is the image
    for position, old in enumerate(architecture.blocks):
        blocks.append(
            replace(old, reads=tuple(len(blocks) - place_of[position - back] for back in old.reads))
        )
        own = len(blocks) - 1
        for name, shortcut in branches:
            if shortcut.target == position:
                back = len(blocks) - place_of.get(shortcut.source, own)
                block = BlockBuilder(name, (1, back) if back > 1 else (1,))
                for step, op in enumerate(branch_ops(shortcut, architecture)):
                    block.add(f"{shortcut.operation}_{step}", op)
                block.add("sum", Add(), block.last, 0)
                blocks.append(block.build())
        place_of[position] = len(blocks) - 1
    return replace(architecture, blocks=tuple(blocks))
