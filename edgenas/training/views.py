"""Batches of images as a network sees them: whole, or randomly cropped, flipped and mixed."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from itertools import batched

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from edgenas.data.decode import MEAN, STD
from edgenas.data.image_set import ImageSet
from edgenas.training.machine import torch_device

BATCH_SIZE = 32
_CROP_SIZES = 5


@dataclass(frozen=True)
class Augmentation:
    smallest_crop: float = 0.75
    mirror: bool = True
    upside_down: bool = False


class Views:
    """A fixed list of random crops, so that what a teacher made of each can be kept for every student."""

    def __init__(self, images: ImageSet, count: int, augmentation: Augmentation, seed: int) -> None:
        random = np.random.default_rng(seed)
        self.images = images
        passes = [random.permutation(images.rows) for _ in range(-(-count // len(images)))]
        self.rows = np.concatenate(passes)[:count]
        sides = (
            (random.choice(np.linspace(augmentation.smallest_crop, 1, _CROP_SIZES), count) * images.side_px)
            .round()
            .astype(int)
        )
        corners = random.integers(images.side_px - sides + 1, size=(2, count))
        self._boxes = np.column_stack([*corners, sides])
        turns = augmentation.mirror and augmentation.upside_down
        self._flips = (random.random((count, 3)) < 0.5) & [
            augmentation.mirror,
            augmentation.upside_down,
            turns,
        ]

    def __len__(self) -> int:
        return len(self.rows)

    def labels(self, positions: NDArray[np.int64]) -> Tensor:
        return torch.from_numpy(self.images.all_labels[self.rows[positions]]).to(torch_device())

    def subset(self, positions: NDArray[np.int64], images: ImageSet) -> Views:
        part = copy(self)
        part.images = images
        part.rows, part._boxes, part._flips = (
            self.rows[positions],
            self._boxes[positions],
            self._flips[positions],
        )
        return part

    def batches(self, size_px: int, stop: int, start: int = 0) -> Iterator[Tensor]:
        for positions in batched(range(start, min(stop, len(self))), _batch_size(size_px), strict=False):
            yield self.batch(np.array(positions), size_px)

    def batch(self, positions: NDArray[np.int64], size_px: int) -> Tensor:
        """In few calls, since each one hands the interpreter's lock to another worker and waits to get it back."""
        batch = np.empty((len(positions), size_px, size_px, 3), np.uint8)
        tops, lefts, sides = self._boxes[positions].T
        pixels = self.images.pixels
        lines = pixels.reshape(*pixels.shape[:2], -1)
        for side in set(sides.tolist()):
            same = sides == side
            windows = sliding_window_view(lines, (side, 3 * side), axis=(1, 2))
            crops = windows[self.rows[positions[same]], tops[same], 3 * lefts[same]].reshape(
                -1, side, side, 3
            )
            batch[same] = _resized(crops, size_px).numpy().transpose(0, 2, 3, 1)
        whole_pixels = batch.view("V3")
        mirror, upside_down, transpose = self._flips[positions].T
        whole_pixels[mirror] = whole_pixels[mirror][:, :, ::-1]
        whole_pixels[upside_down] = whole_pixels[upside_down][:, ::-1]
        whole_pixels[transpose] = whole_pixels[transpose].swapaxes(1, 2)
        return _normalised(torch.from_numpy(batch).permute(0, 3, 1, 2))


def _batch_size(size_px: int) -> int:
    """Batches whose activations stay near the cache run fastest."""
    return int(np.clip(BATCH_SIZE * (96 / size_px) ** 2, 8, 128))


def whole_batches(images: ImageSet, size_px: int) -> Iterator[Tensor]:
    step = _batch_size(size_px)
    for start in range(0, len(images), step):
        yield _normalised(_resized(images.pixels[images.rows[start : start + step]], size_px))


def calibration_batch(images: ImageSet, size_px: int) -> Tensor:
    """Enough images to give the last, smallest maps over a thousand pixels."""
    count = int(np.clip(128 * (96 / size_px) ** 2, 32, 384))
    return torch.cat(list(whole_batches(images.head(count), size_px)))


def _resized(pixels: NDArray[np.uint8], size_px: int) -> Tensor:
    channels_first = torch.from_numpy(np.ascontiguousarray(pixels)).permute(0, 3, 1, 2)
    return functional.interpolate(channels_first, (size_px, size_px), mode="bilinear", antialias=True)


def _normalised(batch: Tensor) -> Tensor:
    count, _, height, width = batch.shape
    # Whole rows vectorise; broadcasting over three colours does not.
    rows = batch.to(torch_device()).permute(0, 2, 3, 1).reshape(count, height, 3 * width).float()
    mean, std = rows.new_tensor(MEAN).repeat(width), rows.new_tensor(STD).repeat(width)
    return rows.sub_(255 * mean).div_(255 * std).view(count, height, width, 3).permute(0, 3, 1, 2)
