"""NSGA-II (Deb et al., 2002) over integer genes: pymoo's sorting, and operators on whole populations."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from edgenas.predict.surrogate import Matrix
from edgenas.search.problem import Problem
from edgenas.spaces.genes import Genes

# A population in; objectives to minimise, and how far each row overshoots its limits, out.
type Evaluate = Callable[[Genes], tuple[Matrix, Matrix]]

_CROSSING_CHANCE = 0.9


def survivors(objectives: Matrix, overshoot: Matrix, count: int) -> NDArray[np.int64]:
    """The best rows, best first: by their limits, then by their front, then by the room around them."""
    kept = np.flatnonzero(overshoot <= 0)
    broken = np.flatnonzero(overshoot > 0)
    fronts = [kept[front] for front in NonDominatedSorting().do(objectives[kept], n_stop_if_ranked=count)]
    ranked = [
        front[np.argsort(-calc_crowding_distance(objectives[front]), kind="stable")] for front in fronts
    ]
    best: NDArray[np.int64] = np.concatenate([*ranked, broken[overshoot[broken].argsort(kind="stable")]])
    return best[:count]


def offspring(problem: Problem, best_first: Genes, count: int, random: np.random.Generator) -> Genes:
    """Binary tournaments, crossover, mutation."""
    mothers, fathers = best_first[random.integers(len(best_first), size=(2, count, 2)).min(2)]
    crossed = problem.crossed(mothers, fathers, random)
    return problem.mutated(np.where(random.random((count, 1)) < _CROSSING_CHANCE, crossed, mothers), random)


def evolve(
    problem: Problem,
    evaluate: Evaluate,
    start: Genes,
    size: int,
    generations: int,
    random: np.random.Generator,
) -> Genes:
    """Every individual that was met within the limits, once each. `evaluate` sees none twice."""
    seen: set[bytes] = set()

    def unseen(population: Genes) -> Genes:
        rows = {key: row for row, genes in enumerate(population) if (key := genes.tobytes()) not in seen}
        seen.update(rows)
        return population[list(rows.values())]

    genes = unseen(start)
    objectives, overshoot = evaluate(genes)
    met = [genes[overshoot <= 0]]
    for _ in range(generations - 1):
        best = survivors(objectives, overshoot, size)
        children = unseen(offspring(problem, genes[best], size + size // 4, random))[:size]
        if len(children):
            their_objectives, their_overshoot = evaluate(children)
            met.append(children[their_overshoot <= 0])
            genes = np.concatenate([genes[best], children])
            objectives = np.concatenate([objectives[best], their_objectives])
            overshoot = np.concatenate([overshoot[best], their_overshoot])
    return np.concatenate(met)
