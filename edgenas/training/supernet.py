"""One set of weights for a whole space, trained one path at a time (Guo et al., 2020).

It needs nothing of a space: layers of the same name and kernel share weights, and a narrow one takes the first
channels of a wide one.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from edgenas.arch.network import Architecture
from edgenas.clock import Clock
from edgenas.graph.weights import Weights, fresh_weights
from edgenas.training.lesson import Lesson
from edgenas.training.module import Network, as_tensor, run_op
from edgenas.training.pacing import Optimiser, Pacer, Recipe, Stint, arrays_of, label_loss


def _parts(architecture: Architecture) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """Each weight's own name, its shared name and its shape."""
    for name, shape in architecture.weight_shapes.items():
        kind = f"{shape[2]}x{shape[3]}{' depthwise' * (shape[1] == 1)}" if len(shape) == 4 else ""
        yield name, f"{kind}:{name}", shape


def shared_weights(paths: Iterable[Architecture], seed: int) -> Weights:
    """Wide enough for all of `paths`."""
    shapes: dict[str, tuple[int, ...]] = {}
    for path in paths:
        for _, shared, shape in _parts(path):
            shapes[shared] = tuple(map(max, shape, shapes.get(shared, shape), strict=False))
    return fresh_weights(shapes, seed)


def train_supernet(
    lesson: Lesson, start: Stint, left_s: float, pause_s: float, paths: Sequence[Architecture], recipe: Recipe
) -> Stint:
    tensors = {name: as_tensor(name, array) for name, array in start.weights.items()}
    # Muon would orthogonalise the channels that a path leaves out too.
    optimiser = Optimiser(
        {name: each for name, each in tensors.items() if each.requires_grad}, recipe, start.memory, False
    )
    random = np.random.default_rng([recipe.seed, start.steps])
    pacer = Pacer(lesson.views, recipe, start, Clock(left_s), pause_s)
    for step in pacer:
        path = paths[int(random.integers(len(paths)))]
        own = {name: tensors[shared][tuple(map(slice, shape))] for name, shared, shape in _parts(path)}
        images = lesson.views.batch(step.positions, path.input_px)
        logits = path.evaluate(images, partial(run_op, own, live_norm=True))
        optimiser.descend(label_loss(logits, lesson.views, step), step.pace)
    return pacer.stint(arrays_of(tensors), optimiser)


def inherited(shared: Weights, architecture: Architecture) -> Network:
    """What no trained path was wide enough to have is left as new. Its batch norm needs recalibrating."""
    weights = fresh_weights(architecture.weight_shapes, 0)
    for name, shared_name, shape in _parts(architecture):
        if shared_name in shared:
            common = tuple(map(slice, map(min, shape, shared[shared_name].shape, strict=False)))
            weights[name][common] = shared[shared_name][common]
    return Network.on_device(architecture, weights)
