"""Plain encodings of a network as a vector."""

import numpy as np

from edgenas.predict.surrogate import Matrix
from edgenas.spaces.space import Genes


def one_hot(option_counts: Genes, population: Genes) -> Matrix:
    encoded = np.zeros((len(population), option_counts.sum()))
    np.put_along_axis(encoded, population + option_counts.cumsum() - option_counts, 1, axis=1)
    return encoded
