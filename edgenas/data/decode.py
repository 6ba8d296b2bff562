"""From an image file to the pixels that a network sees."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

type Pixels = NDArray[np.uint8]

# What every parent was trained with.
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
# Pillow knows these too, but opens EPS by running Ghostscript, and the rest are not pictures.
_NOT_PHOTOGRAPHS = {"EPS", "PDF", "HDF5", "BUFR", "GRIB", "MPEG", "WMF"}
FORMAT_OF_SUFFIX = {
    suffix: form for suffix, form in Image.registered_extensions().items() if form not in _NOT_PHOTOGRAPHS
}
_FORMATS = [form for form in Image.OPEN if form in FORMAT_OF_SUFFIX.values()]


@dataclass(frozen=True)
class Preprocessing:
    height_px: int
    width_px: int
    mean: tuple[float, ...] = MEAN
    std: tuple[float, ...] = STD

    def normalise(self, pixels: Pixels) -> NDArray[np.float32]:
        """One image, as a model's input."""
        scaled = (pixels / np.float32(255) - np.float32(self.mean)) / np.float32(self.std)
        return np.ascontiguousarray(scaled.transpose(2, 0, 1)[None], np.float32)


def open_upright(path: Path, at_least_px: int | None = None) -> Image.Image:
    """The first frame as RGB, with anything transparent over white.

    `at_least_px` lets a large JPEG decode at a fraction of its size, which is several times quicker.
    """
    with Image.open(path, formats=_FORMATS) as opened:
        if at_least_px:
            opened.draft(None, (at_least_px, at_least_px))
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey to white.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F" and (values := np.asarray(image)).max() <= 1:
        image = Image.fromarray((255 * values.clip(0)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def centre_crop(image: Image.Image, height_px: int, width_px: int) -> Pixels:
    """Resize (bilinear) until the image just covers the target, and keep the middle."""
    scale = max(height_px / image.height, width_px / image.width)
    width, height = round(image.width * scale), round(image.height * scale)
    left, top = (width - width_px) // 2, (height - height_px) // 2
    # Resizing only this box gives the same pixels, and a long thin image cannot fill the memory.
    across, down = image.width / width, image.height / height
    right, bottom = min((left + width_px) * across, image.width), min((top + height_px) * down, image.height)
    box = (left * across, top * down, right, bottom)
    return np.asarray(image.resize((width_px, height_px), Image.Resampling.BILINEAR, box))
