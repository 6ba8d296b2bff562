"""The closed-form classifier on top of a network, and the score that the search compares networks by."""

from collections.abc import Mapping
from math import log
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgenas.arch.network import Architecture
from edgenas.data.image_set import ImageSet
from edgenas.graph.weights import Array
from edgenas.training.features import FeatureReader
from edgenas.training.machine import torch_device
from edgenas.training.module import Network
from edgenas.training.ridge import Affine, overfit_penalty, predict_left_out, regress


class Score(NamedTuple):
    """`error` is the squared distance from one-hot labels: it ranks networks on far fewer images than accuracy."""

    error: float
    accuracy_pct: float


def score(outputs: Tensor, labels: Tensor) -> Score:
    error = (outputs - functional.one_hot(labels, outputs.shape[1])).square().sum(1).mean()
    return Score(max(error.item(), 1e-6), 100 * (outputs.argmax(1) == labels).float().mean().item())


def labels_of(images: ImageSet) -> Tensor:
    return torch.from_numpy(images.labels).to(torch_device())


def fit_one_hot(features: Tensor, images: ImageSet) -> Affine:
    one_hot = functional.one_hot(labels_of(images), images.classes).float()
    return regress(features, one_hot, overfit_penalty(features))


def without_classifier(architecture: Architecture, weights: Mapping[str, Tensor | Array]) -> Network:
    """A network whose classifier is all zeros until `set_classifier`."""
    zeros = {
        name: np.zeros(shape, np.float32) for name, shape in architecture.placed[-1].weight_shapes.items()
    }
    return Network.on_device(architecture, {**weights, **zeros})


def classifier_of(network: Network) -> Affine:
    tensors = network.tensors()
    return Affine(*(tensors[name].detach() for name in network.architecture.placed[-1].weight_shapes))


def set_classifier(network: Network, images: ImageSet) -> None:
    """Fit it to these images, scaled so that its outputs serve as logits."""
    fitted = fit_one_hot(FeatureReader(network).of(images), images)
    sharpness = 3 + log(images.classes)
    classifier = classifier_of(network)
    classifier.weight.copy_(sharpness * fitted.weight)
    classifier.bias.copy_(sharpness * fitted.bias)


def judge(network: Network, fitting: ImageSet, held_out: ImageSet) -> Score:
    """How well a ridge classifier does on this network's features."""
    reader = FeatureReader(network)
    return score(fit_one_hot(reader.of(fitting), fitting)(reader.of(held_out)), labels_of(held_out))


def judge_untrained(network: Network, images: ImageSet) -> Score:
    """A network that has not learnt from these images can be judged on every one of them, left out in turn."""
    features, labels = FeatureReader(network).of(images), labels_of(images)
    one_hot = functional.one_hot(labels, images.classes).float()
    return score(predict_left_out(features, one_hot, overfit_penalty(features)), labels)


def judge_trained(network: Network, held_out: ImageSet) -> Score:
    """By the network's own classifier, its logits brought to the scale of one-hot labels."""
    logits, labels = classifier_of(network)(FeatureReader(network).of(held_out)), labels_of(held_out)
    logits -= logits.mean(1, keepdim=True)
    gain = logits.gather(1, labels[:, None]).sum() / logits.square().sum().clamp(min=1e-9)
    return score(gain.clamp(min=1e-6) * logits + 1 / held_out.classes, labels)
