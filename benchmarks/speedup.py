"""How many times faster a run's front is than the stock front, at equal accuracy.

    python -m benchmarks.speedup DATA STOCK RUN ... [--plot FILE.png]

DATA holds images that no run was given. STOCK is what `benchmarks.stock` wrote. All files are timed together.
"""

from collections import defaultdict
from itertools import chain, repeat
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np
import typer
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from sklearn.isotonic import isotonic_regression

from edgenas.report.grid import grid
from edgenas.runs.export import export
from edgenas.runs.folder import RunFolder
from edgenas.runs.target import DeviceChoice
from edgenas.runs.validate import validate
from edgenas.search.front import non_dominated

type Point = tuple[float, float]  # latency in ms, accuracy in percent

_WITHIN_POINTS = 8
_SLACK_POINTS = 0.5


def stock_front(points: list[Point]) -> list[Point]:
    latencies, accuracies = np.array(points).T
    return [points[index] for index in non_dominated(latencies, -accuracies)]


def speedups(ours: list[Point], stock: list[Point]) -> list[float]:
    """One for each point of the stock front within 8 points of its best."""
    latencies, accuracies = np.array(sorted(ours)).T
    smooth = isotonic_regression(accuracies)  # so that a lucky model earns nothing
    ratios = []
    for latency_ms, accuracy in stock:
        if accuracy < stock[-1][1] - _WITHIN_POINTS:
            continue
        reaches = int(np.searchsorted(smooth, min(accuracy, smooth[-1])))
        around = slice(max(reaches - 1, 0), reaches + 1)
        our_ms = np.exp(np.interp(accuracy, smooth[around], np.log(latencies[around])))
        ratios.append(1.0 if accuracy > smooth[-1] + _SLACK_POINTS else latency_ms / float(our_ms))
    return ratios


def draw(fronts: dict[str, list[Point]], path: Path) -> None:
    figure = Figure(figsize=(7, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for (name, points), style in zip(fronts.items(), chain(["ks--"], repeat("o-")), strict=False):
        axes.plot(*np.array(sorted(points)).T, style, label=name)
    axes.set(
        xscale="log", xlabel="Latency in ms, measured on one CPU thread", ylabel="Accuracy in %, measured"
    )
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter()
    )
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path)


def main(data: Path, stock: Path, runs: list[Path], plot: Path | None = None) -> None:
    stock_files = sorted(stock.glob("*.onnx"))
    run_files = {run: [path for model, path in export(run) if model.trained] for run in runs}
    paths = stock_files + [path for files in run_files.values() for path in files]
    measured = validate(paths, DeviceChoice("cpu"), data, timing_s=20).models
    point_of = {Path(each.path): (each.latency_ms, each.accuracy_pct or 0) for each in measured}

    seeds = defaultdict(list)
    for path in stock_files:
        seeds[path.stem.rpartition("_")[0]].append(point_of[path])
    means = {
        name: (fmean(ms for ms, _ in each), fmean(pct for _, pct in each)) for name, each in seeds.items()
    }
    front = stock_front(list(means.values()))
    rows = [
        [name, len(seeds[name]), f"{ms:.3f}", f"{pct:.1f}", "*" * ((ms, pct) in front)]
        for name, (ms, pct) in sorted(means.items(), key=lambda item: item[1])
    ]
    print(grid(["stock", "seeds", "ms", "%", "front"], rows))
    if plot:
        searched = {
            f"edgenas, seed {RunFolder(run).read().seed}": [point_of[path] for path in files]
            for run, files in run_files.items()
        }
        draw({"Stock front": front} | searched, plot)
    front_ms, front_pct = np.array(front).T
    for run, files in run_files.items():
        ours = [point_of[path] for path in files]
        rows = [
            [
                path.stem,
                f"{ms:.3f}",
                f"{pct:.1f}",
                f"{np.interp(np.log(ms), np.log(front_ms), front_pct, left=np.nan):.1f}",
            ]
            for path, (ms, pct) in zip(files, ours, strict=True)
        ]
        ratios = speedups(ours, front)
        print("\n" + grid([str(run), "ms", "%", "stock % at that latency"], rows))
        print(f"Speed-up {geometric_mean(ratios):.2f}, from {', '.join(f'{ratio:.1f}' for ratio in ratios)}")
        print(
            f"Best accuracy against the best stock: {max(pct for _, pct in ours) - front_pct[-1]:+.1f} points"
        )


if __name__ == "__main__":
    typer.run(main)
