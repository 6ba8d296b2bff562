"""One tuned parent's children, each put to the test by carving it."""

import numpy as np

from edgenas.data.image_set import ImageSet
from edgenas.graph.weights import initial_weights
from edgenas.predict.child_features import ChildFeatures
from edgenas.predict.surrogate import Matrix
from edgenas.runs.budgets import Limits
from edgenas.runs.explain import Choice, choices_of
from edgenas.runs.images import Images
from edgenas.runs.record import Outline
from edgenas.runs.rounds import Candidate, Family
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.genes import Genes
from edgenas.training.carve import Donor
from edgenas.training.classifier import Score, judge, set_classifier
from edgenas.training.fine_tune import renormalise
from edgenas.training.machine import Workers
from edgenas.training.module import Network


def _carved_score(shared: tuple[Donor, ImageSet], genes: Genes) -> Score:
    donor, held_out = shared
    return judge(donor.carve(genes), donor.images, held_out)


class CarvedFamily(Family[CarvedSpace]):
    def __init__(self, name: str, donor: Donor, images: Images, limits: Limits) -> None:
        super().__init__(name, donor.space, images, limits)
        self.donor = donor
        self.describe = ChildFeatures(donor.space, donor.importance)
        self._shared = donor, images.held_out

    def score(self, genes: Genes, workers: Workers) -> Score:
        return workers.call(_carved_score, self._shared, genes)

    def start(self, candidate: Candidate) -> Network:
        network = self.donor.carve(candidate.genes)
        if rounded := candidate.rounded:
            network = Network.on_device(rounded, initial_weights(rounded.weight_shapes) | network.weights())
            renormalise(network, self.images.fitting)  # which finds its ranges
        set_classifier(network, self.images.fitting)
        return network

    def outline(self, genes: Genes) -> Outline:
        return Outline.of(self.space.name, self.space.chain(genes))

    def choices(self, genes: Genes) -> dict[Choice, float]:
        return choices_of(self.space.chain(genes), self.space.parent)

    def features(self, population: Genes) -> Matrix:
        return np.array([self.describe(genes) for genes in population])

    def seeds(self, random: np.random.Generator, count: int) -> Genes:
        """Evenly from frugal to lavish, since mutation alone seldom widens a whole network."""
        ambitions = random.permutation(np.arange(count - 1) + random.random(count - 1)) / max(count - 1, 1)
        return np.array([*(self.allocation(each, random) for each in ambitions), self.space.smallest()])

    def allocation(self, ambition: float, random: np.random.Generator) -> Genes:
        """An outline that grows with `ambition`, from 0 to 1, its widths spent where they pay.

        It is made smaller until it keeps the limits.
        """
        space = self.space
        genes = space.option_counts - 1
        largest = len(space.sizes_px) - 1
        genes[space.SIZE] = np.clip(round(random.normal((0.25 + 0.6 * ambition) * largest, 1)), 0, largest)
        genes[space.DEPTH] = random.integers(
            len(space.depths) // 3, len(space.depths), size=2 + round(4 * ambition)
        ).max()
        space.unit_genes(genes)[:, 1:] *= random.random(3) < 0.5 + 0.5 * ambition
        thrift = float(np.exp(random.normal(np.interp(ambition, [0, 1], np.log([0.6, 0.05])), 0.4)))
        for _ in range(12):
            genes = self._spend_width(space.canonical(genes), thrift)
            if self.limits.allow(self.price(genes)):
                return genes
            thrift *= 1.5
            shrunk = random.choice([space.SIZE, space.DEPTH])
            genes[shrunk] = max(genes[shrunk] - 1 - (shrunk == space.DEPTH), 0)
            space.unit_genes(genes)[:, 1:] *= random.random(3) < 0.6
        return space.smallest()

    def _spend_width(self, genes: Genes, thrift: float) -> Genes:
        """Narrow each width for as long as the time saved is worth more than what is lost."""

        def cost(genes: Genes) -> float:
            return sum(self.describe.losses(genes)) + thrift * self.price(genes).logs[0]

        least = cost(genes)
        for position in self.space.width_genes:
            for option in range(genes[position] - 1, -1, -1):
                narrower = genes.copy()
                narrower[position] = option
                if (value := cost(narrower := self.space.canonical(narrower))) < least:
                    genes, least = narrower, value
                elif value > least + 0.02:
                    break
        return genes
