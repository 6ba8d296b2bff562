"""Keeps tuned parents and their lesson, so that a second search on the same images starts at the carving."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from edgenas import cache
from edgenas.files import Record
from edgenas.graph.weights import Weights
from edgenas.runs.session import Images
from edgenas.spaces.parent import Parent
from edgenas.training.lesson import Answers, Lesson, lesson_views
from edgenas.training.machine import torch_device
from edgenas.training.module import Network
from edgenas.training.views import Augmentation

# Raise it when parents or lessons come to be made differently.
_RECIPE = 1


@dataclass(frozen=True)
class TunedParent:
    parent: Parent
    network: Network
    epochs: float


@dataclass(frozen=True)
class Schooling:
    """`seconds` is the time that it was allowed; `seed` and `augmentation` made the lesson's views."""

    parents: list[TunedParent]
    lesson: Lesson
    augmentation: Augmentation
    seed: int
    seconds: float


class _Header(Record):
    parents: list[tuple[str, int, float]]  # name, input size, epochs
    augmentation: Augmentation
    seed: int
    seconds: float


def schooling_key(weights: Mapping[Parent, Weights], images: Images) -> str:
    """From the very pixels and labels that are learnt from, so that reuse cannot leak a test image."""
    digest = hashlib.sha256(f"{_RECIPE} {[parent.name for parent in weights]} {images.both.classes}".encode())
    arrays = (images.both.pixels, images.both.all_labels, images.both.rows, images.train.rows)
    for array in (*arrays, *(array for each in weights.values() for array in each.values())):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def store_schooling(key: str, schooling: Schooling) -> None:
    arrays = {
        f"{index} {name}": array
        for index, each in enumerate(schooling.parents)
        for name, array in each.network.weights().items()
    }
    if answers := schooling.lesson.teacher:
        arrays |= {name: tensor.cpu().contiguous().numpy() for name, tensor in vars(answers).items()}
    header = _Header(
        parents=[
            (each.parent.name, each.network.architecture.input_px, each.epochs) for each in schooling.parents
        ],
        augmentation=schooling.augmentation,
        seed=schooling.seed,
        seconds=schooling.seconds,
    )
    cache.store("parents", key, save(arrays, {"header": header.model_dump_json()}))


def stored_schooling(key: str, parents: Mapping[str, Parent], images: Images) -> Schooling | None:
    """None also for a damaged entry, which is then made again."""
    if not (path := cache.cached("parents", key)):
        return None
    try:
        with safe_open(path, "numpy") as file:
            header = _Header.model_validate_json((file.metadata() or {})["header"])
            tuned = []
            for index, (name, size_px, epochs) in enumerate(header.parents):
                architecture = replace(parents[name].chain, input_px=size_px).lower(images.both.classes)
                weights = {each: file.get_tensor(f"{index} {each}") for each in architecture.weight_shapes}
                tuned.append(
                    TunedParent(parents[name], Network(architecture, weights).to(torch_device()), epochs)
                )
            answers = Answers(
                *(
                    torch.from_numpy(file.get_tensor(name)).to(torch_device())
                    for name in ("logits", "features")
                )
            )
    except SafetensorError, OSError, ValueError, LookupError:
        return None
    views = lesson_views(images.both, header.augmentation, header.seed)
    lesson = Lesson(views.subset(np.arange(len(answers.logits)), images.both), answers)
    return Schooling(tuned, lesson, header.augmentation, header.seed, header.seconds)
