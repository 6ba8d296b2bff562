"""The format of `design.json`."""

from typing import Literal

from edgenas.files import Record
from edgenas.spaces.genes import Value

# An estimate, and its 95% bootstrap bounds.
type Bounded = tuple[float, float, float]


class Parameter(Record):
    """`best_shares` says how often each value is that of the best network in a resample."""

    name: str
    values: list[Value]
    best_shares: list[float]
    best_range: list[Value]


class Sampled(Record):
    """`matched_errors_pct` are moved to the median cost of all the networks that it is compared with."""

    name: str
    combinations: float
    costs: list[float]
    errors_pct: list[float]
    matched_errors_pct: list[float]
    mean_matched_error_pct: Bounded


class Trial(Record):
    """On networks that the constraints were not chosen from."""

    whole: Sampled
    narrowed: Sampled
    change_points: Bounded
    verdict: Literal["better", "no different", "worse"]


class Design(Record):
    format_version: Literal[1]
    error_source: str
    cost_source: str
    spaces: list[Sampled]
    best: str
    parameters: list[Parameter]
    constraints: dict[str, list[Value]]
    shrink: float
    trial: Trial | None
    space_file: str | None
