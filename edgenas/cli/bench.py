"""The command that compares predictors and strategies on a published table."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgenas.cli import options
from edgenas.errors import UserError
from edgenas.search.names import STRATEGY_NAMES

_FORMS = (
    "Give --train N to compare predictors, or --latency COLUMN and --evaluations N to compare strategies."
)


def bench(
    file: Annotated[
        Path,
        Argument(
            metavar="FILE", help="NAS-Bench-201, NAS-Bench-Macro, Once-for-All or Accel-NASBench, as CSV."
        ),
    ],
    accuracy: Annotated[str, Option(metavar="COLUMN", help="What to predict, or to pay for.")],
    more_names: Annotated[
        list[str] | None, Argument(hidden=True, metavar="")
    ] = None,  # as in `--strategy a b`
    train: Annotated[
        int | None, Option(help="Compare predictors that learn from this many networks.")
    ] = None,
    predictor: Annotated[list[str] | None, Option(metavar="P ...", help="Only these. Default: all.")] = None,
    latency: Annotated[
        str | None, Option(metavar="COLUMN", help="The cost that strategies see for free.")
    ] = None,
    evaluations: Annotated[
        int | None, Option(help="Compare strategies that pay for this many accuracies.")
    ] = None,
    min_accuracy: Annotated[str | None, Option(help="Where the hypervolume starts. Default: 50.")] = None,
    strategy: Annotated[
        list[str] | None, Option(metavar="S ...", help=f"Default: {', '.join(STRATEGY_NAMES)}.")
    ] = None,
    seeds: Annotated[int, Option(help="How many times to repeat each.")] = 10,
    out: Annotated[
        Path | None, Option(metavar="FILE.png", help="The plot. Default: a file in runs/bench.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Compare predictors, or search strategies, on a published benchmark."""
    from edgenas.files import check_writable, write_atomically
    from edgenas.units import parse_percent

    of_predictors = train is not None or predictor
    of_strategies = any(each is not None for each in (latency, evaluations, min_accuracy)) or strategy
    if (of_predictors and of_strategies) or (train is None and (latency is None or evaluations is None)):
        raise UserError(_FORMS)
    if more_names and not (strategy or predictor):
        raise UserError(f"bench reads one table, so '{more_names[0]}' is one argument too many.")
    names = [*(strategy or predictor or ()), *(more_names or ())]
    least_pct = 50 if min_accuracy is None else 0 if min_accuracy == "0" else parse_percent(min_accuracy)
    title = "-".join(
        str(each) for each in (file.name.partition(".")[0], accuracy, latency, train, evaluations) if each
    )
    plot = out or Path("runs", "bench", re.sub(r"[^\w-]", "_", title, flags=re.ASCII)[:200] + ".png")
    if plot.suffix.lower() != ".png":
        raise UserError(f"--out must name a .png file, not {plot}.")
    check_writable(plot.parent)

    from edgenas.report import bench as report
    from edgenas.runs.bench import Comparison, compare_predictors, compare_strategies

    comparison: Comparison
    if latency is not None and evaluations is not None:
        comparison = compare_strategies(file, accuracy, latency, evaluations, seeds, least_pct, names)
        text, picture = report.strategies_text(comparison), report.strategies_png(comparison)
    else:
        comparison = compare_predictors(file, accuracy, train or 0, seeds, names)
        text, picture = report.predictors_text(comparison), report.predictors_png(comparison)
    write_atomically(plot, picture)
    options.show(as_json, comparison.model_dump() | {"plot": str(plot)}, f"{text}\nPlot: {plot}")
