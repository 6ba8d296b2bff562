"""Turns a loss and a latency into one number, for strategies that can follow only one."""

import numpy as np

from edgenas.predict.surrogate import Matrix
from edgenas.search.aims import Points
from edgenas.search.front import non_dominated

# Breaks ties between points that are equal in their worse respect (Knowles, 2006).
_SUM_WEIGHT = 0.05
_NARROWEST_LOG_RANGE = 0.02


class Chebyshev:
    """The larger of two weighted logs, each scaled to run from 0 to 1 along the known front."""

    def __init__(self, known: Points, worst_loss: float) -> None:
        front = non_dominated(*known)
        front = front[known.losses[front] <= max(worst_loss, known.losses.min())]
        corners = np.array([known.log_latencies[front], np.log(known.losses[front])])
        self._least = corners.min(1)
        self._range = np.maximum(np.ptp(corners, axis=1), _NARROWEST_LOG_RANGE)

    def __call__(self, log_latencies: Matrix, log_losses: Matrix, latency_weight: Matrix | float) -> Matrix:
        slowness = latency_weight * (log_latencies - self._least[0]) / self._range[0]
        loss = (1 - latency_weight) * (log_losses - self._least[1]) / self._range[1]
        demerit: Matrix = np.maximum(slowness, loss) + _SUM_WEIGHT * (slowness + loss)
        return demerit
