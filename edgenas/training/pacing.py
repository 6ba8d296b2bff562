"""How any training here is paced, stepped, and paused so that it can go on later or elsewhere."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import inf
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from edgenas.clock import Clock
from edgenas.graph.weights import Weights
from edgenas.training.machine import stop_if_asked
from edgenas.training.muon import Muon, suits_muon
from edgenas.training.views import BATCH_SIZE, Views

_WARM_UP = 0.08
# A run of fewer steps cannot mend what its first ones break, so it takes smaller ones.
_FEWEST_BOLD_STEPS = 60
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


@dataclass(frozen=True)
class Recipe:
    """A network that is `pretrained` has first blocks which are good as they are."""

    epochs: float
    adam_rate: float = 1e-3
    muon_rate: float = 4e-3
    sizes_px: Sequence[int] = ()
    seed: int = 0
    batch_size: int = BATCH_SIZE
    pretrained: bool = True
    least_steps: int = 0  # taken whatever the clock says

    def epochs_in(self, steps: int, views: Views) -> float:
        return steps * self.batch_size / len(views.images)


@dataclass(frozen=True)
class Stint:
    """Where a training stands. `done` reaches 1 at its end; `memory` is its optimiser's."""

    weights: Weights = field(default_factory=dict)
    memory: Weights = field(default_factory=dict)
    steps: int = 0
    done: float = 0


class Step(NamedTuple):
    positions: NDArray[np.int64]
    done: float
    pace: float  # the share of the full learning rate


class Pacer:
    """The learning rate runs down with the epochs or the clock, whichever ends first. It may pause sooner."""

    def __init__(
        self, views: Views, recipe: Recipe, start: Stint, clock: Clock, pause_s: float = inf
    ) -> None:
        self._views, self._recipe, self._clock, self._pause_s = views, recipe, clock, pause_s
        self.steps, self.done = start.steps, start.done

    def __iter__(self) -> Iterator[Step]:
        recipe, clock, first = self._recipe, self._clock.part(1), self.done
        most_steps = max(1, round(recipe.epochs * len(self._views.images) / recipe.batch_size))
        first_step = self.steps
        for positions in islice(self._batches(), self.steps, None):
            stop_if_asked()
            timed = first + (1 - first) * clock.spent_s / clock.seconds if clock.left_s else 1
            if self.steps < recipe.least_steps:
                timed = min(timed, self.steps / recipe.least_steps)
            self.done = done = min(max(self.steps / most_steps, timed), 1)
            if done == 1 or (self.steps > first_step and clock.spent_s > self._pause_s):
                return
            pace = min(done / _WARM_UP + 0.02, (1 - done) / (1 - _WARM_UP))
            self.steps += 1
            yield Step(positions, done, pace * min(1, self.steps / max(done, 1e-9) / _FEWEST_BOLD_STEPS))

    def _batches(self) -> Iterator[NDArray[np.int64]]:
        random, count, size = (
            np.random.default_rng(self._recipe.seed),
            len(self._views),
            self._recipe.batch_size,
        )
        while True:
            yield from np.resize(random.permutation(count), (max(1, count // size), size))

    def stint(self, weights: Weights, optimiser: Optimiser) -> Stint:
        return Stint(weights, optimiser.memory() if self.done < 1 else {}, self.steps, self.done)


class Optimiser:
    """Muon for the filters that it suits, and AdamW for the rest."""

    def __init__(
        self, parameters: Mapping[str, Tensor], recipe: Recipe, memory: Weights, muon: bool = True
    ) -> None:
        self._recipe = recipe
        filters = {name: each for name, each in parameters.items() if muon and suits_muon(each)}
        self._others = {name: each for name, each in parameters.items() if name not in filters}
        self._adam = torch.optim.AdamW(list(self._others.values()), fused=True)
        self._muon = Muon(list(filters.values()))
        self._momenta = dict(zip(filters, self._muon.momenta, strict=True))
        for name, parameter in self._others.items():
            if f"step {name}" in memory:
                blanks = parameter.new_empty(()), torch.empty_like(parameter), torch.empty_like(parameter)
                self._adam.state[parameter] = dict(zip(_ADAM_STATE, blanks, strict=True))
        for name, tensor in self._state().items():
            if name in memory:
                tensor.copy_(torch.tensor(memory[name]).reshape(tensor.shape))

    def _state(self) -> dict[str, Tensor]:
        return {f"momentum {name}": each for name, each in self._momenta.items()} | {
            f"{role} {name}": tensor
            for name, parameter in self._others.items()
            for role, tensor in self._adam.state.get(parameter, {}).items()
        }

    def memory(self) -> Weights:
        return arrays_of(self._state())

    def descend(self, loss: Tensor, pace: float) -> None:
        torch.autograd.backward(loss)
        self._adam.param_groups[0]["lr"] = pace * self._recipe.adam_rate
        self._adam.step()
        self._adam.zero_grad()
        self._muon.step(pace * self._recipe.muon_rate)


def arrays_of(tensors: Mapping[str, Tensor]) -> Weights:
    return {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in tensors.items()}


def label_loss(logits: Tensor, views: Views, step: Step) -> Tensor:
    return functional.cross_entropy(logits.flatten(1), views.labels(step.positions), label_smoothing=0.1)
