"""`edgenas estimate`."""

from collections.abc import Sequence
from pathlib import Path

from edgenas.errors import UserError
from edgenas.files import Record, reading
from edgenas.graph.file import open_onnx
from edgenas.graph.read import read_work, unpriceable
from edgenas.hardware.terms import combined, kind_of, load_of
from edgenas.runs.record import TableSummary
from edgenas.runs.target import DeviceChoice, Lookup, open_target

_LAYERS_SHOWN = 5


class LayerCost(Record):
    name: str
    kind: str
    latency_ms: float


class Estimate(Record):
    path: str
    latency_ms: float
    latency_source: str
    extrapolated: bool
    memory_bytes: int
    memory_source: str
    macs: int
    costliest_layers: list[LayerCost]


class Estimation(Record):
    table: TableSummary
    models: list[Estimate]


def estimate(paths: Sequence[Path], choice: DeviceChoice) -> Estimation:
    with open_target(choice) as target:
        if target.device.precision == "int8":
            raise UserError("Only float models can be estimated. Time an int8 file with `edgenas validate`.")
        lookup = target.require_lookup()
    return Estimation(table=TableSummary.of(lookup), models=[_estimate(path, lookup) for path in paths])


def _estimate(path: Path, lookup: Lookup) -> Estimate:
    with reading("model", path, "Export it again, or check the table's figures."):
        return _priced(path, lookup)


def _priced(path: Path, lookup: Lookup) -> Estimate:
    file = open_onnx(path, with_weights=False)
    works = read_work(file)
    loads = [load_of([work]) for work in works]
    pricer = lookup.pricer
    if unpriced := [work for work, load in zip(works, loads, strict=True) if pricer.unpriced_kinds(load)]:
        raise unpriceable(
            file,
            ", ".join(
                {kind_of(work): f"{kind_of(work)} such as '{work.name}'" for work in unpriced}.values()
            ),
        )
    layers = [
        LayerCost(name=work.name, kind=kind_of(work), latency_ms=round(pricer.ops_ms(load), 6))
        for work, load in zip(works, loads, strict=True)
    ]
    price = pricer.total(combined(loads), [layer.latency_ms for layer in layers])
    return Estimate(
        path=str(path),
        latency_ms=round(price.latency_ms, 5),
        latency_source=lookup.source,
        extrapolated=any(lookup.is_extrapolated(side, price.latency_ms) for side in file.input_shape[1:]),
        memory_bytes=price.memory_bytes,
        memory_source=lookup.memory_source,
        macs=sum(work.macs for work in works),
        costliest_layers=sorted(layers, key=lambda layer: -layer.latency_ms)[:_LAYERS_SHOWN],
    )
