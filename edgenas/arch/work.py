"""What a runtime has to do for one op. Our own graphs and foreign ONNX files both reduce to this."""

from typing import NamedTuple

from edgenas.arch import ops
from edgenas.arch.network import PlacedBlock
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

    @property
    def weights(self) -> int:
        if self.kind not in ("conv", "linear"):
            return 0
        return self.output.channels * self.source.channels // self.groups * self.taps

    @property
    def macs(self) -> int:
        return self.weights * self.output.pixels


def work_of(placed: PlacedBlock) -> list[Work]:
    work = []
    is_conv = [False] * len(placed.inputs)
    for node, (path, op, inputs, output) in zip(placed.block.nodes, placed.layers, strict=True):
        work.append(
            Work(
                path,
                op.function if isinstance(op, ops.Activation) else op.kind,
                inputs[0],
                output,
                taps=op.kernel**2 if isinstance(op, ops.Conv | ops.Pool) else 1,
                groups=op.groups if isinstance(op, ops.Conv) else 1,
                after_conv=any(is_conv[source] for source in node.inputs),
            )
        )
        is_conv.append(isinstance(op, ops.Conv) or (isinstance(op, ops.Add) and work[-1].after_conv))
    return work
