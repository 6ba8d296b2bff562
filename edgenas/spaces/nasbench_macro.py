"""NAS-Bench-Macro's space (Su et al., 2021): eight layers, each an inverted residual or nothing, at 32 px."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from edgenas.arch.network import Architecture, Block, BlockBuilder
from edgenas.arch.ops import Activation, Add, Conv, GlobalPool
from edgenas.spaces.genes import Genes
from edgenas.spaces.units import classifier_block

# Expansion and kernel; the identity has neither.
_LAYERS = {"identity": (0, 0), "mb3_k3": (3, 3), "mb6_k5": (6, 5)}
_STEM_CHANNELS = 32
_CHANNELS = (64, 64, 128, 128, 128, 256, 256, 256)
_SWAPPABLE_PAIRS = (slice(3, 5), slice(6, 8))
_HEAD_CHANNELS = 1280


class NasBenchMacro:
    """A gene for each layer."""

    name = "nas-bench-macro"
    columns = tuple(f"layer{number}" for number in range(1, len(_CHANNELS) + 1))

    def __init__(self) -> None:
        self.option_counts: Genes = np.full(len(_CHANNELS), len(_LAYERS))

    def encode(self, row: Mapping[str, str]) -> Genes:
        return self.canonical(np.array([list(_LAYERS).index(row[column]) for column in self.columns]))

    def canonical(self, genes: Genes) -> Genes:
        """Where an identity stands within its stage changes nothing, so it stands last."""
        genes = genes.copy()
        for pair in _SWAPPABLE_PAIRS:
            if not genes[pair.start]:
                genes[pair] = genes[pair][::-1]
        return genes

    def sample(self, random: np.random.Generator) -> Genes:
        return self.canonical(random.integers(self.option_counts))

    def build(self, genes: Genes, classes: int) -> Architecture:
        layers = [_layer(position, gene) for position, gene in enumerate(genes.tolist())]
        blocks = [layer for layer in layers if layer.nodes]
        return Architecture(32, (_stem(), *blocks, _head(), classifier_block(classes)))


def _activated(name: str, *convs: Conv) -> BlockBuilder:
    block = BlockBuilder(name)
    for index, conv in enumerate(convs):
        block.add(f"conv{index}", conv)
        block.add(f"act{index}", Activation("relu"))
    return block


@cache
def _stem() -> Block:
    return _activated("stem", Conv(_STEM_CHANNELS, 3)).build()


@cache
def _layer(position: int, gene: int) -> Block:
    name, channels = NasBenchMacro.columns[position], _CHANNELS[position]
    source = (_STEM_CHANNELS, *_CHANNELS)[position]
    stride = 1 if source == channels else 2
    expansion, kernel = list(_LAYERS.values())[gene]
    if inner := expansion * source:
        block = _activated(name, Conv(inner), Conv(inner, kernel, stride, inner))
        block.add("project", Conv(channels))
        if stride == 1:
            block.add("sum", Add(), block.last, 0)
    else:
        block = BlockBuilder(name)
        if stride > 1:
            block.add("project", Conv(channels, stride=stride))
    return block.build()


@cache
def _head() -> Block:
    block = _activated("head", Conv(_HEAD_CHANNELS))
    block.add("pool", GlobalPool())
    return block.build()
