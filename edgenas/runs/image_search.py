"""A search on the user's images, stage by stage: tune parents, carve children, audition them, train the best."""

from collections.abc import Mapping
from dataclasses import dataclass

from edgenas.errors import UserError
from edgenas.graph.weights import Weights
from edgenas.hardware.bench import Bench
from edgenas.runs.budgets import Limits
from edgenas.runs.contender import Contender
from edgenas.runs.finalists import audition, carved, pick_along, train_finalists
from edgenas.runs.int8_twins import best_twins, in_int8
from edgenas.runs.record import Effect
from edgenas.runs.request import Request
from edgenas.runs.retiming import repriced
from edgenas.runs.rounds import Family, explain_children, search_children, useful_range
from edgenas.runs.schooling import school
from edgenas.runs.session import Images, Session
from edgenas.spaces.carved import INPUT_SIZES_PX, CarvedSpace
from edgenas.spaces.parent import Parent
from edgenas.training.carve import Donor

# Each stage's share of the time that is left when it starts. Training the finalists takes the rest.
_SEARCHING, _AUDITIONING = 0.15, 0.14
_SEARCHING_FOR_A_COUNT = 0.6
# An int8 model can keep a budget that its float form breaks.
_INT8_REACH = 1.3


@dataclass(frozen=True)
class Terms:
    """`int8` holds the same budgets, on the int8 table. `bench` is None where timing is dear or impossible."""

    limits: Limits
    int8: Limits | None
    only_int8: bool
    bench: Bench | None


@dataclass(frozen=True)
class Outcome:
    finalists: list[Contender]
    stock: list[Contender]
    evaluations: int
    effects: list[Effect]


def search_images(
    weights: Mapping[Parent, Weights], images: Images, terms: Terms, request: Request, session: Session
) -> Outcome:
    workers, clock, seed, limits = session.workers, session.clock, request.seed, terms.limits
    tuned, tried, lesson = school(weights, images, limits, seed, session)
    teacher = tuned[0]

    session.begin("ranking channels")
    searching = clock.part(_SEARCHING_FOR_A_COUNT if request.evaluations else _SEARCHING)
    reach = (
        Limits(limits.lookup, _INT8_REACH * limits.latency_ms, _INT8_REACH * limits.memory_bytes)
        if terms.only_int8
        else limits
    )
    families = workers.map(lambda parent: _family(parent, images, reach, terms.only_int8), tuned)
    session.begin("carving " + " and ".join(dict.fromkeys(each.space.parent.name for each in tuned)))
    candidates = search_children(families, teacher.price.latency_ms, images, request, workers, searching)
    evaluations, effects = len(candidates), explain_children(candidates)
    candidates = in_int8(candidates, limits) if terms.only_int8 else candidates
    if not candidates:
        raise UserError(
            "The table has no network that keeps the budgets and builds. Raise them, or profile again."
        )
    span = useful_range(candidates, teacher.price.latency_ms, limits, request)
    if terms.bench:
        candidates, slowdown = repriced(
            candidates, pick_along(candidates, span, each=2), limits, terms.bench, clock
        )
        span = useful_range(candidates, slowdown * teacher.price.latency_ms, limits, request)

    session.begin("auditioning")
    chosen = audition(
        candidates, span, lesson.only(images.train), images, seed, workers, clock.part(_AUDITIONING)
    )
    twins = best_twins(list(chosen), terms.int8) if terms.int8 and not terms.only_int8 else []
    finalists = [*chosen.values(), *workers.map(lambda twin: carved(twin, images), twins)]
    # An uncut parent is in the space too, and joins the front while no child has matched it.
    unbeaten = teacher.score.error < min(each.score.error for each in finalists)
    uncut = [teacher] if unbeaten and not terms.only_int8 and limits.allow(teacher.price) else []

    # Nothing is chosen after this, so the images held out for choosing can now be learnt from.
    session.begin("training the finalists")
    trained = train_finalists(finalists, lesson, seed, workers, clock)
    stock = {(each.space.parent, each.network.architecture.input_px): each for each in tried + tuned}
    return Outcome(trained + uncut, list(stock.values()), evaluations, effects)


def _family(parent: Contender, images: Images, limits: Limits, only_relu: bool) -> Family:
    sizes_px = INPUT_SIZES_PX[: INPUT_SIZES_PX.index(parent.network.architecture.input_px) + 2]
    # A parent's hidden layer flatters a child's score far more than it helps the trained child.
    space = CarvedSpace(parent.space.parent, sizes_px, hidden_layer=False, only_relu=only_relu)
    return Family(Donor(space, parent.network, images.fitting), limits)
