"""The search proper: NSGA-II proposes on the table and a surrogate, and carving puts proposals to the test."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

import numpy as np

from edgenas.clock import Clock
from edgenas.hardware.pricing import Price
from edgenas.predict.child_features import ChildFeatures
from edgenas.predict.surrogate import Surrogate
from edgenas.runs.budgets import Limits
from edgenas.runs.request import Request
from edgenas.runs.session import Images
from edgenas.search.front import non_dominated, spread
from edgenas.search.nsga2 import Matrix, evolve
from edgenas.spaces.space import Genes
from edgenas.training.carve import Donor
from edgenas.training.classifier import Score, judge
from edgenas.training.machine import Workers

FEWEST_EVALUATIONS = 8
_FIRST_ROUND = 16
_ROUND = 14
_POPULATION = 48
_GENERATIONS = 12
# Fine-tuning wins back about half of what carving costs, so a child this far down can still be of use.
_LOWEST_SHARE_OF_BEST = 0.86
# A ridge score levels off well before trained accuracy does, so children up to this size are wanted regardless.
_SLOWEST_SHARE_OF_TEACHER = 0.35


@dataclass(frozen=True, eq=False)
class Candidate:
    donor: Donor
    genes: Genes
    price: Price
    score: Score


class Family:
    """One tuned parent's children, and what is known of them so far."""

    def __init__(self, donor: Donor, limits: Limits) -> None:
        self.donor = donor
        self.space = donor.space
        self.limits = limits
        self.describe = ChildFeatures(donor.space, donor.importance)
        self.tried: dict[bytes, Candidate] = {}

    def price(self, genes: Genes) -> Price:
        return self.limits.lookup.price(self.space.build(genes, self.donor.images.classes))

    def allocation(self, random: np.random.Generator) -> Genes:
        """A random outline, its widths spent where they pay; made smaller until it keeps the limits."""
        space = self.space
        genes = space.option_counts - 1
        genes[space.SIZE] = random.integers(len(space.sizes_px), size=2).max()
        genes[space.DEPTH] = random.integers(len(space.depths) // 3, len(space.depths), size=2).max()
        space.unit_genes(genes)[:, 1:] *= random.random(3) < 0.7
        thrift = float(np.exp(random.uniform(log(0.06), log(0.9))))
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

    def propose(self, random: np.random.Generator, clock: Clock) -> list[tuple[Genes, float, float]]:
        """Untried children, each with its log latency and its guessed log error."""
        known = list(self.tried.values())
        if len(known) < 3:
            return []
        errors = np.log([each.score.error for each in known])
        surrogate = Surrogate(np.array([self.describe(each.genes) for each in known]), errors)

        def evaluate(population: Genes) -> tuple[Matrix, Matrix]:
            prices = [self.price(genes) for genes in population]
            guesses = surrogate.predict(np.array([self.describe(genes) for genes in population]))
            costs = [price.logs for price in prices]
            return np.column_stack([guesses, costs]), np.array(
                [self.limits.overshoot(price) for price in prices]
            )

        start = [each.genes for each in known] + [self.allocation(random) for _ in range(3)]
        seed = int(random.integers(2**31))
        population, objectives = evolve(self.space, evaluate, start, _POPULATION, _GENERATIONS, seed, clock)
        return [
            (genes, log_latency, guess)
            for genes, (guess, log_latency, _) in zip(population, objectives, strict=True)
            if genes.tobytes() not in self.tried
        ]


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
    random = np.random.default_rng(request.seed)
    evaluations = request.evaluations
    candidates: list[Candidate] = []

    def evaluate(job: tuple[int, tuple[Family, Genes]]) -> Candidate | None:
        number, (family, genes) = job
        if number >= FEWEST_EVALUATIONS and not clock.left_s:
            return None
        score = judge(family.donor.carve(genes), images.fitting, images.held_out)
        return Candidate(family.donor, genes, family.price(genes), score)

    def run_round(proposals: list[tuple[Family, Genes]]) -> None:
        distinct = {(family, genes.tobytes()): (family, genes) for family, genes in proposals}
        jobs = [job for job in distinct.values() if job[0].limits.allow(job[0].price(job[1]))]
        jobs = jobs[: evaluations - len(candidates)] if evaluations else jobs
        for (family, genes), result in zip(
            jobs, workers.map(evaluate, enumerate(jobs, len(candidates))), strict=True
        ):
            if result:
                family.tried[genes.tobytes()] = result
                candidates.append(result)

    outlines = [families[index % len(families)] for index in range(_FIRST_ROUND)]
    run_round(
        [(family, family.allocation(random)) for family in outlines]
        + [(each, each.space.smallest()) for each in families]
    )
    while candidates and clock.left_s and len(candidates) != evaluations:
        proposals = [(family, *each) for family in families for each in family.propose(random, clock)]
        if not proposals:
            break
        fastest, slowest = useful_range(candidates, teacher_ms, families[0].limits, request)
        wanted = random.permutation(np.linspace(fastest, slowest + 0.1, _ROUND))
        _, _, latencies, guesses = zip(*proposals, strict=True)
        # A little noise stands in for the surrogate's doubt, and keeps rounds from repeating themselves.
        picks = spread(latencies, guesses + random.normal(0, 0.015, len(guesses)), wanted.tolist())
        run_round([proposals[pick][:2] for pick in picks])
    return candidates
