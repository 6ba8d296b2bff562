"""Petridish's three phases: draw a parent from near the front, try candidates on it, and train the winners."""

from collections import Counter, deque
from dataclasses import dataclass, replace
from itertools import count, islice
from math import inf
from threading import Lock
from typing import NamedTuple

import numpy as np

from edgenas.arch.network import Architecture
from edgenas.arch.work import training_effort
from edgenas.clock import Clock
from edgenas.graph.weights import Weights
from edgenas.hardware.pricing import Price
from edgenas.runs.budgets import Limits
from edgenas.runs.folder import StoredNetwork
from edgenas.runs.grow import GrowthPlan
from edgenas.runs.scratch_family import Course
from edgenas.runs.session import Session
from edgenas.search.front import excess
from edgenas.spaces.growth import Growth, grown, propose
from edgenas.training.classifier import Score, judge_trained
from edgenas.training.fine_tune import fine_tune
from edgenas.training.machine import stop_if_asked
from edgenas.training.module import Network
from edgenas.training.pacing import Recipe, Stint
from edgenas.training.petridish import Dish, incubate

GROWING_SHARE = 0.45  # of the time; training the front takes most of the rest
_JOBS_A_WORKER = 40
# A parent's two phases together stay within what a stopped run may lose.
_JOB_S = (0.5, 17)
_INCUBATING_SHARE = 0.6
_CANDIDATES = {"network": 12, "cells": 6}
_WINNERS = {"network": 3, "cells": 1}
_THRIFTS = (0, 0, 1 / 3)  # a candidate's penalty goes as this power of the latency that it adds
_FIRST_LOUDNESS = 0.1
# How far above the front's hull, in log error, a parent is 1/e as likely to be drawn.
_NEARNESS = 0.04


@dataclass(frozen=True, eq=False)
class Member:
    number: int
    network: StoredNetwork
    price: Price
    log_cost: float
    score: Score
    epochs: float


class _Child(NamedTuple):
    network: StoredNetwork
    epochs: float


class _Hung(NamedTuple):
    architecture: Architecture
    score: Score
    epochs: float


def _try_candidates(
    course: Course,
    parent: StoredNetwork,
    growths: list[Growth],
    prices: list[float],
    recipe: Recipe,
    seconds: float,
) -> tuple[Dish, float]:
    dish = Dish(Network.on_device(parent.architecture, parent.weights), growths, recipe.seed)
    return dish, incubate(dish, course.lesson, prices, recipe, Clock(seconds))


def _train_child(
    course: Course, child: StoredNetwork, recipe: Recipe, seconds: float
) -> tuple[Weights, Score, float]:
    stint = fine_tune(course.lesson, Stint(child.weights), seconds, inf, child.architecture, recipe)
    score = judge_trained(Network.on_device(child.architecture, stint.weights), course.held_out)
    return stint.weights, score, recipe.epochs_in(stint.steps, course.lesson.views)


class Gallery:
    """Workers take winners to train from one queue; when that is empty, they draw a parent for the other."""

    def __init__(
        self, course: Course, limits: Limits, plan: GrowthPlan, recipe: Recipe, session: Session
    ) -> None:
        self._course, self._limits, self._plan, self._recipe, self._session = (
            course,
            limits,
            plan,
            recipe,
            session,
        )
        self.members: list[Member] = []
        for (architecture, score, epochs), weights in session.checkpoints.entries("gallery", _Hung):
            self._hang(StoredNetwork(architecture, weights), score, epochs)
        self._parents: deque[Member] = deque()
        self._children: deque[_Child] = deque()
        self._draws: Counter[int] = Counter()
        self._full: set[int] = set()
        self._random = np.random.default_rng([recipe.seed, len(self.members)])
        self._lock = Lock()

    def _hang(self, network: StoredNetwork, score: Score, epochs: float) -> None:
        price = self._limits.lookup.price(network.architecture)
        log_cost = self._limits.log_cost(network.architecture, price)
        self.members.append(Member(len(self.members), network, price, log_cost, score, epochs))

    def add(self, network: StoredNetwork, score: Score, epochs: float) -> None:
        with self._lock:
            self._session.checkpoints.append(
                "gallery", _Hung, _Hung(network.architecture, score, epochs), network.weights
            )
            self._hang(network, score, epochs)

    def grow(self, most_children: int | None, clock: Clock) -> int:
        """Gives the size of the gallery."""
        job_s = float(
            np.clip(GROWING_SHARE * self._session.checkpoints.clock.seconds / _JOBS_A_WORKER, *_JOB_S)
        )
        started = count(len(self.members))

        def work(_: int) -> None:
            while True:
                stop_if_asked()
                with self._lock:
                    child = self._children.popleft() if self._children else None
                    if not child and (clock.left_s < job_s or not self._queue_a_parent()):
                        return
                    if not child and next(started) > (most_children or inf):
                        return
                    parent = None if child else self._parents.popleft()
                    random = self._random.spawn(1)[0]
                recipe = replace(self._recipe, seed=int(random.integers(2**31)))
                if child:
                    seconds = job_s * (1 + _INCUBATING_SHARE * self._plan.at_random)
                    weights, score, epochs = self._session.workers.call(
                        _train_child, self._course, child.network, recipe, seconds
                    )
                    self.add(StoredNetwork(child.network.architecture, weights), score, child.epochs + epochs)
                elif parent:
                    self._attach(parent, recipe, random, _INCUBATING_SHARE * job_s)

        self._session.workers.spread(work, range(self._session.workers.count))
        return len(self.members)

    def _queue_a_parent(self) -> bool:
        """Near the front's hull, and seldom drawn before."""
        members = [each for each in self.members if each.number not in self._full]
        if members:
            above = excess(
                np.array([each.log_cost for each in members]), np.log([each.score.error for each in members])
            )
            merits = -above / _NEARNESS - [self._draws[each.number] for each in members]
            self._parents.append(
                parent := members[(merits + self._random.gumbel(size=len(members))).argmax()]
            )
            self._draws[parent.number] += 1
        return bool(members)

    def _price(self, parent: Architecture, growths: list[Growth]) -> Price | None:
        """None past the limits, or past what there is time to train."""
        shortcuts = [shortcut for growth in growths for shortcut in growth]
        child = grown(parent, [(f"trial{index}", each) for index, each in enumerate(shortcuts)])
        price, seed_effort = (
            self._limits.lookup.price(child),
            training_effort(self.members[0].network.architecture),
        )
        affordable = training_effort(child) <= max(self._course.most_effort, 3 * seed_effort)
        return price if affordable and self._limits.allow(price) else None

    def _attach(self, parent: Member, recipe: Recipe, random: np.random.Generator, seconds: float) -> None:
        architecture, mode = parent.network.architecture, self._plan.mode
        priced = (
            (each, self._price(architecture, [each]))
            for each in propose(architecture, mode == "cells", random)
        )
        offers = dict(islice(((each, price) for each, price in priced if price), _CANDIDATES[mode]))
        if not offers:
            self._full.add(parent.number)
            return
        growths = list(offers)
        added = np.array([max(each.latency_ms - parent.price.latency_ms, 1e-6) for each in offers.values()])
        if self._plan.at_random:
            dish, epochs = (
                Dish(Network.on_device(architecture, parent.network.weights), growths, recipe.seed),
                0.0,
            )
            order = random.permutation(len(growths))
        else:
            # Some parents grow with an eye to speed, and some for accuracy alone.
            added **= random.choice(_THRIFTS)
            prices = list((added / added.mean()).tolist())
            dish, epochs = self._session.workers.call(
                _try_candidates, self._course, parent.network, growths, prices, recipe, seconds
            )
            order = dish.strengths.detach().abs().cpu().argsort(descending=True, stable=True).numpy()
        winners: list[int] = []
        for number in order[: _WINNERS[mode]].tolist():
            if self._price(architecture, [growths[each] for each in (*winners, number)]):
                winners.append(number)
        self._children.append(
            _Child(StoredNetwork(*dish.merged(winners, _FIRST_LOUDNESS)), parent.epochs + epochs)
        )
