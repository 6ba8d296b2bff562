"""A search that carves, stage by stage: tune parents, carve children, audition them, train the best."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import log

import numpy as np

from edgenas.data.splits import Splits
from edgenas.graph.weights import Weights
from edgenas.hardware.pricing import Price
from edgenas.messages import say
from edgenas.runs.budgets import Limits
from edgenas.runs.carved_family import CarvedFamily
from edgenas.runs.conduct import Findings, Setting
from edgenas.runs.contender import Contender, measured
from edgenas.runs.finalists import audition, pick_along, started, train_finalists
from edgenas.runs.heritage import Heritage, covers
from edgenas.runs.images import Images, load_images
from edgenas.runs.int8_twins import best_twins, in_int8
from edgenas.runs.results import changed, numbered
from edgenas.runs.retiming import repriced
from edgenas.runs.rounds import Candidate, explain_candidates, no_network, search_families, useful_range
from edgenas.runs.schooling import school
from edgenas.runs.session import Session, open_session
from edgenas.spaces.carved import INPUT_SIZES_PX, CarvedSpace
from edgenas.spaces.catalogue import SpaceChoice
from edgenas.spaces.parent import Parent
from edgenas.training.carve import Donor
from edgenas.training.fine_tune import student_recipe
from edgenas.training.pretrained import load_parents

# Each stage's share of the time that is left when it starts. Training the finalists takes the rest.
_SEARCHING, _AUDITIONING = 0.15, 0.14
_SEARCHING_FOR_A_COUNT = 0.6
# The share falls as more children come from an earlier search.
_ENOUGH_INHERITED, _SEARCHING_AGAIN = 60, 0.05
# An int8 model can keep a budget that its float form breaks.
_INT8_REACH = 1.3
# A ridge score levels off well before trained accuracy does, so children up to this size are wanted regardless.
_SLOWEST_SHARE_OF_TEACHER = 0.35


def search_carved(
    setting: Setting, chosen: SpaceChoice, splits: Splits, find_limits: Callable[[], Limits]
) -> Findings:
    precisions, request = setting.precisions, setting.request
    spaces = {space.name: space for space in chosen.of_kind(CarvedSpace)}
    weights = load_parents([space.parent for space in spaces.values()], request.weights)
    with setting.cluster() as cluster:
        images = load_images(splits, setting.checkpoints)
        limits = find_limits()
        int8 = limits if precisions.only_int8 else None
        if precisions.int8 and not int8:
            lookup = precisions.int8.lookup() or setting.quick_lookup(precisions.int8)
            int8 = Limits.drawn_in(request.budgets, lookup, Price(0, 0))
        with open_session("Searching", setting.checkpoints, images.finishing_s, cluster) as session:
            finalists, stock, candidates = _search(weights, spaces, images, limits, int8, setting, session)
    int8_lookup = int8.lookup if int8 else None
    results = measured(finalists + stock, setting, images.splits, limits.lookup, int8_lookup)
    return Findings(
        chosen.name,
        "carve",
        limits.lookup,
        numbered(results[: len(finalists)]),
        [
            changed(result, id=each.name)
            for each, result in zip(stock, results[len(finalists) :], strict=True)
        ],
        len(candidates),
        splits.seen_digests,
        int8_lookup,
        explain_candidates(candidates),
    )


def _search(
    weights: Mapping[Parent, Weights],
    spaces: Mapping[str, CarvedSpace],
    images: Images,
    limits: Limits,
    int8: Limits | None,
    setting: Setting,
    session: Session,
) -> tuple[list[Contender], list[Contender], list[Candidate]]:
    """The finalists, the stock networks, and every child that was scored."""
    workers, request, only_int8 = session.workers, setting.request, setting.precisions.only_int8
    possible = [
        space.parent
        for space in spaces.values()
        if limits.allow(limits.lookup.price(space.build(space.smallest(), images.train.classes)))
    ] or list(weights)  # a budget may be met only in int8
    tuned, tried, lesson = school(weights, possible, images, limits, request.seed, session)
    teacher = tuned[0]

    def reach(slowdown: float) -> float:
        share = min(_SLOWEST_SHARE_OF_TEACHER * slowdown, limits.latency_ms / teacher.price.latency_ms)
        return limits.log_cost(teacher.network.architecture, teacher.price) + log(max(share, 1e-9))

    session.begin("ranking channels")
    room = _INT8_REACH if only_int8 else 1
    wider = replace(limits, latency_ms=room * limits.latency_ms, memory_bytes=room * limits.memory_bytes)
    broods = [_children_of(each, spaces[each.outline.parent], only_int8) for each in tuned]
    heritage = Heritage(tuned, broods, images, request, session.checkpoints)
    images = heritage.images

    def family(number: int) -> CarvedFamily:
        donor = Donor(broods[number], tuned[number].network, images.fitting)
        return CarvedFamily(f"{number} {tuned[number].name}", donor, images, wider)

    families = workers.map(family, range(len(tuned)))
    session.begin("carving " + " and ".join(dict.fromkeys(each.outline.parent for each in tuned)))
    if inherited := heritage.candidates(families):
        say(f"Going on from {len(inherited)} children that an earlier search scored.")
    start = inherited if covers(inherited, families, reach(1)) else []
    share = float(np.interp(len(start), [0, _ENOUGH_INHERITED], [_SEARCHING, _SEARCHING_AGAIN]))
    searching = session.stage("searching", _SEARCHING_FOR_A_COUNT if request.evaluations else share)
    scored = search_families(families, reach(1), request, session, searching, start)
    scored = list({each.name: each for each in inherited + scored}.values())
    if not (candidates := in_int8(scored, limits) if only_int8 else scored):
        raise no_network()
    span = useful_range(candidates, reach(1), request)
    if bench := setting.quick_bench:
        candidates, slowdown = repriced(
            candidates, pick_along(candidates, span, each=2), limits, bench, session
        )
        span = useful_range(candidates, reach(slowdown), request)

    session.begin("auditioning")
    if settled := heritage.settled(candidates, span):
        chosen = dict(zip(settled, workers.map(lambda each: started(each, session), settled), strict=True))
    else:
        auditioning, taught = session.stage("auditioning", _AUDITIONING), lesson.only(images.train)
        chosen = audition(candidates, span, taught, images, request.seed, session, auditioning)
    twins = best_twins(list(chosen), int8) if int8 and not only_int8 else []
    finalists = [
        *map(heritage.restored, chosen.values()),
        *workers.map(lambda twin: started(twin, session), twins),
    ]
    # An uncut parent is in a space that nothing narrows, and joins the front while no child has matched it.
    unbeaten = teacher.score.error < min(each.score.error for each in finalists)
    is_member = not only_int8 and not spaces[teacher.outline.parent].narrowings
    uncut = [teacher] if unbeaten and is_member and limits.allow(teacher.price) else []

    # Nothing is chosen after this, so the images held out for choosing can now be learnt from.
    finished = [each for each in finalists if heritage.is_finished(each)]
    unfinished = [each for each in finalists if each not in finished]
    trained = train_finalists(unfinished, lesson, student_recipe(request.seed + 1), session)
    heritage.bequeath(scored, [each for each in trained if not each.network.architecture.is_int8])
    return finished + trained + uncut, list({each.name: each for each in tried + tuned}.values()), scored


def _children_of(parent: Contender, chosen: CarvedSpace, only_relu: bool) -> CarvedSpace:
    sizes_px = INPUT_SIZES_PX[: INPUT_SIZES_PX.index(parent.outline.input_px) + 2]
    # A parent's hidden layer flatters a child's score far more than it helps the trained child.
    space = CarvedSpace(chosen.parent, sizes_px, hidden_layer=False, only_relu=only_relu)
    return space.narrowed(*chosen.narrowings)
