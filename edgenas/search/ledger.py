"""What has been paid for in one problem, and the only way to new networks: within the limits, never twice."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from edgenas.predict.surrogate import Matrix
from edgenas.search.problem import Problem
from edgenas.spaces.genes import Genes

_DRAWS = 24
_FEWEST_IN_A_DRAW = 16


class Ledger:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.genes: Genes = np.empty((0, len(problem.space.option_counts)), np.int64)
        self.losses: Matrix = np.empty(0)
        self.log_costs: Matrix = problem.costs(np.zeros_like(problem.space.option_counts)[None]).logs[:0]
        self._paid: set[bytes] = set()

    def __len__(self) -> int:
        return len(self.losses)

    @property
    def objectives(self) -> Matrix:
        return np.column_stack([np.log(self.losses), self.log_costs])

    def record(self, population: Genes, losses: Matrix) -> None:
        self.genes = np.concatenate([self.genes, population])
        self.losses = np.concatenate([self.losses, losses])
        self.log_costs = np.concatenate([self.log_costs, self.problem.costs(population).logs])
        self._paid.update(genes.tobytes() for genes in population)

    def unpaid(self, population: Genes) -> NDArray[np.bool_]:
        return np.array([genes.tobytes() not in self._paid for genes in population], bool)

    def fresh(self, draw: Callable[[int], Genes], count: int, random: np.random.Generator) -> Genes:
        """The first `count` networks from `draw` that are new and within the limits; fewer if none are left."""
        found: dict[bytes, Genes] = {}
        for population in self._attempts(draw, max(count, _FEWEST_IN_A_DRAW), random):
            allowed = self.problem.costs(population).overshoot <= 0
            for genes in population[allowed & self.unpaid(population)]:
                found.setdefault(genes.tobytes(), genes)
            if len(found) >= count:
                break
        return np.array([*found.values()][:count], np.int64).reshape(-1, self.genes.shape[1])

    def _attempts(
        self, draw: Callable[[int], Genes], size: int, random: np.random.Generator
    ) -> Iterator[Genes]:
        """A strategy that has converged, or that cannot keep a tight limit, still gets networks to try."""
        problem = self.problem
        for _ in range(_DRAWS):
            yield draw(size)
        if problem.members is not None:
            yield random.permutation(problem.members)
            return
        for share in np.linspace(1, 0, _DRAWS):
            yield problem.canonical(random.binomial(problem.sample(random, size), share))
