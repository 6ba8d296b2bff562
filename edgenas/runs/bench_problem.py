"""A benchmark's table as a strategy sees it: networks and their latencies, but no accuracies."""

import numpy as np
from sklearn.preprocessing import scale

from edgenas.predict.encodings import one_hot
from edgenas.predict.graf import graf
from edgenas.predict.surrogate import Matrix
from edgenas.predict.wiring import Wiring
from edgenas.runs.bench_table import Networks, Rows
from edgenas.search.problem import Costs, Problem
from edgenas.spaces.genes import Genes

# Seeds are this power of a uniform draw up the order of latency, since most of a front is among the fast.
_SEED_SKEW = 3


class ListedSpace:
    """Only the networks that a table has. Any other genes stand for the nearest of those."""

    def __init__(self, networks: Networks) -> None:
        self.option_counts, self._members = networks.option_counts, networks.genes
        self._position = {genes.tobytes(): position for position, genes in enumerate(self._members)}
        self._columns = np.ascontiguousarray(self._members.T, np.int16)

    def positions(self, population: Genes) -> Rows:
        return np.array([self._nearest(genes) for genes in population], np.int64)

    def _nearest(self, genes: Genes) -> int:
        if (key := genes.tobytes()) not in self._position:
            self._position[key] = int(np.abs(self._columns - genes[:, None].astype(np.int16)).sum(0).argmin())
        return self._position[key]

    def canonical(self, genes: Genes) -> Genes:
        member: Genes = self._members[self._nearest(genes)]
        return member

    def sample(self, random: np.random.Generator) -> Genes:
        member: Genes = self._members[random.integers(len(self._members))]
        return member


class TableProblem(Problem):
    space: ListedSpace
    members: Genes
    standardised = True

    def __init__(self, networks: Networks, latencies: Matrix) -> None:
        wiring = Wiring(networks.architectures)
        self.space, self.members = ListedSpace(networks), networks.genes
        # A cell's operations differ in kind, a chain's options in size.
        self.ordered = wiring.is_chain
        # Networks that GRAF cannot tell apart are told apart by their genes.
        features = graf(wiring)
        self._features: Matrix = scale(
            features if features.size else one_hot(networks.option_counts, networks.genes)
        )
        self._log_latencies = np.log(latencies)

    def costs(self, population: Genes) -> Costs:
        return Costs(self._log_latencies[self.space.positions(population), None], np.zeros(len(population)))

    def features(self, population: Genes) -> Matrix:
        return self._features[self.space.positions(population)]

    def seeds(self, random: np.random.Generator, count: int) -> Genes:
        ranks = (len(self.members) * random.random(count) ** _SEED_SKEW).astype(int)
        return self.members[self._log_latencies.argsort(kind="stable")[ranks]]
