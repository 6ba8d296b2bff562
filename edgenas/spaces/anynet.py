"""AnyNet and RegNet (Radosavovic et al., 2020): stages of residual bottlenecks with grouped convolutions."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from math import log
from typing import NamedTuple

from edgenas.arch.network import Block, BlockBuilder
from edgenas.arch.ops import Add, Conv
from edgenas.spaces.genes import Gene, Genes, Narrowing
from edgenas.spaces.scratch import (
    RELU,
    STEM_STRIDE,
    ScratchSpace,
    Values,
    activated,
    conv_block,
    squeeze_excite,
)

_WIDTHS = (16, 32, 48, 64, 96, 128, 192, 256)
_STEM_WIDTH = Gene("stem_width", (16, 32))
_GROUP_WIDTHS = (8, 16, 32, 64)
_STAGE_GENES = {
    "depth": (1, 2, 3, 4),
    "width": _WIDTHS,
    "bottleneck": (1, 2, 4),
    "group_width": _GROUP_WIDTHS,
    "kernel": (3, 5),
}
_SQUEEZE_EXCITE = Gene("squeeze_excite", (False, True))
_MOST_STAGES = 4

# The paper's steps from AnyNetA, each of which keeps the ones before it.
STEPS = {
    "a": Narrowing(),
    "b": Narrowing(same=["bottleneck"]),
    "c": Narrowing(same=["bottleneck", "group_width"]),
    "d": Narrowing(same=["bottleneck", "group_width"], rising=["width"]),
    "e": Narrowing(same=["bottleneck", "group_width"], rising=["width", "depth"]),
}


class Stage(NamedTuple):
    depth: int
    width: int
    bottleneck: int
    group_width: int
    kernel: int = 3


class AnyNet(ScratchSpace):
    def __init__(self, name: str = "anynet") -> None:
        stages = [
            Gene(f"stage{stage}.{kind}", options)
            for stage in range(1, _MOST_STAGES + 1)
            for kind, options in _STAGE_GENES.items()
        ]
        count = Gene("stages", tuple(range(2, _MOST_STAGES + 1)))
        super().__init__(name, [STEM_STRIDE, _STEM_WIDTH, _SQUEEZE_EXCITE, count, *stages])

    def _stages(self, values: Values) -> list[Stage]:
        return [
            Stage(*(values[f"stage{stage + 1}.{kind}"] for kind in _STAGE_GENES))
            for stage in range(values["stages"])
        ]

    def tidy(self, genes: Genes) -> Genes:
        genes = genes.copy()
        unused = len(_STAGE_GENES) * (_MOST_STAGES - len(self._stages(self.values(genes))))
        genes[len(genes) - unused :] = 0
        return genes

    def blocks(self, values: Values) -> list[Block]:
        return _body(values, self._stages(values))


class RegNet(ScratchSpace):
    """Widths follow a quantised line: `w0` at the first block, `wa` more at each, in steps of `wm` times."""

    def __init__(self, name: str = "regnet") -> None:
        genes = [
            Gene("depth", (2, 3, 4, 5, 6, 8, 10, 13)),
            Gene("w0", (16, 24, 32, 48, 64)),
            Gene("wa", (8, 12, 16, 24, 32, 48)),
            Gene("wm", (1.5, 2.0, 2.5, 3.0)),
            Gene("group_width", _GROUP_WIDTHS),
        ]
        super().__init__(name, [STEM_STRIDE, _STEM_WIDTH, _SQUEEZE_EXCITE, *genes], {"kernel": (3,)})

    def blocks(self, values: Values) -> list[Block]:
        return _body(
            values, regnet_stages(*(values[key] for key in ("depth", "w0", "wa", "wm", "group_width")))
        )


def regnet_stages(depth: int, w0: float, wa: float, wm: float, group_width: int) -> list[Stage]:
    steps = (round(log(1 + wa * block / w0) / log(wm)) for block in range(depth))
    stages = []
    for width, count in Counter(8 * round(w0 * wm**step / 8) for step in steps).items():
        group = min(group_width, width)
        stages.append(Stage(count, group * round(width / group), 1, group))
    return stages


def _body(values: Values, stages: Sequence[Stage]) -> list[Block]:
    channels = values["stem_width"]
    blocks = [conv_block("stem", channels, values["stem_stride"])]
    for number, stage in enumerate(stages, 1):
        for index in range(stage.depth):
            squeezed = values["squeeze_excite"] * round(channels / 4)
            blocks.append(_block(f"stage{number}_{index + 1}", stage._replace(depth=1), not index, squeezed))
            channels = stage.width
    return blocks


@lru_cache(maxsize=8192)
def _block(name: str, stage: Stage, is_first: bool, squeezed: int) -> Block:
    block = BlockBuilder(name)
    group = min(stage.group_width, stage.width // stage.bottleneck)
    groups = round(stage.width // stage.bottleneck / group)
    activated(block, "reduce", Conv(groups * group))
    filtered = activated(block, "filter", Conv(groups * group, stage.kernel, 1 + is_first, groups))
    if squeezed:
        squeeze_excite(block, "gated", filtered, groups * group, squeezed)
    branch = block.add("project", Conv(stage.width))
    block.add("sum", Add(), branch, block.add("shortcut", Conv(stage.width, 1, 2), 0) if is_first else 0)
    block.add("act", RELU)
    return block.build()
