"""Crossover and mutation of whole populations, for spaces that have none of their own."""

import numpy as np

from edgenas.spaces.genes import Genes

_MOST_MUTATIONS = 2.5


def uniform_crossover(mothers: Genes, fathers: Genes, random: np.random.Generator) -> Genes:
    return np.where(random.random(mothers.shape) < 0.5, fathers, mothers)


def moved(population: Genes, counts: Genes, ordered: bool, random: np.random.Generator) -> Genes:
    """Moves a gene or two of each row, to a neighbouring option where options are ordered."""
    chance = min(_MOST_MUTATIONS / max(int((counts > 1).sum()), 1), 0.2)
    moves = random.random(population.shape) < chance
    if ordered:
        others = np.clip(population + random.choice([-1, 1], population.shape), 0, counts - 1)
    else:
        others = (population + random.integers(1, np.maximum(counts, 2), population.shape)) % counts
    return np.where(moves, others, population)
