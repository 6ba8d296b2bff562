"""A search with no images: a strategy on a table and a shipped predictor of ImageNet accuracy."""

import numpy as np

from edgenas.clock import Clock
from edgenas.errors import UserError
from edgenas.graph.write import Precision
from edgenas.predict.imagenet import encode, load_predictor
from edgenas.predict.surrogate import Guess, Matrix
from edgenas.runs.budgets import Limits
from edgenas.runs.folder import StoredNetwork
from edgenas.runs.priced_problem import PricedProblem
from edgenas.runs.record import Outline
from edgenas.runs.request import Request
from edgenas.runs.results import Result, from_table
from edgenas.search.aims import Points, Span
from edgenas.search.front import non_dominated, spread
from edgenas.search.loop import Schedule, run_strategy
from edgenas.search.problem import Guesser
from edgenas.search.strategy import Proposal
from edgenas.spaces.genes import Genes
from edgenas.spaces.parent import IMAGENET_CLASSES
from edgenas.spaces.staged import StagedSpace

_ROUND = 64
_EVALUATIONS = 3200
_PICKS = 10
# How far past the known front's ends to look, in log latency.
_REACH = 0.02


class PredictedProblem(PricedProblem[StagedSpace]):
    def __init__(self, space: StagedSpace, limits: Limits) -> None:
        super().__init__(space, IMAGENET_CLASSES, limits)
        self._predictor = load_predictor(space)

    def errors_pct(self, population: Genes) -> Matrix:
        return 100 - self._predictor.predict_pct(encode(self.space, population))

    def fit(self, population: Genes, losses: Matrix) -> Guesser:
        """The shipped predictor is a surrogate already, and nothing fitted to its answers would be better."""
        return lambda unknown: Guess(np.log(self.errors_pct(unknown)), np.zeros(len(unknown)))

    def seeds(self, random: np.random.Generator, count: int) -> Genes:
        return np.array(
            [
                self.space.smallest(),
                self.space.canonical(self.space.option_counts - 1),
                *self.sample(random, count - 2),
            ]
        )


def search_predictions(
    space: StagedSpace, limits: Limits, precision: Precision, request: Request, clock: Clock
) -> tuple[list[Result], int]:
    """The front, and how many networks were scored."""
    problem = PredictedProblem(space, limits)
    least_pct = request.budgets.min_accuracy_pct or 0
    worst_error_pct = 100 - least_pct

    def pay(proposals: list[Proposal]) -> list[float]:
        return list(problem.errors_pct(np.array([proposal.genes for proposal in proposals])))

    def ends(known: Points) -> tuple[float, float]:
        good_enough = known.log_latencies[known.losses <= max(worst_error_pct, known.losses.min())]
        return good_enough.min() - _REACH, known.log_latencies[known.losses.argmin()] + _REACH

    schedule = Schedule(_ROUND, _ROUND, request.evaluations or _EVALUATIONS)
    aim = Span(ends, worst_error_pct, noise=0)
    (ledger,) = run_strategy(request.strategy, [problem], pay, aim, schedule, request.seed, clock)
    population, errors_pct = ledger.genes, ledger.losses
    front = non_dominated(ledger.log_costs[:, 0], errors_pct)
    if not len(front := front[errors_pct[front] <= worst_error_pct]):
        raise UserError(
            f"No network in {space.name} is predicted to reach {least_pct:g}% within the budgets; "
            f"the best reaches {100 - errors_pct.min(initial=100):.1f}%. Lower --min-accuracy."
        )
    latencies = ledger.log_costs[front, 0]
    results = []
    for pick in front[
        spread(latencies, np.zeros(len(front)), np.linspace(latencies[0], latencies[-1], _PICKS).tolist())
    ]:
        chain = space.chain(population[pick])
        outline = Outline.of(space.name, chain, population[pick].tolist())
        network = StoredNetwork(chain.lower(IMAGENET_CLASSES), {})
        results.append(
            from_table(
                network,
                outline,
                limits.lookup,
                precision,
                accuracy_pct=round(float(100 - errors_pct[pick]), 2),
            )
        )
    return results, len(ledger)
