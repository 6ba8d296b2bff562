"""Takes the best children through a short audition, then trains those that remain for as long as there is."""

from collections.abc import Sequence
from dataclasses import replace
from math import log

import numpy as np

from edgenas.clock import Clock
from edgenas.runs.contender import Contender
from edgenas.runs.rounds import Candidate
from edgenas.runs.session import Images
from edgenas.search.front import spread
from edgenas.training.classifier import judge_trained, set_classifier
from edgenas.training.fine_tune import fine_tune, student_recipe
from edgenas.training.lesson import Lesson
from edgenas.training.machine import Workers

FINALISTS = 8
_AUDITION_VIEWS = 3000


def pick_along[T: (Candidate, Contender)](
    pool: Sequence[T], span: tuple[float, float], count: int, each: int = 1
) -> list[T]:
    """`each` of the best near every one of `count` latencies, evenly spaced in logs."""
    latencies = [log(member.price.latency_ms) for member in pool]
    errors = [log(member.score.error) for member in pool]
    return [pool[pick] for pick in spread(latencies, errors, np.linspace(*span, count).tolist() * each)]


def audition(
    candidates: Sequence[Candidate],
    lesson: Lesson,
    images: Images,
    seed: int,
    workers: Workers,
    clock: Clock,
) -> list[Contender]:
    """Carving alone under-rates short networks, so all are judged again after a little training."""

    def train(candidate: Candidate, clock: Clock) -> Contender:
        network = candidate.donor.carve(candidate.genes)
        set_classifier(network, images.fitting)
        recipe = replace(student_recipe(seed), epochs=min(_AUDITION_VIEWS / len(images.train), 8))
        epochs = fine_tune(network, lesson, recipe, clock.part(0.95))
        score = judge_trained(network, images.held_out)
        return Contender(candidate.donor.space, candidate.genes, network, candidate.price, score, epochs)

    # The constant stands for the overheads that do not shrink with a network.
    return workers.share_time(
        train, candidates, [each.donor.space.build(each.genes, 2).macs + 5e6 for each in candidates], clock
    )


def train_finalists(
    finalists: Sequence[Contender], lesson: Lesson, seed: int, workers: Workers, clock: Clock
) -> list[Contender]:
    def train(finalist: Contender, clock: Clock) -> Contender:
        epochs = fine_tune(finalist.network, lesson, student_recipe(seed + 1), clock)
        return replace(finalist, epochs=finalist.epochs + epochs)

    # Small networks need more epochs than large ones, so time grows more slowly than size.
    return workers.share_time(
        train, finalists, [each.network.architecture.macs**0.35 for each in finalists], clock
    )
