"""Candidates a second of our NSGA-II loop and of Optuna's, on the same table and surrogate.

python -m benchmarks.search_loop
"""

from time import perf_counter
from typing import Annotated

import numpy as np
import optuna
import typer

from edgenas.predict.surrogate import Matrix
from edgenas.runs.budgets import Budgets, Limits
from edgenas.runs.predicted_search import PredictedProblem
from edgenas.runs.target import DeviceChoice, open_target
from edgenas.search.aims import Hypervolume
from edgenas.search.nsga2 import evolve
from edgenas.spaces.genes import Genes
from edgenas.spaces.once_for_all import OnceForAll
from edgenas.spaces.parent import IMAGENET_CLASSES

_POPULATION = 64


def objectives_of(problem: PredictedProblem, population: Genes) -> Matrix:
    return np.column_stack([problem.errors_pct(population), problem.costs(population).logs])


def ours(problem: PredictedProblem, generations: int, seed: int) -> Genes:
    def evaluate(population: Genes) -> tuple[Matrix, Matrix]:
        return objectives_of(problem, population), np.zeros(len(population))

    random = np.random.default_rng(seed)
    counts = problem.space.option_counts
    start = problem.canonical(random.integers(counts, size=(_POPULATION, len(counts))))
    return evolve(problem, evaluate, start, _POPULATION, generations, random)


def optunas(problem: PredictedProblem, generations: int, seed: int) -> Genes:
    met = []

    def objective(trial: optuna.Trial) -> list[float]:
        tops = (problem.space.option_counts - 1).tolist()
        genes = np.array([trial.suggest_int(f"gene{position}", 0, top) for position, top in enumerate(tops)])
        met.append(problem.space.canonical(genes))
        return list(objectives_of(problem, met[-1][None])[0])

    sampler = optuna.samplers.NSGAIISampler(population_size=_POPULATION, seed=seed)
    optuna.create_study(directions=["minimize"] * 3, sampler=sampler).optimize(
        objective, _POPULATION * generations
    )
    return np.array(met)


def main(
    device: str = "jetson", generations: int = 30, seeds: Annotated[int, typer.Option(min=1)] = 3
) -> None:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space = OnceForAll()
    with open_target(DeviceChoice(device)) as target:
        smallest = [space.build(space.smallest(), IMAGENET_CLASSES)]
        problem = PredictedProblem(space, Limits.within(Budgets(), target.require_lookup(), smallest))
    # Both sides find every block priced already.
    errors_pct, log_latencies, _ = objectives_of(problem, problem.sample(np.random.default_rng(0), 2000)).T
    area = Hypervolume(np.exp(log_latencies.max()), errors_pct.max())
    figures: dict[str, list[tuple[float, float]]] = {"edgenas": [], "Optuna": []}
    for seed in range(seeds):
        for name, search in zip(figures, (ours, optunas), strict=True):
            start_s = perf_counter()
            met = search(problem, generations, seed)
            rate = len(met) / (perf_counter() - start_s)
            errors_pct, log_latencies, _ = objectives_of(problem, met).T
            figures[name].append((rate, area.of(np.exp(log_latencies), errors_pct)))
    medians = {name: np.median(each, axis=0) for name, each in figures.items()}
    for name, (rate, hypervolume) in medians.items():
        print(f"{name}: {rate:,.0f} candidates a second, hypervolume {hypervolume:.1f}")
    print(f"Ratio: {medians['edgenas'][0] / medians['Optuna'][0]:.1f}")


if __name__ == "__main__":
    typer.run(main)
