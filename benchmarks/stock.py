"""Trains the stock networks that the speed-up is measured against, and writes them as ONNX files.

    python -m benchmarks.stock DATA OUT [--parent NAME ...] [--size PX ...] [--seeds 3] [--int8]

Each parent at each size gets a ridge-initialised classifier and 8 epochs of plain AdamW on all of DATA/train.
Files that already exist are kept, so it can be run again with more seeds for the networks near the front.
"""

from itertools import product
from pathlib import Path

import numpy as np
import torch
import typer
from onnxruntime import quantization
from torch.nn.functional import cross_entropy

from edgenas.data.decode import MEAN, STD
from edgenas.data.image_set import ImageSet, load_sets
from edgenas.data.samples import find_samples
from edgenas.files import write_atomically
from edgenas.graph.write import network_to_onnx
from edgenas.runs.parents import uncut_network
from edgenas.spaces.catalogue import PARENTS
from edgenas.spaces.parent import Parent
from edgenas.training.classifier import set_classifier
from edgenas.training.machine import start_workers, stop_if_asked
from edgenas.training.module import Network
from edgenas.training.pretrained import checkpoint_path, load_parent
from edgenas.training.views import BATCH_SIZE, Augmentation, Views, whole_batches

EPOCHS = 8
_CALIBRATION_IMAGES = 256
SIZES_PX = [64, 96, 128, 160]


def train_stock(parent: Parent, size_px: int, seed: int, images: ImageSet) -> Network:
    network = uncut_network(parent, size_px, load_parent(parent, checkpoint_path(parent)), images.classes)
    set_classifier(network, images)
    views = Views(images, EPOCHS * len(images), Augmentation(), seed)
    steps = len(views) // BATCH_SIZE
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, total_steps=steps)
    network.train()
    for positions in np.arange(steps * BATCH_SIZE).reshape(steps, -1):
        stop_if_asked()
        logits = network(views.batch(positions, size_px))
        torch.autograd.backward(cross_entropy(logits, views.labels(positions), label_smoothing=0.1))
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return network.eval()


class _Calibration:
    def __init__(self, images: ImageSet, size_px: int) -> None:
        batches = whole_batches(images.head(_CALIBRATION_IMAGES), size_px)
        self._feeds = (
            {"image": image[None].contiguous().cpu().numpy()} for batch in batches for image in batch
        )

    def get_next(self) -> object:
        return next(self._feeds, None)


def quantise(path: Path, size_px: int, images: ImageSet) -> None:
    """As a user would, with ONNX Runtime's own quantiser. The copy goes into OUT/int8."""
    if not (copy := path.parent / "int8" / path.name).exists():
        copy.parent.mkdir(exist_ok=True)
        quantization.quantize_static(
            path,
            copy,
            _Calibration(images, size_px),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            reduce_range=True,
        )


def main(
    data: Path,
    out: Path,
    parent: list[str] | None = None,
    size: list[int] = SIZES_PX,
    seeds: int = 1,
    int8: bool = False,
) -> None:
    samples = find_samples(data).pool
    labels = sorted({sample.label for sample in samples})
    images, _ = load_sets([samples], labels)
    parents = [each for each in PARENTS if not parent or each.name in parent]

    def train(job: tuple[int, int, Parent]) -> None:
        size_px, seed, each = job
        path = out / f"{each.name}_{size_px}_{seed}.onnx"
        if not path.exists():
            network = train_stock(each, size_px, seed, images)
            metadata = {"labels": labels, "mean": MEAN, "std": STD, "trained": True}
            write_atomically(path, network_to_onnx(network.architecture, network.weights(), metadata))
            print(path, flush=True)
        if int8:
            quantise(path, size_px, images)

    with start_workers() as workers:
        workers.map(train, product(sorted(size, reverse=True), range(seeds), parents))


if __name__ == "__main__":
    typer.run(main)
