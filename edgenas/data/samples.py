"""Finds labelled images, in a folder or in the embedded digits."""

import atexit
import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from unicodedata import normalize

import numpy as np
from PIL import Image

from edgenas.data.dataset import Dataset, save_dataset
from edgenas.data.decode import open_upright, shorter_side_px
from edgenas.data.walk import Walk, is_image_name, subfolders
from edgenas.errors import UserError
from edgenas.files import storable
from edgenas.messages import listing, say

type Data = str | Path | Dataset

DIGITS = "digits"
_TRAIN_NAMES = ("train", "training")
_TEST_NAMES = ("test", "testing", "val", "valid", "validation")
_LAYOUT = "Use one folder for each class, as in DIR/cat/1.jpg, or put those inside DIR/train and DIR/val."
_FILES_A_JOB = 32  # handing a thread one small file costs more than hashing it


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    label: str
    digest: str
    open: Callable[[int | None], Image.Image]
    shorter_side_px: Callable[[], int]


@dataclass(frozen=True)
class Collection:
    """`test` is empty unless the user set images aside."""

    pool: list[Sample]
    test: list[Sample]


def source_name(data: Data | None) -> str:
    return str(data) if isinstance(data, str | Path) else "a torch Dataset"


def find_samples(data: Data) -> Collection:
    if not isinstance(data, str | Path):
        scratch = mkdtemp(prefix="edgenas-")
        atexit.register(rmtree, scratch, ignore_errors=True)
        data = save_dataset(data, Path(scratch, "images"))
    if data == DIGITS:
        return Collection(_digits(), [])
    root = Path(data)
    if not root.is_dir():
        problem = "is a file, not a folder" if root.exists() else "does not exist"
        raise UserError(f"{root} {problem}. Give --data a folder of class folders, or '{DIGITS}'.")
    walk = Walk(root)
    pool, test = (_labelled_paths(walk, folder) if folder else [] for folder in _pool_and_test_folders(root))
    if walk.other_suffixes:
        say(f"Passed over files that are not images: {listing(sorted(walk.other_suffixes))}")
    return Collection(_hashed(pool), _hashed(test))


def _pool_and_test_folders(root: Path) -> tuple[Path, Path | None]:
    folders = {folder.name.lower(): folder for folder in subfolders(root)}
    train = next((folders[name] for name in _TRAIN_NAMES if name in folders), None)
    tests = [folders[name] for name in _TEST_NAMES if name in folders]
    # Beside classes such as `bus` and `car`, a `train` is one more class.
    if train is None or not (tests or len(folders) == 1 or _holds_only_classes(train)):
        return root, None
    # A competition's test/ holds its images loose, with no labels.
    test = next(filter(subfolders, tests), tests[0] if tests else None)
    if unused := [folder.name for folder in folders.values() if folder not in (train, test)]:
        say(f"Not using {listing(unused)} in {root}.")
    return train, test


def _loose_images(folder: Path) -> list[str]:
    return sorted(filter(is_image_name, (path.name for path in folder.iterdir())))


def _holds_only_classes(folder: Path) -> bool:
    return len(subfolders(folder)) > 1 and not _loose_images(folder)


def _labelled_paths(walk: Walk, root: Path) -> list[tuple[str, str]]:
    paths = {folder.name: walk.images_under(folder) for folder in subfolders(root)}
    if not any(paths.values()):
        raise UserError(f"{root} has no images in class folders. {_LAYOUT}")
    if empty := [name for name, each in paths.items() if not each]:
        say(f"No images in {listing(empty)} under {root}; left out.")
    if loose := _loose_images(root):
        say(f"Left out, as they are in {root} but in no class folder: {listing(loose)}")
    # macOS and Linux spell an accented name with different code points.
    labels = {name: normalize("NFC", storable(name)) for name in paths}
    return [(labels[name], path) for name, each in paths.items() for path in each]


def _hashed(labelled_paths: list[tuple[str, str]]) -> list[Sample]:
    jobs = batched(labelled_paths, _FILES_A_JOB, strict=False)
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        done = pool.map(lambda job: [_sample(*each) for each in job], jobs, buffersize=256)
        return list(filter(None, chain.from_iterable(done)))


def _sample(label: str, name: str) -> Sample | None:
    path = Path(name)
    try:
        if not path.is_file():
            raise OSError("not a regular file")
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        say(f"Skipped {path}: {error.strerror or error}")
        return None
    return Sample(name, label, digest, partial(open_upright, name), partial(shorter_side_px, name))


def _digits() -> list[Sample]:
    """The UCI handwritten digits (Alpaydin and Kaynak) that scikit-learn ships: 1,797 images of 8x8 pixels."""
    from sklearn.datasets import load_digits

    def sample(index: int, grey: np.ndarray, label: int) -> Sample:
        pixels = (grey * 255 / 16).round().astype(np.uint8)
        digest = hashlib.sha256(pixels.tobytes()).hexdigest()
        return Sample(
            f"digit {index}",
            str(label),
            digest,
            lambda _: Image.fromarray(pixels).convert("RGB"),
            lambda: len(pixels),
        )

    digits = load_digits()
    return [sample(index, *pair) for index, pair in enumerate(zip(digits.images, digits.target, strict=True))]
