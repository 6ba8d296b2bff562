"""Makes int8 models of trained finalists, and trains them with their rounding in place."""

from collections.abc import Sequence
from dataclasses import replace

from edgenas.clock import Clock
from edgenas.graph.weights import initial_weights
from edgenas.runs.budgets import Limits
from edgenas.runs.contender import Contender
from edgenas.runs.finalists import train_finalists
from edgenas.runs.precisions import fastest_int8
from edgenas.runs.rounds import Candidate
from edgenas.training.lesson import Lesson
from edgenas.training.machine import Workers, torch_device
from edgenas.training.module import Network

_MOST_TWINS = 3
# Below this gain, a smaller float model is the better trade for the accuracy that rounding costs.
_LEAST_GAIN = 1.15


def priced_in_int8(candidates: Sequence[Candidate], limits: Limits) -> list[Candidate]:
    """Those whose int8 form keeps the limits."""
    lookup = limits.lookup
    priced = (
        replace(each, price=lookup.price(fastest_int8(each.architecture, lookup))) for each in candidates
    )
    return [each for each in priced if limits.allow(each.price)]


def worth_a_twin(finalists: Sequence[Contender], limits: Limits) -> list[Contender]:
    lookup = limits.lookup
    gains = {}
    for each in finalists:
        price = lookup.price(fastest_int8(each.network.architecture, lookup))
        if limits.allow(price):
            # Both sides of the ratio come from one table, so a busy spell in either profile cancels out.
            gains[each] = lookup.price(each.network.architecture).latency_ms / price.latency_ms
    return [each for each in sorted(gains, key=lambda each: -gains[each]) if gains[each] >= _LEAST_GAIN][
        :_MOST_TWINS
    ]


def train_twins(
    finalists: Sequence[Contender], limits: Limits, lesson: Lesson, seed: int, workers: Workers, clock: Clock
) -> list[Contender]:
    def twin(finalist: Contender) -> Contender:
        architecture = fastest_int8(finalist.network.architecture, limits.lookup)
        # The ranges are new. Fine-tuning starts by observing them.
        weights = initial_weights(architecture.weight_shapes) | finalist.network.weights()
        network = Network(architecture, weights).to(torch_device())
        return replace(finalist, network=network, price=limits.lookup.price(architecture))

    return train_finalists([twin(each) for each in finalists], lesson, seed + 1, workers, clock)
