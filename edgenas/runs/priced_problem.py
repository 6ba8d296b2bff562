"""A space as a strategy sees it, with costs from a device's table and the user's limits."""

import numpy as np

from edgenas.hardware.gather import Gather
from edgenas.runs.budgets import Limits
from edgenas.search.problem import Costs, Problem
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.space import Genes
from edgenas.spaces.staged import StagedSpace

# A limit may be the smallest network's own price, which a gather sums in another order.
_ROUNDING = 1e-9
# A block that failed to build is infinitely slow, but objectives must be finite.
_NEVER_MS = 1e9


class PricedProblem[S: (CarvedSpace, StagedSpace)](Problem):
    space: S

    def __init__(self, space: S, classes: int, limits: Limits) -> None:
        self.space, self.limits = space, limits
        self._gather = Gather(limits.lookup.pricer, space, classes)

    def costs(self, population: Genes) -> Costs:
        prices = np.column_stack(self._gather(population))
        prices = np.clip(prices, [0, 1], [_NEVER_MS, np.inf])
        limits = [min(self.limits.latency_ms, _NEVER_MS / 10), self.limits.memory_bytes]
        return Costs(np.log(prices), (prices / limits).max(1) - 1 - _ROUNDING)
