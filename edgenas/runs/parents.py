"""Finds the input size and the parents that suit the images, and tunes them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import log

from edgenas.arch.network import Architecture
from edgenas.clock import Clock
from edgenas.graph.weights import Weights
from edgenas.runs.budgets import Limits
from edgenas.runs.contender import Contender
from edgenas.runs.images import Images
from edgenas.runs.record import Outline
from edgenas.runs.session import Session
from edgenas.spaces.carved import INPUT_SIZES_PX
from edgenas.spaces.catalogue import PARENT_NAMED
from edgenas.spaces.parent import Parent
from edgenas.training.classifier import (
    Score,
    judge_trained,
    judge_untrained,
    set_classifier,
    without_classifier,
)
from edgenas.training.fine_tune import parent_recipe
from edgenas.training.lesson import Lesson, choose_augmentation, lesson_views
from edgenas.training.module import Network
from edgenas.training.views import Augmentation

_PROBE_SIZES_PX = (64, 96, 128, 160, 192, 224)
# Even tiny images are best read enlarged, as the parents learnt on large ones.
_ALWAYS_WORTH_PX = 128
_TRIAL_PX = 96
_SHORTEST_TRIAL_S = 12
# How much error, in logs, each choice gives up to take 1/e of the time.
_SIZE_THRIFT = 0.05
_DONOR_THRIFT = 0.15
_FEWEST_TUNING_VIEWS = 8000
# Carving reaches down to about this share of a parent's latency and stays accurate.
_REACH = 0.2


@dataclass(frozen=True)
class _Trial:
    contender: Contender
    views_per_s: float

    def demerit(self, thrift: float) -> float:
        return log(self.contender.score.error) + thrift * self.contender.price.logs[0]


def uncut_network(parent: Parent, size_px: int, weights: Weights, classes: int) -> Network:
    """With an empty classifier."""
    return without_classifier(replace(parent.chain, input_px=size_px).lower(classes), weights)


def uncut_contender(
    parent: Parent, network: Network, score: Score, epochs: float, limits: Limits
) -> Contender:
    size_px, price = network.architecture.input_px, limits.lookup.price(network.architecture)
    outline = Outline.of(parent.name, replace(parent.chain, input_px=size_px))
    return Contender(f"{parent.name}-{size_px}", outline, network, price, score, epochs)


def is_in_reach(parent: Architecture, limits: Limits) -> bool:
    return _REACH * limits.lookup.price(parent).latency_ms < limits.latency_ms


def cheapest(parents: Iterable[Parent]) -> Parent:
    return min(parents, key=lambda each: each.chain.lower(2).macs)


def _smaller_px(size_px: int, steps: int) -> int:
    return INPUT_SIZES_PX[max(INPUT_SIZES_PX.index(size_px) - steps, 0)]


class ParentTuner:
    """`weights` is in order of promise. A short run tries only the first two."""

    def __init__(
        self, weights: Mapping[Parent, Weights], images: Images, limits: Limits, seed: int, session: Session
    ) -> None:
        self.weights, self.images, self.limits, self.seed = weights, images, limits, seed
        self.session, self.workers = session, session.workers
        self.augmentation = Augmentation()
        self.best_px = _TRIAL_PX

    def study_images(self, clock: Clock) -> None:
        """Ask the cheapest parent, untuned, how large the images should be and how they may be flipped."""
        parent = cheapest(self.weights)
        fitting, held_out = self.images.fitting, self.images.held_out

        def network(size_px: int) -> Network:
            return uncut_network(parent, size_px, self.weights[parent], fitting.classes)

        def study(size_px: int | None) -> float:
            if size_px is None:
                self.augmentation = choose_augmentation(network(_TRIAL_PX), fitting, held_out)
            elif clock.left_s or size_px <= _TRIAL_PX:
                return log(judge_untrained(network(size_px), fitting).error) + _SIZE_THRIFT * log(size_px**2)
            return float("inf")

        sizes_px = [size for size in _PROBE_SIZES_PX if size <= max(fitting.side_px, _ALWAYS_WORTH_PX)]

        def findings() -> tuple[int, Augmentation]:
            _, *demerits = self.workers.map(study, [None, *sizes_px])
            return min(zip(demerits, sizes_px, strict=True))[1], self.augmentation

        self.best_px, self.augmentation = self.session.checkpoints.once(
            "study", tuple[int, Augmentation], findings
        )

    def tune(
        self, possible: Sequence[Parent], trial_share: float, clock: Clock
    ) -> tuple[list[Contender], list[Contender]]:
        """Tune two: the most promising, and the one that does best for its latency in a short trial.

        Returns those two, and all the parents as their trials left them.
        """
        trying, once = self.session.stage("trials", trial_share, clock), self.session.checkpoints.once
        parents = possible[
            : once(
                "trials", int, lambda: max(2, int(trying.seconds * self.workers.count / _SHORTEST_TRIAL_S))
            )
        ]
        trials = self.workers.share_time(self._trial, parents, [1] * len(parents), trying)

        def plan(trial: _Trial, largest_px: int) -> tuple[Contender, int]:
            views = trial.views_per_s * clock.left_s * min(1, self.workers.count / 2)
            needed = min(_FEWEST_TUNING_VIEWS, 8 * len(self.images.train))
            affordable_px = trial.contender.network.architecture.input_px * (views / needed) ** 0.5
            return trial.contender, max(
                size for size in INPUT_SIZES_PX if size <= max(min(affordable_px, largest_px), 64)
            )

        # A trial is too short to be fair to a large parent, which starts slowly and ends best.
        teacher, others = trials[0], trials[1:] or trials
        in_reach = [each for each in others if is_in_reach(each.contender.network.architecture, self.limits)]
        second = min(in_reach or others, key=lambda each: each.demerit(_DONOR_THRIFT if in_reach else 10))
        first = plan(teacher, self.best_px)
        plans = [
            first,
            plan(second, _smaller_px(first[1], 2) if second is teacher else _smaller_px(self.best_px, 1)),
        ]
        named = {each.contender.name: each.contender for each in trials}
        kept = once("plans", list[tuple[str, int]], lambda: [(each.name, size_px) for each, size_px in plans])
        jobs = [(f"tuning {number}", named[name], size_px) for number, (name, size_px) in enumerate(kept)]
        tuned = self.workers.share_time(self._tune_further, jobs, [1, 1], clock)
        return tuned, [each.contender for each in trials]

    def _trial(self, parent: Parent, clock: Clock) -> _Trial:
        size_px, name = min(_TRIAL_PX, self.best_px), f"trial of {parent.name}"
        contender, seconds = self._train(name, parent, self.weights[parent], (size_px,), clock)
        speed = self.session.checkpoints.once(f"speed in {name}", float, lambda: contender.epochs / seconds)
        return _Trial(contender, speed * len(self.images.train))

    def _tune_further(self, job: tuple[str, Contender, int], clock: Clock) -> Contender:
        name, tried, size_px = job
        # Children are often smaller, so it also sees a smaller size.
        sizes_px = (size_px, size_px, _smaller_px(size_px, 3))
        tuned, _ = self._train(
            name, PARENT_NAMED[tried.outline.parent], tried.network.weights(), sizes_px, clock
        )
        return replace(tuned, epochs=tried.epochs + tuned.epochs)

    def _train(
        self, name: str, parent: Parent, weights: Weights, sizes_px: Sequence[int], clock: Clock
    ) -> tuple[Contender, float]:
        """Also gives the seconds that the training itself took."""
        images, seed = self.images.train, self.seed + sizes_px[0]
        network = uncut_network(parent, sizes_px[0], weights, images.classes)
        if not (resumed := self.session.checkpoints.has(name)):
            set_classifier(network, self.images.fitting.head(max(500, 4 * images.classes)))
        training = clock.part(0.97)
        allowed_s = self.session.checkpoints.noted(f"time for {name}", float, lambda: training.seconds)
        lesson = Lesson(lesson_views(images, self.augmentation, seed))
        network, epochs = self.session.train(
            name, network, lesson, replace(parent_recipe(seed), sizes_px=sizes_px), training
        )
        seconds = max(training.spent_s, resumed * allowed_s)
        return uncut_contender(
            parent, network, judge_trained(network, self.images.held_out), epochs, self.limits
        ), seconds
