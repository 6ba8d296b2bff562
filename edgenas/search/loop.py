"""Runs any strategy on any problems, round after round."""

import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from edgenas.clock import Clock
from edgenas.search.aims import Aim
from edgenas.search.assisted import SurrogateAssisted
from edgenas.search.baselines import PlainNsga2, RandomSearch, RegularisedEvolution
from edgenas.search.bayes import Bayesian
from edgenas.search.ledger import Ledger
from edgenas.search.problem import Problem
from edgenas.search.reinforce import Reinforce
from edgenas.search.strategy import Proposal, Strategy

STRATEGIES: dict[str, type[Strategy]] = {
    "surrogate": SurrogateAssisted,
    "nsga2": PlainNsga2,
    "random": RandomSearch,
    "evolution": RegularisedEvolution,
    "bayes": Bayesian,
    "reinforce": Reinforce,
}

# Gives each proposal's loss, which is never negative; NaN for one that there was no time for.
type Pay = Callable[[list[Proposal]], Sequence[float]]

_LEAST_LOSS = 1e-6  # strategies take logs


class Schedule(NamedTuple):
    first_round: int
    later_rounds: int
    evaluations: int | None = None


def run_strategy(
    name: str,
    problems: Sequence[Problem],
    pay: Pay,
    aim: Aim,
    schedule: Schedule,
    seed: int,
    clock: Clock | None = None,
    known: Sequence[tuple[Proposal, float]] = (),
) -> list[Ledger]:
    """Until the evaluations, the clock or the networks run out. The clock ends a search but never steers it.

    `known` holds the losses that a search had paid for when it was stopped.
    """
    ledgers = [Ledger(problem) for problem in problems]
    strategy = STRATEGIES[name](ledgers, aim, np.random.default_rng(seed))

    def record(proposals: Sequence[Proposal], losses: Sequence[float]) -> None:
        floored = np.maximum(losses, _LEAST_LOSS)
        owners = np.array([proposal.problem for proposal in proposals])
        for position, ledger in enumerate(ledgers):
            if len(paid := np.flatnonzero((owners == position) & ~np.isnan(floored))):
                ledger.record(np.array([proposals[index].genes for index in paid.tolist()]), floored[paid])

    record([proposal for proposal, _ in known], [loss for _, loss in known])
    proposed, most = len(known), schedule.evaluations or sys.maxsize
    while proposed < most and (proposed < schedule.first_round or not clock or clock.left_s):
        count = (
            max(schedule.first_round - proposed, schedule.later_rounds) if proposed else schedule.first_round
        )
        if not (proposals := strategy.propose(count)[: most - proposed]):
            break
        record(proposals, pay(proposals))
        proposed += len(proposals)
    return ledgers
