"""Takes the best children through auditions, then trains those that remain for as long as there is."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import log
from typing import Protocol

import numpy as np

from edgenas.arch.work import training_effort
from edgenas.clock import Clock
from edgenas.runs.contender import Contender
from edgenas.runs.images import Images
from edgenas.runs.rounds import Candidate
from edgenas.runs.session import Session
from edgenas.search.front import spread
from edgenas.search.halving import successive_halving
from edgenas.training.classifier import Score, judge_trained
from edgenas.training.fine_tune import student_recipe
from edgenas.training.lesson import Lesson
from edgenas.training.pacing import Recipe

FINALISTS = 9
SCRATCH_FINALISTS = 6  # each needs far longer
_AUDITION_VIEWS = 2000
_FINAL_VIEWS = 40_000  # as far as learning curves are extrapolated
_SHORTEST_AUDITION_S = 6


class Placed(Protocol):
    @property
    def log_cost(self) -> float: ...

    @property
    def score(self) -> Score: ...


def pick_along[C: Placed](
    pool: Sequence[C], span: tuple[float, float], each: int = 1, count: int = FINALISTS
) -> list[C]:
    """`each` of the best near every finalist's place. The places are evenly spaced in log cost."""
    errors = [log(member.score.error) for member in pool]
    return [
        pool[pick]
        for pick in spread([member.log_cost for member in pool], errors, _places(span, count) * each)
    ]


def _places(span: tuple[float, float], count: int = FINALISTS) -> list[float]:
    return list(np.linspace(*span, count).tolist())


def _work(contender: Contender) -> float:
    """Of a step with the first blocks frozen. The constant stands for overheads that do not shrink with a network."""
    return contender.network.architecture.macs + 3e6


def started(candidate: Candidate, session: Session) -> Contender:
    family = candidate.family
    network = session.network(f"start of {candidate.name}", lambda: family.start(candidate))
    return Contender(
        candidate.name, family.outline(candidate.genes), network, candidate.price, candidate.score, 0
    )


def audition(
    candidates: Sequence[Candidate],
    span: tuple[float, float],
    lesson: Lesson,
    images: Images,
    seed: int,
    session: Session,
    clock: Clock,
) -> dict[Candidate, Contender]:
    """Carving alone under-rates short networks, so where there is time, rivals are judged after some training."""
    workers = session.workers
    slots = clock.seconds * workers.count / (FINALISTS * _SHORTEST_AUDITION_S)
    rungs = session.checkpoints.once("rungs", int, lambda: (slots >= 2) + (slots >= 5))
    hopefuls = pick_along(candidates, span, each=1 + rungs)
    contenders = workers.map(lambda each: started(each, session), hopefuls)

    def train(rung: int, position: int, clock: Clock) -> float:
        rival = contenders[position]
        recipe = replace(student_recipe(seed + 2 * rung), epochs=_AUDITION_VIEWS / len(images.train))
        network, epochs = session.train(
            f"audition {rung} of {rival.name}", rival.network, lesson, recipe, clock.part(0.95)
        )
        score = session.checkpoints.once(
            f"score {rung} of {rival.name}", Score, lambda: judge_trained(network, images.held_out)
        )
        contenders[position] = replace(rival, network=network, epochs=rival.epochs + epochs, score=score)
        return score.error

    def advance(alive: list[int], rung: int) -> list[float]:
        work = [_work(contenders[each]) for each in alive]
        own = session.stage(f"rung {rung}", 0.6 if rung + 1 < rungs else 1, clock)
        return workers.share_time(partial(train, rung), alive, work, own)

    efforts = [_AUDITION_VIEWS * (rung + 1) for rung in range(rungs)]
    kept = successive_halving(
        advance, [each.log_cost for each in hopefuls], _places(span), efforts, _FINAL_VIEWS
    )
    return {hopefuls[position]: contenders[position] for position in kept}


def train_finalists(
    finalists: Sequence[Contender], lesson: Lesson, recipe: Recipe, session: Session
) -> list[Contender]:
    def train(finalist: Contender, clock: Clock) -> Contender:
        network, epochs = session.train(f"finalist {finalist.name}", finalist.network, lesson, recipe, clock)
        return replace(finalist, network=network, epochs=finalist.epochs + epochs)

    session.begin("training the finalists")
    # Small networks need more epochs than large ones, so time grows more slowly than size.
    shares = [
        _work(each) ** 0.6 if recipe.pretrained else training_effort(each.network.architecture) ** 0.9
        for each in finalists
    ]
    return session.workers.share_time(train, finalists, shares, session.clock)
