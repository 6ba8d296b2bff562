"""Two ways to learn about a whole space from one training: a supernet, and DARTS."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from scipy.stats import kendalltau

from edgenas.clock import Clock
from edgenas.runs.record import RankAgreement
from edgenas.runs.rounds import Candidate
from edgenas.runs.scratch_family import ScratchFamily, SupernetFamily
from edgenas.runs.session import Session
from edgenas.spaces.cells import SKIP, CellSpace
from edgenas.spaces.genes import Genes, Narrowing, Value
from edgenas.training.darts import Mixture, train_mixture
from edgenas.training.fine_tune import scratch_recipe
from edgenas.training.pacing import Stint
from edgenas.training.supernet import shared_weights, train_supernet

_PATHS = 200
_AVERAGING_S = 5
# The loss that DARTS gives up to take 1/e of the time: one search for accuracy, and one for speed.
_THRIFTS = (0.03, 0.3)
_MIXTURE_PX = 32


def supernet_families(
    families: Sequence[ScratchFamily], seed: int, session: Session, clock: Clock
) -> list[SupernetFamily]:
    """Every worker trains a copy on its own paths, and the copies are averaged every few seconds."""
    workers = session.workers

    def trained(family: ScratchFamily, clock: Clock) -> SupernetFamily:
        population = family.seeds(np.random.default_rng(seed), _PATHS)
        paths = [family.space.build(genes, family.classes) for genes in population]
        recipe = replace(scratch_recipe(seed), adam_rate=1e-2, epochs=300)

        def leg(stint: Stint, left_s: float, pause_s: float) -> Stint:
            def copy(lane: int) -> Stint:
                job = partial(train_supernet, paths=paths, recipe=replace(recipe, seed=seed + lane))
                return workers.call(job, family.course.lesson, stint, left_s, pause_s)

            copies = workers.spread(copy, range(workers.count))
            weights = {name: np.mean([each.weights[name] for each in copies], 0) for name in stint.weights}
            return replace(max(copies, key=lambda each: each.done), weights=weights)

        stint = session.in_legs(
            f"supernet of {family.name}", leg, shared_weights(paths, seed), clock, _AVERAGING_S
        )
        return SupernetFamily(family, stint.weights)

    return [trained(family, clock.part(1 / (len(families) - index))) for index, family in enumerate(families)]


def rank_agreement(inherited: Sequence[Candidate], alone: Sequence[Candidate]) -> RankAgreement | None:
    errors = {each.name: each.score.error for each in inherited}
    if len(alone) < 3:
        return None
    tau = kendalltau([errors[each.name] for each in alone], [each.score.error for each in alone]).statistic
    return None if np.isnan(tau) else RankAgreement(kendall_tau=round(float(tau), 3), networks=len(alone))


def darts_families(
    families: Sequence[ScratchFamily], seed: int, session: Session, clock: Clock
) -> list[ScratchFamily]:
    """Each has one derived cell, and leaves its size, width and depth open."""

    def derived(job: tuple[ScratchFamily, float], clock: Clock) -> ScratchFamily:
        family, thrift = job
        space = family.space
        assert isinstance(space, CellSpace)
        mixture = Mixture.of(space, _mixture_outline(space), family.classes, family.limits.lookup.pricer)
        leg = partial(
            train_mixture, mixture=mixture, thrift=thrift, recipe=replace(scratch_recipe(seed), batch_size=32)
        )
        name = f"{family.name} at a thrift of {thrift}"
        stint = session.in_legs(
            name, partial(session.workers.call, leg, family.course.lesson), mixture.first_weights(seed), clock
        )
        cell = _within_limits(family, space.derived(mixture.shares(stint.weights)))
        fixed = space.narrowed(Narrowing({key: [value] for key, value in cell.items()}))
        return ScratchFamily(name, fixed, family.images, family.limits, family.course)

    jobs = list(product(families, _THRIFTS))
    efforts = [len(family.space.genes) for family, _ in jobs]
    found = session.workers.share_time(derived, jobs, efforts, clock)
    return list({(each.space.name, str(each.space.allowance.options)): each for each in found}.values())


def _mixture_outline(space: CellSpace) -> Genes:
    """The smallest, but on images large enough to tell the operations apart."""
    genes = space.smallest().copy()
    sizes = np.array(space.genes[0].options)
    genes[0] = np.abs(sizes - _MIXTURE_PX).argmin()
    return genes


def _within_limits(family: ScratchFamily, cell: dict[str, Value]) -> dict[str, Value]:
    """The latency term is soft and the budgets are not, so operations give way until the least outline fits."""
    space = family.space
    smallest = space.smallest()
    genes = smallest.copy()
    places = [position for position, gene in enumerate(space.genes) if gene.name in cell]
    genes[places] = [space.genes[at].options.index(cell[space.genes[at].name]) for at in places]
    genes = space.allowance.project(genes)

    def without(position: int) -> Genes:
        lighter = genes.copy()
        lighter[position] = space.genes[position].options.index(SKIP)
        return space.allowance.project(lighter)

    waiting = [at for at in places if SKIP in space.genes[at].options]
    while family.costs(space.tidy(genes)[None]).overshoot[0] > 0 and waiting:
        dearest = min(waiting, key=lambda at: family.price(space.tidy(without(at))))
        genes = without(dearest)
        waiting.remove(dearest)
    if family.costs(space.tidy(genes)[None]).overshoot[0] > 0:
        genes = space.allowance.project(smallest)
    return {name: value for name, value in space.values(genes).items() if name in cell}
