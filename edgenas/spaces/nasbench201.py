"""NAS-Bench-201's space (Dong and Yang, 2020): one cell of four nodes, used fifteen times, at 32 px."""

from collections.abc import Mapping
from functools import cache, lru_cache

import numpy as np

from edgenas.arch.network import Architecture, Block, BlockBuilder, Node
from edgenas.arch.ops import Activation, Add, BatchNorm, Conv, GlobalPool, Op, Pool, Zero
from edgenas.spaces.space import Genes
from edgenas.spaces.units import classifier_block

OPERATIONS = ("none", "skip_connect", "avg_pool_3x3", "nor_conv_1x1", "nor_conv_3x3")
_EDGES = ((0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3))
_STAGE_CHANNELS = (16, 32, 64)
_CELLS_IN_A_STAGE = 5
_RELU = Activation("relu")


class NasBench201:
    """A gene for each edge of the cell."""

    name = "nas-bench-201"
    columns = tuple(f"op_{source}_{target}" for source, target in _EDGES)

    def __init__(self) -> None:
        self.option_counts: Genes = np.full(len(_EDGES), len(OPERATIONS))

    def encode(self, row: Mapping[str, str]) -> Genes:
        return np.array([OPERATIONS.index(row[column]) for column in self.columns])

    def canonical(self, genes: Genes) -> Genes:
        """A dead branch is still built and run, so it makes another network."""
        return genes

    def sample(self, random: np.random.Generator) -> Genes:
        return random.integers(self.option_counts)

    def build(self, genes: Genes, classes: int) -> Architecture:
        blocks = []
        for stage, channels in enumerate(_STAGE_CHANNELS):
            cell = _cell(genes.tolist(), channels)
            blocks.append(_reduction(channels) if stage else _STEM)
            blocks += [Block(f"cell{stage}_{index}", cell) for index in range(_CELLS_IN_A_STAGE)]
        return Architecture(32, (*blocks, _HEAD, classifier_block(classes)))


@cache
def _edge(operation: str, channels: int) -> tuple[Op, ...]:
    edges: dict[str, tuple[Op, ...]] = {
        "none": (Zero(),),
        "skip_connect": (),
        "avg_pool_3x3": (Pool("average", 3),),
        "nor_conv_1x1": (_RELU, Conv(channels, 1)),
        "nor_conv_3x3": (_RELU, Conv(channels, 3)),
    }
    return edges[operation]


# A table's 15,625 cells are made of a few thousand different nodes.
@lru_cache(maxsize=20_000)
def _node(position: int, op: Op, inputs: tuple[int, ...]) -> Node:
    return Node(f"{op.kind}{position}", op, inputs)


def _cell(genes: list[int], channels: int) -> tuple[Node, ...]:
    nodes: list[Node] = []
    values, arriving = [0], []
    for (source, target), gene in zip(_EDGES, genes, strict=True):
        value = values[source]
        for op in _edge(OPERATIONS[gene], channels):
            nodes.append(_node(len(nodes), op, (value,)))
            value = len(nodes)
        arriving.append(value)
        if source == target - 1:
            nodes.append(_node(len(nodes), Add(), tuple(arriving)))
            values.append(len(nodes))
            arriving = []
    return tuple(nodes)


@cache
def _reduction(channels: int) -> Block:
    block = BlockBuilder(f"reduction{channels}")
    for name, stride in (("first", 2), ("second", 1)):
        block.add(f"{name}_act", _RELU)
        residual = block.add(name, Conv(channels, 3, stride))
    block.add("pool", Pool("average", 2, 2), 0)
    block.add("sum", Add(), residual, block.add("shortcut", Conv(channels, norm=False)))
    return block.build()


_STEM = Block("stem", (Node("expand", Conv(_STAGE_CHANNELS[0], 3), (0,)),))
_HEAD = Block(
    "head", (Node("norm", BatchNorm(), (0,)), Node("act", _RELU, (1,)), Node("pool", GlobalPool(), (2,)))
)
