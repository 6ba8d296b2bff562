"""Strategies that need no surrogate: random search, plain NSGA-II and regularised evolution."""

import numpy as np

from edgenas.search.ledger import Ledger
from edgenas.search.nsga2 import offspring, survivors
from edgenas.search.scalarise import Chebyshev
from edgenas.search.strategy import Strategy
from edgenas.spaces.genes import Genes

_FEWEST_PARENTS = 8
_SMALLEST_POPULATION = 20
_TOURNAMENT = 5


class RandomSearch(Strategy):
    def propose_in(self, ledger: Ledger, count: int) -> Genes:
        return self.sampled(ledger, count)


class PlainNsga2(Strategy):
    def propose_in(self, ledger: Ledger, count: int) -> Genes:
        if len(ledger) < _FEWEST_PARENTS:
            return self.sampled(ledger, count)
        shortfall = ledger.losses - self.aim.worst_loss
        parents = ledger.genes[survivors(ledger.objectives, shortfall, max(count, _SMALLEST_POPULATION))]
        return ledger.fresh(
            lambda size: offspring(ledger.problem, parents, size, self.random), count, self.random
        )


class RegularisedEvolution(Strategy):
    """Real et al. (2019): the oldest die, not the worst. Each tournament weighs loss against latency afresh."""

    def propose_in(self, ledger: Ledger, count: int) -> Genes:
        if len(ledger) < _FEWEST_PARENTS:
            return self.sampled(ledger, count)
        living = np.arange(len(ledger))[-max(2 * count, _SMALLEST_POPULATION) :]
        demerit = Chebyshev(self.known, self.aim.worst_loss)

        def children(size: int) -> Genes:
            rivals = self.random.choice(living, (size, _TOURNAMENT))
            demerits = demerit(
                ledger.log_costs[rivals, 0], np.log(ledger.losses[rivals]), self.random.random((size, 1))
            )
            return ledger.problem.mutated(ledger.genes[rivals[range(size), demerits.argmin(1)]], self.random)

        return ledger.fresh(children, count, self.random)
