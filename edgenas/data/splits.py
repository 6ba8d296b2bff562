"""Divides images by a hash of their content, so that no seed or file name can move one across a split."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from edgenas.data.samples import Collection, Sample
from edgenas.errors import UserError
from edgenas.messages import listing, say

TEST_SHARE = 0.12
CHOOSE_SHARE = 0.12
_FEWEST_TO_LEARN_FROM = 5


@dataclass(frozen=True)
class Splits:
    """The search compares candidates on `choose`. Only reported accuracy comes from `test`."""

    labels: list[str]
    train: list[Sample]
    choose: list[Sample]
    test: list[Sample]
    read_counts: tuple[int, int] | None = None  # of `train` and `choose`, once they have been decoded

    @property
    def digest(self) -> str:
        """Of every image, with its label and its part."""
        parts = enumerate((self.train, self.choose, self.test))
        return set_digest(
            f"{each.digest} {part} {each.label}\n" for part, samples in parts for each in samples
        )

    def unseen_by(self, digests: set[str]) -> Splits:
        """What an earlier training saw can no longer test anything."""
        if not (test := [sample for sample in self.test if sample.digest not in digests]):
            raise UserError(
                "This run has already trained on all of these test images. Put new ones in a val/ folder."
            )
        return replace(self, test=test)

    @property
    def seen_digests(self) -> list[str]:
        return sorted(sample.digest for sample in self.train + self.choose)


def set_digest(digests: Iterable[str]) -> str:
    return hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()


def distinct(collection: Collection) -> Collection:
    """One copy of each image. A copy among the test images outranks one in the pool."""
    copies = defaultdict(list)
    for sample in collection.test + collection.pool:
        copies[sample.digest].append(sample)
    conflicts = {digest for digest, same in copies.items() if len({sample.label for sample in same}) > 1}
    if conflicts:
        names = (sample.name for digest in sorted(conflicts) for sample in copies[digest])
        say(f"Left out, as the same image has different labels: {listing(names)}")

    def first_copies(samples: list[Sample]) -> list[Sample]:
        kept = [each for each in samples if copies[each.digest][0] is each and each.digest not in conflicts]
        return sorted(kept, key=lambda sample: sample.digest)

    return Collection(first_copies(collection.pool), first_copies(collection.test))


def split(collection: Collection) -> Splits:
    collection = distinct(collection)
    labels = sorted({sample.label for sample in collection.pool})
    if len(labels) < 2:
        found = (
            f"only one class, '{labels[0]}'" if labels else "no training images that differ from the others"
        )
        raise UserError(
            f"The data has {found}. A classifier needs two class folders or more, directly inside --data."
        )
    if strangers := sorted({sample.label for sample in collection.test} - set(labels)):
        raise UserError(
            f"These classes have test images but none to train on: {listing(strangers)}. "
            "Add them to train/, or remove them."
        )
    rest, test = collection.pool, collection.test
    if not test:
        rest, test = _hold_out(rest, TEST_SHARE, slice(0, 8))
    train, choose = _hold_out(rest, CHOOSE_SHARE, slice(8, 16))
    if not choose or not test:
        raise UserError(
            f"Too few images to hold some out, in {listing(labels)}. "
            "Give each class at least 3; 50 or more work well."
        )
    sizes = Counter(sample.label for sample in rest)
    if thin := [label for label in labels if sizes[label] < _FEWEST_TO_LEARN_FROM]:
        say(f"Too few images to learn and judge these classes fairly: {listing(thin)}")
    if untested := sorted(set(labels) - {sample.label for sample in test}):
        say(f"No test images, so the accuracy says nothing of these classes: {listing(untested)}")
    return Splits(labels, train, choose, test)


def _hold_out(samples: list[Sample], share: float, digits: slice) -> tuple[list[Sample], list[Sample]]:
    """Those whose hash falls below `share`; but a class of two or more gives at least one, and keeps one."""

    def position(sample: Sample) -> float:
        return int(sample.digest[digits], 16) / 16**8

    by_label = defaultdict(list)
    for sample in sorted(samples, key=position):
        by_label[sample.label].append(sample)
    held: set[str] = set()
    for members in by_label.values():
        count = sum(position(sample) < share for sample in members)
        held.update(sample.digest for sample in members[: min(max(count, 1), len(members) - 1)])
    return [each for each in samples if each.digest not in held], [
        each for each in samples if each.digest in held
    ]
