"""The first stage of a search on images: tuned parents and a lesson, from the cache or made now."""

from collections.abc import Mapping

from edgenas.graph.weights import Weights
from edgenas.messages import say
from edgenas.runs.budgets import Limits
from edgenas.runs.contender import Contender
from edgenas.runs.parent_cache import Schooling, TunedParent, schooling_key, store_schooling, stored_schooling
from edgenas.runs.parents import ParentTuner, cheapest, is_in_reach, uncut_contender
from edgenas.runs.session import Images, Session
from edgenas.spaces.parent import Parent
from edgenas.training.lesson import Lesson, lesson_views, teach

_SHARE_OF_SEARCH = 0.34
# Shares of what is left of that when each step starts.
_STUDYING, _TUNING = 0.08, 0.85
_TRIAL_SHARE_OF_TUNING = 0.2
# Parents that had less of the time that this search could give them are tuned again.
_LEAST_SHARE_TO_REUSE = 0.7


def school(
    weights: Mapping[Parent, Weights], images: Images, limits: Limits, seed: int, session: Session
) -> tuple[list[Contender], list[Contender], Lesson]:
    """The tuned parents, best first; any others that were tried; and what they have to teach."""
    workers, clock = session.workers, session.clock.part(_SHARE_OF_SEARCH)
    key = schooling_key(weights, images)
    stored = stored_schooling(key, {parent.name: parent for parent in weights}, images)
    if (
        stored
        and stored.seconds >= _LEAST_SHARE_TO_REUSE * clock.seconds
        and any(
            is_in_reach(each.network, limits) or each.parent == cheapest(weights) for each in stored.parents
        )
    ):
        say("Reusing the parents that an earlier search tuned on these images.")
        tuned = workers.map(
            lambda each: uncut_contender(each.parent, each.network, each.epochs, limits, images),
            stored.parents,
        )
        return tuned, [], stored.lesson

    session.begin("tuning parents")
    tuner = ParentTuner(weights, images, limits, seed, session)
    tuner.study_images(clock.part(_STUDYING))
    tuned, tried = tuner.tune(_TRIAL_SHARE_OF_TUNING, clock.part(_TUNING))
    tuned.sort(key=lambda each: each.score.error)
    session.begin("asking the teachers")
    # Two parents together teach far better than the better one alone.
    shares = {each.network: each.score.error**-2 for each in tuned}
    lesson = teach(shares, lesson_views(images.both, tuner.augmentation, seed), workers, clock)
    parents = [TunedParent(each.space.parent, each.network, each.epochs) for each in tuned]
    store_schooling(key, Schooling(parents, lesson, tuner.augmentation, seed, clock.seconds))
    return tuned, tried, lesson
