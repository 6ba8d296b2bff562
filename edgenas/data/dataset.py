"""Turns a torch Dataset into class folders, which every command reads."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, cast

import numpy as np
from PIL import Image

from edgenas.data.decode import as_rgb
from edgenas.data.walk import is_clutter
from edgenas.errors import UserError
from edgenas.messages import progress

_CHANNEL_COUNTS = (1, 3, 4)


class Dataset(Protocol):
    """Anything with a length that gives (image, label), as a map-style torch Dataset does."""

    def __getitem__(self, index: int, /) -> Any: ...


def save_dataset(train: Dataset, folder: Path, test: Dataset | None = None) -> Path:
    """Write the images, without loss, into a new `folder`, and give it back. It appears whole or not at all.

    A number for a label is looked up in the data set's `classes`, if it has them.
    """
    if folder.exists():
        raise UserError(f"{folder} already exists. Use it as the data, or choose a new folder.")
    classes = getattr(train, "classes", None)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", ".", folder.parent) as scratch:
        draft = Path(scratch, "images")
        _save(train, classes, draft / "train")
        if test is not None:
            _save(test, getattr(test, "classes", classes), draft / "val")
        draft.rename(folder)
    return folder


def _save(dataset: Dataset, classes: Sequence[str] | None, folder: Path) -> None:
    count = len(cast(Sequence[object], dataset))  # torch's Dataset leaves its length out of its type
    if not count:
        raise UserError("The data set is empty.")
    with progress("Saving images", count) as bar:
        for index in range(count):
            try:
                image, label = dataset[index]
                path, picture = folder / _class_name(label, classes) / f"{index}.png", _picture(image)
            except (ValueError, TypeError, IndexError) as error:
                raise UserError(
                    f"Item {index} of the data set is not an image and a label: {error}."
                ) from error
            path.parent.mkdir(parents=True, exist_ok=True)
            picture.save(path, compress_level=1)
            bar.update()


def _class_name(label: Any, classes: Sequence[str] | None) -> str:
    if not isinstance(label, str):
        if (number := int(label)) != label or number < 0:
            raise ValueError(f"{label} is no class's number")
        label = number if classes is None else classes[number]
    name = str(label).replace("/", "_")
    if not name or "\0" in name or is_clutter(name):
        raise ValueError(f"a class folder cannot be called {name!r}")
    return name


def _picture(image: Any) -> Image.Image:
    if isinstance(image, Image.Image):
        return as_rgb(image)
    pixels = np.asarray(image)
    if pixels.ndim == 3 and pixels.shape[0] in _CHANNEL_COUNTS:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim not in (2, 3) or (pixels.ndim == 3 and pixels.shape[2] not in _CHANNEL_COUNTS):
        raise ValueError(f"its shape is {pixels.shape}")
    if pixels.dtype != np.uint8:
        if pixels.dtype.kind != "f" or not 0 <= pixels.min() <= pixels.max() <= 1:
            raise ValueError("its values must be uint8, or floats from 0 to 1, so leave out any Normalize")
        pixels = (255 * pixels).round().astype(np.uint8)
    return as_rgb(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))
