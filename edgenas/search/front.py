"""Picks points along a trade-off between a cost and a loss, both to be minimised."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The loss that it is worth giving up to stand one whole step nearer to where a pick is wanted.
_SPACING_PRICE = 0.16


def non_dominated(costs: ArrayLike, losses: ArrayLike) -> NDArray[np.int64]:
    """Indices of the Pareto front, cheapest first."""
    order = np.lexsort(np.array([losses, costs], float))
    ordered = np.asarray(losses, float)[order]
    front: NDArray[np.int64] = order[ordered < np.minimum.accumulate(np.append(np.inf, ordered))[:-1]]
    return front


def excess(costs: NDArray[np.float64], losses: NDArray[np.float64]) -> NDArray[np.float64]:
    """How far each point lies above the front's convex hull: a merit that compares across costs."""
    hull: list[int] = []

    def slope(first: int, second: int) -> float:
        return float((losses[second] - losses[first]) / (costs[second] - costs[first]))

    for index in non_dominated(costs, losses):
        while len(hull) > 1 and slope(hull[-2], hull[-1]) >= slope(hull[-1], index):
            hull.pop()
        hull.append(index)
    return losses - np.interp(costs, costs[hull], losses[hull])


def spread(costs: ArrayLike, losses: ArrayLike, wanted_costs: Sequence[float]) -> list[int]:
    """A different good point near each wanted cost, while points last."""
    costs = np.asarray(costs, float)
    demerit = excess(costs, np.asarray(losses, float))
    step = max(float(np.ptp(wanted_costs)) / max(len(set(wanted_costs)) - 1, 1), 0.05)
    picks: list[int] = []
    for wanted in wanted_costs[: len(costs)]:
        penalty = demerit + _SPACING_PRICE * ((costs - wanted) / step) ** 2
        penalty[picks] = np.inf
        picks.append(int(penalty.argmin()))
    return picks
