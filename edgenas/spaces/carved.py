"""The children that can be carved out of one parent."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import cast

import numpy as np

from edgenas.arch.network import Architecture
from edgenas.spaces.genes import INPUT_PX, Gene, Genes
from edgenas.spaces.parent import Parent
from edgenas.spaces.space import CodedSpace, block_codes
from edgenas.spaces.units import Chain, Head, Unit

INPUT_SIZES_PX = (32, 48, 64, 80, 96, 112, 128, 160, 192, 224)
# ONNX Runtime pads channels to 16 on AVX-512, so widths between these would cost as much as the next.
CHANNEL_STEP = 16
_WIDTHS = (16, 32, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 512, 640, 768, 1024)
_FEWEST_UNITS = 3


def widths_up_to(full: int) -> tuple[int, ...]:
    return (*(width for width in _WIDTHS if width < full), full)


def _trunk_widths(full: int) -> tuple[int, ...]:
    return tuple(width for width in widths_up_to(full) if 3 * width >= full)


class CarvedSpace(CodedSpace):
    """Genes: input size, depth, the head's width, each stage's trunk, and four for each unit.

    A unit's genes are its inner width (0 drops a residual unit), kernel, squeeze-excite and activation.
    Every gene rises towards the parent, whose genes are the largest of all.
    """

    SIZE, DEPTH, HEAD = range(3)
    WIDTH, KERNEL, SQUEEZE, ACTIVATION = range(4)

    def __init__(
        self,
        parent: Parent,
        sizes_px: Sequence[int] = INPUT_SIZES_PX,
        hidden_layer: bool = True,
        only_relu: bool = False,
    ) -> None:
        self.parent = parent
        units = parent.chain.units
        self.depths = tuple(range(_FEWEST_UNITS, len(units) + 1))
        self.head_widths = widths_up_to(parent.chain.head.inner)[3:]
        self.unit_widths = [
            (0, *widths_up_to(unit.inner)) if unit.residual else widths_up_to(unit.inner) for unit in units
        ]
        stages = [(channels, len(list(run))) for channels, run in groupby(unit.channels for unit in units)]
        self.stage_of_unit = [stage for stage, (_, length) in enumerate(stages) for _ in range(length)]
        # A narrower trunk is a rotation of the parent's, which only a 1x1 convolution can read.
        rotatable = not any(unit.start_kernel or unit.activate_output for unit in units)
        self.trunk_widths = [_trunk_widths(channels) if rotatable else (channels,) for channels, _ in stages]
        self.trunk_genes = slice(3, 3 + len(stages))
        hidden = (parent.chain.head.hidden,) * bool(hidden_layer and parent.chain.head.hidden)
        genes = [
            Gene(INPUT_PX, tuple(sizes_px)),
            Gene("depth", self.depths),
            Gene("head_width_limit", self.head_widths + hidden),
            *(Gene(f"stage{number}.trunk", widths) for number, widths in enumerate(self.trunk_widths, 1)),
        ]
        for unit, widths, stage in zip(units, self.unit_widths, self.stage_of_unit, strict=True):
            place, fixed_kernel = f"stage{stage + 1}.{unit.name}", max(unit.start_kernel, 3)
            smooth = unit.activation != "relu" and not only_relu
            genes += [
                Gene(f"{place}.width", widths),
                Gene(
                    f"{place}.kernel", (fixed_kernel, max(unit.kernel, fixed_kernel))[: 1 + (unit.kernel > 3)]
                ),
                Gene(f"{place}.squeeze_excite", (False, True)[: 1 + bool(unit.squeeze)]),
                Gene(f"{place}.activation", ("relu", unit.activation)[: 1 + smooth]),
            ]
        super().__init__(parent.name, genes)
        positions = np.arange(len(genes))
        self.width_genes = [
            *self.unit_genes(positions)[:, self.WIDTH],
            *positions[self.trunk_genes],
            self.HEAD,
        ]

    @property
    def sizes_px(self) -> tuple[int, ...]:
        return cast(tuple[int, ...], self.genes[self.SIZE].options)

    def unit_genes(self, genes: Genes) -> Genes:
        """A view with one row a unit."""
        return genes[self.trunk_genes.stop :].reshape(-1, 4)

    def uncut(self, input_px: int) -> Genes:
        genes = self.option_counts - 1
        genes[self.SIZE] = self.sizes_px.index(input_px)
        return genes

    def tidy(self, genes: Genes) -> Genes:
        genes = genes.copy()
        depth = self.depths[genes[self.DEPTH]]
        units = self.parent.chain.units
        rows = self.unit_genes(genes)
        rows[depth:] = 0
        rows[[unit.residual for unit in units] & (rows[:, self.WIDTH] == 0)] = 0
        genes[self.trunk_genes][self.stage_of_unit[depth - 1] + 1 :] = 0
        if depth < len(units):
            widest = np.searchsorted(self.head_widths, units[depth].inner)
            genes[self.HEAD] = min(genes[self.HEAD], widest, len(self.head_widths) - 1)
        return genes

    def sample(self, random: np.random.Generator) -> Genes:
        """Each network leans its own way, so that samples run from tiny to nearly uncut."""
        tops = self.option_counts - 1
        genes = random.binomial(tops, random.uniform(0.15, 1.0))
        rows = self.unit_genes(genes)
        rows[:, 1:] = random.binomial(self.unit_genes(tops)[:, 1:], random.uniform(size=3))
        genes[self.SIZE] = random.integers(len(self.sizes_px))
        genes[self.DEPTH] = random.integers(len(self.depths), size=2).max()
        return self.canonical(genes)

    def chain(self, genes: Genes) -> Chain:
        parent = self.parent.chain
        depth = self.depths[genes[self.DEPTH]]
        trunks = [
            widths[gene] for widths, gene in zip(self.trunk_widths, genes[self.trunk_genes], strict=True)
        ]
        units = [
            _cut(parent.units[index], inner, trunks[self.stage_of_unit[index]], *keeps)
            for index, (width, *keeps) in enumerate(self.unit_genes(genes)[:depth].tolist())
            if (inner := self.unit_widths[index][width])
        ]
        # A first unit with no expansion filters the stem's own channels.
        stem = parent.stem if units[0].expand_kernel else units[0].inner
        return Chain(
            self.sizes_px[genes[self.SIZE]],
            stem,
            parent.stem_activation,
            tuple(units),
            self._head(depth, int(genes[self.HEAD])),
        )

    def build(self, genes: Genes, classes: int) -> Architecture:
        return self.chain(genes).lower(classes)

    def block_codes(self, genes: Genes) -> Genes:
        units = self.parent.chain.units
        rows = genes[self.trunk_genes.stop :].reshape(len(units), 4, -1)
        depths = np.take(self.depths, genes[self.DEPTH])
        trunks = genes[self.trunk_genes][self.stage_of_unit]
        # The stem, the units, the head and the classifier.
        present = np.ones((len(units) + 3, genes.shape[1]), bool)
        droppable = np.array([[unit.residual] for unit in units])
        present[1:-2] = (np.arange(len(units))[:, None] < depths) & ~(droppable & (rows[:, self.WIDTH] == 0))
        width, source, inside = np.zeros((3, *present.shape), genes.dtype)
        width[0], width[1:-2], width[-2:] = rows[0, self.WIDTH], rows[:, self.WIDTH], genes[self.HEAD]
        source[2:-2], source[-2] = trunks[:-1], trunks[depths - 1, np.arange(len(depths))]
        inside[1:-2] = (
            8 * trunks + 4 * rows[:, self.KERNEL] + 2 * rows[:, self.SQUEEZE] + rows[:, self.ACTIVATION]
        )
        inside[-2:] = genes[self.DEPTH]
        most_trunks = max(map(len, self.trunk_widths))
        choices = [
            (genes[self.SIZE], len(self.sizes_px)),
            (source, most_trunks),
            (width, len(_WIDTHS) + 2),
            (inside, max(8 * most_trunks, len(self.depths))),
        ]
        return block_codes(choices, present)

    def head_source(self, depth: int) -> str:
        """The block whose expansion ends a network of `depth` units: the next one."""
        units = self.parent.chain.units
        return units[depth].name if depth < len(units) else "head"

    def _head(self, depth: int, gene: int) -> Head:
        parent = self.parent.chain
        if gene == len(self.head_widths) and depth == len(parent.units):
            return parent.head
        source = parent.units[depth] if depth < len(parent.units) else parent.head
        inner = min(source.inner, self.head_widths[min(gene, len(self.head_widths) - 1)])
        return Head(inner, source.activation, start_kernel=source.start_kernel)


@lru_cache(maxsize=20_000)
def _cut(unit: Unit, inner: int, channels: int, kernel: int, squeeze: int, activation: int) -> Unit:
    """The last three arguments say whether the parent's choice stays."""
    quarter = -(-inner // (4 * CHANNEL_STEP)) * CHANNEL_STEP
    return replace(
        unit,
        inner=inner,
        channels=channels,
        kernel=unit.kernel if kernel else min(unit.kernel, 3),
        squeeze=min(unit.squeeze, quarter) if squeeze else 0,
        activation=unit.activation if activation else "relu",
    )
