"""The Once-for-All MobileNetV3 space (Cai et al., 2020), at width 1.0 and 224 px."""

from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from edgenas.arch.ops import Nonlinearity
from edgenas.spaces.genes import Genes
from edgenas.spaces.mobilenet import V3_LARGE
from edgenas.spaces.parent import assemble, unit
from edgenas.spaces.staged import StagedSpace
from edgenas.spaces.units import Chain

# Channels, first stride, activation, and whether it has squeeze-excite.
_STAGES: list[tuple[int, int, Nonlinearity, bool]] = [
    (24, 2, "relu", False),
    (40, 2, "relu", True),
    (80, 2, "hard_swish", False),
    (112, 1, "hard_swish", True),
    (160, 2, "hard_swish", True),
]
_DEPTHS = (2, 3, 4)


def _squeezed(inner: int) -> int:
    nearest = max(8, (inner // 4 + 4) // 8 * 8)
    return nearest + 8 * (nearest < 0.9 * (inner // 4))


class OnceForAll(StagedSpace):
    name = "ofa-mobilenet-v3"
    parent = V3_LARGE
    columns = MappingProxyType(
        {"depths": [_DEPTHS] * 5, "kernels": [(3, 5, 7)] * 20, "expand_ratios": [(3, 4, 6)] * 20}
    )

    def tidy(self, genes: Genes) -> Genes:
        active = (np.arange(max(_DEPTHS)) < min(_DEPTHS) + genes[: len(_STAGES), None]).ravel()
        return genes * np.concatenate([np.ones(len(_STAGES), bool), active, active])

    def unit_choices(self, genes: Genes) -> tuple[list[Genes], NDArray[np.bool_]]:
        stage, index = np.divmod(np.arange(len(_STAGES) * max(_DEPTHS)), max(_DEPTHS))
        present = index[:, None] < min(_DEPTHS) + genes[stage]
        first = ((1, 0), (0, 0))  # the first unit is the parent's own
        choices = [np.pad(each, first) for each in np.split(genes[len(_STAGES) :], 2)]
        return choices, np.pad(present, first, constant_values=True)

    def chain(self, genes: Genes) -> Chain:
        depths, kernels, ratios = self.decode(genes)
        units = [self.parent.chain.units[0]]
        for stage, (channels, stride, activation, gated) in enumerate(_STAGES):
            for index in range(depths[stage]):
                place = max(_DEPTHS) * stage + index
                inner = ratios[place] * units[-1].channels
                units.append(
                    unit(
                        inner,
                        channels,
                        kernels[place],
                        1 if index else stride,
                        activation,
                        gated * _squeezed(inner),
                    )
                )
        return assemble(16, "hard_swish", units, self.parent.chain.head)
