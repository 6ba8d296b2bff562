"""Describes a carved child by what was cut from it, without running anything."""

from math import log

import numpy as np
from numpy.typing import NDArray

from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.genes import Genes
from edgenas.training.importance import Importance


class ChildFeatures:
    def __init__(self, space: CarvedSpace, importance: Importance) -> None:
        self.space = space
        units = space.parent.chain.units
        self._unit_losses = [
            importance.units[unit.name].losses[list(widths)]
            for unit, widths in zip(units, space.unit_widths, strict=True)
        ]
        rotations = {
            stage: importance.trunks[unit.name]
            for unit, stage in zip(units, space.stage_of_unit, strict=True)
        }
        self._trunk_losses = [
            rotations[stage].losses[list(widths)] for stage, widths in enumerate(space.trunk_widths)
        ]
        self._head_losses = [
            importance.heads[space.head_source(depth)].losses.take(
                [*space.head_widths, space.head_widths[-1]], mode="clip"
            )
            for depth in space.depths
        ]
        self._full_losses = np.array([importance.units[unit.name].losses[0] for unit in units])
        self._options = space.unit_genes(space.option_counts)[:, 1:] - 1

    def losses(self, genes: Genes) -> tuple[float, float, float]:
        """What the narrower units, trunks and head each leave unexplained."""
        space = self.space
        depth = space.depths[genes[space.DEPTH]]
        trunk_genes = genes[space.trunk_genes][: space.stage_of_unit[depth - 1] + 1]
        return (
            float(self._width_losses(genes).sum()),
            sum(losses[gene] for losses, gene in zip(self._trunk_losses, trunk_genes, strict=False)),
            self._head_losses[genes[space.DEPTH]][genes[space.HEAD]],
        )

    def _width_losses(self, genes: Genes) -> NDArray[np.float64]:
        widths = self.space.unit_genes(genes)[: self.space.depths[genes[self.space.DEPTH]], self.space.WIDTH]
        return np.array([losses[gene] for losses, gene in zip(self._unit_losses, widths, strict=False)])

    def __call__(self, genes: Genes) -> NDArray[np.float64]:
        space = self.space
        depth = space.depths[genes[space.DEPTH]]
        size_px = space.sizes_px[genes[space.SIZE]]
        width_losses = self._width_losses(genes)
        # A kernel, gate or activation matters as much as what is left of its unit.
        at_stake = np.sqrt(np.maximum(self._full_losses[:depth] - width_losses, 0))
        simplified = at_stake @ (self._options - space.unit_genes(genes)[:, 1:])[:depth]
        units, trunks, head = self.losses(genes)
        early = width_losses[: len(space.unit_widths) // 4].sum()
        cuts = np.log1p(4 * np.array([units + trunks, trunks, early, 4 * head]))
        return np.array([log(size_px), 64 / size_px, depth, 1 / depth, *cuts, *simplified])
