"""The tables and plots of `edgenas bench`."""

from io import BytesIO

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Plot
from matplotlib.ticker import StrMethodFormatter

from edgenas.predict.predictors import PREDICTORS
from edgenas.report.grid import grid
from edgenas.runs.bench import Comparison, Figure, PredictorComparison, StrategyComparison


def _with_error(figure: Figure, digits: int) -> str:
    error = "" if figure.standard_error is None else f" +/- {figure.standard_error:.{digits}f}"
    return f"{figure.mean:.{digits}f}{error}"


def _conditions(comparison: Comparison) -> str:
    seeds = "One seed" if comparison.seeds == 1 else f"Mean and standard error of {comparison.seeds} seeds"
    return (
        f"{seeds}, on {comparison.networks} networks of {comparison.kind}, with the table's published values.\n"
        f"Left out: {comparison.incomplete_rows} rows that lack a value, "
        f"{comparison.repeated_rows} that repeat a network."
    )


def _predictors_title(comparison: PredictorComparison) -> str:
    return f"Ranking {comparison.accuracy} from {comparison.train} networks"


def _strategies_title(comparison: StrategyComparison) -> str:
    return f"{comparison.accuracy} above {comparison.min_accuracy_pct:g}%, against {comparison.latency}"


def predictors_text(comparison: PredictorComparison) -> str:
    ranked = sorted(comparison.predictors.items(), key=lambda item: -item[1].mean)
    rows = [[name, _with_error(figure, 3), PREDICTORS[name].summary] for name, figure in ranked]
    return "\n".join(
        [_predictors_title(comparison), grid(["Predictor", "Kendall tau", ""], rows), _conditions(comparison)]
    )


def strategies_text(comparison: StrategyComparison) -> str:
    ranked = sorted(comparison.strategies.items(), key=lambda item: item[1].hypervolume_gap_pct.mean)
    rows = [[name, _with_error(result.hypervolume_gap_pct, 2)] for name, result in ranked]
    headers = ["Strategy", f"Hypervolume gap in %, after {comparison.evaluations} evaluations"]
    return "\n".join([_strategies_title(comparison), grid(headers, rows), _conditions(comparison)])


def _axes(title: str, comparison: Comparison) -> tuple[Plot, Axes]:
    plot = Plot(figsize=(8, 5), dpi=130, layout="constrained")
    axes = plot.subplots()
    axes.set_title(f"{title}\n{_conditions(comparison).splitlines()[0]}", fontsize=9, parse_math=False)
    axes.grid(alpha=0.3)
    axes.set_axisbelow(True)
    return plot, axes


def png(plot: Plot) -> bytes:
    picture = BytesIO()
    plot.savefig(picture, format="png")
    return picture.getvalue()


def predictors_png(comparison: PredictorComparison) -> bytes:
    plot, axes = _axes(_predictors_title(comparison), comparison)
    names, figures = zip(*sorted(comparison.predictors.items(), key=lambda item: item[1].mean), strict=True)
    bars = axes.barh(
        names,
        [figure.mean for figure in figures],
        xerr=[figure.standard_error or 0 for figure in figures],
        color=["tab:blue" if name == comparison.predictor else "silver" for name in names],
    )
    axes.bar_label(bars, fmt="%.3f", padding=4, fontsize=8)
    axes.margins(x=0.1)
    axes.set_xlabel("Kendall tau on the other networks (higher is better)")
    return png(plot)


def strategies_png(comparison: StrategyComparison) -> bytes:
    plot, axes = _axes(_strategies_title(comparison), comparison)
    for name, result in comparison.strategies.items():
        means, errors = np.array(
            [[each.mean, each.standard_error or 0] for each in result.progress.values()]
        ).T
        (line,) = axes.plot(list(result.progress), means, ".-", markersize=3, label=name)
        axes.fill_between(
            list(result.progress), means - errors, means + errors, color=line.get_color(), alpha=0.15
        )
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    axes.set_yticks([0, 1, 2, 5, 10, 20, 50, 100])
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.set(xlabel="Evaluations", ylabel="Hypervolume gap in % (lower is better)", ylim=(0, 100))
    axes.legend(fontsize=8)
    return png(plot)
