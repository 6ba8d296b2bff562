"""The fast paths of training give what the plain ones would."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from edgenas.data.decode import MEAN, STD
from edgenas.data.image_set import ImageSet
from edgenas.graph.weights import initial_weights
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.mobilenet import V3_SMALL
from edgenas.training.features import Prefix
from edgenas.training.module import Network
from edgenas.training.muon import Muon
from edgenas.training.views import Augmentation, Views


@pytest.mark.parametrize("shape", [(24, 72, 1, 1), (96, 40, 1, 1), (16, 8, 3, 3)])
def test_muon_steps_along_the_orthogonalised_gradient(shape):
    torch.manual_seed(0)
    weights = [
        torch.zeros(shape).contiguous(memory_format=torch.channels_last).requires_grad_() for _ in range(2)
    ]
    gradients = [scale * torch.randn(shape) for scale in (1e-4, 10)]
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient.clone()
    Muon(weights).step(1)
    for weight, gradient in zip(weights, gradients, strict=True):
        left, _, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
        lengths = -left.T @ weight.detach().flatten(1) @ right.T / max(1, len(left) / right.shape[1]) ** 0.5
        assert lengths.diagonal().numpy() == pytest.approx(1, abs=0.35)
        assert (lengths - lengths.diagonal().diag()).abs().max() < 0.01


def test_a_batch_holds_each_view_cropped_and_flipped():
    pixels = np.random.default_rng(0).integers(0, 256, (5, 40, 40, 3), np.uint8)
    views = Views(ImageSet(pixels, np.zeros(5, int), np.arange(5), 1), 40, Augmentation(upside_down=True), 0)
    batch = (
        views.batch(np.arange(40), 24) * torch.tensor(STD)[:, None, None] + torch.tensor(MEAN)[:, None, None]
    )
    for view, row, (top, left, side), flips in zip(
        batch, views.rows, views._boxes, views._flips, strict=True
    ):
        crop = torch.from_numpy(pixels[row, top : top + side, left : left + side] / 255).permute(2, 0, 1)
        expected = functional.interpolate(crop[None], 24, mode="bilinear", antialias=True)[0]
        expected = expected.flip([axis for axis, flipped in zip((2, 1), flips, strict=False) if flipped])
        np.testing.assert_allclose(view, expected.mT if flips[2] else expected, atol=0.01)


@pytest.mark.parametrize("blocks", [0, 1, 5])
def test_frozen_blocks_in_onnx_runtime_feed_the_rest_as_torch_would(blocks):
    space = CarvedSpace(V3_SMALL)
    architecture = space.build(space.uncut(96), 3)
    network = Network(architecture, initial_weights(architecture.weight_shapes))
    images = torch.randn(9, 3, 96, 96)
    with torch.no_grad():
        _, logits = network.features_and_logits(Prefix(network, blocks, 96)(images), blocks)
        np.testing.assert_allclose(logits, network(images), atol=1e-4)
