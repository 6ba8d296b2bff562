"""Trains a network for a set time, on its labels and on what a teacher saw in the same crops."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from edgenas.arch import ops
from edgenas.arch.network import Architecture
from edgenas.clock import Clock
from edgenas.data.image_set import ImageSet
from edgenas.training.features import FeatureReader, Prefix
from edgenas.training.importance import pixel_rows
from edgenas.training.lesson import Lesson
from edgenas.training.machine import stop_if_asked, torch_device
from edgenas.training.module import Network, convolve, observe_range, run_op
from edgenas.training.muon import Muon, suits_muon
from edgenas.training.ridge import Affine, overfit_penalty, regress
from edgenas.training.views import BATCH_SIZE, calibration_batch

_WARM_UP = 0.08
# An int8 network learns faster in float, and needs only the end to get used to rounding.
_ROUNDING_FROM = 0.7
# A run of fewer steps cannot mend what its first ones break, so it takes smaller ones.
_FEWEST_BOLD_STEPS = 60
_TEMPERATURE = 2
_FEATURE_WEIGHT = 3
# On a CPU, blocks whose maps are this large are not trained: they cost the most and gain the least.
_FROZEN_PX = 12
_FROZEN_STRIDE = 8


@dataclass(frozen=True)
class Recipe:
    epochs: float
    adam_rate: float = 1e-3
    muon_rate: float = 4e-3
    sizes_px: Sequence[int] = ()
    seed: int = 0


def parent_recipe(seed: int) -> Recipe:
    """Gentle, for pretrained weights that have only the labels to learn from."""
    return Recipe(12, muon_rate=3e-3, seed=seed)


def student_recipe(seed: int) -> Recipe:
    return Recipe(60, adam_rate=2e-3, seed=seed)


def fine_tune(network: Network, lesson: Lesson, recipe: Recipe, clock: Clock) -> float:
    """The learning rate runs down with the epochs or the clock, whichever ends first. Returns the epochs done."""
    views = lesson.views
    random = np.random.default_rng(recipe.seed)
    sizes_px = recipe.sizes_px or [network.architecture.input_px]
    renormalise(network, views.images)
    frozen_blocks = _frozen_blocks(network.architecture)
    prefixes = {size_px: Prefix(network, frozen_blocks, size_px) for size_px in set(sizes_px)}
    trained = _trained_parameters(network, frozen_blocks)
    adapter = _fit_adapter(network, lesson)
    matrices = [each for each in trained if suits_muon(each)]
    others = [each for each in trained if not any(each is matrix for matrix in matrices)]
    adam = torch.optim.AdamW(others + ([adapter.weight, adapter.bias] if adapter else []), fused=True)
    muon = Muon(matrices)
    steps = max(1, round(recipe.epochs * len(views.images) / BATCH_SIZE))
    clock = clock.part(1)
    step = 0
    network.train()
    for step, positions in enumerate(_shuffled_batches(len(views), random)):
        stop_if_asked()
        if not clock.left_s or (done := max(step / steps, clock.spent_s / clock.seconds)) >= 1:
            break
        network.rounds = done > _ROUNDING_FROM
        size_px = int(random.choice(sizes_px))
        maps = prefixes[size_px](views.batch(positions, size_px))
        features, logits = network.features_and_logits(maps, frozen_blocks)
        loss = functional.cross_entropy(logits, views.labels(positions), label_smoothing=0.1)
        if lesson.teacher and adapter:
            soft_labels = (lesson.teacher.logits[positions] / _TEMPERATURE).softmax(1)
            loss = (loss + _TEMPERATURE**2 * functional.cross_entropy(logits / _TEMPERATURE, soft_labels)) / 2
            miss = adapter(features) - lesson.teacher.features[positions]
            loss += _FEATURE_WEIGHT * miss.square().sum(1).mean()
        torch.autograd.backward(loss)
        pace = min(done / _WARM_UP + 0.02, (1 - done) / (1 - _WARM_UP))
        pace *= min(1, (step + 1) / max(done, 1e-9) / _FEWEST_BOLD_STEPS)
        adam.param_groups[0]["lr"] = pace * recipe.adam_rate
        adam.step()
        adam.zero_grad()
        muon.step(pace * recipe.muon_rate)
    network.eval()
    network.rounds = True
    return step * BATCH_SIZE / len(views.images)


def _shuffled_batches(count: int, random: np.random.Generator) -> Iterator[NDArray[np.int64]]:
    while True:
        yield from np.resize(random.permutation(count), (max(1, count // BATCH_SIZE), BATCH_SIZE))


def _frozen_blocks(architecture: Architecture) -> int:
    if torch_device().type != "cpu":
        return 0
    frozen_px = max(_FROZEN_PX, architecture.input_px // _FROZEN_STRIDE)
    return sum(accumulate((block.output.height >= frozen_px for block in architecture.placed[:-4]), min))


def _trained_parameters(network: Network, frozen_blocks: int) -> list[Tensor]:
    architecture = network.architecture
    frozen = {name for block in architecture.placed[:frozen_blocks] for name in block.weight_shapes}
    for path, op, *_ in architecture.layers():
        # The gradient of a wide depthwise filter costs ten times the rest of its block.
        if isinstance(op, ops.Conv) and op.groups > 1 and op.kernel > 3:
            frozen.add(f"{path}/weight")
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name not in frozen)
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


@torch.no_grad()
def _fit_adapter(network: Network, lesson: Lesson) -> Affine | None:
    """A linear map from the network's features to the teacher's, trained along with it and then thrown away."""
    if lesson.teacher is None:
        return None
    reader = FeatureReader(network)
    features = reader.read(lesson.views.batches(reader.size_px, 768))
    fitted = regress(features, lesson.teacher.features[: len(features)], overfit_penalty(features))
    return Affine(fitted.weight.contiguous().requires_grad_(), fitted.bias.requires_grad_())


@torch.no_grad()
def renormalise(network: Network, images: ImageSet) -> None:
    """Give each batch norm the statistics of these images and each filter unit length, changing no output.

    Training then starts from the function that it was given, and one learning rate suits every layer.
    """
    tensors = network.tensors()

    def apply(path: str, op: ops.Op, inputs: list[Tensor]) -> Tensor:
        if isinstance(op, ops.Quantise):
            observe_range(tensors, path, inputs[0], 1)
        if not (isinstance(op, ops.Conv) and op.norm and not op.bias):
            return run_op(tensors, path, op, inputs)
        weight, bias = ops.folded(op, path, tensors)
        output = convolve(op, inputs[0], weight, bias)
        rows = pixel_rows(output, 4096)
        length = weight.flatten(1).norm(dim=1).clamp(min=1e-6)
        mean = rows.mean(0)
        variance = (rows - mean).square().mean(0) / length**2
        tensors[f"{path}/weight"].copy_(weight / length[:, None, None, None])
        tensors[f"{path}/mean"].copy_((mean - bias) / length)
        tensors[f"{path}/variance"].copy_(variance)
        tensors[f"{path}/scale"].copy_(length * (variance + ops.NORM_EPSILON).sqrt())
        tensors[f"{path}/shift"].copy_(mean)
        return output

    network.architecture.evaluate(calibration_batch(images, network.architecture.input_px), apply)
