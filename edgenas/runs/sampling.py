"""Populations for `edgenas design` out of networks that are drawn in a range of cost and trained briefly."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from math import inf

import numpy as np

from edgenas.arch.work import training_effort
from edgenas.clock import Clock
from edgenas.data.splits import Splits
from edgenas.errors import UserError
from edgenas.predict.populations import Population
from edgenas.predict.surrogate import Matrix
from edgenas.runs.conduct import Setting
from edgenas.runs.design import FEWEST_SAMPLES, Study
from edgenas.runs.images import load_images
from edgenas.runs.rounds import Scorer
from edgenas.runs.scratch_family import LONGEST_BRIEF_S, Course, ScratchFamily, plan_course
from edgenas.runs.session import Session, open_session
from edgenas.runs.verdicts import Entry, Source
from edgenas.spaces.catalogue import SpaceChoice
from edgenas.spaces.genes import Genes
from edgenas.spaces.scratch import ScratchSpace
from edgenas.spaces.space import Space
from edgenas.training.pacing import Recipe

_COMPARING = 0.7  # of the time; the trial takes the rest
_SAMPLES_WANTED = 2 * FEWEST_SAMPLES
_FEWEST_VIEWS = 150
_MOST_MISSES = 3000
_SHARE_OF_LARGEST_FINALIST = 0.5  # many small networks say more of a space than a few large ones


def _draws(
    family: ScratchFamily, study: Study, seen: set[str], random: np.random.Generator
) -> Iterator[Genes]:
    """Uniform over the genes, but only new networks in range. It ends when those have become too rare."""
    misses = 0
    while (misses := misses + 1) < _MOST_MISSES:
        genes = family.space.sample(random)
        network = family.space.build(genes, family.classes)
        key = f"{family.space.name} {family.space.values(genes)}"
        if (
            key not in seen
            and network.macs <= (study.max_macs or inf)
            and family.costs(genes[None]).overshoot[0] <= 0
            and study.admits(network, family.price(genes).latency_ms)
        ):
            seen.add(key)
            misses = 0
            yield genes


def _low_effort(space: ScratchSpace, study: Study) -> float:
    """Enough to let in a tenth of the networks that are not too small."""
    random = np.random.default_rng(0)
    networks = (space.build(space.sample(random), 2) for _ in range(200))
    efforts = [training_effort(each) for each in networks if each.macs >= (study.min_macs or 0)]
    return float(np.quantile(efforts, 0.1)) if efforts else inf


def _efforts(family: ScratchFamily, study: Study) -> list[float]:
    """Of a few networks in range."""
    drawn = list(islice(_draws(family, study, set(), np.random.default_rng(0)), FEWEST_SAMPLES))
    if len(drawn) < FEWEST_SAMPLES:
        raise UserError(f"Too few networks of '{family.name}' are in the range of cost. Widen it.")
    return [training_effort(family.space.build(genes, family.classes)) for genes in drawn]


def _affordable_brief(course: Course, efforts: Matrix, session: Session) -> Recipe:
    """Every network gets the same training, so it is cut to what the dearest, and the fewest in all, have time for."""
    images, seconds = len(course.lesson.views.images), session.checkpoints.clock.seconds
    in_all = _COMPARING * seconds * session.workers.count / (_SAMPLES_WANTED * len(efforts) * efforts.mean())
    views = course.effort_per_s * min(in_all, LONGEST_BRIEF_S / 2 / efforts.max())
    if views < _FEWEST_VIEWS:
        raise UserError(
            "Networks in this range train too slowly here to be compared in this time. "
            "Lower the range, compare fewer spaces, or raise --minutes."
        )
    epochs = session.checkpoints.noted(
        "brief epochs", float, lambda: min(course.brief.epochs, float(views) / images)
    )
    return replace(course.brief, epochs=epochs)


def _populations(
    name: str,
    families: Sequence[ScratchFamily],
    study: Study,
    seen: set[str],
    share: float,
    setting: Setting,
    session: Session,
) -> list[Population]:
    """The spaces take turns, so that all have as many samples whenever the time ends."""
    session.begin(name)
    scorer, clock, request = Scorer(name, families, session), session.stage(name, share), setting.request
    seen |= {f"{each.family.space.name} {each.family.space.values(each.genes)}" for each in scorer.candidates}
    random = np.random.default_rng([request.seed, len(seen)])
    streams = [_draws(family, study, seen, random) for family in families]

    def sample() -> bool:
        while True:
            counts = [sum(each.family is family for each in scorer.candidates) for family in families]
            if min(counts) >= FEWEST_SAMPLES and not clock.left_s:
                return True
            step = -(-4 * session.workers.count // len(families))
            goal = min(min(counts) + step, request.evaluations or 10**9)
            hands = [
                list(islice(stream, max(goal - done, 0)))
                for stream, done in zip(streams, counts, strict=True)
            ]
            jobs = [
                (family, hand[turn])
                for turn in range(step)
                for family, hand in zip(families, hands, strict=True)
                if turn < len(hand)
            ]
            if not jobs:
                return True
            scorer(jobs, clock if min(counts) >= FEWEST_SAMPLES else Clock(inf))

    session.checkpoints.once(name, bool, sample)
    ordered = sorted(scorer.candidates, key=lambda each: each.name)
    return [
        Population(
            np.array([each.genes for each in members]),
            np.array([100 - each.score.accuracy_pct for each in members]),
            np.array([each.log_cost for each in members]),
        )
        for members in ([each for each in ordered if each.family is family] for family in families)
    ]


@contextmanager
def sampling(
    setting: Setting, choices: Sequence[SpaceChoice], study: Study, splits: Splits
) -> Iterator[Source]:
    request = setting.request
    spaces = [each.of_kind(ScratchSpace)[0] for each in choices]
    smallest = [space.build(space.smallest(), len(splits.labels)) for space in spaces]
    known = setting.known_limits(smallest)
    with setting.cluster() as cluster:
        images = load_images(splits, setting.checkpoints, small_models=True)
        limits = known or setting.profiled_limits(smallest)
        with open_session("Sampling", setting.checkpoints, 3, cluster) as session:
            course = plan_course(images, request.seed, session)
            sized = [space.for_images_of(images.train.side_px) for space in spaces]
            # A range that the user gave outranks what is quick to train.
            is_ranged = study.max_macs or request.budgets.max_latency_ms
            wanted = [
                _SHARE_OF_LARGEST_FINALIST * course.most_effort,
                *(_low_effort(each, study) for each in sized),
            ]
            course = replace(course, most_effort=inf if is_ranged or study.min_latency_ms else max(wanted))

            def family(name: str, space: Space) -> ScratchFamily:
                assert isinstance(space, ScratchSpace)
                return ScratchFamily(name, space.for_images_of(images.train.side_px), images, limits, course)

            efforts = [
                _efforts(family(each.name, space), study) for each, space in zip(choices, spaces, strict=True)
            ]
            course = replace(course, brief=_affordable_brief(course, np.array(efforts), session))
            families = [family(each.name, space) for each, space in zip(choices, spaces, strict=True)]
            seen: set[str] = set()
            populations = _populations(
                "comparing spaces", families, study, seen, _COMPARING, setting, session
            )

            def fresh(entry: Entry, narrowed: Space) -> tuple[Population, Population]:
                pair = [family("whole", entry.space), family("narrowed", narrowed)]
                whole, inside = _populations("trying the constraints", pair, study, seen, 1, setting, session)
                return whole, inside

            views = round(course.brief.epochs * len(images.train))
            yield Source(
                [
                    Entry(choice.name, choice.file, each.space, population)
                    for choice, each, population in zip(choices, families, populations, strict=True)
                ],
                fresh,
                f"measured on {len(images.held_out)} held-out images, after training on {views:,} views",
                limits.lookup.cost_source,
            )
