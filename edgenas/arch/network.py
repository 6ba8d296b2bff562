"""A network is a sequence of blocks, and a block is a small graph of primitive ops."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from math import prod
from typing import NamedTuple

from edgenas.arch.ops import Op, Shape, filter_elements, is_statistic, output_shape, weight_shapes

FLOAT_BYTES = 4


@dataclass(frozen=True, slots=True)
class Node:
    """`inputs` index a block's values: first the block's own inputs, then each node's output in order."""

    name: str
    op: Op
    inputs: tuple[int, ...]


@dataclass(frozen=True)
class Block:
    """`reads` counts back to the blocks that feed this one; just before the first block stands the image."""

    name: str
    nodes: tuple[Node, ...]
    reads: tuple[int, ...] = (1,)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        # A search looks the same blocks up many thousands of times.
        return hash((self.name, self.nodes, self.reads))

    @property
    def is_int8(self) -> bool:
        return any(node.op.kind == "int8_conv" for node in self.nodes)

    def evaluate[T](self, inputs: Sequence[T], apply: Callable[[str, Op, list[T]], T]) -> T:
        """Run the graph on any kind of value: shapes, tensors, ONNX names. `apply` gets each node's path."""
        values = dict(enumerate(inputs))
        last_reader = {source: node for node in self.nodes for source in node.inputs}
        for position, node in enumerate(self.nodes, len(inputs)):
            values[position] = apply(f"{self.name}/{node.name}", node.op, [values[i] for i in node.inputs])
            for source in set(node.inputs):
                if last_reader[source] is node:
                    del values[source]
        return values[len(inputs) + len(self.nodes) - 1]


@dataclass
class BlockBuilder:
    name: str
    reads: tuple[int, ...] = (1,)
    nodes: list[Node] = field(default_factory=list)

    @property
    def last(self) -> int:
        return len(self.reads) + len(self.nodes) - 1

    def add(self, name: str, op: Op, *inputs: int) -> int:
        """Append a node, by default on the last value, and return the index of its output."""
        self.nodes.append(Node(name, op, inputs or (self.last,)))
        return self.last

    def build(self) -> Block:
        return Block(self.name, tuple(self.nodes), self.reads)


class Layer(NamedTuple):
    """A node whose shapes are known."""

    path: str
    op: Op
    inputs: tuple[Shape, ...]
    output: Shape

    @property
    def macs(self) -> int:
        return filter_elements(self.op, self.inputs[0]) * self.output.pixels


@dataclass(frozen=True, eq=False)
class PlacedBlock:
    """A block with its input shapes: what a table has an entry for."""

    block: Block
    inputs: tuple[Shape, ...]
    layers: tuple[Layer, ...]

    @property
    def output(self) -> Shape:
        return self.layers[-1].output if self.layers else self.inputs[-1]

    @cached_property
    def key(self) -> str:
        """Equal for blocks that do the same work, whatever they are called."""
        shapes = ",".join("x".join(map(str, shape)) for shape in self.inputs)
        return " ".join([shapes, *map(_node_text, self.block.nodes)])

    @cached_property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            f"{layer.path}/{role}": shape
            for layer in self.layers
            for role, shape in weight_shapes(layer.op, layer.inputs[0]).items()
        }


def _node_text(node: Node) -> str:
    values = [getattr(node.op, setting.name) for setting in fields(node.op) if setting.name != "kind"]
    settings = ",".join(str(int(value) if isinstance(value, bool) else value) for value in values)
    return f"{node.op.kind}({settings})<{','.join(map(str, node.inputs))}"


@lru_cache(maxsize=20_000)
def place(block: Block, inputs: tuple[Shape, ...]) -> PlacedBlock:
    layers = []

    def record(path: str, op: Op, shapes: list[Shape]) -> Shape:
        layers.append(Layer(path, op, tuple(shapes), output_shape(op, shapes)))
        return layers[-1].output

    block.evaluate(inputs, record)
    return PlacedBlock(block, inputs, tuple(layers))


@dataclass(frozen=True)
class Architecture:
    input_px: int
    blocks: tuple[Block, ...]

    @property
    def input_shape(self) -> Shape:
        return Shape(3, self.input_px, self.input_px)

    @property
    def is_int8(self) -> bool:
        return any(block.is_int8 for block in self.blocks)

    def outputs[T](self, image: T, run: Callable[[Block, list[T]], T]) -> list[T]:
        """Every block's output, in order."""
        values = [image]
        for block in self.blocks:
            values.append(run(block, [values[-back] for back in block.reads]))
        return values[1:]

    def evaluate[T](self, image: T, apply: Callable[[str, Op, list[T]], T]) -> T:
        return self.outputs(image, lambda block, inputs: block.evaluate(inputs, apply))[-1]

    @cached_property
    def placed(self) -> tuple[PlacedBlock, ...]:
        placed = []

        def record(block: Block, shapes: list[Shape]) -> Shape:
            placed.append(place(block, tuple(shapes)))
            return placed[-1].output

        self.outputs(self.input_shape, record)
        return tuple(placed)

    def layers(self) -> Iterator[Layer]:
        for block in self.placed:
            yield from block.layers

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: shape for block in self.placed for name, shape in block.weight_shapes.items()}

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers())

    @property
    def params(self) -> int:
        return sum(prod(shape) for name, shape in self.weight_shapes.items() if not is_statistic(name))
