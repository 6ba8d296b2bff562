"""Growth from start to end: train the seed, fill the gallery, and train its front."""

from collections.abc import Callable
from dataclasses import replace

from edgenas.arch.network import Architecture
from edgenas.data.splits import Splits
from edgenas.runs.budgets import Limits
from edgenas.runs.conduct import Findings, Setting
from edgenas.runs.contender import Contender, measured
from edgenas.runs.finalists import SCRATCH_FINALISTS, pick_along, train_finalists
from edgenas.runs.folder import StoredNetwork
from edgenas.runs.gallery import GROWING_SHARE, Gallery, Member
from edgenas.runs.grow import GrowthPlan, Origin
from edgenas.runs.images import Images, load_images
from edgenas.runs.record import Outline
from edgenas.runs.results import numbered
from edgenas.runs.rounds import no_network
from edgenas.runs.scratch_family import LEAST_STEPS, fresh_network, plan_course
from edgenas.runs.session import open_session
from edgenas.training.classifier import judge_trained, set_classifier, without_classifier
from edgenas.training.fine_tune import onward_recipe, renormalise, scratch_recipe, student_recipe
from edgenas.training.module import Network

_SEEDING_SHARE = 0.03


def grow_gallery(
    setting: Setting,
    plan: GrowthPlan,
    origin: Origin | None,
    seeds: list[Architecture],
    splits: Splits,
    find_limits: Callable[[], Limits],
) -> Findings:
    request = setting.request
    with setting.cluster() as cluster:
        images = load_images(splits, setting.checkpoints, small_models=not origin)
        limits = find_limits()
        with open_session("Growing", setting.checkpoints, images.finishing_s, cluster) as session:
            course = plan_course(images, request.seed, session)
            recipe = onward_recipe(request.seed)
            if origin and origin.is_pretrained:
                recipe = replace(student_recipe(request.seed), pretrained=False)
            gallery = Gallery(course, limits, plan, recipe, session)
            if not gallery.members:
                session.begin("training the seed")
                (seed,) = session.workers.map(
                    lambda _: _seed(origin, seeds, images, limits, request.seed), [0]
                )
                first = recipe if origin else replace(scratch_recipe(request.seed), least_steps=LEAST_STEPS)
                seed, epochs = session.train(
                    "seed", seed, course.lesson, first, session.clock.part(_SEEDING_SHARE)
                )
                gallery.add(
                    StoredNetwork(seed.architecture, seed.weights()),
                    judge_trained(seed, images.held_out),
                    epochs,
                )
            session.begin("adding layers")
            growing = session.stage("growing", GROWING_SHARE)
            session.checkpoints.once("grown", int, lambda: gallery.grow(request.evaluations, growing))
            name = origin.model.architecture.parent if origin else "seed"
            finalists = [
                Contender(
                    str(each.number),
                    Outline.of_graph(name, each.network.architecture),
                    Network.on_device(each.network.architecture, each.network.weights),
                    each.price,
                    each.score,
                    each.epochs,
                )
                for each in _front(gallery.members)
            ]
            trained = train_finalists(finalists, course.final_lesson, recipe, session)
    seen = {*splits.seen_digests, *(origin.seen_digests if origin else ())}
    front = numbered(measured(trained, setting, images.splits, limits.lookup))
    strategy = "random" if plan.at_random else "petridish"
    return Findings(
        plan.mode, "grow", limits.lookup, front, [], len(gallery.members), sorted(seen), strategy=strategy
    )


def _seed(
    origin: Origin | None, seeds: list[Architecture], images: Images, limits: Limits, seed: int
) -> Network:
    if origin:
        network = without_classifier(seeds[0], origin.network.weights)
        if origin.is_pretrained:
            renormalise(network, images.fitting)
        set_classifier(network, images.fitting)
        return network
    if not (allowed := [each for each in seeds if limits.allow(limits.lookup.price(each))]):
        raise no_network()
    # The largest that the images fill, and that leaves half the budget to grow into.
    roomy = [
        each
        for each in allowed
        if each.input_px <= images.train.side_px
        and 2 * limits.lookup.price(each).latency_ms <= limits.latency_ms
    ]
    return fresh_network(roomy[-1] if roomy else allowed[0], seed)


def _front(members: list[Member]) -> list[Member]:
    """The seed too, so that what growth gained can be seen."""
    seed, *rest = members
    if not rest:
        return members
    costs, best = sorted(each.log_cost for each in rest), min(rest, key=lambda each: each.score.error)
    picks = pick_along(rest, (costs[0], costs[-1]), count=SCRATCH_FINALISTS - 2)
    return list(dict.fromkeys([seed, best, *picks]))
