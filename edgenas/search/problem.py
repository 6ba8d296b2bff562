"""All that a strategy may know: genes, what they cost, what describes them, and the losses paid for."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from edgenas.predict.encodings import one_hot
from edgenas.predict.surrogate import GaussianProcess, Guess, Matrix
from edgenas.spaces.genes import Genes
from edgenas.spaces.variation import moved, uniform_crossover

type Guesser = Callable[[Genes], Guess]


class GeneSpace(Protocol):
    @property
    def option_counts(self) -> Genes: ...

    def canonical(self, genes: Genes) -> Genes: ...

    def sample(self, random: np.random.Generator) -> Genes: ...


class Costs(NamedTuple):
    """`logs` has a column for each cost, latency first. `overshoot` is at most 0 where every limit is kept."""

    logs: Matrix
    overshoot: Matrix


class Problem(ABC):
    """One space to search. Its methods take a population, a row of genes each, and cost no evaluation."""

    space: GeneSpace
    # Whether a gene's options rise in size, so that neighbouring options are alike.
    ordered = True
    # Every network of a space that is small enough to list.
    members: Genes | None = None
    # Whether `features` have a mean of 0 and a deviation of 1 over the space.
    standardised = False

    @abstractmethod
    def costs(self, population: Genes) -> Costs: ...

    def features(self, population: Genes) -> Matrix:
        return one_hot(self.space.option_counts, population)

    def fit(self, population: Genes, losses: Matrix) -> Guesser:
        """A surrogate of the log of the loss."""
        process = GaussianProcess(self.features(population), np.log(losses), standardised=self.standardised)
        return lambda unknown: process.predict(self.features(unknown))

    def seeds(self, random: np.random.Generator, count: int) -> Genes:
        """Networks that are likely to be good. Only the default strategy is told."""
        return self.sample(random, count)

    def sample(self, random: np.random.Generator, count: int) -> Genes:
        return np.array([self.space.sample(random) for _ in range(count)])

    def crossed(self, mothers: Genes, fathers: Genes, random: np.random.Generator) -> Genes:
        return uniform_crossover(mothers, fathers, random)

    def mutated(self, population: Genes, random: np.random.Generator) -> Genes:
        return self.canonical(moved(population, self.space.option_counts, self.ordered, random))

    def canonical(self, population: Genes) -> Genes:
        return np.array([self.space.canonical(genes) for genes in population])
