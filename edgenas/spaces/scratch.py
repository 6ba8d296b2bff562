"""What the spaces with no pretrained parent have in common."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np

from edgenas.arch.network import Architecture, Block, BlockBuilder
from edgenas.arch.ops import Activation, Conv, GlobalPool, Multiply
from edgenas.arch.work import training_effort
from edgenas.spaces.genes import INPUT_PX, Allowance, Gene, Genes, Narrowing, Value
from edgenas.spaces.space import Space
from edgenas.spaces.units import classifier_block
from edgenas.spaces.variation import moved, uniform_crossover

type Values = Mapping[str, Any]

RELU = Activation("relu")
STEM_STRIDE = Gene("stem_stride", (1, 2))
_SIZES_PX = (16, 24, 32, 48, 64, 96, 128, 160)


class ScratchSpace(Space):
    """Its first gene is the input's size, and its networks end in a global pool and a classifier."""

    def __init__(
        self, name: str, genes: Sequence[Gene], ceilings: Mapping[str, tuple[Value, ...]] | None = None
    ) -> None:
        """`ceilings` are keys for a space file alone: each has the highest value that the file allows."""
        self._ceilings = dict(ceilings or {})
        super().__init__(name, [Gene(INPUT_PX, _SIZES_PX), *genes])

    def narrowed(self, *narrowings: Narrowing) -> Self:
        ceilings = self._ceilings
        for narrowing in narrowings:
            for key in ceilings.keys() & narrowing.allowed.keys():
                (left,) = Allowance(
                    [Gene(key, ceilings[key])], [Narrowing({key: narrowing.allowed[key]})]
                ).options
                ceilings = ceilings | {key: ceilings[key][: left[-1] + 1]}
        space = super().narrowed(*(each.without(*ceilings) for each in narrowings))
        space._ceilings = ceilings
        return space

    @property
    def keys(self) -> list[Gene]:
        return [*self.genes, *(Gene(*each) for each in self._ceilings.items())]

    def values(self, genes: Genes) -> dict[str, Value]:
        return super().values(genes) | {key: options[-1] for key, options in self._ceilings.items()}

    @abstractmethod
    def blocks(self, values: Values) -> Iterable[Block]:
        """From the image to the last feature map, given each gene's value by its name."""

    def build(self, genes: Genes, classes: int) -> Architecture:
        return _built(self, tuple(genes.tolist()), classes)

    def smallest(self) -> Genes:
        return np.array(_smallest(self))

    def for_images_of(self, side_px: int) -> Self:
        """Without the input sizes that would only enlarge them, unless the user chose those."""
        if self.has_chosen_sizes:
            return self
        return self.narrowed(Narrowing({INPUT_PX: [size for size in _SIZES_PX if size <= side_px]}))

    def sample(self, random: np.random.Generator) -> Genes:
        return self.canonical(self.allowance.draw(random.random(len(self.genes))))

    def leaning(self, ambition: float, random: np.random.Generator) -> Genes:
        """A sample whose sizes lean to the small at an `ambition` of 0, and to the large at 1."""
        powers = [
            4 ** (1 - 1.5 * ambition) if gene.is_ordered and gene.name != STEM_STRIDE.name else 1
            for gene in self.genes
        ]
        return self.canonical(
            self.allowance.draw(random.random(len(self.genes)) ** np.array(powers) * (1 - 1e-9))
        )

    def crossed(self, mothers: Genes, fathers: Genes, random: np.random.Generator) -> Genes:
        return uniform_crossover(mothers, fathers, random)

    def mutated(self, population: Genes, random: np.random.Generator) -> Genes:
        stepped, jumped = (moved(population, self.option_counts, each, random) for each in (True, False))
        return np.where([gene.is_ordered for gene in self.genes], stepped, jumped)


# A strategy asks several things of each network in turn.
@lru_cache(maxsize=512)
def _built(space: ScratchSpace, genes: tuple[int, ...], classes: int) -> Architecture:
    values: Values = space.values(np.array(genes))
    return classifying(values[INPUT_PX], space.blocks(values), classes)


@lru_cache(maxsize=64)
def _smallest(space: ScratchSpace) -> tuple[int, ...]:
    """A gene's first option need not be its cheapest, so each is tried in turn."""
    best = space.canonical(np.zeros_like(space.option_counts))
    for position, options in enumerate(space.allowance.options):
        rivals = np.repeat([best], len(options), 0)
        rivals[:, position] = options
        best = min(
            best, *map(space.canonical, rivals), key=lambda genes: training_effort(space.build(genes, 2))
        )
    return tuple(best.tolist())


def classifying(input_px: int, blocks: Iterable[Block], classes: int) -> Architecture:
    pool = BlockBuilder("pool")
    pool.add("pool", GlobalPool())
    return Architecture(input_px, (*blocks, pool.build(), classifier_block(classes)))


def activated(block: BlockBuilder, name: str, conv: Conv, *source: int) -> int:
    block.add(name, conv, *source)
    return block.add(f"{name}_act", RELU)


def conv_block(name: str, channels: int, stride: int) -> Block:
    block = BlockBuilder(name)
    activated(block, "conv", Conv(channels, 3, stride))
    return block.build()


def squeeze_excite(block: BlockBuilder, name: str, source: int, channels: int, squeezed: int) -> int:
    block.add(f"{name}_pool", GlobalPool(), source)
    activated(block, f"{name}_squeeze", Conv(squeezed, norm=False, bias=True))
    block.add(f"{name}_excite", Conv(channels, norm=False, bias=True))
    return block.add(name, Multiply(), source, block.add(f"{name}_gate", Activation("sigmoid")))
