"""pymoo's NSGA-II over integer genes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.config import Config
from pymoo.core.evaluator import Evaluator
from pymoo.core.mutation import Mutation
from pymoo.core.problem import Problem
from pymoo.operators.crossover.ux import UniformCrossover
from pymoo.problems.static import StaticProblem

from edgenas.clock import Clock
from edgenas.spaces.space import Genes, Space

type Matrix = NDArray[np.float64]
# One row of genes each in; objectives to minimise and constraints, met when at most 0, out.
type Evaluate = Callable[[Genes], tuple[Matrix, Matrix]]

Config.warnings["not_compiled"] = False  # it would be printed on stdout


class _Step(Mutation):  # type: ignore[misc]
    """Moves a couple of genes to a neighbouring option, since options are ordered."""

    def __init__(self, space: Space) -> None:
        super().__init__()
        self.space = space

    def _do(self, problem: Any, genes: Genes, *_: Any, random_state: np.random.Generator, **__: Any) -> Genes:
        counts = self.space.option_counts
        moves = random_state.random(genes.shape) < 2.5 / np.count_nonzero(counts > 1)
        stepped = np.clip(genes + moves * random_state.choice([-1, 1], genes.shape), 0, counts - 1)
        return np.array([self.space.canonical(row) for row in stepped.astype(np.int64)])


def evolve(
    space: Space,
    evaluate: Evaluate,
    start: Sequence[Genes],
    population: int,
    generations: int,
    seed: int,
    clock: Clock,
) -> tuple[Genes, Matrix]:
    """Every feasible individual that was met, once each, with its objectives."""
    first = np.unique(np.array(start), axis=0)
    objectives, constraints = evaluate(first[:1])
    problem = Problem(
        n_var=first.shape[1], n_obj=objectives.shape[1], n_ieq_constr=constraints.shape[1], vtype=int
    )
    algorithm = NSGA2(population, sampling=first, crossover=UniformCrossover(), mutation=_Step(space))
    algorithm.setup(problem, termination=("n_gen", generations), seed=seed)
    met: list[tuple[Genes, Matrix]] = []
    while (clock.left_s or not met) and algorithm.has_next() and (offspring := algorithm.ask()) is not None:
        genes = offspring.get("X").astype(np.int64)
        objectives, constraints = evaluate(genes)
        Evaluator().eval(StaticProblem(problem, F=objectives, G=constraints), offspring)
        algorithm.tell(infills=offspring)
        feasible = (constraints <= 0).all(1)
        met.append((genes[feasible], objectives[feasible]))
    genes, firsts = np.unique(np.concatenate([genes for genes, _ in met]), axis=0, return_index=True)
    return genes, np.concatenate([objectives for _, objectives in met])[firsts]
