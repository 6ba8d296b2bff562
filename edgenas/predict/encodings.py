"""Plain encodings of networks as vectors, a row each."""

from collections import Counter

import numpy as np
from sklearn.feature_extraction import DictVectorizer

from edgenas.predict.surrogate import Matrix
from edgenas.predict.wiring import Wiring, informative, paths
from edgenas.spaces.genes import Genes


def one_hot(option_counts: Genes, population: Genes) -> Matrix:
    encoded = np.zeros((len(population), option_counts.sum()))
    np.put_along_axis(encoded, population + option_counts.cumsum() - option_counts, 1, axis=1)
    return encoded


def adjacency(wiring: Wiring) -> Matrix:
    """For each stage, pair of vertices and operation, how many blocks have that edge in use."""
    return _stage_counts(wiring, [Counter(graph) for graph in wiring.live_graphs])


def path_counts(wiring: Wiring) -> Matrix:
    """For each stage and sequence of operations, how often it leads through a block (White et al., 2021)."""
    return _stage_counts(wiring, [Counter(paths(graph)) for graph in wiring.graphs])


def _stage_counts[T](wiring: Wiring, of_graphs: list[Counter[T]]) -> Matrix:
    return informative(wiring.stage_totals(DictVectorizer(sparse=False).fit_transform(of_graphs)))
