"""The strategies, on a problem whose front is known."""

from itertools import product

import numpy as np
import pytest

from edgenas.clock import Clock
from edgenas.predict.surrogate import Guess
from edgenas.runs.budgets import Budgets, Limits
from edgenas.runs.predicted_search import search_predictions
from edgenas.runs.request import Request
from edgenas.runs.target import DeviceChoice, open_target
from edgenas.search.aims import Hypervolume, Points, Span
from edgenas.search.front import non_dominated
from edgenas.search.loop import STRATEGIES, Schedule, run_strategy
from edgenas.search.names import STRATEGY_NAMES
from edgenas.search.nsga2 import evolve
from edgenas.search.problem import Costs, Problem
from edgenas.spaces.once_for_all import OnceForAll

AREA = Hypervolume(worst_latency=12, worst_loss=20)
SPAN = Span(lambda known: (0, 2))


class ToySpace:
    """The last gene is inactive unless the first is at its top."""

    def __init__(self, genes):
        self.option_counts = np.full(genes, 6)

    def canonical(self, genes):
        return np.append(genes[:-1], genes[-1] * (genes[0] == 5))

    def sample(self, random):
        return self.canonical(random.integers(self.option_counts))


def waste(population):
    return np.abs(population[:, 1:-1] - 3).sum(1)


def loss(population):
    return 7.0 - population[:, 0] + waste(population)


class Toy(Problem):
    """The first gene trades latency for loss; the middle ones are best at 3."""

    def __init__(self, genes=8, most_ms=5):
        self.space, self.most_ms = ToySpace(genes), most_ms

    def costs(self, population):
        latencies = 1 + population[:, 0] + 0.01 * population[:, 1:].sum(1)
        return Costs(np.log(latencies)[:, None], latencies - self.most_ms)

    def features(self, population):
        return np.column_stack([population[:, 0], np.abs(population[:, 1:] - 3)]).astype(float)


def search(name, problems, evaluations, seed=0, aim=AREA, clock=None):
    paid = []

    def pay(proposals):
        paid.extend((position, *genes.tolist()) for position, genes in proposals)
        return [loss(genes[None])[0] for _, genes in proposals]

    return paid, run_strategy(name, problems, pay, aim, Schedule(16, 12, evaluations), seed, clock)


def test_every_name_has_a_strategy():
    assert tuple(STRATEGIES) == STRATEGY_NAMES


@pytest.mark.parametrize("name", STRATEGY_NAMES)
def test_a_strategy_keeps_its_budgets_repeats_itself_and_never_pays_twice(name):
    problems = [Toy(), Toy(genes=5)]
    paid, ledgers = search(name, problems, 45, aim=SPAN)
    assert len(paid) == len(set(paid)) == 45
    for problem, ledger in zip(problems, ledgers, strict=True):
        assert (problem.costs(ledger.genes).overshoot <= 0).all()
        assert (problem.canonical(ledger.genes) == ledger.genes).all()
    assert search(name, problems, 45, aim=SPAN, clock=Clock(600))[0] == paid
    assert search(name, problems, 45, aim=SPAN, clock=Clock(0))[0] == paid[:16]
    assert search(name, problems, 16, seed=1, aim=SPAN)[0] != paid[:16]


@pytest.mark.parametrize("name", STRATEGY_NAMES)
def test_a_strategy_ends_when_a_tight_limit_leaves_nothing_to_try(name):
    assert search(name, [Toy(most_ms=1)], 30)[0] == [(0,) * 9]
    listed = Toy(genes=3, most_ms=2.5)
    listed.members = np.unique(listed.canonical(np.array(list(product(range(6), repeat=3)))), axis=0)
    assert sorted(search(name, [listed], 30)[0]) == list(product([0], range(2), range(6), [0]))


@pytest.mark.parametrize("name", sorted(set(STRATEGY_NAMES) - {"random"}))
def test_a_strategy_learns(name):
    evaluations = 52 if name in ("surrogate", "bayes") else 160
    areas = []
    for each in (name, "random"):
        (ledger,) = search(each, [Toy(genes=12)], evaluations)[1]
        areas.append(AREA.of(np.exp(ledger.log_costs[:, 0]), ledger.losses))
    assert areas[0] > 1.1 * areas[1]


def test_nsga2_finds_a_known_front_within_its_limit():
    problem, random = Toy(), np.random.default_rng(0)

    def evaluate(population):
        objectives = np.column_stack([population[:, 0] + waste(population), loss(population)])
        return objectives, 2.0 - population[:, 0]

    met = evolve(problem, evaluate, problem.sample(random, 24), 24, 50, random)
    objectives, overshoot = evaluate(met)
    assert overshoot.max() <= 0
    assert len(np.unique(met, axis=0)) == len(met)
    assert objectives[non_dominated(*objectives.T)].tolist() == [[2, 5], [3, 4], [4, 3], [5, 2]]


def test_hypervolume_counts_the_dominated_cells():
    random = np.random.default_rng(0)
    for _ in range(30):
        points = random.integers(1, 25, (6, 2))
        cells = sum((points <= cell).all(1).any() for cell in product(range(12), range(20)))
        assert AREA.of(*points.T) == cells


def test_the_expected_gain_is_the_mean_of_simulated_gains():
    latencies, losses = np.array([2.0, 5, 9]), np.array([15.0, 8, 6])
    draws = np.random.default_rng(0).lognormal(np.log(9), 0.5, 4000)
    areas = [AREA.of(np.append(latencies, 3), np.append(losses, draw)) for draw in draws]
    guess = Guess(np.log([9]), np.array([0.5]))
    expected = AREA.expected_gains(np.array([3.0]), guess, Points(np.log(latencies), losses))
    assert expected == pytest.approx(np.mean(areas) - AREA.of(latencies, losses), rel=0.05)


@pytest.mark.parametrize("name", STRATEGY_NAMES)
def test_a_search_without_images_keeps_every_budget(name):
    space, budgets = OnceForAll(), Budgets(max_latency_ms=40.0, min_accuracy_pct=72.0)
    with open_target(DeviceChoice("jetson")) as target:
        limits = Limits.within(budgets, target.require_lookup(), [space.build(space.smallest(), 1000)])
    results, evaluations = search_predictions(
        space, limits, "fp32", Request(budgets=budgets, evaluations=100, strategy=name), Clock(600)
    )
    assert evaluations == 100 and len(results) > 2
    assert all(each.model.latency_ms < 40 and each.model.accuracy_pct >= 72 for each in results)
