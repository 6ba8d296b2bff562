"""Petridish's weak learners (Hu et al., 2019): candidates that learn from a parent and leave it as it is."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from edgenas.arch.network import Architecture, Block
from edgenas.clock import Clock
from edgenas.graph.weights import Weights, fresh_weights
from edgenas.spaces.growth import Growth, Shortcut, grown
from edgenas.training.lesson import Lesson
from edgenas.training.module import Network, as_tensor, run_op
from edgenas.training.pacing import Optimiser, Pacer, Recipe, Stint, arrays_of, label_loss

_FIRST_STRENGTH = 0.1
_STRENGTH_RATE = 0.02
# The L1 penalty takes this share of the mean candidate's pull from each.
_PENALTY = 0.5


class Dish:
    """A parent with candidates attached. Each one's `strength` scales its output, and is what L1 acts on."""

    def __init__(self, parent: Network, growths: Sequence[Growth], seed: int) -> None:
        self.parent = parent
        first = len(parent.architecture.blocks)
        self.named: list[list[tuple[str, Shortcut]]] = [
            [(f"grown{first}_{number}_{index}", shortcut) for index, shortcut in enumerate(growth)]
            for number, growth in enumerate(growths)
        ]
        whole = grown(parent.architecture, [each for growth in self.named for each in growth])
        blocks = {block.name: block for block in whole.blocks}
        self._branches: dict[int, list[tuple[int, int, Block]]] = defaultdict(list)
        for number, growth in enumerate(self.named):
            for name, shortcut in growth:
                branch = Block(name, blocks[name].nodes[:-1], blocks[name].reads)
                self._branches[shortcut.target].append((number, shortcut.source, branch))
        shapes = {name: shape for name, shape in whole.weight_shapes.items() if name not in parent.tensors()}
        self.tensors = {name: as_tensor(name, array) for name, array in fresh_weights(shapes, seed).items()}
        for name in self._last_norms(range(len(growths))):
            # Only its strength may make a candidate louder.
            self.tensors[f"{name}/scale"].requires_grad_(False)
            self.tensors[f"{name}/shift"].requires_grad_(False)
        self.strengths = as_tensor("strengths", np.full(len(growths), _FIRST_STRENGTH, np.float32))

    def _last_norms(self, numbers: Sequence[int]) -> dict[str, int]:
        return {
            f"{branch.name}/{branch.nodes[-1].name}": number
            for branches in self._branches.values()
            for number, _, branch in branches
            if number in numbers
        }

    def logits(self, images: Tensor) -> Tensor:
        tensors, maps = self.parent.tensors() | self.tensors, []

        def run(block: Block, inputs: list[Tensor]) -> Tensor:
            return block.evaluate(inputs, partial(run_op, tensors, live_norm=True))

        def with_candidates(block: Block, inputs: list[Tensor]) -> Tensor:
            output = run(block, inputs)
            maps.append(output.detach())  # stop-gradient
            if branches := self._branches.get(len(maps) - 1):
                offers = [
                    self.strengths[at] * run(each, [maps[source]] * len(each.reads))
                    for at, source, each in branches
                ]
                total = sum(offers[1:], offers[0])
                return output + (total - total.detach())  # stop-forward
            return output

        return self.parent.architecture.outputs(images, with_candidates)[-1].flatten(1)

    @torch.no_grad()
    def step_strengths(self, prices: Tensor) -> None:
        """Proximal descent under an L1 penalty in proportion to `prices`."""
        if (gradient := self.strengths.grad) is not None:
            moved = self.strengths - _STRENGTH_RATE * gradient / (gradient.abs().mean() + 1e-12)
            self.strengths.copy_(
                moved.sign() * (moved.abs() - _STRENGTH_RATE * _PENALTY * prices).clamp(min=0)
            )
            self.strengths.grad = None

    def merged(self, numbers: Sequence[int], loudness: float) -> tuple[Architecture, Weights]:
        """The parent with these candidates let in, so softly that it starts much as the parent was."""
        architecture = grown(
            self.parent.architecture, [each for number in numbers for each in self.named[number]]
        )
        weights = arrays_of(self.parent.tensors() | self.tensors)
        for name, number in self._last_norms(numbers).items():
            weights[f"{name}/scale"] = weights[f"{name}/scale"] * (
                -loudness if self.strengths[number] < 0 else loudness
            )
        return architecture, {name: weights[name] for name in architecture.weight_shapes}


def incubate(dish: Dish, lesson: Lesson, prices: Sequence[float], recipe: Recipe, clock: Clock) -> float:
    """Trains the candidates, and the parent as usual. Returns the epochs done."""
    tensors = dish.parent.tensors() | dish.tensors
    optimiser = Optimiser({name: each for name, each in tensors.items() if each.requires_grad}, recipe, {})
    views, costs = lesson.views, dish.strengths.new_tensor(prices)
    pacer = Pacer(views, recipe, Stint(), clock)
    for step in pacer:
        logits = dish.logits(views.batch(step.positions, dish.parent.architecture.input_px))
        optimiser.descend(label_loss(logits, views, step), step.pace)
        dish.step_strengths(min(1, 2 * step.done) * costs)
    return recipe.epochs_in(pacer.steps, views)
