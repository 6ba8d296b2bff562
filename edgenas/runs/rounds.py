"""The search proper: a strategy proposes children, and carving puts proposals to the test."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, nan

import numpy as np

from edgenas.arch.network import Architecture
from edgenas.clock import Clock
from edgenas.hardware.pricing import Price
from edgenas.predict.child_features import ChildFeatures
from edgenas.predict.surrogate import Matrix
from edgenas.runs.budgets import Limits
from edgenas.runs.explain import choices_of, explain
from edgenas.runs.priced_problem import PricedProblem
from edgenas.runs.record import Effect
from edgenas.runs.request import Request
from edgenas.runs.session import Images
from edgenas.search.aims import Points, Span
from edgenas.search.front import non_dominated
from edgenas.search.loop import Schedule, run_strategy
from edgenas.search.strategy import Proposal
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.space import Genes
from edgenas.training.carve import Donor
from edgenas.training.classifier import Score, judge
from edgenas.training.machine import Workers

FEWEST_EVALUATIONS = 8
_FIRST_ROUND = 16
_ROUND = 14
# Fine-tuning wins back about half of what carving costs, so a child this far down can still be of use.
_LOWEST_SHARE_OF_BEST = 0.83
# A ridge score levels off well before trained accuracy does, so children up to this size are wanted regardless.
_SLOWEST_SHARE_OF_TEACHER = 0.35


@dataclass(frozen=True, eq=False)
class Candidate:
    donor: Donor
    genes: Genes
    price: Price
    score: Score
    rounded: Architecture | None = None  # its int8 form, if it is to be trained in that

    @property
    def architecture(self) -> Architecture:
        return self.rounded or self.donor.space.build(self.genes, self.donor.images.classes)


class Family(PricedProblem[CarvedSpace]):
    """One tuned parent's children."""

    def __init__(self, donor: Donor, limits: Limits) -> None:
        super().__init__(donor.space, donor.images.classes, limits)
        self.donor = donor
        self.describe = ChildFeatures(donor.space, donor.importance)

    def features(self, population: Genes) -> Matrix:
        return np.array([self.describe(genes) for genes in population])

    def seeds(self, random: np.random.Generator, count: int) -> Genes:
        """Evenly from frugal to lavish, since mutation alone seldom widens a whole network."""
        ambitions = random.permutation(np.arange(count - 1) + random.random(count - 1)) / max(count - 1, 1)
        return np.array([*(self.allocation(each, random) for each in ambitions), self.space.smallest()])

    def price(self, genes: Genes) -> Price:
        return self.limits.lookup.price(self.space.build(genes, self.donor.images.classes))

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


def evaluate(family: Family, genes: Genes, images: Images) -> Candidate:
    score = judge(family.donor.carve(genes), images.fitting, images.held_out)
    return Candidate(family.donor, genes, family.price(genes), score)


def useful_range(
    candidates: Sequence[Candidate], teacher_ms: float, limits: Limits, request: Request
) -> tuple[float, float]:
    """Log latencies, from the fastest child that is still worth training to the slowest."""
    reach_ms = min(_SLOWEST_SHARE_OF_TEACHER * teacher_ms, limits.latency_ms)
    min_accuracy_pct = request.budgets.min_accuracy_pct
    latencies = np.log([each.price.latency_ms for each in candidates])
    front = non_dominated(latencies, [each.score.error for each in candidates])
    accuracies = np.maximum.accumulate([candidates[index].score.accuracy_pct for index in front])
    chance = 100 / candidates[0].donor.images.classes
    floor = chance + _LOWEST_SHARE_OF_BEST * (accuracies[-1] - chance)
    if min_accuracy_pct:
        floor = max(floor, min(min_accuracy_pct - 0.5 * (100 - min_accuracy_pct) - 2, accuracies[-1] - 3))
    slowest = max(latencies[front[-1]], log(reach_ms))
    # Below the fastest child so far, there may be faster ones as good.
    fastest = np.interp(floor, accuracies, latencies[front], left=latencies[front[0]] - 0.3)
    return min(float(fastest), slowest - 0.7), slowest


def search_children(
    families: Sequence[Family],
    teacher_ms: float,
    images: Images,
    request: Request,
    workers: Workers,
    clock: Clock,
) -> list[Candidate]:
    """Runs until the clock or `evaluations` is used up, and never carves the same child twice."""
    candidates: list[Candidate] = []

    def in_time(job: tuple[int, Proposal]) -> Candidate | None:
        number, (position, genes) = job
        return (
            evaluate(families[position], genes, images)
            if number < FEWEST_EVALUATIONS or clock.left_s
            else None
        )

    def pay(proposals: list[Proposal]) -> list[float]:
        results = workers.map(in_time, enumerate(proposals, len(candidates)))
        candidates.extend(filter(None, results))
        return [result.score.error if result else nan for result in results]

    def ends(_: Points) -> tuple[float, float]:
        fastest, slowest = useful_range(candidates, teacher_ms, families[0].limits, request)
        return fastest, slowest + 0.1

    schedule = Schedule(_FIRST_ROUND + len(families), _ROUND, request.evaluations)
    run_strategy(request.strategy, families, pay, Span(ends), schedule, request.seed, clock)
    return candidates


def explain_children(candidates: Sequence[Candidate]) -> list[Effect]:
    """Accuracy here is that of children as carved, on the images held out for choosing; latency is the table's."""
    return explain(
        [choices_of(each.donor.space.chain(each.genes), each.donor.space.parent) for each in candidates],
        [each.score.accuracy_pct for each in candidates],
        [each.price.latency_ms for each in candidates],
    )
