"""Accel-NASBench's space (Ahmad et al., 2024): the EfficientNet-B0 skeleton with ReLU, at 224 px."""

from dataclasses import replace
from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from edgenas.spaces.efficientnet import LITE0, STAGES, STEM
from edgenas.spaces.genes import Genes
from edgenas.spaces.parent import assemble, staged_units
from edgenas.spaces.staged import StagedSpace
from edgenas.spaces.units import Chain, Head


class Accel(StagedSpace):
    name = "accel-efficientnet"
    parent = LITE0
    columns = MappingProxyType(
        {
            "expand_ratios": [(1, 4, 6)] * 7,
            "kernels": [(3, 5)] * 7,
            "depths": [*[(1, 2, 3)] * 5, (1, 2, 3, 4), (1, 2, 3)],
            "squeeze_excite": [(0, 1)] * 7,
        }
    )

    def unit_choices(self, genes: Genes) -> tuple[list[Genes], NDArray[np.bool_]]:
        ratios, kernels, depths, gates = np.split(genes, 4)
        stage, index = np.array(
            [
                (stage, index)
                for stage, each in enumerate(self.columns["depths"])
                for index in range(len(each))
            ]
        ).T
        return [ratios[stage], kernels[stage], gates[stage]], index[:, None] <= depths[stage]

    def chain(self, genes: Genes) -> Chain:
        ratios, kernels, depths, gates = self.decode(genes)
        stages = [
            (ratio, channels, kernel, stride, depth)
            for (_, channels, _, stride, _), ratio, kernel, depth in zip(
                STAGES, ratios, kernels, depths, strict=True
            )
        ]
        gated = {stage[1] for stage, gate in zip(stages, gates, strict=True) if gate}
        units = staged_units(STEM, stages, "relu")
        inputs = [STEM, *(each.channels for each in units[:-1])]
        units = [
            replace(each, squeeze=(each.channels in gated) * channels // 4)
            for each, channels in zip(units, inputs, strict=True)
        ]
        return assemble(STEM, "relu", units, Head(1280, "relu"))
