"""Finds labelled images, in a folder or in the embedded digits."""

import hashlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unicodedata import normalize

import numpy as np
from PIL import Image

from edgenas.data.decode import FORMAT_OF_SUFFIX, open_upright
from edgenas.errors import UserError
from edgenas.messages import listing, say

DIGITS = "digits"
_TRAIN_NAMES = ("train", "training")
_TEST_NAMES = ("test", "testing", "val", "valid", "validation")
_LAYOUT = "Use one folder for each class, as in DIR/cat/1.jpg, or put those inside DIR/train and DIR/val."
# HEIC is listed so that such a photograph is named as unreadable, not passed over.
_SUFFIXES = {*FORMAT_OF_SUFFIX, ".heic", ".heif"}


@dataclass(frozen=True)
class Sample:
    name: str
    label: str
    digest: str
    open: Callable[[int | None], Image.Image]


@dataclass(frozen=True)
class Collection:
    """`test` is empty unless the user set images aside."""

    pool: list[Sample]
    test: list[Sample]


def find_samples(data: str | Path) -> Collection:
    if data == DIGITS:
        return Collection(_digits(), [])
    root = Path(data)
    if not root.is_dir():
        problem = "is a file, not a folder" if root.exists() else "does not exist"
        raise UserError(f"{root} {problem}. Give --data a folder of class folders, or '{DIGITS}'.")
    folders = {folder.name.lower(): folder for folder in _subfolders(root)}
    train = next((folders[name] for name in _TRAIN_NAMES if name in folders), None)
    test = next((folders[name] for name in _TEST_NAMES if name in folders), None)
    # Beside classes such as `bus` and `car`, a `train` is one more class.
    if train is None or not (test or len(folders) == 1 or _holds_only_classes(train)):
        return Collection(_class_folders(root), [])
    if unused := [folder.name for folder in folders.values() if folder not in (train, test)]:
        say(f"Not using {listing(unused)} in {root}.")
    return Collection(_class_folders(train), _class_folders(test) if test else [])


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not _is_clutter(path.name))


def _holds_only_classes(folder: Path) -> bool:
    return len(_subfolders(folder)) > 1 and not any(
        path.suffix.lower() in _SUFFIXES for path in folder.iterdir()
    )


def _image_paths(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a loop of links
        return
    for path in sorted(folder.iterdir()):
        if _is_clutter(path.name):
            continue
        if path.is_dir():
            yield from _image_paths(path, above | {real})
        elif path.suffix.lower() in _SUFFIXES:
            yield path


def _class_folders(root: Path) -> list[Sample]:
    above = frozenset([root.resolve()])
    paths = {folder.name: list(_image_paths(folder, above)) for folder in _subfolders(root)}
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        # macOS and Linux spell an accented name with different code points.
        found = [pool.map(partial(_sample, normalize("NFC", label)), each) for label, each in paths.items()]
        samples = [sample for each in found for sample in each if sample]
    if not samples:
        raise UserError(f"{root} has no images in class folders. {_LAYOUT}")
    if empty := [label for label, each in paths.items() if not each]:
        say(f"No images in {listing(empty)} under {root}; left out.")
    return samples


def _sample(label: str, path: Path) -> Sample | None:
    try:
        if not path.is_file():
            raise OSError("not a regular file")
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        say(f"Skipped {path}: {error.strerror or error}")
        return None
    return Sample(str(path), label, digest, partial(open_upright, path))


def _digits() -> list[Sample]:
    """The UCI handwritten digits (Alpaydin and Kaynak) that scikit-learn ships: 1,797 images of 8x8 pixels."""
    from sklearn.datasets import load_digits

    def sample(index: int, grey: np.ndarray, label: int) -> Sample:
        pixels = (grey * 255 / 16).round().astype(np.uint8)
        digest = hashlib.sha256(pixels.tobytes()).hexdigest()
        return Sample(f"digit {index}", str(label), digest, lambda _: Image.fromarray(pixels).convert("RGB"))

    digits = load_digits()
    return [sample(index, *pair) for index, pair in enumerate(zip(digits.images, digits.target, strict=True))]
