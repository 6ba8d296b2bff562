"""What a user asks of a search."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edgenas.data.samples import Data
from edgenas.errors import UserError, unknown_name
from edgenas.runs.budgets import Budgets
from edgenas.runs.objectives import Objective, named_objectives
from edgenas.search.names import DEFAULT_STRATEGY, METHODS, check_strategy


@dataclass(frozen=True)
class Request:
    """Without `data`, the search runs on predicted ImageNet accuracy and trains nothing."""

    data: Data | None = None
    space: str | Path | None = None
    budgets: Budgets = field(default_factory=Budgets)
    minutes: float = 14
    evaluations: int | None = None
    seed: int = 0
    weights: Path | None = None
    out: Path | None = None
    strategy: str = DEFAULT_STRATEGY
    method: str | None = None
    objectives: Sequence[str | Objective] = ()
    cluster: str | None = None

    def __post_init__(self) -> None:
        check_strategy(self.strategy)
        named_objectives(self.objectives)
        if self.method is not None and self.method not in METHODS:
            raise unknown_name("method", self.method, METHODS)
        if self.evaluations is not None and self.evaluations < 1:
            raise UserError(f"--evaluations must be at least 1, not {self.evaluations}.")
        if self.seed < 0:
            raise UserError(f"--seed must be 0 or more, not {self.seed}.")
        if self.cluster is not None and self.data is None:
            raise UserError("--cluster shares out training, and without --data there is none. Leave it out.")

    @property
    def options(self) -> dict[str, object]:
        """Those that decide the result, as the command line names them."""
        budgets = self.budgets
        return {
            "--max-latency": budgets.max_latency_ms and f"{budgets.max_latency_ms:g}ms",
            "--max-memory": budgets.max_memory_bytes and f"{budgets.max_memory_bytes}B",
            "--min-accuracy": budgets.min_accuracy_pct,
            "--objective": " ".join(named_objectives(self.objectives)) or None,
        } | {
            f"--{name}": getattr(self, name)
            for name in ("minutes", "evaluations", "seed", "strategy", "weights")
        }
