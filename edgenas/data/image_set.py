"""Images decoded once and kept in memory for training."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import batched
from statistics import median

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgenas.clock import Clock
from edgenas.data.crop_cache import cached_crops, store_crops
from edgenas.data.decode import Pixels, centre_crop
from edgenas.data.samples import Sample
from edgenas.data.splits import Splits
from edgenas.errors import UserError
from edgenas.messages import listing, progress, say, say_once

_LARGEST_SIDE_PX = 224
_SMALLEST_SIDE_PX = 32
_MOST_BYTES = 750_000_000  # with what training takes, a search then stays near 4 GB or under
_SHARD_BYTES = 16 << 20
# Each holds a whole photograph or two.
_DECODERS = min(os.process_cpu_count() or 1, 8)
# However little time there is, this many of each class are read, and this many are tested on.
_FEWEST_TURNS = 8
_FEWEST_TEST_IMAGES = 100


@dataclass(frozen=True)
class ImageSet:
    """Square crops, as [image, row, column, colour]. `rows` says which of them belong to this set."""

    pixels: Pixels
    all_labels: NDArray[np.int64]
    rows: NDArray[np.int64]
    classes: int
    all_digests: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def side_px(self) -> int:
        return int(self.pixels.shape[1])

    @property
    def labels(self) -> NDArray[np.int64]:
        return self.all_labels[self.rows]

    @property
    def digests(self) -> list[str]:
        return [self.all_digests[row] for row in self.rows]

    def subset(self, positions: slice | NDArray[np.int64]) -> ImageSet:
        return replace(self, rows=self.rows[positions])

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
    samples: Sequence[Sample],
    use: Callable[[Image.Image], T],
    at_least_px: int | None = None,
    too_late: Callable[[Sample], bool] = lambda _: False,
) -> Iterator[tuple[Sample, T]]:
    """Decode side by side, in order. A corrupt image is named and skipped."""

    def read(sample: Sample) -> tuple[Sample, T] | None:
        if too_late(sample):
            return None
        try:
            image = sample.open(at_least_px)
        except Exception as error:  # what Pillow raises for a damaged file depends on its format
            say_once(f"Skipped {sample.name}: it cannot be read as an image ({error})")
            return None
        return sample, use(image)

    with ThreadPoolExecutor(_DECODERS) as pool:
        yield from filter(None, pool.map(read, samples, buffersize=64))


def load_sets(
    groups: Sequence[Sequence[Sample]], labels: Sequence[str], clock: Clock | None = None, side_px: int = 0
) -> list[ImageSet]:
    """One set for each group, then one that joins them all. They share their pixels.

    Decoding stops when the `clock` runs out, or at 750 MB. What was read by then is balanced across the classes.
    """
    samples = [sample for group in groups for sample in group]
    side_px = side_px or _typical_side_px(samples)
    turns = _turns(groups)
    queue = sorted(samples, key=lambda sample: (turns[sample.digest], sample.digest))
    del queue[_MOST_BYTES // (3 * side_px**2) :]

    def too_late(sample: Sample) -> bool:
        return clock is not None and not clock.left_s and turns[sample.digest] >= _FEWEST_TURNS

    pixels = np.empty((len(queue), side_px, side_px, 3), np.uint8)
    read, in_time = _fill(pixels, queue, too_late)
    if not in_time or len(queue) < len(samples):
        reason = (
            f"at {side_px} px, more would not fit in 750 MB"
            if in_time
            else "reading more would take too much of --minutes"
        )
        say(f"Using {len(read):,} of {len(samples):,} images, taking the classes in turn: {reason}.")

    number_of = {label: number for number, label in enumerate(labels)}
    numbers = np.array([number_of[sample.label] for sample in read], np.int64)
    row_of = {sample.digest: row for row, sample in enumerate(read)}
    rows = [[row_of[each.digest] for each in group if each.digest in row_of] for group in (*groups, samples)]
    sets = [
        ImageSet(pixels[: len(read)], numbers, np.array(each, np.int64), len(labels), [*row_of])
        for each in rows
    ]
    if not all(sets) or len(np.unique(sets[0].labels)) < 2:
        raise UserError("Too few of the images could be read. Replace the files named above.")
    if unread := sorted({sample.label for sample in groups[0]} - {labels[each] for each in sets[0].labels}):
        say(f"No image of these classes could be read, so they will not be learnt: {listing(unread)}")
    return sets


def _turns(groups: Sequence[Sequence[Sample]]) -> dict[str, float]:
    """When each image comes up, if the classes take turns and the groups keep their proportions."""
    total = sum(map(len, groups))
    return {
        digest: rank * total / len(group)
        for group in groups
        for digest, rank in _ranks_in_class(group).items()
    }


def _ranks_in_class(samples: Sequence[Sample]) -> dict[str, int]:
    taken: Counter[str] = Counter()
    ranks = {}
    for sample in sorted(samples, key=lambda sample: sample.digest):
        ranks[sample.digest] = taken[sample.label]
        taken[sample.label] += 1
    return ranks


def _fill(
    pixels: Pixels, queue: Sequence[Sample], too_late: Callable[[Sample], bool]
) -> tuple[list[Sample], bool]:
    """From the cache where it can. Gives the image in each row, and whether there was time for the whole queue."""
    side_px = pixels.shape[1]
    read: list[Sample] = []
    with progress("Reading images", len(queue)) as bar:
        for shard in batched(queue, _SHARD_BYTES // (3 * side_px**2), strict=False):
            crops = cached_crops(shard, side_px)
            bar.update(len(crops))
            missing = [sample for sample in shard if sample.digest not in crops]
            decoded = read_each(
                missing, lambda image: centre_crop(image, side_px, side_px), side_px, too_late
            )
            for sample, crop in decoded:
                crops[sample.digest] = crop
                bar.update()
            if len(crops) + len(missing) > len(shard):
                store_crops(shard, side_px, crops)
            for sample in shard:
                if sample.digest in crops:
                    pixels[len(read)] = crops[sample.digest]
                    read.append(sample)
            if any(too_late(sample) for sample in missing if sample.digest not in crops):
                return read, False
    return read, True


def _typical_side_px(samples: Sequence[Sample]) -> int:
    sides = []
    for sample in samples[:: max(1, len(samples) // 32)]:
        with suppress(Exception):  # it is named when it is decoded
            sides.append(sample.shorter_side_px())
    return int(np.clip(median(sides or [0]), _SMALLEST_SIDE_PX, _LARGEST_SIDE_PX))


def full_size_decoding_s(samples: Sequence[Sample]) -> float:
    """For one test image, from a trial of a few."""
    watch = Clock(0)
    trial = samples[:: max(1, len(samples) // (3 * _DECODERS))]
    # A list, as `any` would stop the trial at its first image.
    if not list(read_each(trial, lambda _: None)) and not any(read_each(samples, lambda _: None)):
        raise UserError("None of the test images could be read. Replace the files named above.")
    return watch.spent_s / len(trial)


def with_affordable_test(splits: Splits, image_s: float, seconds: float) -> Splits:
    """As many test images as `seconds` allow at `image_s` each. The classes keep their proportions."""
    count = max(int(seconds / image_s), _FEWEST_TEST_IMAGES, len(splits.labels))
    if count >= len(splits.test):
        return splits
    say(
        f"Testing on {count:,} of {len(splits.test):,} images: more would take too much of --minutes. "
        "`edgenas validate` tests on them all."
    )
    ranks, sizes = _ranks_in_class(splits.test), Counter(sample.label for sample in splits.test)
    queue = sorted(
        splits.test, key=lambda sample: (ranks[sample.digest] / sizes[sample.label], sample.digest)
    )
    return replace(splits, test=sorted(queue[:count], key=lambda sample: sample.digest))
