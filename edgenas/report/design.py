"""The table and plots of `edgenas design`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from edgenas.files import write_atomically
from edgenas.report.bench import png
from edgenas.report.grid import grid
from edgenas.runs.design_record import Bounded, Design, Sampled
from edgenas.spaces.genes import Value, written

_BAND_RESAMPLES = 300
_COLUMNS = 6


def _bounded(figure: Bounded, sign: str = "") -> str:
    return f"{figure[0]:{sign}.2f} ({figure[1]:{sign}.2f} to {figure[2]:{sign}.2f})"


def _listed(values: list[Value]) -> str:
    return ", ".join(map(written, values))


def _spaces_grid(spaces: list[Sampled]) -> str:
    rows = [
        [
            each.name,
            f"{each.combinations:.2g}",
            len(each.costs),
            _bounded(each.mean_matched_error_pct),
            *(f"{error:.2f}" for error in np.quantile(each.matched_errors_pct, [0.1, 0.5, 0.9])),
        ]
        for each in spaces
    ]
    return grid(["space", "size", "networks", "mean error in %", "best tenth", "median", "worst tenth"], rows)


def design_text(design: Design, folder: Path) -> str:
    rows = [
        [
            each.name,
            _listed(each.values),
            _listed(each.best_range),
            _listed(design.constraints.get(each.name, [])),
        ]
        for each in design.parameters
    ]
    parts = [
        _spaces_grid(design.spaces),
        f"Parameters of {design.best}\n{grid(['parameter', 'values', 'best range', 'narrowed to'], rows)}",
    ]
    if trial := design.trial:
        parts.append(
            f"On fresh networks\n{_spaces_grid([trial.whole, trial.narrowed])}\n"
            f"The narrowed space is {design.shrink:g} times smaller and {trial.verdict}: "
            f"its mean error changes by {_bounded(trial.change_points, '+')} points."
        )
    elif design.constraints:
        parts.append(
            f"The narrowed space is {design.shrink:g} times smaller, but UNTESTED: too few fresh networks lie in it."
        )
    notes = [
        f"Error is {design.error_source}. It is matched by {design.cost_source}. Intervals are 95% bootstrap.",
        f"Plots: {folder / 'errors.png'} and {folder / 'parameters.png'}",
        f"Space: {folder / design.space_file}"
        if design.space_file
        else "No narrowed space is worth writing.",
    ]
    return "\n\n".join([*parts, "\n".join(notes)])


def _distributions(axes: Axes, title: str, spaces: list[Sampled]) -> None:
    everything = np.concatenate([each.matched_errors_pct for each in spaces])
    levels = np.linspace(everything.min() - 0.01, np.quantile(everything, 0.995) + 0.01, 300)
    random = np.random.default_rng(0)
    for each in spaces:
        count = len(each.costs)
        shares = np.searchsorted(np.sort(each.matched_errors_pct), levels, "right") / count
        (line,) = axes.step(levels, shares, where="post", label=f"{each.name} ({count})")
        if len(spaces) <= 2:
            # At any one level, resampling the networks is a binomial draw.
            band = np.quantile(
                random.binomial(count, shares, (_BAND_RESAMPLES, len(levels))), [0.025, 0.975], 0
            )
            axes.fill_between(
                levels, band[0] / count, band[1] / count, step="post", color=line.get_color(), alpha=0.15
            )
    axes.set(title=title, xlabel="Error in %, at matched cost", ylabel="Share of networks below it")
    axes.grid(alpha=0.3)
    for text in axes.legend(fontsize=8, loc="lower right").get_texts():
        text.set_parse_math(False)


def write_plots(design: Design, folder: Path) -> None:
    panels = {"The spaces": design.spaces}
    if design.trial:
        panels["The constraints, on fresh networks"] = [design.trial.whole, design.trial.narrowed]
    plot = Figure(figsize=(6 * len(panels), 4.6), dpi=120, layout="constrained")
    plot.suptitle(
        f"Error is {design.error_source}.\nCost is {design.cost_source}.", fontsize=9, parse_math=False
    )
    for axes, panel in zip(plot.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        _distributions(axes, *panel)
    write_atomically(folder / "errors.png", png(plot))

    rows = max(-(-len(design.parameters) // _COLUMNS), 1)
    plot = Figure(figsize=(2.2 * _COLUMNS, 1.6 * rows + 0.8), dpi=100)
    plot.subplots_adjust(0.04, 0.5 / rows**1.3 * 0.5, 0.99, 1 - 0.8 / (1.6 * rows + 0.8), 0.25, 0.9)
    plot.suptitle("How often each value is the best network's. The 95% bootstrap range is blue.", fontsize=10)
    for number, each in enumerate(design.parameters, 1):
        axes = plot.add_subplot(rows, _COLUMNS, number)
        colours = ["tab:blue" if value in each.best_range else "silver" for value in each.values]
        axes.bar([written(value) for value in each.values], each.best_shares, color=colours)
        axes.set_title(each.name, fontsize=8, parse_math=False)
        axes.set(ylim=(0, 1), yticks=[0, 1])
        axes.tick_params(labelsize=7)
        axes.tick_params("x", labelrotation=35 * isinstance(each.values[0], str))
    write_atomically(folder / "parameters.png", png(plot))
