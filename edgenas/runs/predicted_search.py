"""A search with no images: NSGA-II on a table and a shipped predictor of ImageNet accuracy."""

import numpy as np

from edgenas.clock import Clock
from edgenas.errors import UserError
from edgenas.predict.imagenet import encode, load_predictor
from edgenas.runs.budgets import Limits
from edgenas.runs.folder import StoredNetwork
from edgenas.runs.record import Outline
from edgenas.runs.request import Request
from edgenas.runs.results import Result, from_table
from edgenas.search.front import non_dominated, spread
from edgenas.search.nsga2 import Matrix, evolve
from edgenas.spaces.parent import IMAGENET_CLASSES
from edgenas.spaces.space import Genes
from edgenas.spaces.staged import StagedSpace

_POPULATION = 64
_EVALUATIONS = 3200
_PICKS = 10


def search_predictions(
    space: StagedSpace, limits: Limits, request: Request, clock: Clock
) -> tuple[list[Result], int]:
    """The front, and how many networks were scored."""
    predictor = load_predictor(space)
    least_pct = request.budgets.min_accuracy_pct or 0
    known: dict[bytes, list[float]] = {}

    def evaluate(population: Genes) -> tuple[Matrix, Matrix]:
        for genes, accuracy_pct in zip(
            population, predictor.predict_pct(encode(space, population)), strict=True
        ):
            if genes.tobytes() not in known:
                price = limits.lookup.price(space.build(genes, IMAGENET_CLASSES))
                known[genes.tobytes()] = [
                    -accuracy_pct,
                    *price.logs,
                    *limits.overshoot(price),
                    least_pct - accuracy_pct,
                ]
        rows = np.array([known[genes.tobytes()] for genes in population])
        return rows[:, :3], rows[:, 3:]

    evaluations = request.evaluations or _EVALUATIONS
    random = np.random.default_rng(request.seed)
    start = [
        space.smallest(),
        space.option_counts - 1,
        *(space.sample(random) for _ in range(_POPULATION - 2)),
    ]
    generations = max(1, evaluations // _POPULATION)
    population, objectives = evolve(
        space, evaluate, start[:evaluations], _POPULATION, generations, request.seed, clock
    )
    if not len(population):
        best_pct = max(-row[0] for row in known.values() if max(row[3:5]) <= 0)
        raise UserError(
            f"No network in {space.name} is predicted to reach {least_pct:g}% within the budgets; "
            f"the best reaches {best_pct:.1f}%. Lower --min-accuracy."
        )
    front = non_dominated(objectives[:, 1], objectives[:, 0])
    latencies = objectives[front, 1]
    results = []
    for pick in front[
        spread(latencies, np.zeros(len(front)), np.linspace(latencies[0], latencies[-1], _PICKS).tolist())
    ]:
        chain = space.chain(population[pick])
        outline = Outline.of(space.name, chain, population[pick].tolist())
        network = StoredNetwork(chain.lower(IMAGENET_CLASSES), {})
        results.append(
            from_table(network, outline, limits.lookup, accuracy_pct=round(float(-objectives[pick, 0]), 2))
        )
    return results, len(known)
