"""A space as a strategy sees it, with costs from a device's table and the user's limits."""

import numpy as np

from edgenas.runs.budgets import Limits
from edgenas.search.problem import Costs, Problem
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.space import Genes
from edgenas.spaces.staged import StagedSpace


class PricedProblem[S: (CarvedSpace, StagedSpace)](Problem):
    space: S

    def __init__(self, space: S, classes: int, limits: Limits) -> None:
        self.space, self.classes, self.limits = space, classes, limits

    def costs(self, population: Genes) -> Costs:
        prices = [self.limits.lookup.price(self.space.build(genes, self.classes)) for genes in population]
        return Costs(
            np.array([price.logs for price in prices]),
            np.array([max(self.limits.overshoot(price)) for price in prices]),
        )
