"""A block in one line, for people."""

from edgenas.arch import ops
from edgenas.arch.network import Block


def block_text(block: Block) -> str:
    """Its layers in order, without activations and batch norm."""
    return f"{block.name}: {', '.join(filter(None, (_op_text(node.op) for node in block.nodes))) or 'batch norm'}"


def _op_text(op: ops.Op) -> str:
    match op:
        case ops.Conv():
            marks = {"s": op.stride, "g": op.groups, "d": op.dilation}
            return f"{op.channels} k{op.kernel}" + "".join(
                f" {mark}{n}" for mark, n in marks.items() if n > 1
            )
        case ops.Pool():
            return f"{op.reduction} pool" + f" s{op.stride}" * (op.stride > 1)
        case ops.Activation() | ops.BatchNorm() | ops.Quantise():
            return ""
        case _:
            return op.kind.replace("_", " ")
