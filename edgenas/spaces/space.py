"""What the profiler and the search need of any space."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from edgenas.arch.network import Architecture

type Genes = NDArray[np.int64]


class Space(Protocol):
    @property
    def option_counts(self) -> Genes:
        """How many values each gene takes, from 0 up."""

    def canonical(self, genes: Genes) -> Genes:
        """The same network with its inactive genes zeroed, so that equal networks have equal genes."""

    def sample(self, random: np.random.Generator) -> Genes: ...

    def build(self, genes: Genes, classes: int) -> Architecture: ...
