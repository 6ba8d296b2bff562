"""The interface of a strategy."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from edgenas.search.aims import Aim, Points
from edgenas.search.ledger import Ledger
from edgenas.spaces.genes import Genes


class Proposal(NamedTuple):
    """`problem` is a position among the problems that are searched together."""

    problem: int
    genes: Genes


class Strategy(ABC):
    """Proposes networks that are new and within the limits. What they scored appears in the ledgers."""

    def __init__(self, ledgers: Sequence[Ledger], aim: Aim, random: np.random.Generator) -> None:
        self.ledgers, self.aim, self.random = ledgers, aim, random

    @property
    def known(self) -> Points:
        return Points(
            np.concatenate([ledger.log_costs[:, 0] for ledger in self.ledgers]),
            np.concatenate([ledger.losses for ledger in self.ledgers]),
        )

    def propose(self, count: int) -> list[Proposal]:
        """The problems take turns."""
        share = -(-count // len(self.ledgers))
        hands = [
            [Proposal(position, genes) for genes in self.propose_in(ledger, share)]
            for position, ledger in enumerate(self.ledgers)
        ]
        return [proposal for proposal in chain(*zip_longest(*hands)) if proposal]

    @abstractmethod
    def propose_in(self, ledger: Ledger, count: int) -> Genes: ...

    def sampled(self, ledger: Ledger, count: int) -> Genes:
        return ledger.fresh(lambda size: ledger.problem.sample(self.random, size), count, self.random)
