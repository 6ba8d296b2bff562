"""Commands that grow networks and design spaces."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgenas.cli import options
from edgenas.cli.models import show_run
from edgenas.errors import UserError
from edgenas.messages import command_line


def grow(
    data: Annotated[str, Option(metavar="DIR|digits", help="The images to grow networks on.")],
    device: options.Device = None,
    mode: Annotated[str, Option(help="Grow the whole `network`, or all its `cells` alike.")] = "network",
    run: Annotated[Path | None, Option("--from", metavar="RUN", help="Start from this run's --pick.")] = None,
    pick: Annotated[str | None, Option(metavar="ID", help="A trained model of --from.")] = None,
    random_layers: Annotated[
        bool, Option("--random-layers", help="Pick layers by chance, as a baseline.")
    ] = False,
    max_latency: options.MaxLatency = None,
    max_memory: options.MaxMemory = None,
    min_accuracy: options.MinAccuracy = None,
    objective: options.Objectives = None,
    minutes: options.Minutes = 14,
    evaluations: Annotated[int | None, Option(help="Grow this many networks, time allowing.")] = None,
    seed: options.Seed = 0,
    out: options.RunOut = None,
    cluster: options.Cluster = None,
    table: options.Table = None,
    host: options.Host = None,
    python: options.Python = None,
    provider: options.Provider = None,
    precision: options.Precision = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Grow networks layer by layer, from a tiny seed or from a run's model."""
    from edgenas.api import grow
    from edgenas.runs.budgets import Budgets
    from edgenas.runs.grow import GrowthPlan
    from edgenas.runs.request import Request
    from edgenas.runs.target import DeviceChoice

    budgets = Budgets.parse(max_latency, max_memory, min_accuracy)
    request = Request(
        data, None, budgets, minutes, evaluations, seed, out=out, objectives=objective or (), cluster=cluster
    )
    choice = DeviceChoice(device, host, python, provider, precision, threads, table)
    show_run(*grow(choice, request, GrowthPlan(mode, run, pick, random_layers)), as_json)


def design(
    more_spaces: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,  # as in `--space a b`
    device: options.Device = None,
    data: options.Data = None,
    space: Annotated[
        list[str] | None, Option(metavar="S ...", help="Default: the steps from AnyNetA to RegNet.")
    ] = None,
    benchmark: Annotated[
        Path | None, Option(metavar="FILE", help="Read the networks from a published table.")
    ] = None,
    accuracy: Annotated[str | None, Option(metavar="COLUMN", help="The benchmark's accuracies.")] = None,
    cost: Annotated[
        str | None, Option(metavar="COLUMN", help="The benchmark's costs. Default: MACs.")
    ] = None,
    min_latency: Annotated[str | None, Option(help="Such as 0.5ms.")] = None,
    max_latency: options.MaxLatency = None,
    min_macs: Annotated[str | None, Option(help="Such as 2M.")] = None,
    max_macs: Annotated[str | None, Option(help="Such as 10M.")] = None,
    samples: Annotated[int | None, Option(help="Networks from each space, time allowing.")] = None,
    shrink: Annotated[float, Option(help="How many times smaller to make the space.")] = 100,
    minutes: options.Minutes = 14,
    seed: options.Seed = 0,
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder. Default: runs/design.")] = None,
    cluster: options.Cluster = None,
    table: options.Table = None,
    host: options.Host = None,
    python: options.Python = None,
    provider: options.Provider = None,
    precision: options.Precision = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Compare spaces by their populations, and write a narrower one."""
    from edgenas.api import design
    from edgenas.runs.budgets import Budgets
    from edgenas.runs.design import Study
    from edgenas.runs.request import Request
    from edgenas.runs.target import DeviceChoice
    from edgenas.units import parse_count, parse_latency_ms

    if more_spaces and not space:
        raise UserError(f"Put --space or --benchmark before '{more_spaces[0]}'.")
    least_ms = None if min_latency is None else parse_latency_ms(min_latency)
    least_macs, most_macs = (None if each is None else parse_count(each) for each in (min_macs, max_macs))
    spaces = [*(space or ()), *(more_spaces or ())]
    study = Study(spaces, benchmark, accuracy, cost, least_ms, least_macs, most_macs, shrink)
    request = Request(
        data, None, Budgets.parse(max_latency), minutes, samples, seed, out=out, cluster=cluster
    )
    choice = DeviceChoice(device, host, python, provider, precision, threads, table)
    findings, folder = design(None if choice == DeviceChoice() else choice, request, study)

    from edgenas.report.design import design_text

    needs_data = data or ("DIR" if findings.best == "cells-201" else None)
    next_step = findings.space_file and command_line(
        "search", device=device or "cpu", host=host, data=needs_data, space=folder / findings.space_file
    )
    options.show(
        as_json, {"out": str(folder)} | findings.model_dump(), design_text(findings, folder), next_step
    )
