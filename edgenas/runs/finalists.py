"""Takes the best children through auditions, then trains those that remain for as long as there is."""

from collections.abc import Sequence
from dataclasses import replace
from math import log

import numpy as np

from edgenas.clock import Clock
from edgenas.graph.weights import initial_weights
from edgenas.runs.contender import Contender
from edgenas.runs.rounds import Candidate
from edgenas.runs.session import Images
from edgenas.search.front import spread
from edgenas.search.halving import successive_halving
from edgenas.training.classifier import judge_trained, set_classifier
from edgenas.training.fine_tune import fine_tune, renormalise, student_recipe
from edgenas.training.lesson import Lesson
from edgenas.training.machine import Workers, torch_device
from edgenas.training.module import Network

FINALISTS = 9
_AUDITION_VIEWS = 2000
_FINAL_VIEWS = 40_000  # as far as learning curves are extrapolated
_SHORTEST_AUDITION_S = 6


def pick_along(pool: Sequence[Candidate], span: tuple[float, float], each: int = 1) -> list[Candidate]:
    """`each` of the best near every finalist's place. The places are evenly spaced in log latency."""
    errors = [log(member.score.error) for member in pool]
    return [pool[pick] for pick in spread(_log_latencies(pool), errors, _places(span) * each)]


def _log_latencies(pool: Sequence[Candidate]) -> list[float]:
    return [log(member.price.latency_ms) for member in pool]


def _places(span: tuple[float, float]) -> list[float]:
    return list(np.linspace(*span, FINALISTS).tolist())


def _work(contender: Contender) -> float:
    """Of a training step. The constant stands for the overheads that do not shrink with a network."""
    return contender.network.architecture.macs + 3e6


def carved(candidate: Candidate, images: Images) -> Contender:
    network = candidate.donor.carve(candidate.genes)
    if rounded := candidate.rounded:
        network = Network(rounded, initial_weights(rounded.weight_shapes) | network.weights()).to(
            torch_device()
        )
        renormalise(network, images.fitting)  # which finds its ranges
    set_classifier(network, images.fitting)
    return Contender(candidate.donor.space, candidate.genes, network, candidate.price, candidate.score, 0)


def audition(
    candidates: Sequence[Candidate],
    span: tuple[float, float],
    lesson: Lesson,
    images: Images,
    seed: int,
    workers: Workers,
    clock: Clock,
) -> dict[Candidate, Contender]:
    """Carving alone under-rates short networks, so where there is time, rivals are judged after some training."""
    slots = clock.seconds * workers.count / (FINALISTS * _SHORTEST_AUDITION_S)
    rungs = (slots >= 2) + (slots >= 5)
    hopefuls = pick_along(candidates, span, each=1 + rungs)
    contenders = workers.map(lambda each: carved(each, images), hopefuls)

    def train(position: int, clock: Clock) -> float:
        rival = contenders[position]
        recipe = replace(
            student_recipe(seed + round(100 * rival.epochs)), epochs=_AUDITION_VIEWS / len(images.train)
        )
        epochs = rival.epochs + fine_tune(rival.network, lesson, recipe, clock.part(0.95))
        contenders[position] = replace(
            rival, epochs=epochs, score=judge_trained(rival.network, images.held_out)
        )
        return contenders[position].score.error

    def advance(alive: list[int], rung: int) -> list[float]:
        work = [_work(contenders[each]) for each in alive]
        return workers.share_time(train, alive, work, clock.part(0.6 if rung + 1 < rungs else 1))

    efforts = [_AUDITION_VIEWS * (rung + 1) for rung in range(rungs)]
    kept = successive_halving(advance, _log_latencies(hopefuls), _places(span), efforts, _FINAL_VIEWS)
    return {hopefuls[position]: contenders[position] for position in kept}


def train_finalists(
    finalists: Sequence[Contender], lesson: Lesson, seed: int, workers: Workers, clock: Clock
) -> list[Contender]:
    def train(finalist: Contender, clock: Clock) -> Contender:
        epochs = fine_tune(finalist.network, lesson, student_recipe(seed + 1), clock)
        return replace(finalist, epochs=finalist.epochs + epochs)

    # Small networks need more epochs than large ones, so time grows more slowly than size.
    return workers.share_time(train, finalists, [_work(each) ** 0.6 for each in finalists], clock)
