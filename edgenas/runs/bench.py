"""`edgenas bench`: predictors and strategies, compared on a published table."""

from collections.abc import Sequence
from math import sqrt
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from scipy.stats import kendalltau
from threadpoolctl import threadpool_limits

from edgenas.errors import UserError, unknown_name
from edgenas.messages import progress
from edgenas.predict.predictors import DEFAULT_PREDICTOR, PREDICTORS, Descriptions
from edgenas.predict.surrogate import Matrix
from edgenas.runs.bench_problem import TableProblem
from edgenas.runs.bench_table import BenchTable, Networks, Rows
from edgenas.search.aims import Hypervolume
from edgenas.search.loop import Schedule, run_strategy
from edgenas.search.names import DEFAULT_STRATEGY, STRATEGY_NAMES, check_strategy
from edgenas.search.strategy import Proposal

_FEWEST_TO_RANK = 2
_MOST_SEEDS = 1000
_FIRST_ROUND, _SMALLEST_ROUND, _MOST_ROUNDS = 10, 3, 32
_CHECKPOINTS = 50
_ZERO_COST_MARKS = ("_zc_", "_freerea_")
_SIZE_COLUMNS = {
    "params": ("params", "params_m", "cifar10_params"),
    "macs": ("macs", "macs_m", "cifar10_macs"),
}


class Figure(BaseModel):
    """A mean over seeds. One seed gives no standard error."""

    mean: float
    standard_error: float | None
    per_seed: list[float]

    @classmethod
    def of(cls, values: Sequence[float] | Matrix) -> Figure:
        error = float(np.std(values, ddof=1)) / sqrt(len(values)) if len(values) > 1 else None
        return cls(mean=float(np.mean(values)), standard_error=error, per_seed=list(values))


class Comparison(BaseModel):
    """`repeated_rows` hold a network that an earlier row has."""

    table: str
    kind: str
    accuracy: str
    seeds: int
    networks: int
    incomplete_rows: int
    repeated_rows: int


class PredictorComparison(Comparison):
    train: int
    predictor: str
    kendall_tau: float
    predictors: dict[str, Figure]


class StrategyResult(BaseModel):
    hypervolume_gap_pct: Figure
    evaluated_rows: list[list[int]]
    # By the number of evaluations so far.
    progress: dict[int, Figure]


class StrategyComparison(Comparison):
    latency: str
    evaluations: int
    min_accuracy_pct: float
    strategy: str
    hypervolume_gap_pct: float
    evaluated_rows: list[list[int]]
    strategies: dict[str, StrategyResult]


def _usable(table: BenchTable, rows: Rows, accuracy: str, seeds: int) -> tuple[Networks, Comparison]:
    if not 1 <= seeds <= _MOST_SEEDS:
        raise UserError(f"--seeds must be from 1 to {_MOST_SEEDS}, not {seeds}.")
    if not len(rows):
        raise UserError(f"None of the {len(table)} rows of {table.path} has all the values that this needs.")
    networks = table.networks(rows)
    return networks, Comparison(
        table=str(table.path),
        kind=table.space.name,
        accuracy=accuracy,
        seeds=seeds,
        networks=len(networks.rows),
        incomplete_rows=len(table) - len(rows),
        repeated_rows=len(rows) - len(networks.rows),
    )


def _check_count(option: str, count: int, least: int, most: int, about: Comparison) -> None:
    if not least <= count <= most:
        raise UserError(
            f"{option} must be from {least} to {most}, not {count}: {about.table} has {about.networks} networks "
            f"that can be used ({about.incomplete_rows} rows lack a value and {about.repeated_rows} are repeats)."
        )


def _leading(names: Sequence[str], default: str) -> str:
    return default if default in names else names[0]


def compare_predictors(
    path: Path, accuracy: str, train: int, seeds: int = 10, predictors: Sequence[str] = ()
) -> PredictorComparison:
    """Each learns from `train` random networks and ranks all the others. The column may also be a cost."""
    for name in set(predictors) - set(PREDICTORS):
        raise unknown_name("predictor", name, PREDICTORS)
    table = BenchTable(path)
    targets = table.numbers(accuracy)
    proxies = [
        table.numbers(column)
        for column in table.columns
        if column != accuracy and any(mark in column for mark in _ZERO_COST_MARKS)
    ]
    rows = table.complete_rows([targets])
    # Scores are published for some of the rows. All predictors get those rows, so that they can be compared.
    proxies = [each for each in proxies if np.isfinite(each[rows]).any()]
    if proxies:
        rows = rows[np.isfinite(np.array(proxies))[:, rows].mean(0) > 0.5]
    networks, about = _usable(table, rows, accuracy, seeds)
    _check_count("--train", train, _FEWEST_TO_RANK, about.networks - _FEWEST_TO_RANK, about)
    targets = targets[networks.rows]
    if not np.ptp(targets):
        raise UserError(f"Every network has {targets[0]:g} in {accuracy}, so there is no order to predict.")
    sizes = {
        size: table.numbers(column)[networks.rows]
        for size, columns in _SIZE_COLUMNS.items()
        for column in set(columns) & set(table.columns) - {accuracy}
    }
    descriptions = Descriptions(
        networks.architectures,
        networks.genes,
        networks.option_counts,
        [each[networks.rows] for each in proxies],
        sizes,
    )
    names = list(dict.fromkeys(predictors)) or [
        name for name, each in PREDICTORS.items() if descriptions.has(each)
    ]
    for name in names:
        if not descriptions.has(PREDICTORS[name]):
            raise UserError(f"The predictor '{name}' reads columns that {path} does not have.")
    taus = np.zeros((len(names), seeds))
    with threadpool_limits(1), progress("Fitting predictors", taus.size) as bar:
        for position, seed in np.ndindex(taus.shape):
            known, unknown = np.split(np.random.default_rng(seed).permutation(about.networks), [train])
            guesses = descriptions.predict(PREDICTORS[names[position]], known, targets[known], unknown)
            # Guesses that are all alike have no correlation to speak of.
            taus[position, seed] = np.nan_to_num(kendalltau(guesses, targets[unknown]).statistic)
            bar.update()
    figures = dict(zip(names, map(Figure.of, taus), strict=True))
    leading = _leading(names, DEFAULT_PREDICTOR)
    return PredictorComparison(
        **about.model_dump(),
        train=train,
        predictor=leading,
        kendall_tau=figures[leading].mean,
        predictors=figures,
    )


def compare_strategies(
    path: Path,
    accuracy: str,
    latency: str,
    evaluations: int,
    seeds: int = 10,
    min_accuracy_pct: float = 50,
    strategies: Sequence[str] = (),
) -> StrategyComparison:
    """A strategy sees every latency, and pays one evaluation for each accuracy."""
    names = list(dict.fromkeys([*(strategies or STRATEGY_NAMES), "random"]))
    for name in names:
        check_strategy(name)
    if accuracy == latency:
        raise UserError(f"--accuracy and --latency are both {accuracy}. Name two different columns.")
    table = BenchTable(path)
    errors_pct, latencies = 100 - table.numbers(accuracy), table.numbers(latency)
    # A latency of 0 or less marks a failed timing.
    rows = table.complete_rows([errors_pct, np.where(latencies > 0, latencies, np.nan)])
    networks, about = _usable(table, rows, accuracy, seeds)
    _check_count("--evaluations", evaluations, 1, about.networks, about)
    worst_pct, best_pct = 100 - errors_pct[rows].max(), 100 - errors_pct[rows].min()
    if worst_pct < 0 or best_pct > 100:
        raise UserError(
            f"{accuracy} runs from {worst_pct:g} to {best_pct:g}, so it is no accuracy in percent."
        )
    aim = Hypervolume(latencies[rows].max(), 100 - min_accuracy_pct)
    if not 0 <= min_accuracy_pct < best_pct:
        raise UserError(
            f"--min-accuracy must be from 0 to under {best_pct:g}, the best in {accuracy}, not {min_accuracy_pct:g}."
        )
    if not (whole := aim.of(latencies[rows], errors_pct[rows])):
        raise UserError(
            f"Only the slowest networks by {latency} pass {min_accuracy_pct:g}%, so the front has no area. "
            "Lower --min-accuracy, or choose another column."
        )
    problem = TableProblem(networks, latencies[networks.rows])
    schedule = Schedule(_FIRST_ROUND, max(_SMALLEST_ROUND, evaluations // _MOST_ROUNDS), evaluations)
    checkpoints = np.unique(np.linspace(0, evaluations, _CHECKPOINTS + 1)[1:].round().clip(1)).astype(int)

    def pay(proposals: list[Proposal]) -> list[float]:
        return list(errors_pct[rows_of(np.array([proposal.genes for proposal in proposals]))])

    def rows_of(population: Rows) -> Rows:
        return networks.rows[problem.space.positions(population)]

    def gap_pct(paid: list[int]) -> float:
        return 100 * (1 - aim.of(latencies[paid], errors_pct[paid]) / whole)

    results = {}
    with threadpool_limits(1), progress("Searching", len(names) * seeds) as bar:
        for name in names:
            paid = []
            for seed in range(seeds):
                (ledger,) = run_strategy(name, [problem], pay, aim, schedule, seed)
                paid.append(rows_of(ledger.genes).tolist())
                bar.update()
            gaps = {
                count: Figure.of([gap_pct(each[:count]) for each in paid]) for count in checkpoints.tolist()
            }
            results[name] = StrategyResult(
                hypervolume_gap_pct=gaps[evaluations], evaluated_rows=paid, progress=gaps
            )
    leading = _leading(names, DEFAULT_STRATEGY)
    return StrategyComparison(
        **about.model_dump(),
        latency=latency,
        evaluations=evaluations,
        min_accuracy_pct=min_accuracy_pct,
        strategy=leading,
        hypervolume_gap_pct=results[leading].hypervolume_gap_pct.mean,
        evaluated_rows=results[leading].evaluated_rows,
        strategies=results,
    )
