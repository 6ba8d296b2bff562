"""Multi-objective Bayesian optimisation in the manner of ParEGO (Knowles, 2006)."""

import numpy as np
from scipy.special import ndtri

from edgenas.search.ledger import Ledger
from edgenas.search.nsga2 import survivors
from edgenas.search.scalarise import Chebyshev
from edgenas.search.strategy import Strategy
from edgenas.spaces.genes import Genes

_FEWEST_TO_FIT = 8
_POOL = 256
_PARENTS = 16
_NORMAL_QUANTILES = ndtri((np.arange(32) + 0.5) / 32)


class Bayesian(Strategy):
    """Each pick has the largest expected improvement, under its own random weighing of loss and latency."""

    def propose_in(self, ledger: Ledger, count: int) -> Genes:
        if len(ledger) < _FEWEST_TO_FIT:
            return self.sampled(ledger, count)
        problem, random, known = ledger.problem, self.random, self.known
        parents = ledger.genes[survivors(ledger.objectives, ledger.losses - self.aim.worst_loss, _PARENTS)]

        def near_and_far(size: int) -> Genes:
            near = problem.mutated(random.choice(parents, size - size // 4), random)
            return np.concatenate([near, problem.sample(random, size // 4)])

        pool = ledger.fresh(near_and_far, max(_POOL, 4 * count), random)
        if len(pool) <= count:
            return pool
        mean, deviation = problem.fit(ledger.genes, ledger.losses)(pool)
        outcomes = mean[:, None] + deviation[:, None] * _NORMAL_QUANTILES
        log_latencies = problem.costs(pool).logs[:, :1]
        demerit = Chebyshev(known, self.aim.worst_loss)
        picks: list[int] = []
        for weight in random.random(count):
            least = demerit(known.log_latencies, np.log(known.losses), weight).min()
            demerits = demerit(log_latencies, outcomes, weight)
            # Where no improvement is expected of any, the nearest miss wins.
            merits = np.maximum(least - demerits, 0).mean(1) - 1e-6 * demerits.mean(1)
            merits[picks] = -np.inf
            picks.append(int(merits.argmax()))
        return pool[picks]
