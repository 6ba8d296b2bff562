"""Picking along a front, and carving, against the parent that it cuts."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import require_checkpoint

from edgenas.data.image_set import load_sets
from edgenas.data.samples import find_samples
from edgenas.data.splits import split
from edgenas.runs.parents import uncut_network
from edgenas.search.front import non_dominated, spread
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.catalogue import BENCHMARK_SPACES, PARENTS
from edgenas.training.carve import Donor
from edgenas.training.classifier import judge, set_classifier
from edgenas.training.features import FeatureReader
from edgenas.training.fine_tune import fine_tune
from edgenas.training.importance import rank_channels
from edgenas.training.lesson import Lesson, choose_augmentation, lesson_views
from edgenas.training.module import Network
from edgenas.training.pacing import Recipe, Stint
from edgenas.training.pretrained import load_parent
from edgenas.training.ridge import predict_left_out, regress
from edgenas.training.views import Augmentation


def test_non_dominated_agrees_with_its_definition():
    random = np.random.default_rng(0)
    for _ in range(50):
        points = random.integers(8, size=(20, 2))
        expected = {tuple(a) for a in points if not any((b <= a).all() and (b < a).any() for b in points)}
        assert [tuple(each) for each in points[non_dominated(*points.T)]] == sorted(expected)


def test_spread_prefers_a_good_point_to_a_nearer_bad_one():
    assert spread([0, 1, 1.2, 2], [1, 0.9, 0.4, 0.2], [0, 1, 2]) == [0, 2, 3]
    assert sorted(spread([0, 1], [1, 0], [0, 0.1, 0.2])) == [0, 1]


def test_ranking_passes_over_copies_and_noise():
    signal = torch.randn(4000, 3, generator=torch.Generator().manual_seed(0))
    ranking = rank_channels(signal[:, [2, 0, 0, 1]], 3 * signal[:, :1] + signal[:, 1:2])
    assert ranking.order[:2].tolist() in ([1, 3], [2, 3])
    assert ranking.losses[:3] == pytest.approx([10, 1, 0], abs=0.4)


def test_leaving_out_matches_a_refit():
    source, target = torch.randn(200, 12, generator=torch.Generator().manual_seed(0)).split([10, 2], 1)
    refitted = regress(source[1:], target[1:], 0.1)(source[:1])
    torch.testing.assert_close(predict_left_out(source, target, 0.1)[:1], refitted, atol=0.01, rtol=0)


@pytest.fixture(scope="module")
def digits():
    splits = split(find_samples("digits"))
    train, choose, _ = load_sets([splits.train, splits.choose], splits.labels)
    return train.head(300), choose


def donor_of(parent, images, size_px=48):
    network = uncut_network(parent, size_px, load_parent(parent, require_checkpoint(parent)), images.classes)
    set_classifier(network, images)
    return Donor(CarvedSpace(parent), network, images.head(128))


@pytest.mark.parametrize("parent", PARENTS, ids=lambda parent: parent.name)
def test_carving_keeps_what_the_parent_knows(parent, digits):
    donor = donor_of(parent, digits[0])
    space, uncut = donor.space, donor.space.uncut(48)
    whole, original = (FeatureReader(each).of(digits[1]) for each in (donor.carve(uncut), donor.network))
    assert (whole - original).norm() < 0.02 * original.norm()
    half = space.canonical(uncut * 2 // 3)
    half[space.SIZE] = uncut[space.SIZE]
    child = donor.carve(half)
    assert child.architecture.macs < donor.network.architecture.macs / 2
    assert judge(child, *digits).accuracy_pct > judge(donor.network, *digits).accuracy_pct - 15


@pytest.mark.parametrize("name", BENCHMARK_SPACES)
def test_a_network_larger_than_its_parent_starts_as_the_parent(name, digits):
    space = BENCHMARK_SPACES[name]
    donor = donor_of(space.parent, digits[0])
    parent_pct = judge(donor.network, *digits).accuracy_pct
    for genes, most_lost in ((space.option_counts - 1, 8), (space.smallest(), 40)):
        child = donor.transplant(replace(space.chain(genes), input_px=48))
        assert judge(child, *digits).accuracy_pct > parent_pct - most_lost


def test_fine_tuning_starts_from_the_given_function_and_improves_it(small_parent, digits):
    donor = donor_of(small_parent, digits[0])
    child = donor.carve(donor.space.smallest())
    set_classifier(child, digits[0])
    before, features = judge(child, *digits), FeatureReader(child).of(digits[1])
    lesson = Lesson(lesson_views(digits[0], Augmentation(0.9, mirror=False), 0))
    untouched, trained = (
        fine_tune(lesson, Stint(child.weights()), seconds, 120, child.architecture, Recipe(12))
        for seconds in (0, 120)
    )
    assert [Recipe(12).epochs_in(each.steps, lesson.views) for each in (untouched, trained)] == pytest.approx(
        [0, 12], abs=0.1
    )
    unchanged = FeatureReader(Network(child.architecture, untouched.weights)).of(digits[1])
    torch.testing.assert_close(unchanged, features, atol=1e-3, rtol=1e-3)
    assert judge(Network(child.architecture, trained.weights), *digits).error < 0.8 * before.error


def test_shapes_are_flipped_but_digits_are_not(small_parent, digits, shapes):
    splits = split(find_samples(shapes))
    train, test, _ = load_sets([splits.train, splits.test], splits.labels)
    assert choose_augmentation(donor_of(small_parent, train, 96).network, train, test).mirror
    assert choose_augmentation(donor_of(small_parent, digits[0], 64).network, *digits) == Augmentation(
        mirror=False
    )
