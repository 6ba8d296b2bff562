"""What a runtime has to do for one op. Our own graphs and foreign ONNX files both reduce to this."""

from functools import lru_cache
from typing import NamedTuple

from edgenas.arch import ops
from edgenas.arch.network import FLOAT_BYTES, Architecture, PlacedBlock
from edgenas.arch.ops import Shape


class Work(NamedTuple):
    """`kind` is an op's kind or an activation's function; a foreign file may also `pad` or `copy`."""

    name: str
    kind: str
    source: Shape
    output: Shape
    taps: int = 1
    groups: int = 1
    after_conv: bool = False  # so the runtime can fuse it
    int8: bool = False

    @property
    def element_bytes(self) -> int:
        return 1 if self.int8 else FLOAT_BYTES

    @property
    def weights(self) -> int:
        if self.kind not in ("conv", "linear"):
            return 0
        return self.output.channels * self.source.channels // self.groups * self.taps

    @property
    def macs(self) -> int:
        return self.weights * self.output.pixels


def _kind(op: ops.Op, output: Shape) -> str:
    if isinstance(op, ops.Activation):
        return op.function
    return "global_pool" if op.kind == "pool" and output.pixels == 1 else op.kind.removeprefix("int8_")


def work_of(placed: PlacedBlock) -> list[Work]:
    work = []
    nodes = placed.block.nodes
    is_conv = [False] * len(placed.inputs)
    is_rounded = [placed.block.is_int8] * len(placed.inputs)
    for node, (path, op, inputs, output) in zip(nodes, placed.layers, strict=True):
        after_conv = any(is_conv[source] for source in node.inputs)
        int8 = op.kind == "int8_conv" if isinstance(op, ops.Conv) else is_rounded[node.inputs[0]]
        # Rounding is part of the int8 op before it, except where a block's float input enters.
        enters = node.inputs[0] < len(placed.inputs)
        if not (int8 and isinstance(op, ops.Activation | ops.Quantise)) or (op.kind == "quantise" and enters):
            work.append(
                Work(
                    path,
                    _kind(op, output),
                    inputs[0],
                    output,
                    taps=op.kernel**2 if isinstance(op, ops.Conv | ops.Pool) else 1,
                    groups=op.groups if isinstance(op, ops.Conv) else 1,
                    after_conv=after_conv,
                    int8=int8 or op.kind == "quantise",
                )
            )
        is_conv.append(isinstance(op, ops.Conv) or (isinstance(op, ops.Add) and after_conv))
        is_rounded.append(int8)
    return work


def training_effort(architecture: Architecture) -> float:
    """Roughly what one training image costs, in the MACs of a dense convolution."""
    return sum(map(_block_effort, architecture.placed))


@lru_cache(maxsize=20_000)
def _block_effort(placed: PlacedBlock) -> float:
    # Filters that read few channels run far below a CPU's peak, and each op also pays for its maps and its call.
    return sum(
        work.macs * (1 + (work.groups > 1) * 16 * work.groups / work.source.channels)
        + 50 * work.output.elements
        + 15_000
        for work in work_of(placed)
    )
