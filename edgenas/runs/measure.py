"""Measures finished ONNX files: their cost on a device, and their accuracy on images."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from math import inf

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike, NDArray

from edgenas.data.confusion import Confusion
from edgenas.data.decode import Preprocessing, centre_crop
from edgenas.data.image_set import read_each
from edgenas.data.samples import Sample
from edgenas.errors import UserError
from edgenas.hardware.bench import Bench
from edgenas.hardware.sensors import Conditions

# For each image, its label and what each classifier took it for.
type Answers = list[tuple[str, list[str]]]

_CHUNK = 128
_ATTEMPTS = 4
_SUSPICIOUS_RATIO = 1.1


@dataclass(frozen=True)
class Classifier:
    """`predict` takes a stack of single inputs and gives an index into `labels` for each."""

    preprocessing: Preprocessing
    labels: Sequence[str]
    predict: Callable[[NDArray[np.float32]], list[int]]


def run_here(model: bytes) -> Callable[[NDArray[np.float32]], list[int]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda inputs: [int(session.run(None, {"image": each})[0].argmax()) for each in inputs]


def confusions(
    classifiers: Sequence[Classifier],
    samples: Sequence[Sample],
    on_images: Callable[[int], object] = int,
    keep: Callable[[Sequence[Sample], Callable[[], Answers]], Answers] = lambda _, answer: answer(),
) -> list[Confusion]:
    """From the original files, prepared as the models' metadata says. `keep` may store a chunk's answers."""
    tallies: list[dict[str, Counter[str]]] = [defaultdict(Counter) for _ in classifiers]
    for chunk in batched(samples, _CHUNK, strict=False):
        for label, answers in keep(chunk, partial(_answers, classifiers, chunk, on_images)):
            for tally, answer in zip(tallies, answers, strict=True):
                tally[label][answer] += 1
    if not any(tallies):
        raise UserError("None of the test images could be read. Replace the files named above.")
    return [{label: dict(tally[label].most_common()) for label in sorted(tally)} for tally in tallies]


def _answers(
    classifiers: Sequence[Classifier], samples: Sequence[Sample], on_images: Callable[[int], object]
) -> Answers:
    sizes = {(each.preprocessing.height_px, each.preprocessing.width_px) for each in classifiers}
    decoded = read_each(samples, lambda image: {size: centre_crop(image, *size) for size in sizes})
    answers: Answers = []
    for batch in batched(decoded, 32, strict=False):
        rows: Answers = [(sample.label, []) for sample, _ in batch]
        for classifier in classifiers:
            steps = classifier.preprocessing
            inputs = np.stack([steps.normalise(crops[steps.height_px, steps.width_px]) for _, crops in batch])
            for answer, (_, row) in zip(classifier.predict(inputs), rows, strict=True):
                row.append(classifier.labels[answer])
        answers += rows
        on_images(len(batch))
    return answers


def steady_latencies_ms(
    bench: Bench,
    names: Sequence[str],
    expected_ms: Sequence[float | None],
    seconds: float,
    limits_ms: ArrayLike = inf,
) -> tuple[list[float], Conditions]:
    """Each model's quickest timing, since other work on a device only adds time.

    All are timed again while most run slower than expected, or one breaks a limit that it was expected to keep.
    That is more often a busy spell than the truth.
    """
    expected, quickest = np.array(expected_ms, float), np.full(len(names), inf)
    for _ in range(_ATTEMPTS):
        latencies_ms, conditions = bench.latencies_ms(names, seconds)
        quickest = np.minimum(quickest, latencies_ms)
        ratios = (quickest / expected)[expected > 0]
        slow = len(ratios) and np.median(ratios) >= _SUSPICIOUS_RATIO
        if not (slow or ((expected <= limits_ms) & (quickest > limits_ms)).any()):
            break
    return quickest.tolist(), conditions
