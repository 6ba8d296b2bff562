"""NAS-Bench-201's space (Dong and Yang, 2020): one cell of four nodes, used fifteen times, at 32 px."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from edgenas.arch.network import Architecture, Block, Node
from edgenas.arch.ops import Add, BatchNorm, Conv, GlobalPool, Op, Zero
from edgenas.spaces.cells import EDGES_201, OPERATIONS_201, edge_ops, reduction_201
from edgenas.spaces.genes import Genes
from edgenas.spaces.scratch import RELU
from edgenas.spaces.units import classifier_block

OPERATIONS = ("none", "skip_connect", "avg_pool_3x3", "nor_conv_1x1", "nor_conv_3x3")
_STAGE_CHANNELS = (16, 32, 64)
_CELLS_IN_A_STAGE = 5


class NasBench201:
    """A gene for each edge of the cell."""

    name = "nas-bench-201"
    columns = tuple(f"op_{source}_{target}" for source, target in EDGES_201)

    def __init__(self) -> None:
        self.option_counts: Genes = np.full(len(EDGES_201), len(OPERATIONS))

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
            blocks.append(reduction_201(channels, 2) if stage else _STEM)
            blocks += [Block(f"cell{stage}_{index}", cell) for index in range(_CELLS_IN_A_STAGE)]
        return Architecture(32, (*blocks, _HEAD, classifier_block(classes)))


# A table's 15,625 cells are made of a few thousand different nodes.
@lru_cache(maxsize=20_000)
def _node(position: int, op: Op, inputs: tuple[int, ...]) -> Node:
    return Node(f"{op.kind}{position}", op, inputs)


def _cell(genes: list[int], channels: int) -> tuple[Node, ...]:
    nodes: list[Node] = []
    values, arriving = [0], []
    for (source, target), gene in zip(EDGES_201, genes, strict=True):
        value = values[source]
        for op in edge_ops(OPERATIONS_201[gene], channels) if gene else (Zero(),):
            nodes.append(_node(len(nodes), op, (value,)))
            value = len(nodes)
        arriving.append(value)
        if source == target - 1:
            nodes.append(_node(len(nodes), Add(), tuple(arriving)))
            values.append(len(nodes))
            arriving = []
    return tuple(nodes)


_STEM = Block("stem", (Node("expand", Conv(_STAGE_CHANNELS[0], 3), (0,)),))
_HEAD = Block(
    "head", (Node("norm", BatchNorm(), (0,)), Node("act", RELU, (1,)), Node("pool", GlobalPool(), (2,)))
)
