"""Commands that make and measure models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from edgenas.cli import options
from edgenas.cli.options import show
from edgenas.messages import command_line
from edgenas.search.names import DEFAULT_STRATEGY, STRATEGY_NAMES

if TYPE_CHECKING:
    from edgenas.runs.record import Run


def show_run(run: Run, path: Path, as_json: bool) -> None:
    from edgenas.report.models import run_text

    trained = any(model.trained for model in run.front)
    next_step = command_line("export", path) if trained else command_line("train", path, data="DIR")
    show(
        as_json,
        {"run": str(path)} | run.model_dump(),
        f"{run_text(run)}\nReport: {path / 'report.html'}",
        next_step,
    )


def search(
    device: options.Device = None,
    data: options.Data = None,
    space: Annotated[
        str | None, Option(help="A name from `edgenas spaces`, or a TOML file that narrows one.")
    ] = None,
    method: Annotated[
        str | None, Option(help="For a space with no parent: train, supernet or darts.")
    ] = None,
    max_latency: options.MaxLatency = None,
    max_memory: options.MaxMemory = None,
    min_accuracy: options.MinAccuracy = None,
    objective: options.Objectives = None,
    minutes: options.Minutes = 14,
    evaluations: Annotated[int | None, Option(help="Score this many candidates, time allowing.")] = None,
    strategy: Annotated[str, Option(help=f"One of {', '.join(STRATEGY_NAMES)}.")] = DEFAULT_STRATEGY,
    seed: options.Seed = 0,
    out: options.RunOut = None,
    cluster: options.Cluster = None,
    weights: options.Weights = None,
    table: options.Table = None,
    host: options.Host = None,
    python: options.Python = None,
    provider: options.Provider = None,
    precision: options.Precision = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Search for fast, accurate networks, and train the best."""
    from edgenas.api import search
    from edgenas.runs.budgets import Budgets
    from edgenas.runs.request import Request
    from edgenas.runs.target import DeviceChoice

    budgets = Budgets.parse(max_latency, max_memory, min_accuracy)
    request = Request(
        data,
        space,
        budgets,
        minutes,
        evaluations,
        seed,
        weights,
        out,
        strategy,
        method,
        objective or (),
        cluster,
    )
    show_run(
        *search(DeviceChoice(device, host, python, provider, precision, threads, table), request), as_json
    )


def train(
    run: options.RunPath,
    data: Annotated[str, Option(metavar="DIR|digits", help="The images to train on.")],
    more_picks: options.MorePicks = None,
    picks: options.Picks = None,
    minutes: Annotated[float, Option(help="The time for all the picks together.")] = 14,
    seed: options.Seed = 0,
    weights: options.Weights = None,
    host: options.Host = None,
    python: options.Python = None,
    as_json: options.Json = False,
) -> None:
    """Train a run's models on your images: afresh, further, or on new ones."""
    from edgenas.api import train
    from edgenas.runs.request import Request

    request = Request(data, minutes=minutes, seed=seed, weights=weights)
    show_run(train(run, request, [*(picks or ()), *(more_picks or ())], host, python), run, as_json)


def export(
    run: options.RunPath,
    more_picks: options.MorePicks = None,
    picks: options.Picks = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: RUN/models.")] = None,
    as_json: options.Json = False,
) -> None:
    """Write a run's models as ONNX files."""
    from edgenas.report.models import export_text
    from edgenas.runs.export import export
    from edgenas.runs.folder import RunFolder

    files = export(run, [*(picks or ()), *(more_picks or ())], out)
    record = RunFolder(run).read()
    models = [
        {"path": str(path)} | model.model_dump(exclude={"architecture", "data", "confusion"})
        for model, path in files
    ]
    first = files[0][0]
    targets = [path for _, path in files] if picks or out else [run]
    host = None if first.latency_source == "measured" and record.device in ("cpu", "cuda") else "USER@BOARD"
    next_step = command_line("validate", *targets, data=first.data and first.data.source, host=host)
    show(
        as_json, {"table": record.table.model_dump(), "models": models}, export_text(record, files), next_step
    )


def report(
    runs: Annotated[list[Path], Argument(metavar="RUN ...")],
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="Default: RUN/report.html, or comparison.html.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Write a run's report and CSV again, or compare runs."""
    from edgenas.report.write import write_report

    files = write_report(runs, out)
    show(
        as_json, {"html": str(files.html), "csv": str(files.csv)}, f"Report: {files.html}\nFront: {files.csv}"
    )


def validate(
    paths: Annotated[list[Path], Argument(metavar="RUN|MODEL.onnx ...")],
    device: options.Device = None,
    data: options.Data = None,
    max_latency: options.MaxLatency = None,
    max_memory: options.MaxMemory = None,
    min_accuracy: options.MinAccuracy = None,
    host: options.Host = None,
    python: options.Python = None,
    provider: options.Provider = None,
    precision: options.Precision = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Run models on the device, beside their predictions. Exits 1 if a budget is broken."""
    from edgenas.report.models import validation_text
    from edgenas.runs.budgets import Budgets
    from edgenas.runs.target import DeviceChoice
    from edgenas.runs.validate import validate

    choice = DeviceChoice(device, host, python, provider, precision, threads)
    validation = validate(paths, choice, data, Budgets.parse(max_latency, max_memory, min_accuracy))
    show(as_json, validation.model_dump(), validation_text(validation))
    if any(model.broken_budgets for model in validation.models):
        raise typer.Exit(1)


def estimate(
    paths: Annotated[list[Path], Argument(metavar="MODEL.onnx ...")],
    device: options.Device = None,
    table: options.Table = None,
    provider: options.Provider = None,
    precision: options.Precision = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Price any ONNX CNN from a device's table, without running it."""
    from edgenas.report.models import estimation_text
    from edgenas.runs.estimate import estimate
    from edgenas.runs.target import DeviceChoice

    estimation = estimate(paths, DeviceChoice(device, None, None, provider, precision, threads, table))
    show(as_json, estimation.model_dump(), estimation_text(estimation))
