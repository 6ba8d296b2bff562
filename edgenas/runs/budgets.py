"""The limits that a user sets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf, log
from statistics import fmean
from typing import Self

from pydantic import NonNegativeInt, PositiveFloat

from edgenas.arch.network import Architecture
from edgenas.errors import UserError
from edgenas.files import Record
from edgenas.hardware.pricing import Price
from edgenas.runs.objectives import Objective, amounts
from edgenas.runs.target import Lookup
from edgenas.units import megabytes, parse_bytes, parse_latency_ms, parse_percent

# The same model, timed again, differs by a percent or two.
RETEST_MARGIN = 1.03


class Budgets(Record):
    max_latency_ms: PositiveFloat | None = None
    max_memory_bytes: NonNegativeInt | None = None
    min_accuracy_pct: PositiveFloat | None = None

    @classmethod
    def parse(
        cls, latency: str | None = None, memory: str | None = None, accuracy: str | None = None
    ) -> Self:
        return cls(
            max_latency_ms=None if latency is None else parse_latency_ms(latency),
            max_memory_bytes=None if memory is None else parse_bytes(memory),
            min_accuracy_pct=None if accuracy is None else parse_percent(accuracy),
        )

    def broken_by(
        self, latency_ms: float, memory_bytes: float, accuracy_pct: float | None = None
    ) -> list[str]:
        broken = []
        if self.max_latency_ms and latency_ms > self.max_latency_ms:
            broken.append(f"latency {latency_ms:.3g} ms is over {self.max_latency_ms:g} ms")
        if self.max_memory_bytes is not None and memory_bytes > self.max_memory_bytes:
            broken.append(f"memory {megabytes(memory_bytes)} is over {megabytes(self.max_memory_bytes)}")
        if self.min_accuracy_pct and accuracy_pct is not None and accuracy_pct < self.min_accuracy_pct:
            broken.append(f"accuracy {accuracy_pct:.1f}% is under {self.min_accuracy_pct:g}%")
        return broken

    def check_possible(self, smallest: list[Price], source: str) -> None:
        """`smallest` holds the least network of each family in the space."""
        if all(self.broken_by(*price) for price in smallest):
            fastest = min(smallest)
            least_bytes = min(price.memory_bytes for price in smallest)
            raise UserError(
                f"No network in this space meets the budget: {', '.join(self.broken_by(*fastest))}. "
                f"The fastest possible takes {fastest.latency_ms:.3g} ms, and the smallest needs "
                f"{megabytes(least_bytes)} ({source}). Raise the budget above that."
            )


@dataclass(frozen=True)
class Limits:
    """Budgets drawn in by the table's known error, since a search finds the places where a table flatters."""

    lookup: Lookup
    latency_ms: float
    memory_bytes: float
    objectives: Mapping[str, Objective] = field(default_factory=dict)

    @classmethod
    def within(cls, budgets: Budgets, lookup: Lookup, smallest: list[Architecture]) -> Self:
        prices = [lookup.price(each) for each in smallest]
        hardware = lookup.table.identity.hardware
        budgets.check_possible(
            prices, f"{'estimated' if lookup.source == 'estimated' else 'from the table'} for {hardware}"
        )
        least = min(price for price in prices if not budgets.broken_by(*price))
        return cls.drawn_in(budgets, lookup, least)

    @classmethod
    def drawn_in(cls, budgets: Budgets, lookup: Lookup, least: Price) -> Self:
        error = lookup.table.error
        latency_margin = max(1 + error.latency_pct / 100, RETEST_MARGIN) * RETEST_MARGIN
        memory_margin = RETEST_MARGIN + (error.memory_pct or 0) / 100
        return cls(
            lookup,
            max((budgets.max_latency_ms or inf) / latency_margin, least.latency_ms),
            max((budgets.max_memory_bytes or inf) / memory_margin, least.memory_bytes),
        )

    def log_cost(self, architecture: Architecture, price: Price) -> float:
        """The axis of a front: latency, or its geometric mean with the other objectives."""
        return fmean([price.logs[0], *map(log, amounts(self.objectives, architecture).values())])

    def allow(self, price: Price) -> bool:
        """A network is infinitely slow where one of its blocks failed to build."""
        return inf > price.latency_ms <= self.latency_ms and price.memory_bytes <= self.memory_bytes
