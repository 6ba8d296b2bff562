"""The format of `front.json`."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from edgenas.arch.network import Architecture
from edgenas.arch.text import block_text
from edgenas.data.confusion import Confusion
from edgenas.data.splits import Splits, set_digest
from edgenas.files import Record, storable
from edgenas.graph.write import Precision
from edgenas.hardware.sensors import Conditions
from edgenas.hardware.table import Identity, TableError
from edgenas.runs.budgets import Budgets
from edgenas.runs.target import Lookup
from edgenas.spaces.units import Chain

type Source = Literal["measured", "table", "estimated"]


class Outline(Record):
    """An architecture for people to read. The graph itself is stored with the weights."""

    parent: str
    input_px: int
    blocks: list[str]
    genes: list[int] | None

    @classmethod
    def of(cls, parent: str, chain: Chain, genes: list[int] | None = None) -> Outline:
        return cls(parent=parent, input_px=chain.input_px, blocks=chain.describe(), genes=genes)

    @classmethod
    def of_graph(cls, parent: str, architecture: Architecture) -> Outline:
        blocks = [block_text(block) for block in architecture.blocks[:-2]]
        return cls(parent=parent, input_px=architecture.input_px, blocks=blocks, genes=None)

    def in_int8(self, architecture: Architecture) -> Outline:
        """Marks the blocks that `to_int8` changed."""
        blocks = [
            re.sub("hard_swish|silu", "relu", line) + " int8" if block.is_int8 else line
            for line, block in zip(self.blocks, architecture.blocks, strict=False)
        ]
        return self.model_copy(update={"blocks": blocks})


class DataSummary(Record):
    source: str
    labels: list[str]
    train_images: int
    choose_images: int
    test_images: PositiveInt
    training_set: str

    @classmethod
    def of(cls, source: str | Path, splits: Splits, test_images: int) -> DataSummary:
        train_images, choose_images = splits.read_counts or (len(splits.train), len(splits.choose))
        return cls(
            source=storable(source),
            labels=splits.labels,
            train_images=train_images,
            choose_images=choose_images,
            test_images=test_images,
            training_set=set_digest(splits.seen_digests),
        )


class Figures(Record):
    accuracy_pct: float
    accuracy_source: Literal["measured", "predicted"]
    latency_ms: PositiveFloat
    latency_source: Source
    table_latency_ms: float
    extrapolated: bool
    memory_bytes: int
    memory_source: Source


class Model(Figures):
    id: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,63}$")]  # it names files
    macs: int
    params: int
    trained: bool
    epochs: float
    revision: NonNegativeInt
    data: DataSummary | None
    architecture: Outline
    precision: Precision = "fp32"
    balanced_accuracy_pct: float | None = None
    confusion: Confusion | None = None
    objectives: dict[str, float] = {}


class TableSummary(Record):
    identity: Identity
    source: Literal["table", "estimated"]
    origin: str
    error: TableError
    conditions: Conditions

    @classmethod
    def of(cls, lookup: Lookup) -> TableSummary:
        table = lookup.table
        return cls(
            identity=table.identity,
            source=lookup.source,
            origin=table.origin,
            error=table.error,
            conditions=table.conditions,
        )


class Effect(Record):
    """The mean SHAP value of the third of the candidates with most of a choice, less that of the third with least."""

    choice: str
    accuracy_points: float
    latency_pct: float

    def __str__(self) -> str:
        return (
            f"{self.choice}: {self.accuracy_points:+.1f} points of accuracy, {self.latency_pct:+.0f}% latency"
        )


class RankAgreement(Record):
    """Between a supernet's scores and those of the same networks trained briefly alone."""

    kendall_tau: float
    networks: PositiveInt

    def __str__(self) -> str:
        return (
            f"The supernet ranked its {self.networks} favourites with a Kendall tau of {self.kendall_tau:.2f}, "
            "against the same networks trained briefly alone."
        )


class Run(Record):
    format_version: Literal[1, 2]
    id: str
    device: str
    identity: Identity
    table: TableSummary
    space: str
    seed: int
    budgets: Budgets
    evaluations: int
    seconds: float
    front: list[Model]
    stock: list[Model]
    over_budget: list[Model]
    strategy: str = "surrogate"
    method: str = ""
    effects: list[Effect] = []
    supernet: RankAgreement | None = None
    int8_table: TableSummary | None = None

    @model_validator(mode="after")
    def _upgrade(self) -> Self:
        if self.format_version == 1:  # all its models had the run's precision
            for model in self.models:
                model.precision = self.identity.precision
            self.format_version = 2
        self.method = self.method or ("carve" if self.stock else "predict")
        return self

    def table_of(self, model: Model) -> TableSummary:
        return self.int8_table if self.int8_table and model.precision == "int8" else self.table

    @property
    def models(self) -> list[Model]:
        return self.front + self.stock + self.over_budget
