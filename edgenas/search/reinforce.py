"""A REINFORCE controller (Zoph and Le, 2017) with a latency-aware reward."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from edgenas.predict.encodings import one_hot
from edgenas.predict.surrogate import Matrix
from edgenas.search.aims import Aim
from edgenas.search.ledger import Ledger
from edgenas.search.scalarise import Chebyshev
from edgenas.search.strategy import Strategy
from edgenas.spaces.genes import Genes

_FEWEST_TO_LEARN = 8
_LEARNING_RATE = 0.4
_BASELINE_WINDOW = 64


class _Controller:
    """A softmax for each gene, whose logits blend two sets: one for accuracy alone and one for speed alone."""

    def __init__(self, option_counts: Genes) -> None:
        self._exists = np.arange(option_counts.max()) < option_counts[:, None]
        self._logits = np.array([np.where(self._exists, 0, -1e9)] * 2)
        self.latency_weights: dict[bytes, float] = {}
        self.learnt = 0

    def _chances(self, blends: Matrix) -> Matrix:
        chances: Matrix = softmax(np.tensordot(blends, self._logits, 1), axis=2)
        return chances

    def sample(self, latency_weights: Matrix, random: np.random.Generator) -> Genes:
        chances = self._chances(np.column_stack([1 - latency_weights, latency_weights]))
        genes: Genes = random.multinomial(1, chances).argmax(2)
        return genes

    def learn(self, population: Genes, latency_weights: Matrix, advantages: Matrix) -> None:
        blends = np.column_stack([1 - latency_weights, latency_weights])
        # The gradient of a choice's log probability is its one-hot vector less the probabilities.
        gradients = one_hot(self._exists.sum(1), population) - self._chances(blends)[:, self._exists]
        self._logits[:, self._exists] += _LEARNING_RATE * (blends.T * advantages) @ gradients


class Reinforce(Strategy):
    """Each network is drawn for, and rewarded under, its own weighing of loss and latency, so a front emerges."""

    def __init__(self, ledgers: Sequence[Ledger], aim: Aim, random: np.random.Generator) -> None:
        super().__init__(ledgers, aim, random)
        self._controllers = {ledger: _Controller(ledger.problem.space.option_counts) for ledger in ledgers}

    def propose_in(self, ledger: Ledger, count: int) -> Genes:
        controller = self._controllers[ledger]
        if len(ledger) >= max(_FEWEST_TO_LEARN, controller.learnt + 1):
            self._reward(ledger, controller)

        def draw(size: int) -> Genes:
            weights = self.random.random(size)
            population = ledger.problem.canonical(controller.sample(weights, self.random))
            for genes, weight in zip(population, weights, strict=True):
                controller.latency_weights.setdefault(genes.tobytes(), weight)
            return population

        return ledger.fresh(draw, count, self.random)

    def _reward(self, ledger: Ledger, controller: _Controller) -> None:
        population = ledger.genes[controller.learnt :]
        weights = np.array([controller.latency_weights.get(genes.tobytes(), 0.5) for genes in population])
        recent = ledger.objectives[-max(_BASELINE_WINDOW, len(population)) :]
        demerits = Chebyshev(self.known, self.aim.worst_loss)(recent[:, 1], recent[:, 0], weights[:, None])
        # The reward is the share of recent networks that a network beats, so that one disaster cannot swamp it.
        own = demerits[:, -len(population) :].diagonal()[:, None]
        advantages = 2 * np.sign(demerits - own).mean(1) * min(1, 16 / len(population))
        controller.learn(population, weights, advantages)
        controller.learnt = len(ledger)
        controller.latency_weights.clear()
