"""The first stage of a search on images: tuned parents and a lesson, from the cache or made now."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from edgenas.clock import Clock
from edgenas.graph.weights import Weights
from edgenas.messages import say
from edgenas.runs.budgets import Limits
from edgenas.runs.contender import Contender
from edgenas.runs.images import Images
from edgenas.runs.parent_cache import Schooling, TunedParent, schooling_key, store_schooling, stored_schooling
from edgenas.runs.parents import ParentTuner, cheapest, is_in_reach, uncut_contender
from edgenas.runs.session import Session
from edgenas.spaces.catalogue import PARENT_NAMED
from edgenas.spaces.parent import Parent
from edgenas.training.lesson import Answers, Lesson, lesson_views, teach
from edgenas.training.machine import torch_device
from edgenas.training.module import Network
from edgenas.training.pacing import arrays_of

_SHARE_OF_SEARCH = 0.34
# Shares of what is left of that when each step starts.
_STUDYING, _TUNING = 0.08, 0.85
_TRIAL_SHARE_OF_TUNING = 0.2
# Parents that had less of the time that this search could give them are tuned again.
_LEAST_SHARE_TO_REUSE = 0.7


def school(
    weights: Mapping[Parent, Weights],
    possible: Sequence[Parent],
    images: Images,
    limits: Limits,
    seed: int,
    session: Session,
) -> tuple[list[Contender], list[Contender], Lesson]:
    """The tuned parents, best first; any others that were tried; and what they have to teach.

    Only the `possible` parents have children that keep the limits.
    """
    clock = session.stage("schooling", _SHARE_OF_SEARCH)
    seconds = session.checkpoints.once("time for schooling", float, lambda: clock.seconds)

    def is_useful(tuned: TunedParent) -> bool:
        parent = PARENT_NAMED[tuned.parent]
        architecture = replace(parent.chain, input_px=tuned.input_px).lower(images.both.classes)
        return parent in possible and (is_in_reach(architecture, limits) or parent == cheapest(possible))

    def reused_or_made() -> tuple[Schooling, Weights]:
        key = schooling_key(weights, images)
        stored = stored_schooling(key)
        if (
            stored
            and stored[0].seconds >= _LEAST_SHARE_TO_REUSE * seconds
            and any(map(is_useful, stored[0].tuned))
        ):
            say("Reusing the parents that an earlier search tuned on these images.")
            return stored
        made = _tune_and_teach(ParentTuner(weights, images, limits, seed, session), possible, seconds, clock)
        store_schooling(key, *made)
        return made

    schooling, arrays = session.checkpoints.both("schooling", Schooling, reused_or_made)
    contenders = []
    for index, each in enumerate(schooling.tuned + schooling.tried):
        parent = PARENT_NAMED[each.parent]
        architecture = replace(parent.chain, input_px=each.input_px).lower(images.both.classes)
        network = Network.on_device(
            architecture, {name: arrays[f"{index} {name}"] for name in architecture.weight_shapes}
        )
        contenders.append(uncut_contender(parent, network, each.score, each.epochs, limits))
    answers = Answers(*(torch.from_numpy(arrays[role]).to(torch_device()) for role in ("logits", "features")))
    views = lesson_views(images.both, schooling.augmentation, schooling.seed)
    lesson = Lesson(views.subset(np.arange(len(answers.logits)), images.both), answers)
    return contenders[: len(schooling.tuned)], contenders[len(schooling.tuned) :], lesson


def _tune_and_teach(
    tuner: ParentTuner, possible: Sequence[Parent], seconds: float, clock: Clock
) -> tuple[Schooling, Weights]:
    session = tuner.session
    session.begin("tuning parents")
    tuner.study_images(clock.part(_STUDYING))
    tuned, tried = tuner.tune(possible, _TRIAL_SHARE_OF_TUNING, session.stage("tuning", _TUNING, clock))
    tuned.sort(key=lambda each: each.score.error)
    session.begin("asking the teachers")
    # Two parents together teach far better than the better one alone.
    shares = {each.network: each.score.error**-2 for each in tuned}
    views = lesson_views(tuner.images.both, tuner.augmentation, tuner.seed)
    arrays = arrays_of(vars(teach(shares, views, session.workers, clock, session.checkpoints.arrays).teacher))
    for index, each in enumerate(tuned + tried):
        arrays |= {f"{index} {name}": array for name, array in each.network.weights().items()}
    records = [
        TunedParent(each.outline.parent, each.outline.input_px, each.epochs, each.score)
        for each in tuned + tried
    ]
    schooling = Schooling(
        tuned=records[: len(tuned)],
        tried=records[len(tuned) :],
        augmentation=tuner.augmentation,
        seed=tuner.seed,
        seconds=seconds,
    )
    return schooling, arrays
