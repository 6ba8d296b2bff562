"""A device's latency and memory table, as it is stored."""

import hashlib
import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from edgenas.files import Record, read_text, reading, write_atomically
from edgenas.hardware.device import Settings
from edgenas.hardware.sensors import Conditions
from edgenas.hardware.terms import MEMORY_TERMS, OP_TERMS, SPILL_TERMS

type Pair[T] = Annotated[list[T], Field(min_length=2, max_length=2)]


class Identity(Settings):
    """Everything that a timing holds for."""

    hardware: str
    runtime: Literal["onnxruntime"] = "onnxruntime"
    runtime_version: str
    power_mode: str | None

    def __str__(self) -> str:
        mode = f", power mode {self.power_mode}" if self.power_mode else ""
        return f"{self.hardware}, ONNX Runtime {self.runtime_version}, {super().__str__()}{mode}"

    @property
    def file_name(self) -> str:
        words = f"{self.hardware[:60]} ort {self.runtime_version} {self.provider} {self.precision} {self.threads}t"
        digest = hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:8]
        return f"{re.sub(r'[^a-z0-9.]+', '-', words.lower()).strip('-.')}-{digest}.json"


class Entry(Record):
    latency_ms: NonNegativeFloat | None
    weight_bytes: NonNegativeInt
    activation_bytes: NonNegativeInt
    source: Literal["measured", "fitted", "failed"]

    @model_validator(mode="after")
    def _only_failures_lack_latency(self) -> Self:
        if (self.latency_ms is None) != (self.source == "failed"):
            raise ValueError("latency_ms must be a number, or null for a block that failed")
        return self


class TableError(Record):
    """On networks that the fit did not see."""

    networks: NonNegativeInt
    latency_pct: NonNegativeFloat
    latency_p95_pct: NonNegativeFloat
    spearman: float
    memory_pct: NonNegativeFloat | None


class Coverage(Record):
    input_px: Pair[NonNegativeInt]
    latency_ms: Pair[PositiveFloat]


class Costs(Record):
    """What one fit solves for."""

    overhead_ms: NonNegativeFloat
    op_ms: dict[str, NonNegativeFloat | None]
    spill_ms: dict[str, NonNegativeFloat]
    memory_bytes: dict[str, NonNegativeFloat]
    entries: dict[str, Entry]

    @model_validator(mode="after")
    def _has_every_term(self) -> Self:
        if not any(term.startswith("int8_") for term in self.op_ms):  # format 1 knew no int8
            self.op_ms |= {term: None for term in OP_TERMS if term.startswith("int8_")}
        _check_names("op_ms", self.op_ms, OP_TERMS)
        _check_names("spill_ms", self.spill_ms, SPILL_TERMS)
        _check_names("memory_bytes", self.memory_bytes, MEMORY_TERMS)
        return self


def _check_names(field: str, given: Collection[str], expected: Collection[str]) -> None:
    if odd := sorted(set(given) ^ set(expected)):
        raise ValueError(f"{field} entry '{odd[0]}' is {'unknown' if odd[0] in given else 'missing'}")


class Table(Costs):
    format_version: Literal[1, 2]
    device: str
    identity: Identity
    source: Literal["measured", "estimated"]
    memory_source: Literal["measured", "estimated"]
    origin: str
    created: str
    conditions: Conditions
    coverage: Coverage
    error: TableError
    failures: dict[str, str]
    entry_count: NonNegativeInt

    @model_validator(mode="after")
    def _has_every_entry(self) -> Self:
        self.format_version = 2
        if len(self.entries) != self.entry_count:
            raise ValueError(f"entries are missing or added: {len(self.entries)} for {self.entry_count}")
        return self

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=1) + "\n")


def load_table(path: Path) -> Table:
    with reading("table", path, "Replace or delete it, or measure a new one with `edgenas profile`."):
        return Table.model_validate_json(read_text(path))
