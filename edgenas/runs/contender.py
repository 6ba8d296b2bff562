"""A network in training, and how it becomes one of a run's models."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgenas.data.samples import source_name
from edgenas.data.splits import Splits
from edgenas.hardware.pricing import Price
from edgenas.messages import say
from edgenas.runs.conduct import Setting
from edgenas.runs.folder import StoredNetwork
from edgenas.runs.record import Outline
from edgenas.runs.results import Result, from_table, with_accuracy, with_timings
from edgenas.runs.target import Lookup
from edgenas.training.classifier import Score
from edgenas.training.module import Network


@dataclass(frozen=True, eq=False)
class Contender:
    """`name` is its own among the checkpoints. `score` is from the images held out for choosing."""

    name: str
    outline: Outline
    network: Network
    price: Price
    score: Score
    epochs: float


def measured(
    contenders: Sequence[Contender],
    setting: Setting,
    splits: Splits,
    lookup: Lookup,
    int8: Lookup | None = None,
) -> list[Result]:
    say("Measuring the finalists.")
    results = []
    for each in contenders:
        network = StoredNetwork(each.network.architecture, each.network.weights())
        if int8 and network.architecture.is_int8:
            results.append(
                from_table(network, each.outline.in_int8(network.architecture), int8, "int8", each.epochs)
            )
        else:
            results.append(
                from_table(network, each.outline, lookup, setting.precisions.float_precision, each.epochs)
            )
    results = with_accuracy(results, source_name(setting.request.data), splits, setting.checkpoints)
    return with_timings(
        results, setting.precisions.searched.bench, setting.checkpoints.clock, setting.request.budgets
    )
