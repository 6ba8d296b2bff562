"""Spaces that repeat a cell: NAS-Bench-201's (Dong and Yang, 2020), and DARTS' pair (Liu et al., 2019)."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Self

import numpy as np

from edgenas.arch.network import Block, BlockBuilder, Node
from edgenas.arch.ops import Add, BatchNorm, Concat, Conv, Op, Pool
from edgenas.spaces.genes import Gene, Genes, Narrowing, Value
from edgenas.spaces.scratch import RELU, STEM_STRIDE, ScratchSpace, Values

# The operations on each edge. Several are summed, by a node called `EDGE-mix`.
type Wiring = Mapping[str, Sequence[str]]
# For each edge, how much a differentiable search favours each operation.
type Shares = Mapping[str, Mapping[str, float]]

NONE, SKIP = "none", "skip"
EDGES_201 = ((0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3))
OPERATIONS_201 = (NONE, SKIP, "avg_pool", "conv1", "conv3")
_DARTS_OPERATIONS = (SKIP, "avg_pool", "max_pool", "separable3", "separable5", "dilated3", "conv3")
_DARTS_NODES = range(2, 5)  # 0 and 1 are the two cells before
_STAGES = 3
_LAST_NORM = Block("norm", (Node("norm", BatchNorm(), (0,)), Node("act", RELU, (1,))))


@cache
def edge_ops(operation: str, channels: int, stride: int = 1) -> tuple[Op, ...]:
    def separable(kernel: int, dilation: int = 1) -> tuple[Op, ...]:
        return RELU, Conv(channels, kernel, stride, channels, dilation, norm=False), Conv(channels)

    chains: dict[str, tuple[Op, ...]] = {
        SKIP: () if stride == 1 else (RELU, Conv(channels, 1, stride)),
        "avg_pool": (Pool("average", 3, stride),),
        "max_pool": (Pool("max", 3, stride),),
        "conv1": (RELU, Conv(channels, 1, stride)),
        "conv3": (RELU, Conv(channels, 3, stride)),
        "separable3": separable(3),
        "separable5": separable(5),
        "dilated3": separable(3, 2),
    }
    return chains[operation]


def _summed(block: BlockBuilder, name: str, values: Sequence[int]) -> int:
    return block.add(name, Add(), *values) if len(values) > 1 else values[0]


def _edge(block: BlockBuilder, edge: str, wiring: Wiring, source: int, channels: int, stride: int = 1) -> int:
    outputs = []
    for index, operation in enumerate(wiring[edge]):
        if operation == NONE:
            continue
        value, again = source, "b" * (operation in wiring[edge][:index])
        for step, op in enumerate(edge_ops(operation, channels, stride)):
            value = block.add(f"{edge}-{operation}-{step}{again}", op, value)
        outputs.append(value)
    return block.add(f"{edge}-mix", Add(), *outputs) if len(wiring[edge]) > 1 else outputs[0]


def _stem(channels: int, stride: int) -> Block:
    return Block("stem", (Node("conv", Conv(channels, 3, stride), (0,)),))


class CellSpace(ScratchSpace):
    def __init__(
        self, name: str, cell_genes: Sequence[Gene], depths: tuple[int, ...], kernels: tuple[int, ...]
    ) -> None:
        outline = [STEM_STRIDE, Gene("width", (16, 32, 48)), Gene("depth", depths)]
        super().__init__(name, [*outline, *cell_genes], {"kernel": kernels, "squeeze_excite": (False,)})

    def blocks(self, values: Values) -> list[Block]:
        return self.wired(values, self.wiring(values))

    def _allowed(self, place: str, kind: str = "operation") -> list[Value]:
        return list(
            {
                gene.options[option]: 0
                for gene, options in zip(self.genes, self.allowance.options, strict=True)
                if gene.answers_to(f"{place}.{kind}")
                for option in options
            }
        )

    @abstractmethod
    def wiring(self, values: Values) -> Wiring: ...

    @abstractmethod
    def wired(self, values: Values, wiring: Wiring) -> list[Block]:
        """Only the outline comes from `values`."""

    @abstractmethod
    def full_wiring(self) -> Wiring:
        """Every operation that each edge may have."""

    @abstractmethod
    def derived(self, shares: Shares) -> dict[str, Value]:
        """The cell's genes, by name."""


@cache
def reduction_201(channels: int, pool_kernel: int) -> Block:
    block = BlockBuilder(f"reduction{channels}")
    for name, stride in (("first", 2), ("second", 1)):
        block.add(f"{name}_act", RELU)
        residual = block.add(name, Conv(channels, 3, stride))
    block.add("pool", Pool("average", pool_kernel, 2), 0)
    block.add("sum", Add(), residual, block.add("shortcut", Conv(channels, norm=False)))
    return block.build()


class Cells201(CellSpace):
    """At 32 px, stride 1, width 16 and depth 5 these are the benchmark's networks, less their dead branches."""

    _EDGES = tuple(f"{source}to{target}" for source, target in EDGES_201)

    def __init__(self, name: str = "cells-201") -> None:
        super().__init__(
            name, [Gene(f"{edge}.operation", OPERATIONS_201) for edge in self._EDGES], (1, 2, 3, 5), (3,)
        )

    def tidy(self, genes: Genes) -> Genes:
        genes = genes.copy()
        edges = genes[-len(EDGES_201) :]
        present = [edge for edge, gene in zip(EDGES_201, edges, strict=True) if gene]
        fed, read = {0}, {3}
        for (source, target), (late_source, late_target) in zip(present, reversed(present), strict=True):
            fed |= {target} if source in fed else set()
            read |= {late_source} if late_target in read else set()
        edges *= [source in fed and target in read for source, target in EDGES_201]
        return genes

    def wiring(self, values: Values) -> Wiring:
        return {edge: [each] for edge in self._EDGES if (each := values[f"{edge}.operation"]) != NONE}

    def full_wiring(self) -> Wiring:
        return {edge: [str(each) for each in self._allowed(edge)] for edge in self._EDGES}

    def derived(self, shares: Shares) -> dict[str, Value]:
        return {f"{edge}.operation": max(each, key=each.__getitem__) for edge, each in shares.items()}

    def wired(self, values: Values, wiring: Wiring) -> list[Block]:
        blocks = [_stem(values["width"], values["stem_stride"])]
        for stage in range(_STAGES):
            channels = values["width"] << stage
            if stage:
                # The benchmark's 2x2 pool would not match the stride on a map of odd size.
                blocks.append(Block(f"reduction{stage}", reduction_201(channels, 3).nodes))
            if nodes := self._cell(wiring, channels):
                blocks += [Block(f"cell{stage + 1}_{index + 1}", nodes) for index in range(values["depth"])]
        return [*blocks, _LAST_NORM]

    def _cell(self, wiring: Wiring, channels: int) -> tuple[Node, ...]:
        block, nodes = BlockBuilder(""), {0: 0}
        for target in range(1, 4):
            edges = {source: f"{source}to{target}" for source in nodes}
            if arriving := [
                _edge(block, edge, wiring, nodes[source], channels)
                for source, edge in edges.items()
                if wiring.get(edge)
            ]:
                nodes[target] = _summed(block, f"node{target}", arriving)
        return tuple(block.nodes)


class DartsCells(CellSpace):
    """Each node sums two operations on earlier nodes, and a cell joins its nodes. `depth` counts normal cells."""

    _NODES = tuple((kind, node) for kind in ("normal", "reduction") for node in _DARTS_NODES)
    _SLOTS = ("first", "second")

    def __init__(self, name: str = "cells-darts") -> None:
        genes = [
            gene
            for kind, node in self._NODES
            for slot in self._SLOTS
            for gene in (
                Gene(f"{kind}.node{node}.{slot}.input", tuple(f"node{source}" for source in range(node))),
                Gene(f"{kind}.node{node}.{slot}.operation", _DARTS_OPERATIONS),
            )
        ]
        super().__init__(name, genes, (1, 2, 3), (3, 5))

    def narrowed(self, *narrowings: Narrowing) -> Self:
        space = super().narrowed(*narrowings)
        if space.values(np.zeros_like(space.option_counts))["kernel"] == 5:
            return space
        small = Narrowing({"operation": [each for each in _DARTS_OPERATIONS if each != "separable5"]})
        return super().narrowed(*narrowings, small)

    def tidy(self, genes: Genes) -> Genes:
        """A sum has no order, unless a space file has pinned a slot."""
        ordered = genes.copy()
        for slots in ordered[-4 * len(self._NODES) :].reshape(-1, 2, 2):
            slots[:] = sorted(slots.tolist())
        return ordered if (self.allowance.project(ordered) == ordered).all() else genes

    def wiring(self, values: Values) -> Wiring:
        wiring = defaultdict(list)
        for kind, node in self._NODES:
            for slot in (f"{kind}.node{node}.{slot}" for slot in self._SLOTS):
                wiring[f"{kind}_{values[f'{slot}.input']}_{node}"].append(values[f"{slot}.operation"])
        return dict(wiring)

    def full_wiring(self) -> Wiring:
        return {
            f"{kind}_{source}_{node}": [NONE, *map(str, self._allowed(f"{kind}.node{node}"))]
            for kind, node in self._NODES
            for source in self._allowed(f"{kind}.node{node}", "input")
        }

    def derived(self, shares: Shares) -> dict[str, Value]:
        """Each node keeps its two strongest edges, each with its strongest operation."""
        values: dict[str, Value] = {}
        for kind, node in self._NODES:
            strongest = [
                (*max((share, name) for name, share in each.items() if name != NONE), f"node{source}")
                for source in range(node)
                if (each := shares.get(f"{kind}_node{source}_{node}"))
            ]
            for slot, (_, operation, source) in zip(self._SLOTS, 2 * sorted(strongest)[-2:], strict=False):
                values |= {
                    f"{kind}.node{node}.{slot}.input": source,
                    f"{kind}.node{node}.{slot}.operation": operation,
                }
        return values

    def wired(self, values: Values, wiring: Wiring) -> list[Block]:
        """Normal cells fill the stages from the middle one, since the first is the dearest."""
        blocks = [_stem(values["width"], values["stem_stride"])]
        for stage in range(_STAGES):
            for kind in ["reduction"] * (stage > 0) + ["normal"] * (values["depth"] > (2, 0, 1)[stage]):
                channels = values["width"] << max(stage - 1, 0)
                name = f"{kind}{stage + 1}"
                blocks.append(self._cell(name, kind, wiring, channels, [each.name for each in blocks]))
        return [*blocks, _LAST_NORM]

    def _cell(self, name: str, kind: str, wiring: Wiring, channels: int, before: list[str]) -> Block:
        block = BlockBuilder(name, (min(len(before), 2), 1))
        nodes = {}
        for source, stride in enumerate((1 + before[-1].startswith("reduction"), 1)):
            if any(wiring.get(f"{kind}_node{source}_{node}") for node in _DARTS_NODES):
                block.add(f"input{source}_act", RELU, source)
                nodes[source] = block.add(f"input{source}", Conv(channels, 1, stride))
        for node in _DARTS_NODES:
            arriving = [
                _edge(block, edge, wiring, value, channels, 1 + (kind == "reduction" and source < 2))
                for source, value in nodes.items()
                if wiring.get(edge := f"{kind}_node{source}_{node}")
            ]
            nodes[node] = _summed(block, f"node{node}", arriving)
        block.add("joined", Concat(), *(nodes[node] for node in _DARTS_NODES))
        return block.build()
