"""First-order DARTS (Liu et al., 2019), with a term for the latency that the table expects of the mixture."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from edgenas.arch import ops
from edgenas.arch.network import Architecture
from edgenas.arch.work import work_of
from edgenas.clock import Clock
from edgenas.graph.weights import Weights, fresh_weights
from edgenas.hardware.pricing import Pricer
from edgenas.hardware.terms import load_of
from edgenas.spaces.cells import NONE, CellSpace, Shares, Wiring
from edgenas.spaces.genes import Genes
from edgenas.spaces.scratch import Values, classifying
from edgenas.training.lesson import Lesson
from edgenas.training.module import Tensors, as_tensor, run_op
from edgenas.training.pacing import Optimiser, Pacer, Recipe, Stint, arrays_of, label_loss

_CHOICE_RATE = 0.03
_ROUND = 3  # two steps for the weights, then one for the choices


@dataclass(frozen=True)
class Mixture:
    """A network with every operation on every edge. The latencies are summed over all its cells."""

    architecture: Architecture
    wiring: Wiring
    edge_ms: dict[str, list[float]]
    fixed_ms: float

    @classmethod
    def of(cls, space: CellSpace, outline: Genes, classes: int, pricer: Pricer) -> Mixture:
        values: Values = space.values(outline)
        wiring = space.full_wiring()
        built = {edge: operations for edge, operations in wiring.items() if operations != [NONE]}
        architecture = classifying(values["input_px"], space.wired(values, built), classes)
        branch_ms: dict[str, float] = defaultdict(float)
        for work in (work for block in architecture.placed for work in work_of(block)):
            branch_ms[work.name.partition("/")[2].rpartition("-")[0]] += pricer.ops_ms(load_of([work]))
        edge_ms = {edge: [branch_ms[f"{edge}-{each}"] for each in wiring[edge]] for edge in wiring}
        return cls(architecture, wiring, edge_ms, branch_ms[""])

    def first_weights(self, seed: int) -> Weights:
        choices = {edge: np.zeros(len(operations), np.float32) for edge, operations in self.wiring.items()}
        return fresh_weights(self.architecture.weight_shapes, seed) | choices

    def shares(self, weights: Weights) -> Shares:
        return {
            edge: dict(zip(operations, torch.tensor(weights[edge]).softmax(0).tolist(), strict=True))
            for edge, operations in self.wiring.items()
        }

    def expected_ms(self, shares: Tensors) -> Tensor:
        edges_ms = [each @ each.new_tensor(self.edge_ms[edge]) for edge, each in shares.items()]
        total_ms: Tensor = torch.stack(edges_ms).sum() + self.fixed_ms
        return total_ms

    def logits(self, tensors: Tensors, shares: Tensors, images: Tensor) -> Tensor:
        def apply(path: str, op: ops.Op, inputs: list[Tensor]) -> Tensor:
            if not path.endswith("-mix"):
                return run_op(tensors, path, op, inputs, live_norm=True)
            edge = path.partition("/")[2].removesuffix("-mix")
            built = [
                share for share, name in zip(shares[edge], self.wiring[edge], strict=True) if name != NONE
            ]
            total: Tensor = built[0] * inputs[0]
            for share, value in zip(built[1:], inputs[1:], strict=True):
                total = torch.addcmul(total, share, value)
            return total

        return self.architecture.evaluate(images, apply)


def train_mixture(
    lesson: Lesson,
    start: Stint,
    left_s: float,
    pause_s: float,
    mixture: Mixture,
    thrift: float,
    recipe: Recipe,
) -> Stint:
    """`thrift` is the loss that it is worth giving up to take 1/e of the time."""
    tensors = {name: as_tensor(name, array) for name, array in start.weights.items()}
    choices = {edge: tensors[edge] for edge in mixture.wiring}
    weights = {name: each for name, each in tensors.items() if each.requires_grad and name not in choices}
    learner = Optimiser(weights, recipe, start.memory)
    chooser = Optimiser(choices, replace(recipe, adam_rate=_CHOICE_RATE), start.memory)
    views, random = lesson.views, np.random.default_rng([recipe.seed, start.steps])
    # The choices learn from other images than the weights do, or they would favour what overfits.
    is_for_choices = views.rows % _ROUND == 0
    pools = [np.flatnonzero(is_for_choices == choosing) for choosing in (False, True)]
    pacer = Pacer(views, recipe, start, Clock(left_s), pause_s)
    for step in pacer:
        choosing = pacer.steps % _ROUND == 0 and len(pools[True]) > 0
        for name, tensor in (weights | choices).items():
            tensor.requires_grad_((name in choices) == choosing)
        step = step._replace(positions=random.choice(pools[choosing], len(step.positions)))
        shares = {edge: each.softmax(0) for edge, each in choices.items()}
        images = views.batch(step.positions, mixture.architecture.input_px)
        loss = label_loss(mixture.logits(tensors, shares, images), views, step)
        if choosing:
            chooser.descend(loss + thrift * mixture.expected_ms(shares).log(), min(1, 4 * step.done))
        else:
            learner.descend(loss, step.pace)
    stint = pacer.stint(arrays_of(tensors), learner)
    return replace(stint, memory=stint.memory | chooser.memory())
