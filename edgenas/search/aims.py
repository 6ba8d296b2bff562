"""What a search is after, and so which of a surrogate's offers are worth paying for."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from edgenas.predict.surrogate import Guess, Matrix
from edgenas.search.front import non_dominated, spread

_SHORTLIST = 1000


class Points(NamedTuple):
    """Networks that were paid for."""

    log_latencies: Matrix
    losses: Matrix


@dataclass(frozen=True)
class Span:
    """A good network at each of evenly spaced log latencies, between the two that `ends` gives."""

    ends: Callable[[Points], tuple[float, float]]
    worst_loss: float = inf
    # A little noise stands in for the surrogate's doubt, and keeps rounds from repeating themselves.
    noise: float = 0.015

    def pick(
        self, log_latencies: Matrix, guess: Guess, known: Points, count: int, random: np.random.Generator
    ) -> list[int]:
        wanted = random.permutation(np.linspace(*self.ends(known), count))
        noisy = guess.mean + random.normal(0, self.noise, len(log_latencies))
        return spread(log_latencies, noisy, wanted.tolist())


@dataclass(frozen=True)
class Hypervolume:
    """The largest area between the front and a reference point, in the plane of latency and loss."""

    worst_latency: float
    worst_loss: float

    def of(self, latencies: Matrix, losses: Matrix) -> float:
        edges, levels = self._steps(latencies, losses)
        return float(np.diff(edges) @ (self.worst_loss - levels))

    def _steps(self, latencies: Matrix, losses: Matrix) -> tuple[Matrix, Matrix]:
        """The front as a staircase: its edges, and the least loss between each two."""
        front = non_dominated(latencies, losses)
        front = front[(latencies[front] < self.worst_latency) & (losses[front] < self.worst_loss)]
        return np.array([0, *latencies[front], self.worst_latency]), np.array(
            [self.worst_loss, *losses[front]]
        )

    def expected_gains(self, latencies: Matrix, guess: Guess, known: Points) -> Matrix:
        """Exact, since latency is known and the loss is log-normal: each step's width times its expected drop."""
        edges, levels = self._steps(np.exp(known.log_latencies), known.losses)
        widths = np.maximum(edges[1:] - np.maximum(edges[:-1], latencies[:, None]), 0)
        mean, deviation = guess.mean[:, None], np.maximum(guess.deviation[:, None], 1e-9)
        lead = (np.log(levels) - mean) / deviation
        drops = levels * ndtr(lead) - np.exp(mean + deviation**2 / 2) * ndtr(lead - deviation)
        gains: Matrix = (widths * drops).sum(1)
        return gains

    def pick(
        self, log_latencies: Matrix, guess: Guess, known: Points, count: int, random: np.random.Generator
    ) -> list[int]:
        """One by one, each believed to turn out as guessed, so that the next looks elsewhere."""
        latencies = np.exp(log_latencies)
        # A pick only lowers the others' gains, so those far behind at first will not come to lead.
        leaders = np.argsort(-self.expected_gains(latencies, guess, known), kind="stable")[
            : _SHORTLIST + count
        ]
        picks: list[int] = []
        for _ in range(min(count, len(leaders))):
            believed = Points(
                np.append(known.log_latencies, log_latencies[picks]),
                np.append(known.losses, np.exp(guess.mean[picks])),
            )
            shortlisted = Guess(guess.mean[leaders], guess.deviation[leaders])
            best = self.expected_gains(latencies[leaders], shortlisted, believed).argmax()
            picks.append(int(leaders[best]))
            leaders = np.delete(leaders, best)
        return picks


type Aim = Span | Hypervolume
