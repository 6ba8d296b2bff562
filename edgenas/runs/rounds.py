"""The search proper: a strategy proposes networks, and their family puts each to the test."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import nan
from typing import Any, NamedTuple

import numpy as np

from edgenas.arch.network import Architecture
from edgenas.clock import Clock
from edgenas.errors import UserError
from edgenas.hardware.pricing import Price
from edgenas.runs.budgets import Limits
from edgenas.runs.explain import Choice, explain
from edgenas.runs.images import Images
from edgenas.runs.priced_problem import PricedProblem
from edgenas.runs.record import Effect, Outline
from edgenas.runs.request import Request
from edgenas.runs.session import Session
from edgenas.search.aims import Points, Span
from edgenas.search.front import non_dominated
from edgenas.search.loop import Schedule, run_strategy
from edgenas.search.strategy import Proposal
from edgenas.spaces.genes import Genes
from edgenas.spaces.space import Space
from edgenas.training.classifier import Score
from edgenas.training.machine import Workers
from edgenas.training.module import Network

FEWEST_EVALUATIONS = 8
FIRST_ROUND = 16
_ROUND = 14
# Training wins back about half of what a quick score lacks, so a network this far down can still be of use.
_LOWEST_SHARE_OF_BEST = 0.83


class Scored(NamedTuple):
    """A candidate as it is stored."""

    family: str
    genes: list[int]
    score: Score

    @classmethod
    def of(cls, candidate: Candidate) -> Scored:
        return cls(candidate.family.name, candidate.genes.tolist(), candidate.score)

    def candidate_of(self, family: Family[Any]) -> Candidate:
        genes = np.array(self.genes)
        return Candidate(family, genes, family.price(genes), self.score)


class Family[S: Space](PricedProblem[S]):
    """A space, with a way to score its networks quickly and to start training one."""

    def __init__(self, name: str, space: S, images: Images, limits: Limits) -> None:
        super().__init__(space, images.train.classes, limits)
        self.name, self.images = name, images

    @abstractmethod
    def score(self, genes: Genes, workers: Workers) -> Score: ...

    @abstractmethod
    def start(self, candidate: Candidate) -> Network: ...

    @abstractmethod
    def outline(self, genes: Genes) -> Outline: ...

    @abstractmethod
    def choices(self, genes: Genes) -> dict[Choice, float]: ...


@dataclass(frozen=True, eq=False)
class Candidate:
    family: Family[Any]
    genes: Genes
    price: Price
    score: Score
    rounded: Architecture | None = None  # its int8 form, if it is to be trained in that

    @property
    def name(self) -> str:
        return f"{self.family.name} {self.genes.tolist()}{' int8' * bool(self.rounded)}"

    @cached_property
    def architecture(self) -> Architecture:
        return self.rounded or self.family.space.build(self.genes, self.family.classes)

    @cached_property
    def log_cost(self) -> float:
        return self.family.limits.log_cost(self.architecture, self.price)


class Scorer:
    """Scores networks side by side and stores each score. `candidates` starts with those of a stopped run."""

    def __init__(self, name: str, families: Sequence[Family[Any]], session: Session) -> None:
        self._name, self._session = f"scores of {name}", session
        named = {family.name: family for family in families}
        self.candidates = [
            each.candidate_of(named[each.family])
            for each, _ in session.checkpoints.entries(self._name, Scored)
            if each.family in named
        ]

    def __call__(self, jobs: Sequence[tuple[Family[Any], Genes]], clock: Clock) -> list[Candidate | None]:
        """None for those that there was no time for."""
        workers = self._session.workers

        def in_time(job: tuple[int, tuple[Family[Any], Genes]]) -> Candidate | None:
            number, (family, genes) = job
            if number >= FEWEST_EVALUATIONS and not clock.left_s:
                return None
            scored = Scored(family.name, genes.tolist(), family.score(genes, workers))
            self._session.checkpoints.append(self._name, Scored, scored)
            return scored.candidate_of(family)

        results = workers.spread(in_time, enumerate(jobs, len(self.candidates)))
        self.candidates += filter(None, results)
        return results


def useful_range(candidates: Sequence[Candidate], reach: float, request: Request) -> tuple[float, float]:
    """Log costs, from the cheapest network that is still worth training to the dearest, which is at least `reach`."""
    min_accuracy_pct = request.budgets.min_accuracy_pct
    costs = np.array([each.log_cost for each in candidates])
    front = non_dominated(costs, [each.score.error for each in candidates])
    accuracies = np.maximum.accumulate([candidates[index].score.accuracy_pct for index in front])
    chance = 100 / candidates[0].family.classes
    floor = chance + _LOWEST_SHARE_OF_BEST * (accuracies[-1] - chance)
    if min_accuracy_pct:
        floor = max(floor, min(min_accuracy_pct - 0.5 * (100 - min_accuracy_pct) - 2, accuracies[-1] - 3))
    dearest = max(costs[front[-1]], reach)
    # Below the cheapest network so far, there may be cheaper ones as good.
    cheapest = np.interp(floor, accuracies, costs[front], left=costs[front[0]] - 0.3)
    return min(float(cheapest), dearest - 0.7), dearest


def search_families(
    families: Sequence[Family[Any]],
    reach: float,
    request: Request,
    session: Session,
    clock: Clock,
    inherited: Sequence[Candidate] = (),
) -> list[Candidate]:
    """Runs until the clock or `evaluations` is used up, and never scores the same network twice."""
    scorer = Scorer("the search", families, session)
    scorer.candidates[:0] = inherited

    def pay(proposals: list[Proposal]) -> list[float]:
        results = scorer([(families[position], genes) for position, genes in proposals], clock)
        return [result.score.error if result else nan for result in results]

    def ends(_: Points) -> tuple[float, float]:
        cheapest, dearest = useful_range(scorer.candidates, reach, request)
        return cheapest, dearest + 0.1

    def run() -> list[str]:
        known = [
            (Proposal(families.index(each.family), each.genes), each.score.error)
            for each in scorer.candidates
        ]
        # A round keeps every worker of a cluster busy.
        later = max(_ROUND, 2 * session.workers.count)
        schedule = Schedule(max(FIRST_ROUND + len(families), later), later, request.evaluations)
        run_strategy(request.strategy, families, pay, Span(ends), schedule, request.seed, clock, known)
        return [each.name for each in scorer.candidates]

    # They were stored as they finished, and a resumed run must go on with them in the same order.
    order = session.checkpoints.once("searched", list[str], run)
    named = {each.name: each for each in scorer.candidates}
    if not (candidates := [named[name] for name in order if name in named]):
        raise no_network()
    return candidates


def no_network() -> UserError:
    return UserError(
        "The table has no network that keeps the budgets and builds. Raise them, or profile again."
    )


def explain_candidates(candidates: Sequence[Candidate]) -> list[Effect]:
    """Accuracy here is the quick score's, on the images held out for choosing; latency is the table's."""
    return explain(
        [each.family.choices(each.genes) for each in candidates],
        [each.score.accuracy_pct for each in candidates],
        [each.price.latency_ms for each in candidates],
    )
