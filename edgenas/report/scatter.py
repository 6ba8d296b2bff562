"""Lays out a scatter plot for the page to draw."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import log
from typing import Literal

from matplotlib.ticker import LogLocator, MaxNLocator

_LEFT_PX, _RIGHT_PX, _TOP_PX, _BOTTOM_PX = 62, 16, 12, 48
_LETTER_PX, _LINE_PX = 6.4, 13
_MOST_TICKS = 12

type Role = Literal["front", "stock", "over-budget"]
type Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Point:
    """`key` names the model's section in the page, and `run` its colour."""

    key: str
    run: int
    role: Role
    x: float
    y: float
    label: str
    tip: str
    y_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Limit:
    run: int
    value: float
    label: str


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    logarithmic: bool
    start_px: float
    end_px: float

    @classmethod
    def over(cls, title: str, values: Iterable[float], logarithmic: bool, start_px: int, end_px: int) -> Axis:
        low, *_, high = sorted([*values] * 2)
        if logarithmic:
            margin = max((high / low) ** 0.07, 1.15)
            return cls(title, low / margin, high * margin, True, start_px, end_px)
        margin = max(0.06 * (high - low), 0.5)
        return cls(title, low - margin, high + margin, False, start_px, end_px)

    def px(self, value: float) -> float:
        if self.logarithmic:
            share = log(value / self.low) / log(self.high / self.low)
        else:
            share = (value - self.low) / (self.high - self.low)
        return round(self.start_px + share * (self.end_px - self.start_px), 1)

    @property
    def ticks(self) -> list[float]:
        if not self.logarithmic or self.high < 4 * self.low:
            values = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(self.low, self.high)
        else:
            steps = (1, 2, 3, 5, 7) if self.high < 50 * self.low else (1, 3)
            values = LogLocator(subs=steps, numticks=99).tick_values(self.low, self.high)
        inside = [float(value) for value in values if self.low <= value <= self.high]
        return inside[:: len(inside) // _MOST_TICKS + 1]


@dataclass
class Scatter:
    """Its x is in logs. With `diagonal`, so is its y, over the same range."""

    points: Sequence[Point]
    x_title: str
    y_title: str
    x_limits: Sequence[Limit] = ()
    y_limits: Sequence[Limit] = ()
    diagonal: bool = False
    size_px: tuple[int, int] = (1000, 480)
    x: Axis = field(init=False)
    y: Axis = field(init=False)

    def __post_init__(self) -> None:
        width, height = self.size_px
        xs = [each.x for each in self.points] + [each.value for each in self.x_limits]
        ys = [y for each in self.points for y in (each.y, *(each.y_range or ()))]
        ys += [each.value for each in self.y_limits]
        if self.diagonal:
            xs = ys = xs + ys
        self.x = Axis.over(self.x_title, xs, True, _LEFT_PX, width - _RIGHT_PX)
        self.y = Axis.over(self.y_title, ys, self.diagonal, height - _BOTTOM_PX, _TOP_PX)

    @property
    def fronts(self) -> dict[int, list[Point]]:
        """The points to join with a line, by run."""
        fronts: dict[int, list[Point]] = {}
        for point in sorted(self.points, key=lambda point: point.x):
            if point.role == "front" and not self.diagonal:
                fronts.setdefault(point.run, []).append(point)
        return fronts

    @property
    def labels(self) -> dict[str, tuple[float, float]]:
        """Where each label starts: at the first place around its point that is free, or else nowhere."""
        centres = [(self.x.px(each.x), self.y.px(each.y)) for each in self.points]
        taken: list[Box] = [(x - 5, y - 5, x + 5, y + 5) for x, y in centres]
        places = {}
        for point, (x, y) in zip(self.points, centres, strict=True):
            width = _LETTER_PX * len(point.label)
            corners = [(left, top) for left in (x - 6 - width, x + 6) for top in (y - 5 - _LINE_PX, y + 5)]
            sides = [(left, y - _LINE_PX / 2) for left in (x + 9, x - 9 - width)]
            for left, top in corners + sides if point.role == "front" else sides + corners[::-1]:
                box = (left, top, left + width, top + _LINE_PX)
                inside = self.x.start_px < left < self.x.end_px - width and top > self.y.end_px
                if inside and not any(_overlap(box, other) for other in taken):
                    taken.append(box)
                    places[point.key] = (round(left, 1), round(top + _LINE_PX - 3, 1))
                    break
        return places


def _overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]
