"""What the profiler and the search need of any space."""

from collections.abc import Sequence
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
