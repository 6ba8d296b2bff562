"""Images decoded once and kept in memory for training."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgenas.data.decode import Pixels, centre_crop
from edgenas.data.samples import Sample
from edgenas.errors import UserError
from edgenas.messages import progress, say, say_once

_LARGEST_SIDE_PX = 224
_SMALLEST_SIDE_PX = 32
_MOST_BYTES = 1 << 30


@dataclass(frozen=True)
class ImageSet:
    """Square crops, as [image, row, column, colour]. `rows` says which of them belong to this set."""

    pixels: Pixels
    all_labels: NDArray[np.int64]
    rows: NDArray[np.int64]
    classes: int

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def side_px(self) -> int:
        return int(self.pixels.shape[1])

    @property
    def labels(self) -> NDArray[np.int64]:
        return self.all_labels[self.rows]

    def subset(self, positions: slice | NDArray[np.int64]) -> ImageSet:
        return ImageSet(self.pixels, self.all_labels, self.rows[positions], self.classes)

    def head(self, count: int) -> ImageSet:
        """The first `count`, taking the classes in turn so that rare ones are among them."""
        return self.subset(_classes_in_turn(self.labels)[:count])


def _classes_in_turn(labels: NDArray[np.int64]) -> NDArray[np.int64]:
    turn = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        members = labels == label
        turn[members] = np.arange(members.sum())
    return np.argsort(turn, kind="stable")


def read_each[T](
    samples: Sequence[Sample], use: Callable[[Image.Image], T], at_least_px: int | None = None
) -> Iterator[tuple[Sample, T]]:
    """Decode side by side, in order. A corrupt image is named and skipped."""

    def read(sample: Sample) -> tuple[Sample, T] | None:
        try:
            image = sample.open(at_least_px)
        except Exception as error:  # what Pillow raises for a damaged file depends on its format
            say_once(f"Skipped {sample.name}: it cannot be read as an image ({error})")
            return None
        return sample, use(image)

    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        yield from filter(None, pool.map(read, samples, buffersize=64))


def load_sets(groups: Sequence[Sequence[Sample]], labels: Sequence[str]) -> list[ImageSet]:
    """One set for each group, then one that joins them all. They share their pixels."""
    samples = [sample for group in groups for sample in group]
    group_of = {sample.digest: index for index, group in enumerate(groups) for sample in group}
    number_of = {label: number for number, label in enumerate(labels)}
    side_px = _typical_side_px(samples)
    if len(samples) > (most := _MOST_BYTES // (3 * side_px**2)):
        say(f"Using {most:,} of {len(samples):,} images: at {side_px} px, more would not fit in 1 GiB.")
        samples.sort(key=lambda sample: sample.digest)
        order = _classes_in_turn(np.array([number_of[sample.label] for sample in samples]))
        samples = [samples[index] for index in order[:most]]
    pixels = np.empty((len(samples), side_px, side_px, 3), np.uint8)
    read: list[Sample] = []
    with progress("Reading images", len(samples)) as bar:
        for sample, crop in read_each(samples, lambda image: centre_crop(image, side_px, side_px), side_px):
            pixels[len(read)] = crop
            read.append(sample)
            bar.update()
    numbers = np.array([number_of[sample.label] for sample in read], np.int64)
    members = np.array([group_of[sample.digest] for sample in read])
    everything = ImageSet(pixels, numbers, np.arange(len(read)), len(labels))
    sets = [everything.subset(np.flatnonzero(members == index)) for index in range(len(groups))]
    if not all(sets) or len(np.unique(sets[0].labels)) < 2:
        raise UserError("Too few of the images could be read. Replace the files named above.")
    return [*sets, everything]


def _typical_side_px(samples: Sequence[Sample]) -> int:
    spread = samples[:: max(1, len(samples) // 32)]
    sides = [side for _, side in read_each(spread, lambda image: min(image.size), _LARGEST_SIDE_PX)]
    return int(np.clip(median(sides or [0]), _SMALLEST_SIDE_PX, _LARGEST_SIDE_PX))
