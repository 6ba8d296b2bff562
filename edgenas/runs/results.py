"""Turns finished networks into a run's models: timed where the device is at hand, and scored on test images."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path

from edgenas.clock import Clock
from edgenas.data import confusion
from edgenas.data.decode import Preprocessing
from edgenas.data.samples import Sample
from edgenas.data.splits import Splits, set_digest
from edgenas.errors import UserError
from edgenas.graph.write import Precision, network_to_onnx
from edgenas.hardware.bench import Bench
from edgenas.messages import say
from edgenas.runs.budgets import RETEST_MARGIN, Budgets
from edgenas.runs.checkpoints import Checkpoints
from edgenas.runs.folder import StoredNetwork
from edgenas.runs.measure import Answers, Classifier, confusions, run_here, steady_latencies_ms
from edgenas.runs.record import DataSummary, Model, Outline
from edgenas.runs.target import Lookup

_TIMING_S = 6


@dataclass(frozen=True)
class Result:
    model: Model
    network: StoredNetwork


def from_table(
    network: StoredNetwork,
    outline: Outline,
    lookup: Lookup,
    precision: Precision,
    epochs: float = 0,
    accuracy_pct: float = 0,
) -> Result:
    """With a predicted accuracy, until `with_accuracy` measures one."""
    architecture = network.architecture
    price = lookup.price(architecture)
    model = Model(
        id="unnamed",
        accuracy_pct=accuracy_pct,
        accuracy_source="predicted",
        latency_ms=round(price.latency_ms, 5),
        latency_source=lookup.source,
        table_latency_ms=round(price.latency_ms, 5),
        extrapolated=lookup.is_extrapolated(architecture.input_px, price.latency_ms),
        memory_bytes=price.memory_bytes,
        memory_source=lookup.memory_source,
        macs=architecture.macs,
        params=architecture.params,
        trained=bool(network.weights),
        epochs=round(epochs, 1),
        revision=0,
        data=None,
        architecture=outline,
        precision=precision,
    )
    return Result(model, network)


def changed(result: Result, **fields: object) -> Result:
    return Result(result.model.model_copy(update=fields), result.network)


def _onnx(result: Result) -> bytes:
    return network_to_onnx(
        result.network.architecture, result.network.weights, precision=result.model.precision
    )


def with_timings(
    results: Sequence[Result], bench: Bench | None, clock: Clock, budgets: Budgets
) -> list[Result]:
    """A board that has gone away must not cost the training, so the table's figures then stand."""
    if bench is None:
        return list(results)
    try:
        return _timed(results, bench, clock, (budgets.max_latency_ms or inf) / RETEST_MARGIN)
    except UserError as error:
        say(
            "The models could not be timed, so their figures are the table's. "
            f"Time them with `edgenas validate`.\n({error})"
        )
        return list(results)


def _timed(results: Sequence[Result], bench: Bench, clock: Clock, limit_ms: float) -> list[Result]:
    names = [bench.at(result.model.precision).load(_onnx(result)) for result in results]
    expected_ms = [
        each.model.table_latency_ms if each.model.latency_source != "estimated" else None for each in results
    ]
    # Short enough for every attempt to fit in the time that a search keeps back.
    seconds = min(max(clock.seconds / 130, 1), _TIMING_S)
    latencies_ms, _ = steady_latencies_ms(bench, names, expected_ms, seconds, limit_ms)
    timed = [
        changed(
            result,
            latency_ms=round(latency_ms, 5),
            latency_source="measured",
            memory_bytes=bench.at(result.model.precision).memory_bytes(name),
            memory_source="measured",
        )
        for result, name, latency_ms in zip(results, names, latencies_ms, strict=True)
    ]
    bench.unload()
    return timed


def with_accuracy(
    results: Sequence[Result], source: str | Path, splits: Splits, checkpoints: Checkpoints
) -> list[Result]:
    """From the very graphs that `export` writes."""
    classifiers, graphs = [], hashlib.sha256()
    for result in results:
        size_px = result.network.architecture.input_px
        graphs.update(graph := _onnx(result))
        classifiers.append(Classifier(Preprocessing(size_px, size_px), splits.labels, run_here(graph)))

    def keep(samples: Sequence[Sample], answer: Callable[[], Answers]) -> Answers:
        name = f"answers of {graphs.hexdigest()} for {set_digest(each.digest for each in samples)}"
        return checkpoints.once(name, list[tuple[str, list[str]]], answer)

    return [
        changed(
            result,
            accuracy_pct=confusion.accuracy_pct(counts),
            balanced_accuracy_pct=confusion.balanced_accuracy_pct(counts),
            accuracy_source="measured",
            confusion=counts,
            data=DataSummary.of(source, splits, confusion.image_count(counts)),
        )
        for result, counts in zip(results, confusions(classifiers, splits.test, keep=keep), strict=True)
    ]


def numbered(results: Sequence[Result]) -> list[Result]:
    ordered = sorted(results, key=lambda result: result.model.latency_ms)
    return [changed(result, id=f"m{number}") for number, result in enumerate(ordered, 1)]


def divide_by_budget(models: Iterable[Model], budgets: Budgets) -> tuple[list[Model], list[Model]]:
    """Those that keep the budgets and those that do not, each by latency."""

    def keeps(model: Model) -> bool:
        # A timed model must leave room for the next timing to come out a little slower.
        margin = RETEST_MARGIN if model.latency_source == "measured" else 1
        return not budgets.broken_by(margin * model.latency_ms, model.memory_bytes, model.accuracy_pct)

    ordered = sorted(models, key=lambda model: model.latency_ms)
    return [model for model in ordered if keeps(model)], [model for model in ordered if not keeps(model)]
