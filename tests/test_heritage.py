"""What a second search on the same parents takes over from the first."""

from dataclasses import replace
from math import inf, nan

import numpy as np
import pytest
from conftest import draw_shapes

from edgenas import cache
from edgenas.clock import Clock
from edgenas.data.samples import find_samples
from edgenas.data.splits import split
from edgenas.graph.weights import initial_weights
from edgenas.runs.budgets import Limits
from edgenas.runs.checkpoints import Checkpoints
from edgenas.runs.contender import Contender
from edgenas.runs.heritage import Heritage, covers
from edgenas.runs.images import load_images
from edgenas.runs.request import Request
from edgenas.runs.rounds import Family, Scored
from edgenas.runs.target import DeviceChoice, open_target
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.mobilenet import V3_SMALL
from edgenas.training.classifier import Score
from edgenas.training.module import Network

SPACE = CarvedSpace(V3_SMALL, hidden_layer=False)


class PricedOnly(Family):
    score = start = outline = choices = None


def contender(child, value, epochs=0):
    architecture = child.architecture
    weights = {
        name: np.full_like(each, value) for name, each in initial_weights(architecture.weight_shapes).items()
    }
    return Contender(
        child.name, None, Network.on_device(architecture, weights), child.price, child.score, epochs
    )


@pytest.fixture
def first(tmp_path):
    """Its children from fastest to slowest, of which every other one was trained; and a way to search again."""
    checkpoints = Checkpoints(tmp_path / "first", Clock(600))
    images = load_images(split(find_samples(draw_shapes(tmp_path / "shapes", 12))), checkpoints)
    with open_target(DeviceChoice("jetson")) as target:
        family = PricedOnly("small", SPACE, images, Limits(target.require_lookup(), inf, inf))
    random = np.random.default_rng(0)
    children = [
        Scored("small", SPACE.sample(random).tolist(), Score(0.3, 80)).candidate_of(family) for _ in range(18)
    ]
    children.sort(key=lambda each: each.log_cost)

    def heritage(run, parent=1, count=800, **options):
        return Heritage(
            [contender(children[0], parent)],
            [SPACE],
            replace(images, scoring_count=count),
            Request(**options),
            Checkpoints(tmp_path / run, Clock(600)),
        )

    heritage("first").bequeath(children, [contender(each, 7, epochs=5) for each in children[::2]])
    return children, family, heritage


def test_a_tighter_budget_goes_on_from_the_children_that_keep_it(first):
    children, family, heritage = first
    tight = PricedOnly(
        "small", SPACE, family.images, replace(family.limits, latency_ms=children[5].price.latency_ms)
    )
    second = heritage("second", count=300)
    assert {each.name for each in second.candidates([tight])} == {each.name for each in children[:6]}
    assert second.images.scoring_count == 800
    veteran, novice = (second.restored(contender(each, 0)) for each in children[:2])
    assert (veteran.epochs, novice.epochs) == (5, 0)
    assert all((each == 7).all() for each in veteran.network.weights().values())

    second.bequeath(second.candidates([tight]), [contender(children[0], 8, epochs=9)])
    third = heritage("third")
    assert sorted(each.name for each in third.candidates([family])) == sorted(each.name for each in children)
    assert [third.restored(contender(each, 0)).epochs for each in children[::2]] == [9] + [5] * 8


def test_a_much_shorter_search_leaves_veterans_as_they_are(first):
    children, _, heritage = first
    veteran, novice = (contender(each, 0) for each in children[:2])
    short, long = heritage("short", minutes=7), heritage("long", minutes=14)
    assert short.is_finished(veteran)
    assert not short.is_finished(novice)
    assert not long.is_finished(veteran)


def test_veterans_spare_the_audition_unless_others_score_far_better(first):
    children, _, heritage = first
    second, span = heritage("second"), (children[0].log_cost, children[-1].log_cost)
    assert len(set(second.settled(children, span)) & set(children[::2])) > 5
    children[1::2] = [replace(each, score=Score(0.1, 95)) for each in children[1::2]]
    assert not second.settled(children, span)


def test_children_of_a_tighter_budget_or_of_one_parent_do_not_replace_the_seeds(first):
    children, family, _ = first
    dearest = children[-1].log_cost
    assert covers(children, [family], dearest)
    assert not covers(children, [family], dearest + 1)
    assert not covers(children, [family, PricedOnly("large", SPACE, family.images, family.limits)], dearest)


def test_nothing_passes_to_another_search_or_back_to_its_own(first):
    children, family, heritage = first
    others = [{"parent": 2}, {"seed": 1}, {"strategy": "random"}, {"evaluations": 20}, {"count": 2000}]
    for number, difference in enumerate(others):
        assert not heritage(f"other {number}", **difference).candidates([family]), difference
    heritage("count", evaluations=8).bequeath([], [])
    heritage("diverged").bequeath([], [replace(contender(children[1], 0), score=Score(nan, 0))])
    assert len(heritage("unharmed").candidates([family])) == len(children)
    assert not heritage("first").candidates([family])
    (entry,) = cache.entries("children")
    entry.write_bytes(entry.read_bytes()[:100])
    assert not heritage("after damage").candidates([family])
