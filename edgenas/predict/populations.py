"""Judges a space by a sample of its networks (Radosavovic et al., 2020), and finds what to leave out of it."""

from collections.abc import Callable
from dataclasses import dataclass
from math import log
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import RidgeCV

from edgenas.errors import UserError
from edgenas.predict.encodings import one_hot
from edgenas.predict.surrogate import Matrix
from edgenas.spaces.genes import Genes, Narrowing, Value
from edgenas.spaces.space import Space

# An estimate, and its 95% bootstrap bounds.
type Interval = tuple[float, float, float]

RESAMPLES = 2000
_FEWEST_FOR_A_CURVE = 30
_FEWEST_TO_JUDGE_AN_OPTION = 2


@dataclass(frozen=True)
class Population:
    genes: Genes
    errors_pct: Matrix
    log_costs: Matrix

    def __len__(self) -> int:
        return len(self.errors_pct)

    def __getitem__(self, rows: NDArray[np.int64] | NDArray[np.bool_]) -> Population:
        return Population(self.genes[rows], self.errors_pct[rows], self.log_costs[rows])


def cost_matcher(errors_pct: Matrix, log_costs: Matrix) -> Callable[[Population], Matrix]:
    """Moves errors along the trend of error against cost, to the median cost, so that size alone wins nothing."""
    centre = np.median(log_costs)
    degree = min(1 + (len(log_costs) >= _FEWEST_FOR_A_CURVE), len(set(log_costs.tolist())) - 1)
    trend = np.polynomial.Polynomial(np.polynomial.polynomial.polyfit(log_costs - centre, errors_pct, degree))
    return lambda population: population.errors_pct - trend(population.log_costs - centre) + trend(0)


def _interval(estimate: float, resampled: Matrix) -> Interval:
    low, high = np.quantile(resampled, [0.025, 0.975]).round(3).tolist()
    return round(float(estimate), 3), low, high


def mean_interval(errors: Matrix, random: np.random.Generator) -> Interval:
    return _interval(errors.mean(), random.choice(errors, (RESAMPLES, len(errors))).mean(1))


def best_shares(options: Genes, count: int, errors: Matrix, random: np.random.Generator) -> Matrix:
    """How often each option is that of the best network, in resamples a quarter of the population's size."""
    rows = random.integers(len(errors), size=(RESAMPLES, max(len(errors) // 4, 2)))
    best = rows[np.arange(RESAMPLES), errors[rows].argmin(1)]
    return np.bincount(options[best], minlength=count) / RESAMPLES


def best_range(shares: Matrix, ordered: bool) -> list[int]:
    """The options that hold the best network 95% of the time: a run of them, where they have an order."""
    if ordered:
        low, high = np.searchsorted(shares.cumsum(), [0.025, 0.975])
        return list(range(low, high + 1))
    likeliest = np.argsort(-shares, kind="stable")
    return sorted(likeliest[: np.searchsorted(shares[likeliest].cumsum(), 0.95) + 1].tolist())


def propose_constraints(space: Space, population: Population, shrink: float) -> dict[str, list[Value]]:
    """Drops options until the space is `shrink` times smaller, always the one that gains most for what it removes.

    An option's effect comes from one regression on all options and on cost, so it holds at matched cost.
    """
    spread = (population.log_costs - population.log_costs.mean()) / (population.log_costs.std() or 1)
    active = np.array([space.active(genes) for genes in population.genes])
    present = one_hot(space.option_counts, population.genes) * active.repeat(space.option_counts, 1)
    # Cost is scaled up so that the ridge hardly shrinks its part.
    fit = RidgeCV(np.logspace(-1, 2, 7)).fit(
        np.column_stack([present, 30 * spread, 10 * spread**2]), population.errors_pct
    )
    edges = space.option_counts.cumsum()
    effects, counts = np.split(fit.coef_, edges), np.split(present.sum(0), edges)
    kept = [list(options) for options in space.allowance.options]
    constraints: dict[str, list[Value]] = {}
    left = whole = space.allowance.combinations
    settled: set[int] = set()
    while whole < shrink * left:
        offers = []
        for position, options in enumerate(kept):
            judged = [each for each in options if counts[position][each] >= _FEWEST_TO_JUDGE_AN_OPTION]
            if len(judged) > 1 and position not in settled:
                # A hole in the middle of a range is more likely noise than a finding.
                ends = [judged[0], judged[-1]] if space.genes[position].is_ordered else judged
                worst = max(ends, key=effects[position].__getitem__)
                gain = (effects[position][worst] - effects[position][judged].mean()) / (len(judged) - 1)
                offers.append((gain / log(len(options) / (len(options) - 1)), position, worst))
        if not offers or max(offers)[0] <= 0:
            break
        _, position, worst = max(offers)
        gene, rest = space.genes[position], [each for each in kept[position] if each != worst]
        tighter = constraints | {gene.name: [gene.options[each] for each in rest]}
        try:
            left = space.narrowed(Narrowing(tighter)).allowance.combinations
        except UserError:  # with the space's own rules, it would leave nothing
            settled.add(position)
        else:
            constraints, kept[position] = tighter, rest
    return constraints


def compare(
    narrowed: Matrix, whole: Matrix, random: np.random.Generator
) -> tuple[Interval, Literal["better", "no different", "worse"]]:
    """The change in mean error. It is no different while its interval holds 0."""
    first, second = (random.choice(each, (RESAMPLES, len(each))).mean(1) for each in (narrowed, whole))
    change = _interval(narrowed.mean() - whole.mean(), first - second)
    return change, "better" if change[2] < 0 else "worse" if change[1] > 0 else "no different"
