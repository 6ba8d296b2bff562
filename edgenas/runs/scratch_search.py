"""A search of spaces with no parent: score many networks cheaply, then train the best from scratch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf

from edgenas.data.splits import Splits
from edgenas.runs.budgets import Limits
from edgenas.runs.conduct import Findings, Setting
from edgenas.runs.contender import measured
from edgenas.runs.finalists import SCRATCH_FINALISTS, pick_along, started, train_finalists
from edgenas.runs.images import load_images
from edgenas.runs.one_shot import darts_families, rank_agreement, supernet_families
from edgenas.runs.record import RankAgreement
from edgenas.runs.request import Request
from edgenas.runs.results import numbered
from edgenas.runs.retiming import repriced
from edgenas.runs.rounds import Candidate, Scorer, explain_candidates, search_families, useful_range
from edgenas.runs.scratch_family import LEAST_STEPS, ScratchFamily, plan_course
from edgenas.runs.session import Session, open_session
from edgenas.spaces.catalogue import SpaceChoice
from edgenas.spaces.scratch import ScratchSpace
from edgenas.training.fine_tune import scratch_recipe

# Each stage's share of the time that is left when it starts. Training the finalists takes the rest.
_SHARING = 0.2
_SEARCHING = {"train": 0.3, "supernet": 0.1, "darts": 0.2}
_SEARCHING_FOR_A_COUNT = 0.6
_CONFIRMING = 0.14
# A brief training under-rates large networks, so the front goes on to this share of the candidates' costs.
_REACH_QUANTILE = 0.9


def search_from_scratch(
    setting: Setting, chosen: SpaceChoice, method: str, splits: Splits, find_limits: Callable[[], Limits]
) -> Findings:
    request = setting.request
    with setting.cluster() as cluster:
        images = load_images(splits, setting.checkpoints, small_models=True)
        limits = find_limits()
        with open_session("Searching", setting.checkpoints, images.finishing_s, cluster) as session:
            course = plan_course(images, request.seed, session)
            families = [
                ScratchFamily(space.name, space.for_images_of(images.train.side_px), images, limits, course)
                for space in chosen.of_kind(ScratchSpace)
            ]
            # One space of several may be wholly over budget.
            families = [
                each for each in families if limits.allow(each.price(each.space.smallest()))
            ] or families
            scored, candidates, agreement = _candidates(families, method, request, session)
            span = _span(candidates, request)
            if bench := setting.quick_bench:
                candidates, _ = repriced(
                    candidates, pick_along(candidates, span, each=2), limits, bench, session
                )
                span = _span(candidates, request)
            finalists = [
                started(each, session) for each in pick_along(candidates, span, count=SCRATCH_FINALISTS)
            ]
            trained = train_finalists(
                finalists,
                course.final_lesson,
                replace(scratch_recipe(request.seed), least_steps=LEAST_STEPS),
                session,
            )
    return Findings(
        chosen.name,
        method,
        limits.lookup,
        numbered(measured(trained, setting, images.splits, limits.lookup)),
        [],
        len(scored),
        splits.seen_digests,
        effects=explain_candidates(scored),
        supernet=agreement,
    )


def _span(candidates: Sequence[Candidate], request: Request) -> tuple[float, float]:
    costs = sorted(each.log_cost for each in candidates)
    return useful_range(candidates, costs[int(_REACH_QUANTILE * len(costs))], request)


def _candidates(
    families: Sequence[ScratchFamily], method: str, request: Request, session: Session
) -> tuple[list[Candidate], list[Candidate], RankAgreement | None]:
    """All that were scored, and those to choose finalists from."""
    searched = families
    if method != "train":
        session.begin("training shared weights")
        learn = supernet_families if method == "supernet" else darts_families
        searched = learn(families, request.seed, session, session.stage("sharing", _SHARING))
    session.begin("scoring " + " and ".join(each.name for each in families))
    share = _SEARCHING_FOR_A_COUNT if request.evaluations else _SEARCHING[method]
    scored = search_families(searched, -inf, request, session, session.stage("searching", share))
    if method != "supernet":
        return scored, scored, None

    session.begin("training the favourites alone")
    alone, named = Scorer("the favourites", families, session), {each.name: each for each in families}
    favourites = pick_along(scored, _span(scored, request), each=3, count=SCRATCH_FINALISTS)
    done = {each.name for each in alone.candidates}
    waiting = [(named[each.family.name], each.genes) for each in favourites if each.name not in done]
    alone(waiting, session.stage("confirming", _CONFIRMING))
    confirmed = sorted(alone.candidates, key=lambda each: each.name)
    return scored, confirmed, rank_agreement(scored, confirmed)
