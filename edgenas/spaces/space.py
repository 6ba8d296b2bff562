"""What the profiler and the search need of any space."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray

from edgenas.arch.network import Architecture
from edgenas.errors import UserError
from edgenas.spaces.genes import INPUT_PX, Allowance, Gene, Genes, Narrowing, Value

_SIZES_PX = range(8, 513)


class Space(ABC):
    """A network is a row of numbers: for each gene, the position of its option."""

    def __init__(self, name: str, genes: Sequence[Gene]) -> None:
        self.name = name
        self.genes = tuple(genes)
        self.option_counts: Genes = np.array([len(gene.options) for gene in genes])
        self.narrowings: tuple[Narrowing, ...] = ()
        self.allowance = Allowance(self.genes, ())

    def narrowed(self, *narrowings: Narrowing) -> Self:
        """Input sizes take the place of the space's own; any other values must be among their gene's options."""
        if not narrowings:
            return self
        space, genes = copy(self), self.genes
        for sizes in (each.allowed[INPUT_PX] for each in narrowings if INPUT_PX in each.allowed):
            if not sizes or any(type(size) is not int or size not in _SIZES_PX for size in sizes):
                raise UserError(f"'{INPUT_PX}' takes whole numbers from {_SIZES_PX[0]} to {_SIZES_PX[-1]}.")
            options = tuple(sorted(set(sizes)))
            genes = tuple(gene._replace(options=options) if gene.name == INPUT_PX else gene for gene in genes)
        Space.__init__(space, self.name, genes)
        space.narrowings = (*self.narrowings, *narrowings)
        kept = [each.without(INPUT_PX) if genes[0].name == INPUT_PX else each for each in space.narrowings]
        space.allowance = Allowance(genes, kept)
        return space

    @property
    def has_chosen_sizes(self) -> bool:
        return any(INPUT_PX in each.allowed for each in self.narrowings)

    @property
    def keys(self) -> list[Gene]:
        """All that a space file can name."""
        return list(self.genes)

    def values(self, genes: Genes) -> dict[str, Value]:
        return {gene.name: gene.options[at] for gene, at in zip(self.genes, genes.tolist(), strict=True)}

    def canonical(self, genes: Genes) -> Genes:
        """The nearest network that the space allows, spelt so that equal networks have equal genes."""
        return self.tidy(self.allowance.project(genes) if self.narrowings else genes)

    def tidy(self, genes: Genes) -> Genes:
        """The same network with its inactive genes zeroed."""
        return genes

    def active(self, genes: Genes) -> NDArray[np.bool_]:
        """Which genes would give another network if they changed."""
        changed = (genes + np.eye(len(genes), dtype=np.int64)) % self.option_counts
        own = self.tidy(genes)
        return np.array([(self.tidy(each) != own).any() for each in changed])

    def smallest(self) -> Genes:
        """The network that is least work."""
        return self.canonical(np.zeros_like(self.option_counts))

    @abstractmethod
    def sample(self, random: np.random.Generator) -> Genes: ...

    @abstractmethod
    def build(self, genes: Genes, classes: int) -> Architecture: ...


class CodedSpace(Space):
    """One whose networks can be priced without being built."""

    @abstractmethod
    def block_codes(self, genes: Genes) -> Genes:
        """For many networks, one to a column: a row for each block that they can have, in order.

        Equal codes mean the same block on the same shapes, and 0 one that is left out.
        """


def block_codes(choices: Sequence[tuple[Genes, int]], present: NDArray[np.bool_]) -> Genes:
    """Numbers every combination of a block's place and its `choices`, each given with its count of options."""
    codes = np.empty(present.shape, choices[0][0].dtype)
    codes[:] = np.arange(1, len(present) + 1)[:, None]
    for choice, options in choices:
        codes *= options
        codes += choice
    codes *= present
    return codes
