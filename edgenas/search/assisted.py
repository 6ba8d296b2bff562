"""The default strategy: NSGA-II runs on a surrogate, and only the best of what it meets is paid for."""

import numpy as np

from edgenas.predict.surrogate import Guess, Matrix
from edgenas.search.ledger import Ledger
from edgenas.search.nsga2 import evolve, survivors
from edgenas.search.problem import Guesser
from edgenas.search.strategy import Proposal, Strategy
from edgenas.spaces.genes import Genes

FEWEST_TO_FIT = 3
_POPULATION = 48
_GENERATIONS = 12
_NEW_SEEDS = 4


class SurrogateAssisted(Strategy):
    def propose(self, count: int) -> list[Proposal]:
        """All problems' offers compete, so that the better family gets more of the evaluations."""
        proposals: list[Proposal] = []
        figures = []
        for position, ledger in enumerate(self.ledgers):
            if len(ledger) >= FEWEST_TO_FIT:
                guess = ledger.problem.fit(ledger.genes, ledger.losses)
                if len(offers := self._offers(ledger, guess)):
                    proposals += [Proposal(position, genes) for genes in offers]
                    figures.append([ledger.problem.costs(offers).logs[:, 0], *guess(offers)])
        if not proposals:
            return super().propose(count)
        log_latencies, means, deviations = np.concatenate(figures, axis=1)
        picks = self.aim.pick(log_latencies, Guess(means, deviations), self.known, count, self.random)
        return [proposals[pick] for pick in picks]

    def propose_in(self, ledger: Ledger, count: int) -> Genes:
        problem, random = ledger.problem, self.random
        # Seeds may be slow to make, so any that are of no use are replaced by samples.
        seeds = [problem.seeds(random, count)]
        return ledger.fresh(
            lambda size: seeds.pop() if seeds else problem.sample(random, size), count, random
        )

    def _offers(self, ledger: Ledger, guess: Guesser) -> Genes:
        problem = ledger.problem

        def evaluate(population: Genes) -> tuple[Matrix, Matrix]:
            logs, overshoot = problem.costs(population)
            return np.column_stack([guess(population).mean, logs]), overshoot

        if problem.members is not None:
            # Guessing at every member is quick, and misses nothing that evolution would find.
            met = problem.members[problem.costs(problem.members).overshoot <= 0]
        else:
            best = survivors(ledger.objectives, np.zeros(len(ledger)), 4 * _POPULATION)
            start = np.concatenate([ledger.genes[best], problem.seeds(self.random, _NEW_SEEDS)])
            met = evolve(problem, evaluate, start, _POPULATION, _GENERATIONS, self.random)
        return met[ledger.unpaid(met)]
