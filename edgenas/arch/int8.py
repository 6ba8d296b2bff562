"""Turns the later blocks of a network to int8, as a change to its graph."""

from dataclasses import replace
from functools import lru_cache

from edgenas.arch import ops
from edgenas.arch.network import Architecture, Block, BlockBuilder

_RELU = ops.Activation("relu")
# Only these come free with an int8 convolution. The smooth ones cost more than int8 saves, so they become ReLU.
_RECTIFIERS = (_RELU, ops.Activation("relu6"))
_SMOOTH = (ops.Activation("hard_swish"), ops.Activation("silu"))


def to_int8(architecture: Architecture, first_block: int, symmetric: bool) -> Architecture:
    """The classifier stays in float. TensorRT needs `symmetric` ranges; a CPU does better without."""
    blocks = architecture.blocks
    rounded = (
        _int8_block(block, symmetric, index == first_block)
        for index, block in enumerate(blocks[first_block:-1], first_block)
    )
    return replace(architecture, blocks=(*blocks[:first_block], *rounded, blocks[-1]))


@lru_cache(maxsize=4096)
def _int8_block(block: Block, symmetric: bool, reads_float: bool) -> Block:
    built = BlockBuilder(block.name, block.reads)

    def rounded(name: str, value: int, rectified: bool = False) -> int:
        form: ops.Rounding = "symmetric" if symmetric else "positive" if rectified else "affine"
        return built.add(f"{name}_int8", ops.Quantise(form), value)

    values = [rounded(f"input{index}", index) if reads_float else index for index in range(len(block.reads))]
    # What follows a global pool is a short vector, and stays in float.
    vectors: set[int] = set()
    for position, node in enumerate(block.nodes, len(values)):
        inputs = [values[source] for source in node.inputs]
        if vectors.issuperset(node.inputs):
            vectors.add(position)
            values.append(built.add(node.name, node.op, *inputs))
            continue
        if isinstance(node.op, ops.GlobalPool):
            vectors.add(position)
        inputs = [
            rounded(f"{node.name}_gate", value, True) if source in vectors else value
            for source, value in zip(node.inputs, inputs, strict=True)
        ]
        op = _RELU if node.op in _SMOOTH else node.op
        value = built.add(
            node.name, replace(op, kind="int8_conv") if isinstance(op, ops.Conv) else op, *inputs
        )
        readers = [each.op for each in block.nodes if position in each.inputs]
        fuses = len(readers) == 1 and readers[0] in _RECTIFIERS + _SMOOTH
        values.append(value if fuses else rounded(node.name, value, op in _RECTIFIERS))
    return built.build()
