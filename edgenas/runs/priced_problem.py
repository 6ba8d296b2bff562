"""A space as a strategy sees it, with costs from a device's table and the user's limits."""

import numpy as np

from edgenas.hardware.gather import Gather
from edgenas.hardware.pricing import Price
from edgenas.runs.budgets import Limits
from edgenas.runs.objectives import amounts
from edgenas.search.problem import Costs, Problem
from edgenas.spaces.genes import Genes
from edgenas.spaces.space import CodedSpace, Space

# A limit may be the smallest network's own price, which a gather sums in another order.
_ROUNDING = 1e-9
# A block that failed to build is infinitely slow, but objectives must be finite.
_NEVER_MS = 1e9


class PricedProblem[S: Space](Problem):
    space: S

    def __init__(self, space: S, classes: int, limits: Limits) -> None:
        self.space, self.classes, self.limits = space, classes, limits
        self._gather = Gather(limits.lookup.pricer, space, classes) if isinstance(space, CodedSpace) else None

    def price(self, genes: Genes) -> Price:
        return self.limits.lookup.price(self.space.build(genes, self.classes))

    def costs(self, population: Genes) -> Costs:
        """With more objectives, the first column is as `Limits.log_cost` gives it, and they follow memory."""
        if self._gather:
            prices = np.column_stack(self._gather(population))
        else:
            prices = np.array([self.price(genes) for genes in population]).reshape(-1, 2)
        prices = np.clip(prices, [0, 1], [_NEVER_MS, np.inf])
        limits = [min(self.limits.latency_ms, _NEVER_MS / 10), self.limits.memory_bytes]
        logs = np.log(prices)
        if objectives := self.limits.objectives:
            rows = [
                [*amounts(objectives, self.space.build(genes, self.classes)).values()] for genes in population
            ]
            more = np.log(rows).reshape(-1, len(objectives))
            logs = np.column_stack([np.column_stack([logs[:, 0], more]).mean(1), logs[:, 1], more])
        return Costs(logs, (prices / limits).max(1) - 1 - _ROUNDING)
