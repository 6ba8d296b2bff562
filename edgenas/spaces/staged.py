"""What the spaces with published ImageNet accuracies have in common."""

from abc import abstractmethod
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from edgenas.arch.network import Architecture
from edgenas.spaces.genes import Gene, Genes
from edgenas.spaces.parent import Parent
from edgenas.spaces.space import CodedSpace, block_codes
from edgenas.spaces.units import Chain


class StagedSpace(CodedSpace):
    """`columns` gives, for each list in the benchmark's table, the values that each of its places takes.

    The genes are those lists, one after another. `parent` has the same stages, and lends its weights.
    """

    name: str
    parent: Parent
    columns: Mapping[str, list[tuple[int, ...]]]

    def __init__(self) -> None:
        self._options = [options for column in self.columns.values() for options in column]
        stages = len(self.columns["depths"])
        genes = []
        for column, places in self.columns.items():
            blocks = len(places) // stages
            for index, options in enumerate(places):
                block = f"block{index % blocks + 1}." * (blocks > 1)
                genes.append(Gene(f"stage{index // blocks + 1}.{block}{column.removesuffix('s')}", options))
        super().__init__(self.name, genes)

    def decode(self, genes: Genes) -> list[list[int]]:
        values = iter([options[gene] for options, gene in zip(self._options, genes.tolist(), strict=True)])
        return [[next(values) for _ in column] for column in self.columns.values()]

    def encode(self, row: Mapping[str, str]) -> Genes:
        values = [int(value) for column in self.columns for value in row[column].split()]
        return self.canonical(
            np.array([options.index(value) for options, value in zip(self._options, values, strict=True)])
        )

    def sample(self, random: np.random.Generator) -> Genes:
        return self.canonical(random.binomial(self.option_counts - 1, random.uniform()))

    def build(self, genes: Genes, classes: int) -> Architecture:
        return self.chain(genes).lower(classes)

    def block_codes(self, genes: Genes) -> Genes:
        choices, present = self.unit_choices(genes)
        ends = ((1, 2), (0, 0))  # the stem, the head and the classifier never change
        return block_codes(
            [(np.pad(each, ends), int(self.option_counts.max())) for each in choices],
            np.pad(present, ends, constant_values=True),
        )

    @abstractmethod
    def unit_choices(self, genes: Genes) -> tuple[list[Genes], NDArray[np.bool_]]:
        """The genes that shape each unit, and whether it is there, laid out as `block_codes` is."""

    @abstractmethod
    def chain(self, genes: Genes) -> Chain: ...
