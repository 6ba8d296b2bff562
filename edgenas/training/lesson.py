"""What networks train on: random views of the images and, for students, a teacher's answer to each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import KFold, cross_val_score
from torch import Tensor

from edgenas.clock import Clock
from edgenas.data.image_set import ImageSet
from edgenas.graph.weights import Weights
from edgenas.training.classifier import classifier_of, fit_one_hot, labels_of, score
from edgenas.training.features import FeatureReader
from edgenas.training.machine import Workers, torch_device
from edgenas.training.module import Network
from edgenas.training.pacing import arrays_of
from edgenas.training.views import Augmentation, Views, whole_batches

# Gives the arrays stored under a name, or else makes and stores them.
type Keep = Callable[[str, Callable[[], Weights]], Weights]

_FEATURE_DIRECTIONS = 128
_CHUNK = 256
_FIRST_VIEWS = 768
_VIEWS_PER_IMAGE = 30
_MOST_VIEWS = 100_000
_TRIAL_IMAGES = 500
_MOST_ERROR_RATIO = 1.15
_THUMBNAIL_PX = 8
_MOST_NOTICED = 0.8  # chance is a half


@dataclass(frozen=True)
class Answers:
    logits: Tensor
    features: Tensor


@dataclass(frozen=True)
class Lesson:
    views: Views
    teacher: Answers | None = None

    def only(self, images: ImageSet) -> Lesson:
        positions = np.flatnonzero(np.isin(self.views.rows, images.rows))
        rows = torch.from_numpy(positions)
        answers = self.teacher and Answers(self.teacher.logits[rows], self.teacher.features[rows])
        return Lesson(self.views.subset(positions, images), answers)


def lesson_views(images: ImageSet, augmentation: Augmentation, seed: int) -> Views:
    return Views(images, min(_VIEWS_PER_IMAGE * len(images), _MOST_VIEWS), augmentation, seed)


class _Teacher:
    def __init__(self, network: Network, share: float, views: Views) -> None:
        self._reader, self._classifier, self._share = FeatureReader(network), classifier_of(network), share
        self._views = views
        self.first = self._reader.read(views.batches(self._reader.size_px, _FIRST_VIEWS))
        self._mean = self.first.mean(0)
        _, spreads, directions = torch.linalg.svd(self.first - self._mean, full_matrices=False)
        # Half whitened: the strongest directions only repeat the logits.
        spreads = spreads[:_FEATURE_DIRECTIONS].clamp(min=1e-3 * spreads[0].item() + 1e-9)
        scales = (share * len(self.first) / (spreads * spreads.sum())).sqrt()
        self._projection = directions[:_FEATURE_DIRECTIONS].T * scales

    def answer(self, features: Tensor) -> Answers:
        return Answers(self._share * self._classifier(features), (features - self._mean) @ self._projection)

    def answer_chunk(self, start: int) -> Answers:
        return self.answer(
            self._reader.read(self._views.batches(self._reader.size_px, start + _CHUNK, start))
        )


def _joined(answers: Sequence[Answers]) -> Answers:
    logits = torch.stack([each.logits for each in answers]).sum(0)
    return Answers(logits, torch.cat([each.features for each in answers], 1))


def teach(
    shares: Mapping[Network, float], views: Views, workers: Workers, clock: Clock, keep: Keep
) -> Lesson:
    """Teachers answer together, each by its share. The lesson holds as many views as they got through in time."""
    teachers = workers.map(lambda each: _Teacher(each, shares[each] / sum(shares.values()), views), shares)
    parts = [_joined([each.answer(each.first) for each in teachers])]

    def answered(starts: Sequence[int]) -> Weights:
        chunks = workers.map(
            lambda start: _joined([each.answer_chunk(start) for each in teachers]),
            starts if clock.left_s else (),
        )
        return arrays_of(
            {
                f"{role} {index}": tensor
                for index, each in enumerate(chunks)
                for role, tensor in vars(each).items()
            }
        )

    for starts in batched(range(_FIRST_VIEWS, len(views), _CHUNK), workers.local_count, strict=False):
        if not (arrays := keep(f"answers {starts}", partial(answered, starts))):
            break
        parts += [
            Answers(
                *(
                    torch.tensor(arrays[f"{role} {index}"], device=torch_device())
                    for role in ("logits", "features")
                )
            )
            for index in range(len(starts))
        ]
    answers = Answers(
        torch.cat([each.logits for each in parts]), torch.cat([each.features for each in parts])
    )
    return Lesson(views.subset(np.arange(len(answers.logits)), views.images), answers)


def choose_augmentation(network: Network, fitting: ImageSet, held_out: ImageSet) -> Augmentation:
    """Keep the flips that make images which could have been in the set, and with the same label."""
    reader = FeatureReader(network)
    fitting = fitting.head(_TRIAL_IMAGES)
    classifier = fit_one_hot(reader.of(fitting), fitting)

    def error(axes: tuple[int, ...]) -> float:
        features = reader.read(batch.flip(axes) for batch in whole_batches(held_out, reader.size_px))
        return score(classifier(features), labels_of(held_out)).error

    # Pretrained features have learnt to ignore flips, so it takes plain pixels to notice one.
    thumbnails = torch.cat(list(whole_batches(fitting, _THUMBNAIL_PX)))

    def share_noticed(axis: int) -> float:
        pairs = torch.stack([thumbnails, thumbnails.flip(axis)], 1).flatten(0, 1).flatten(1).cpu().numpy()
        flipped = np.arange(len(pairs)) % 2
        detector = ExtraTreesClassifier(50, random_state=0)
        return float(cross_val_score(detector, pairs, flipped, cv=KFold(2)).mean())

    most_error = _MOST_ERROR_RATIO * error(())
    mirror, upside_down = (
        error((axis,)) < most_error and share_noticed(axis) < _MOST_NOTICED for axis in (3, 2)
    )
    return Augmentation(mirror=mirror, upside_down=upside_down)
