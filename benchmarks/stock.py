"""Trains the stock networks that the speed-up is measured against, and writes them as ONNX files.

Each parent at each size gets a ridge-initialised classifier and 8 epochs of plain AdamW on every training
image. Networks near the front are trained with three seeds. Files that already exist are kept.
"""

import numpy as np
import torch

from edgenas.data.image_set import ImageSet
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.catalogue import PARENTS
from edgenas.training.classifier import set_classifier, without_classifier
from edgenas.training.module import Network
from edgenas.training.pretrained import checkpoint_path, load_parent
from edgenas.training.views import BATCH_SIZE, Augmentation, Views

EPOCHS = 8


def train_stock(name: str, size_px: int, seed: int, images: ImageSet) -> Network:
    parent = next(each for each in PARENTS if each.name == name)
    space = CarvedSpace(parent)
    architecture = space.build(space.uncut(size_px), images.classes)
    network = without_classifier(architecture, load_parent(parent, checkpoint_path(parent)))
    set_classifier(network, images)
    views = Views(images, EPOCHS * len(images), Augmentation(), seed)
    steps = len(views) // BATCH_SIZE
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, total_steps=steps)
    network.train()
    for positions in np.arange(steps * BATCH_SIZE).reshape(steps, -1):
        logits = network(views.batch(positions, size_px))
        torch.autograd.backward(
            torch.nn.functional.cross_entropy(logits, views.labels(positions), label_smoothing=0.1)
        )
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return network.eval()
