"""As many of the user's images as there is time for, in the parts that a workflow needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from edgenas.data.image_set import ImageSet, full_size_decoding_s, load_sets, with_affordable_test
from edgenas.data.samples import Sample
from edgenas.data.splits import Splits
from edgenas.messages import say
from edgenas.runs.checkpoints import Checkpoints
from edgenas.training.machine import torch_device

_READING_SHARE = 0.25
_TESTING_SHARE = 0.15
_FINISHING_S = 7
# For all of a run's models together. Those trained from scratch are fewer, and far smaller than a parent.
_INFERENCE_S_PER_IMAGE, _SMALL_INFERENCE_S_PER_IMAGE = 0.008, 0.002


@dataclass(frozen=True)
class Images:
    """`fitting` and `held_out` are parts of the training and choosing images, small enough to score on quickly."""

    train: ImageSet
    choose: ImageSet
    both: ImageSet
    scoring_count: int
    finishing_s: float
    splits: Splits  # with only the test images that there is time for

    @cached_property
    def fitting(self) -> ImageSet:
        return self.train.head(self.scoring_count)

    @cached_property
    def held_out(self) -> ImageSet:
        return self.choose.head(self.scoring_count // 2)


def load_images(splits: Splits, checkpoints: Checkpoints, small_models: bool = False) -> Images:
    """Also times a few test images, since all of them must be decoded, at full size, before the run ends."""
    clock = checkpoints.clock
    image_s = checkpoints.noted(
        "time for a test image",
        float,
        lambda: (
            full_size_decoding_s(splits.test)
            + (_SMALL_INFERENCE_S_PER_IMAGE if small_models else _INFERENCE_S_PER_IMAGE)
        ),
    )
    splits = with_affordable_test(splits, image_s, _TESTING_SHARE * clock.seconds)
    finishing_s = _FINISHING_S + len(splits.test) * image_s
    # A resumed run must have the very images that its teachers answered for.
    stored = checkpoints.read("images", tuple[int, set[str]])
    groups: list[Sequence[Sample]] = [splits.train, splits.choose]
    if stored:
        (side_px, digests), _ = stored
        groups = [[each for each in group if each.digest in digests] for group in groups]
        train, choose, both = load_sets(groups, splits.labels, side_px=side_px)
    else:
        train, choose, both = load_sets(groups, splits.labels, clock.part(_READING_SHARE))
        checkpoints.note("images", tuple[int, set[str]], (both.side_px, set(both.digests)))
    say(
        f"{len(splits.labels)} classes: {len(train)} images to train on, {len(choose)} to choose on and "
        f"{len(splits.test)} to test on. Training on the {'GPU' if torch_device().type == 'cuda' else 'CPU'}."
    )
    splits = replace(splits, read_counts=(len(train), len(choose)))
    count = max(int(min(800, max(200, 1.8 * clock.seconds))), 4 * train.classes)
    return Images(train, choose, both, count, finishing_s, splits)
