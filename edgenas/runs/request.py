"""What a user asks of a search."""

from dataclasses import dataclass, field
from pathlib import Path

from edgenas.errors import UserError
from edgenas.runs.budgets import Budgets
from edgenas.search.names import DEFAULT_STRATEGY, check_strategy


@dataclass(frozen=True)
class Request:
    """Without `data`, the search runs on predicted ImageNet accuracy and trains nothing."""

    data: str | Path | None = None
    space: str | None = None
    budgets: Budgets = field(default_factory=Budgets)
    minutes: float = 14
    evaluations: int | None = None
    seed: int = 0
    weights: Path | None = None
    out: Path | None = None
    strategy: str = DEFAULT_STRATEGY

    def __post_init__(self) -> None:
        check_strategy(self.strategy)
        if self.evaluations is not None and self.evaluations < 1:
            raise UserError(f"--evaluations must be at least 1, not {self.evaluations}.")
        if self.seed < 0:
            raise UserError(f"--seed must be 0 or more, not {self.seed}.")
