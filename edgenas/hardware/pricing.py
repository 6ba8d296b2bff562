"""Reads a network's latency and memory from a table."""

from collections.abc import Sequence
from math import inf, log
from typing import NamedTuple

import numpy as np

from edgenas.arch.network import Architecture, PlacedBlock
from edgenas.errors import UserError
from edgenas.hardware.table import Costs
from edgenas.hardware.terms import (
    EXPOSED,
    MEMORY_TERMS,
    OP_TERMS,
    SPILL_TERMS,
    Amount,
    Load,
    Vector,
    block_load,
    combined,
    spilt_shares,
)


class Price(NamedTuple):
    latency_ms: float
    memory_bytes: int

    @property
    def logs(self) -> tuple[float, float]:
        """As objectives: finite even where a block failed to build."""
        return log(min(self.latency_ms, 1e9)), log(max(self.memory_bytes, 1))


class Pricer:
    def __init__(self, costs: Costs) -> None:
        self._costs = costs
        self._op_ms = np.array([costs.op_ms[term] or 0.0 for term in OP_TERMS])
        self._unknown = np.array([costs.op_ms[term] is None for term in OP_TERMS])
        self._spill_ms = np.array([costs.spill_ms[term] for term in SPILL_TERMS]).reshape(len(EXPOSED), -1)
        self._memory = np.array([costs.memory_bytes[term] for term in MEMORY_TERMS])

    def unpriced_kinds(self, load: Load) -> list[str]:
        """Kinds of op that the table has no evidence for."""
        columns = np.flatnonzero(self._unknown & (load.terms > 0))
        return sorted({OP_TERMS[column].partition(".")[0] for column in columns})

    def terms_ms(self, load: Load) -> Vector:
        return self._op_ms * load.terms

    def ops_ms(self, load: Load) -> float:
        return float(self.terms_ms(load).sum())

    def block_ms(self, block: PlacedBlock) -> float:
        """Infinite for a block that the device failed to run."""
        if entry := self._costs.entries.get(block.key):
            return inf if entry.latency_ms is None else entry.latency_ms
        return self.ops_ms(block_load(block))

    def totals(
        self,
        blocks_ms: Amount,
        exposed: Vector,
        weight_bytes: Amount,
        largest_weight_bytes: Amount,
        activation_bytes: Amount,
        ops: Amount,
    ) -> tuple[Vector, Vector]:
        spill_ms = (exposed * (self._spill_ms @ spilt_shares(weight_bytes, activation_bytes))).sum(0)
        sizes = np.array([weight_bytes, largest_weight_bytes, activation_bytes, ops])
        return self._costs.overhead_ms + blocks_ms + spill_ms, self._memory[0] + self._memory[1:] @ sizes

    def total(self, load: Load, parts_ms: Sequence[float]) -> Price:
        sizes = (load.weight_bytes, load.largest_weight_bytes, load.activation_bytes, load.ops)
        latency_ms, memory_bytes = self.totals(sum(parts_ms), load.exposed, *sizes)
        return Price(float(latency_ms), round(float(memory_bytes)))

    def require_priced(self, load: Load) -> None:
        if kinds := self.unpriced_kinds(load):
            raise UserError(
                f"The table has no entry for these kinds of op: {', '.join(kinds)}. "
                "Measure more of the device with `edgenas profile`."
            )

    def price(self, architecture: Architecture) -> Price:
        load = combined(map(block_load, architecture.placed))
        self.require_priced(load)
        return self.total(load, [self.block_ms(block) for block in architecture.placed])
