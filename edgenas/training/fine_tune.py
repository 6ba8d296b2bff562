"""Trains a network for a set time, on its labels and on what a teacher saw in the same crops."""

from dataclasses import replace
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgenas.arch import ops
from edgenas.arch.network import Architecture
from edgenas.clock import Clock
from edgenas.data.image_set import ImageSet
from edgenas.training.features import FeatureReader, Prefix
from edgenas.training.importance import pixel_rows
from edgenas.training.lesson import Lesson
from edgenas.training.machine import torch_device
from edgenas.training.module import Network, Tensors, as_tensor, convolve, observe_range, run_op
from edgenas.training.pacing import Optimiser, Pacer, Recipe, Stint, arrays_of, label_loss
from edgenas.training.ridge import Affine, overfit_penalty, regress
from edgenas.training.views import calibration_batch

# An int8 network learns faster in float, and needs only the end to get used to rounding.
_ROUNDING_FROM = 0.7
_TEMPERATURE = 2
_FEATURE_WEIGHT = 3
# On a CPU, blocks whose maps are this large are not trained: they cost the most and gain the least.
_FROZEN_PX = 12
_FROZEN_STRIDE = 8
_ADAPTER = ("adapter/weight", "adapter/bias")
_NORM_MOMENTUM = 0.1  # torch's


def parent_recipe(seed: int) -> Recipe:
    """Gentle, for pretrained weights that have only the labels to learn from."""
    return Recipe(12, muon_rate=3e-3, seed=seed)


def student_recipe(seed: int) -> Recipe:
    return Recipe(60, adam_rate=2e-3, seed=seed)


def scratch_recipe(seed: int) -> Recipe:
    return Recipe(100, adam_rate=0.04, muon_rate=0.1, seed=seed, batch_size=64, pretrained=False)


def onward_recipe(seed: int) -> Recipe:
    """For a network that has been trained from scratch before."""
    return replace(scratch_recipe(seed), adam_rate=0.02, muon_rate=0.07)


def fine_tune(
    lesson: Lesson, start: Stint, left_s: float, pause_s: float, architecture: Architecture, recipe: Recipe
) -> Stint:
    """Trains for `left_s` in all, but pauses after `pause_s`."""
    clock, views = Clock(left_s), lesson.views
    network = Network.on_device(architecture, start.weights)
    random = np.random.default_rng([recipe.seed, start.steps])
    sizes_px = recipe.sizes_px or [architecture.input_px]
    if recipe.pretrained and not start.steps:
        renormalise(network, views.images)
    frozen_blocks = _frozen_blocks(architecture) if recipe.pretrained else 0
    prefixes = {size_px: Prefix(network, frozen_blocks, size_px) for size_px in set(sizes_px)}
    adapter = _adapter(network, lesson, start)
    trained = (
        _trained_parameters(network, frozen_blocks) if recipe.pretrained else dict(network.named_parameters())
    )
    optimiser = Optimiser(trained | adapter, recipe, start.memory)
    pacer = Pacer(views, recipe, start, clock, pause_s)
    network.train()
    for step in pacer:
        network.rounds = step.done > _ROUNDING_FROM
        size_px = int(random.choice(sizes_px))
        maps = prefixes[size_px](views.batch(step.positions, size_px))
        features, logits = network.features_and_logits(maps, frozen_blocks)
        loss = label_loss(logits, views, step)
        if lesson.teacher:
            soft_labels = (lesson.teacher.logits[step.positions] / _TEMPERATURE).softmax(1)
            loss = (loss + _TEMPERATURE**2 * functional.cross_entropy(logits / _TEMPERATURE, soft_labels)) / 2
            miss = Affine(*adapter.values())(features) - lesson.teacher.features[step.positions]
            loss += _FEATURE_WEIGHT * miss.square().sum(1).mean()
        optimiser.descend(loss, step.pace)
    if pacer.done == 1 and not recipe.pretrained:
        recalibrate(network, views.images)  # the running averages lag behind a short training
    return pacer.stint(network.weights() | arrays_of(adapter), optimiser)


def _frozen_blocks(architecture: Architecture) -> int:
    if torch_device().type != "cpu":
        return 0
    frozen_px = max(_FROZEN_PX, architecture.input_px // _FROZEN_STRIDE)
    most = sum(accumulate((block.output.height >= frozen_px for block in architecture.placed[:-4]), min))
    # The trained blocks get only the last frozen one's output, so none may read past it.
    return max(
        count
        for count in range(most + 1)
        if all(max(block.reads) <= index for index, block in enumerate(architecture.blocks[count:], 1))
    )


def _trained_parameters(network: Network, frozen_blocks: int) -> Tensors:
    architecture = network.architecture
    frozen = {name for block in architecture.placed[:frozen_blocks] for name in block.weight_shapes}
    for path, op, *_ in architecture.layers():
        # The gradient of a wide depthwise filter costs ten times the rest of its block.
        if isinstance(op, ops.Conv) and op.groups > 1 and op.kernel > 3:
            frozen.add(f"{path}/weight")
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name not in frozen)
    return {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}


@torch.no_grad()
def _adapter(network: Network, lesson: Lesson, start: Stint) -> Tensors:
    """A linear map from the network's features to the teacher's, trained along with it and then thrown away."""
    if lesson.teacher is None:
        return {}
    if start.steps:
        return {name: as_tensor(name, start.weights[name]) for name in _ADAPTER}
    reader = FeatureReader(network)
    features = reader.read(lesson.views.batches(reader.size_px, 768))
    fitted = regress(features, lesson.teacher.features[: len(features)], overfit_penalty(features))
    return {
        name: each.contiguous().requires_grad_()
        for name, each in zip(_ADAPTER, (fitted.weight, fitted.bias), strict=True)
    }


@torch.no_grad()
def recalibrate(network: Network, images: ImageSet, count: int = 256) -> None:
    """Give each batch norm the statistics of these images, whatever that does to the output."""
    for statistic in network.buffers():
        statistic.zero_()
    network.train()(calibration_batch(images.head(count), network.architecture.input_px))
    for statistic in network.eval().buffers():
        statistic /= _NORM_MOMENTUM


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
