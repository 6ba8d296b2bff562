"""A search on the user's images, stage by stage: tune parents, carve children, audition them, train the best."""

from collections.abc import Mapping
from dataclasses import dataclass

from edgenas.errors import UserError
from edgenas.graph.weights import Weights
from edgenas.runs.budgets import Limits
from edgenas.runs.contender import Contender
from edgenas.runs.finalists import FINALISTS, audition, pick_along, train_finalists
from edgenas.runs.parents import ParentTuner
from edgenas.runs.request import Request
from edgenas.runs.rounds import Family, search_children, useful_range
from edgenas.runs.session import Images, Session
from edgenas.spaces.carved import INPUT_SIZES_PX, CarvedSpace
from edgenas.spaces.parent import Parent
from edgenas.training.carve import Donor
from edgenas.training.lesson import lesson_views, teach

# Each stage's share of the time that is left when it starts. Training the finalists takes the rest.
_STUDYING, _TUNING, _SEARCHING, _TEACHING, _AUDITIONING = 0.03, 0.27, 0.15, 0.08, 0.14
_SEARCHING_FOR_A_COUNT = 0.6
_TRIAL_SHARE_OF_TUNING = 0.2
_SHORTEST_AUDITION_S = 5


@dataclass(frozen=True)
class Outcome:
    finalists: list[Contender]
    stock: list[Contender]
    evaluations: int


def search_images(
    weights: Mapping[Parent, Weights], images: Images, limits: Limits, request: Request, session: Session
) -> Outcome:
    workers, clock, seed = session.workers, session.clock, request.seed

    session.announce("tuning parents")
    tuner = ParentTuner(weights, images, limits, seed, session)
    tuner.study_images(clock.part(_STUDYING))
    tuned, tried = tuner.tune(_TRIAL_SHARE_OF_TUNING, clock.part(_TUNING))
    teacher = min(tuned, key=lambda each: each.score.error)

    session.announce("carving " + " and ".join(dict.fromkeys(each.space.parent.name for each in tuned)))
    searching = clock.part(_SEARCHING_FOR_A_COUNT if request.evaluations else _SEARCHING)

    # A parent's hidden layer flatters a child's score far more than it helps the trained child.
    def family(parent: Contender) -> Family:
        sizes_px = INPUT_SIZES_PX[: INPUT_SIZES_PX.index(parent.network.architecture.input_px) + 2]
        return Family(
            Donor(
                CarvedSpace(parent.space.parent, sizes_px, hidden_layer=False), parent.network, images.fitting
            ),
            limits,
        )

    candidates = search_children(
        workers.map(family, tuned), teacher.price.latency_ms, images, request, workers, searching
    )
    if not candidates:
        raise UserError(
            "The table has no network that keeps the budgets and builds. Raise them, or profile again."
        )
    span = useful_range(candidates, teacher.price.latency_ms, limits, request)

    session.announce("auditioning")
    lesson = teach(
        teacher.network, lesson_views(images.both, tuner.augmentation, seed), workers, clock.part(_TEACHING)
    )
    auditioning = clock.part(_AUDITIONING)
    time_for_rivals = auditioning.seconds * workers.count > 2 * FINALISTS * _SHORTEST_AUDITION_S
    hopefuls = pick_along(candidates, span, FINALISTS, each=1 + time_for_rivals)
    auditioned = audition(hopefuls, lesson.only(images.train), images, seed, workers, auditioning)
    finalists = pick_along(auditioned, span, FINALISTS)
    # An uncut parent is in the space too, and joins the front while no child has matched it.
    unbeaten = teacher.score.error < min(each.score.error for each in finalists)
    uncut = [teacher] if unbeaten and limits.allow(teacher.price) else []

    # Nothing is chosen after this, so the images held out for choosing can now be learnt from.
    session.announce("training the finalists")
    trained = train_finalists(finalists, lesson, seed, workers, clock)
    stock = {(each.space.parent, each.network.architecture.input_px): each for each in tried + tuned}
    return Outcome(trained + uncut, list(stock.values()), len(candidates))
