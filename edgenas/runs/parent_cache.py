"""Keeps tuned parents and their lesson, so that a second search on the same images starts at the carving."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from edgenas import cache
from edgenas.files import Record
from edgenas.graph.weights import Weights
from edgenas.runs.checkpoints import parcel, read_parcel
from edgenas.runs.images import Images
from edgenas.spaces.parent import Parent
from edgenas.training.classifier import Score
from edgenas.training.views import Augmentation

# Raise it when parents or lessons come to be made differently.
_RECIPE = 2


@dataclass(frozen=True)
class TunedParent:
    parent: str
    input_px: int
    epochs: float
    score: Score


class Schooling(Record):
    """`seconds` is the time that it was allowed; `seed` and `augmentation` made the lesson's views.

    Its arrays are the lesson's answers, and each parent's weights after its number.
    """

    tuned: list[TunedParent]
    tried: list[TunedParent]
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


def store_schooling(key: str, schooling: Schooling, arrays: Weights) -> None:
    """Without the parents that were only tried."""
    tried = tuple(f"{len(schooling.tuned) + index} " for index in range(len(schooling.tried)))
    kept = {name: array for name, array in arrays.items() if not name.startswith(tried)}
    cache.store("parents", key, parcel(Schooling, schooling.model_copy(update={"tried": []}), kept))


def stored_schooling(key: str) -> tuple[Schooling, Weights] | None:
    """None also for a damaged entry, which is then made again."""
    path = cache.cached("parents", key)
    return read_parcel(path, Schooling) if path else None
