"""Successive halving: train all a little, extrapolate their curves, and go on only with the promising."""

from collections.abc import Callable, Sequence

import numpy as np

from edgenas.predict.surrogate import Matrix
from edgenas.search.front import spread

# Takes positions in the pool and a rung, trains those candidates on to that rung, and gives their losses.
type Advance = Callable[[list[int], int], Sequence[float]]

# Early curves are noisy, so each one's slope is drawn towards the mean of all. Over rungs of efforts 1 and 2,
# this much gives the two equal weight.
_PULL_TO_MEAN_SLOPE = 0.043


def extrapolate(efforts: Sequence[float], curves: Matrix, final_effort: float) -> Matrix:
    """The loss that each row of `curves` heads for, if its log falls as one over the root of the effort."""
    left = np.sqrt(efforts[0] / np.array([*efforts, final_effort]))
    left -= left[:-1].mean()
    logs = np.log(curves)
    own, evidence = logs @ left[:-1], left[:-1] @ left[:-1]
    mean_slope = own.mean() / evidence if evidence else 0
    slopes = (own + _PULL_TO_MEAN_SLOPE * mean_slope) / (evidence + _PULL_TO_MEAN_SLOPE)
    # Training is not expected to do harm, whatever a noisy curve says.
    final: Matrix = np.exp(logs.mean(1) + np.maximum(slopes, 0) * left[-1])
    return final


def successive_halving(
    advance: Advance,
    log_costs: Sequence[float],
    wanted_log_costs: Sequence[float],
    efforts: Sequence[float],
    final_effort: float,
) -> list[int]:
    """One survivor near each wanted cost, while candidates last. Each rung before the last keeps twice as many.

    `efforts` is the training that a candidate has had in all by each rung, in the unit of `final_effort`.
    """
    alive = np.arange(len(log_costs))
    curves = np.empty((len(alive), 0))
    for rung in range(len(efforts)):
        curves = np.column_stack([curves, advance(alive.tolist(), rung)])
        # A candidate whose training diverged stays only where nothing else is left.
        curves = np.clip(np.nan_to_num(curves, nan=1e6), 1e-6, 1e6)
        promise = np.log(extrapolate(efforts[: rung + 1], curves, final_effort))
        each = 2 ** (len(efforts) - 1 - rung)
        kept = spread(np.take(log_costs, alive), promise, [*wanted_log_costs] * each)
        alive, curves = alive[kept], curves[kept]
    return [int(position) for position in alive]
