"""Says which design choices helped or hurt among a search's candidates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edgenas.predict.shapley import shap_values
from edgenas.predict.surrogate import GaussianProcess, Matrix
from edgenas.predict.trees import ExtraTrees
from edgenas.runs.record import Effect
from edgenas.spaces.genes import Genes
from edgenas.spaces.parent import Parent
from edgenas.spaces.space import Space
from edgenas.spaces.units import Chain, Unit

FEWEST_TO_EXPLAIN = 16
_MOST_CANDIDATES = 200
_MOST_EFFECTS = 6
_LEAST_POINTS, _LEAST_LATENCY_PCT = 0.2, 10


class Choice(NamedTuple):
    """`more` names the choice as its value rises. `amounts` formats a high and a low one; a yes or no has none."""

    more: str
    amounts: str = ""


def choices_of(chain: Chain, parent: Parent) -> dict[Choice, float]:
    """A carved child's choices. Its blocks are compared with the parent's of the same names."""
    originals = {unit.name: unit for unit in parent.chain.units}
    pairs = [(unit, originals[unit.name]) for unit in chain.units]
    middle = len(pairs) // 2

    def share(field: str, among: Sequence[tuple[Unit, Unit]]) -> float:
        return float(
            np.mean([getattr(unit, field) / getattr(whole, field) for unit, whole in among or pairs])
        )

    of_parent, of_blocks = "{:.0%} against {:.0%} of the parent's", "{:.0%} against {:.0%} of blocks"
    return {
        Choice("A larger input", "{:.0f} against {:.0f} px"): chain.input_px,
        Choice("More blocks", "{:.0f} against {:.0f}"): len(pairs),
        Choice("Wider early blocks", of_parent): share("inner", pairs[:middle]),
        Choice("Wider late blocks", of_parent): share("inner", pairs[middle:]),
        Choice("More channels between blocks", of_parent): share("channels", pairs),
        Choice("A wider head", "{:.0f} against {:.0f} channels"): chain.head.inner,
        Choice("Kernels above 3x3", of_blocks): sum(unit.kernel > 3 for unit in chain.units) / len(pairs),
        Choice("Squeeze-excite", of_blocks): sum(unit.squeeze > 0 for unit in chain.units) / len(pairs),
        Choice("The parent's activation in place of ReLU", of_blocks): (
            sum(unit.activation != "relu" for unit in chain.units) / len(pairs)
        ),
        Choice(f"Carving from {parent.name}"): 1,
    }


def gene_choices(space: Space, genes: Genes) -> dict[Choice, float]:
    """Any space's choices: each kind of gene, over all its places. An inactive gene counts as its first option."""
    kinds = defaultdict(list)
    for gene, value in zip(space.genes, space.values(genes).values(), strict=False):
        kinds[gene.kind].append(value)
    choices = {Choice(f"The space {space.name}"): 1.0}
    for kind, values in kinds.items():
        if not isinstance(values[0], str):
            choices[Choice(f"A higher {kind}", "{:.3g} against {:.3g}")] = float(np.array(values).mean())
        elif kind == "operation":
            share = "{:.0%} against {:.0%} of edges"
            choices |= {Choice(f"More {each}", share): values.count(each) / len(values) for each in values}
    return choices


def explain(
    choices: Sequence[Mapping[Choice, float]], accuracies_pct: Sequence[float], latencies_ms: Sequence[float]
) -> list[Effect]:
    """The largest effects on accuracy first; none from too few candidates. A choice that a candidate lacks is 0."""
    if len(choices) < FEWEST_TO_EXPLAIN:
        return []
    random = np.random.default_rng(0)
    rows = random.permutation(len(choices))[:_MOST_CANDIDATES].tolist()
    columns: dict[Choice, Matrix] = {}
    for choice in dict.fromkeys(choice for each in choices for choice in each):
        column = np.array([choices[row].get(choice, 0) for row in rows], float)
        # Of two parents, the second says nothing that the first has not.
        if np.ptp(column) and not any(
            abs(np.corrcoef(column, other)[0, 1]) > 0.999 for other in columns.values()
        ):
            columns[choice] = column
    if not columns:
        return []
    features = np.column_stack([*columns.values()])

    def values_for(scores: Matrix) -> Matrix:
        process = GaussianProcess(features, scores[rows], ExtraTrees(features, scores[rows]).feature_weights)
        return shap_values(process.mean, features, random).T

    effects = []
    for (choice, column), points, log_latencies in zip(
        columns.items(), values_for(np.array(accuracies_pct)), values_for(np.log(latencies_ms)), strict=True
    ):
        low_end, high_end = np.quantile(column, [1 / 3, 2 / 3])
        low = (column <= low_end) & (column < column.max())
        high = (column >= high_end) & (column > column[low].max())
        amounts = choice.amounts.format(column[high].mean(), column[low].mean())
        effect = Effect(
            choice=f"{choice.more} ({amounts})" if amounts else choice.more,
            accuracy_points=round(float(points[high].mean() - points[low].mean()), 2),
            latency_pct=round(
                100 * float(np.expm1(log_latencies[high].mean() - log_latencies[low].mean())), 1
            ),
        )
        if abs(effect.accuracy_points) >= _LEAST_POINTS or abs(effect.latency_pct) >= _LEAST_LATENCY_PCT:
            effects.append(effect)
    return sorted(effects, key=lambda effect: -abs(effect.accuracy_points))[:_MOST_EFFECTS]
