"""Reads any network as graphs whose edges are operations, the form that encodings and GRAF are defined on."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from edgenas.arch import ops
from edgenas.arch.network import Architecture, Block
from edgenas.predict.surrogate import Matrix

SKIP = "skip"
# The last vertex of a block's graph, however many it has. The first is 0.
OUTPUT = -1


class Edge(NamedTuple):
    source: int
    target: int
    operation: str


type Graph = tuple[Edge, ...]


def operation_name(op: ops.Op) -> str | None:
    """None for what goes along with an operation, or joins several."""
    match op:
        case ops.Conv():
            return f"{'grouped' if op.groups > 1 else 'conv'}{op.kernel}"
        case ops.Pool():
            return f"{op.reduction}{op.kernel}"
        case ops.Multiply():
            return "gate"
        case ops.Linear() | ops.GlobalPool() | ops.Zero():
            return op.kind
        case _:
            return None


def graph_of(block: Block) -> Graph:
    """Edges in order of their targets. A gate is one edge, and a cut edge is none."""
    edges: list[Edge] = []
    vertices = 0
    # Each value is an edge whose end is still open: where it starts, what it does, and the node that does it.
    values = [(0, SKIP, 0)] * len(block.reads)
    ends: dict[int, int] = {}

    def join(sources: Iterable[tuple[int, str, int]]) -> int:
        nonlocal vertices
        vertices += 1
        edges.extend(
            Edge(start, vertices, operation) for start, operation, _ in sources if operation != "zero"
        )
        return vertices

    def end_of(value: tuple[int, str, int]) -> int:
        start, operation, node = value
        if operation != SKIP and node not in ends:
            ends[node] = join([value])
        return start if operation == SKIP else ends[node]

    for node in block.nodes:
        first = values[node.inputs[0]]
        if isinstance(node.op, ops.Add | ops.Concat):
            values.append((join([values[source] for source in node.inputs]), SKIP, 0))
        elif operation := operation_name(node.op):
            values.append((end_of(first), operation, len(values)))
        else:
            values.append(first)
    last = end_of(values[-1]) or join(values[-1:])
    return tuple(edge._replace(target=OUTPUT) if edge.target == last else edge for edge in edges)


def live(graph: Graph) -> Graph:
    """Without the edges that lie on no path from the input to the output."""
    fed, feeding = {0}, {OUTPUT}
    for source, target, _ in graph:
        if source in fed:
            fed.add(target)
    for source, target, _ in reversed(graph):
        if target in feeding:
            feeding.add(source)
    return tuple(edge for edge in graph if edge.source in fed and edge.target in feeding)


def paths(graph: Graph) -> list[tuple[str, ...]]:
    """The operations along each way from the input to the output."""
    reaching: dict[int, list[tuple[str, ...]]] = {0: [()]}
    for source, target, operation in graph:
        reaching.setdefault(target, []).extend((*path, operation) for path in reaching.get(source, ()))
    return reaching.get(OUTPUT, [])


class Wiring:
    """Many networks' blocks, each different graph once. A stage starts where the map's size or width changes."""

    def __init__(self, architectures: Sequence[Architecture]) -> None:
        self.architectures = architectures
        numbers: dict[Graph, int] = {}
        # Repeats of a cell share their nodes, and hashing those would take longer than all the rest.
        read: dict[int, tuple[int, int, bool]] = {}
        places = []
        for network, architecture in enumerate(architectures):
            stage = width = 0
            for block in architecture.blocks:
                if id(block.nodes) not in read:
                    read[id(block.nodes)] = (
                        numbers.setdefault(graph_of(block), len(numbers)),
                        *_outline(block),
                    )
                number, channels, strided = read[id(block.nodes)]
                stage += strided or channels not in (0, width)
                width = channels or width
                places.append((network, stage, number))
        self.graphs = list(numbers)
        self.network_of_block, self.stage_of_block, self._graph_of_block = np.array(places).T

    @cached_property
    def live_graphs(self) -> list[Graph]:
        return [live(graph) for graph in self.graphs]

    @property
    def is_chain(self) -> bool:
        """Whether no block has two ways through it, shortcuts apart."""
        return all(sum(path != (SKIP,) for path in paths(graph)) <= 1 for graph in self.graphs)

    @property
    def varying_operations(self) -> list[str]:
        """Those of the graphs that some network lacks."""
        users = (self._uses() > 0).sum(0)
        graphs = [
            graph for graph, count in zip(self.graphs, users, strict=True) if count < len(self.architectures)
        ]
        return sorted({edge.operation for graph in graphs or self.graphs for edge in graph})

    def _uses(self, stage: int | None = None) -> csr_array:
        """How often each network uses each graph."""
        blocks = (self.stage_of_block == stage) | (stage is None)
        places = (self.network_of_block[blocks], self._graph_of_block[blocks])
        return csr_array((np.ones(blocks.sum()), places), shape=(len(self.architectures), len(self.graphs)))

    def totals(self, of_graphs: Matrix) -> Matrix:
        """From a row for each graph to a row for each network."""
        return np.asarray(self._uses() @ of_graphs)

    def stage_totals(self, of_graphs: Matrix) -> Matrix:
        stages = np.unique(self.stage_of_block)
        return np.hstack([informative(self._uses(stage) @ of_graphs) for stage in stages])


def _outline(block: Block) -> tuple[int, bool]:
    """The width of the last convolution (0 if there is none), and whether any has a stride."""
    convs = [node.op for node in block.nodes if isinstance(node.op, ops.Conv)]
    return convs[-1].channels if convs else 0, any(conv.stride > 1 for conv in convs)


def informative(features: Matrix) -> Matrix:
    """Without the columns that are constant, or an earlier one on another scale."""
    features = features[:, np.ptp(features, axis=0) > 0]
    scaled = np.ascontiguousarray(((features - features.min(0)) / np.ptp(features, axis=0)).T, np.float32)
    firsts: dict[bytes, int] = {}
    for position, column in enumerate(scaled):
        firsts.setdefault(column.tobytes(), position)
    return features[:, list(firsts.values())]
