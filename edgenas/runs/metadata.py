"""What an exported file says about itself, in its `metadata_props`."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, PositiveFloat

from edgenas.graph.write import Precision
from edgenas.hardware.sensors import Conditions
from edgenas.hardware.table import Identity
from edgenas.runs.budgets import Budgets
from edgenas.runs.record import Figures, Outline

type Triple[T] = Annotated[list[T], Field(min_length=3, max_length=3)]


class Usage(BaseModel):
    """All that is needed to run a model on images. Anyone's file can carry these."""

    labels: Annotated[list[str], Field(min_length=1)]
    mean: Triple[float]
    std: Triple[PositiveFloat]
    trained: bool = True


class Metadata(Usage):
    format_version: Literal[1]
    resize: Literal["bilinear"] = "bilinear"
    architecture: Outline
    table: Identity
    precision: Precision | None = None
    conditions: Conditions
    id: str
    run: str
    device: str
    predicted: Figures
    budgets: Budgets
    training_set: str | None
