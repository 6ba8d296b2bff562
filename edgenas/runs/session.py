"""What every workflow that trains has around its training: images, weights, a clock and a progress bar."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from edgenas.allocator import release_freed_memory
from edgenas.clock import Clock
from edgenas.data.image_set import ImageSet, full_size_decoding_s, load_sets, with_affordable_test
from edgenas.data.splits import Splits
from edgenas.graph.weights import Weights
from edgenas.messages import progress, say
from edgenas.spaces.parent import Parent
from edgenas.training.machine import Workers, start_workers, torch_device
from edgenas.training.pretrained import checkpoint_path, load_parent

_READING_SHARE = 0.25
_TESTING_SHARE = 0.15
_FINISHING_S = 7
_RETIMING_SHARE = 0.03  # a busy machine times the results several times
_INFERENCE_S_PER_IMAGE = 0.008  # for all of a run's models together


@dataclass(frozen=True)
class Images:
    """`fitting` and `held_out` are parts of the training and choosing images, small enough to score on quickly."""

    train: ImageSet
    both: ImageSet
    fitting: ImageSet
    held_out: ImageSet
    finishing_s: float
    splits: Splits  # with only the test images that there is time for


@dataclass(frozen=True)
class Session:
    workers: Workers
    clock: Clock
    begin: Callable[[str], object]


def load_parents(parents: Iterable[Parent], folder: Path | None) -> dict[Parent, Weights]:
    return {parent: load_parent(parent, checkpoint_path(parent, folder)) for parent in parents}


def load_images(splits: Splits, clock: Clock) -> Images:
    """Also times a few test images, since all of them must be decoded, at full size, before the run ends."""
    image_s = full_size_decoding_s(splits.test) + _INFERENCE_S_PER_IMAGE
    splits = with_affordable_test(splits, image_s, _TESTING_SHARE * clock.seconds)
    finishing_s = _FINISHING_S + len(splits.test) * image_s
    train, choose, both = load_sets([splits.train, splits.choose], splits.labels, clock.part(_READING_SHARE))
    say(
        f"{len(splits.labels)} classes: {len(train)} images to train on, {len(choose)} to choose on and "
        f"{len(splits.test)} to test on. Training on the {'GPU' if torch_device().type == 'cuda' else 'CPU'}."
    )
    splits = replace(splits, read_counts=(len(train), len(choose)))
    count = max(int(min(800, max(200, 2 * clock.left_s))), 4 * train.classes)
    return Images(train, both, train.head(count), choose.head(count // 2), finishing_s, splits)


@contextmanager
def open_session(title: str, clock: Clock, images: Images) -> Iterator[Session]:
    """Its clock leaves time to measure the results."""
    clock = Clock(
        max(clock.left_s - images.finishing_s - _RETIMING_SHARE * clock.seconds, clock.left_s / 4, 1)
    )
    with progress(title, clock.seconds) as bar:

        def tick() -> None:
            bar.update(min(clock.spent_s, clock.seconds) - bar.n)

        def begin(stage: str) -> None:
            bar.set_postfix_str(stage)
            release_freed_memory()

        with start_workers(tick) as workers:
            yield Session(workers, clock, begin)
        bar.update(clock.seconds - bar.n)
