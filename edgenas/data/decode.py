"""From an image file to the pixels that a network sees."""

import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

type Pixels = NDArray[np.uint8]

# What every parent was trained with.
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
MOST_PIXELS = 128_000_000
# Decoding takes up to 12 bytes a pixel, so images past this take turns.
_SIDE_BY_SIDE_PIXELS = 16_000_000
_one_at_a_time = Lock()

register_heif_opener()
# Pillow's warning starts below our own limit, at what some phones take.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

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


def _open_header(path: str | Path) -> Image.Image:
    too_large = ValueError(f"it is over the limit of {MOST_PIXELS // 10**6} megapixels")
    try:
        image = Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise too_large from error
    if image.width * image.height > MOST_PIXELS:
        image.close()
        raise too_large
    return image


def shorter_side_px(path: str | Path) -> int:
    """Decodes nothing."""
    with _open_header(path) as image:
        return min(image.size)


def open_upright(path: str | Path, at_least_px: int | None = None) -> Image.Image:
    """The first frame as RGB, with anything transparent over white.

    `at_least_px` lets a large JPEG decode at a fraction of its size, which is several times quicker.
    """
    with _open_header(path) as image:
        if at_least_px:
            image.draft(None, (at_least_px, at_least_px))
        with _one_at_a_time if image.width * image.height > _SIDE_BY_SIDE_PIXELS else nullcontext():
            ImageOps.exif_transpose(image, in_place=True)
            return as_rgb(image)


def as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey to white.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F" and (values := np.asarray(image)).max() <= 1:
        image = Image.fromarray((255 * values.clip(0)).round().astype(np.uint8))
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        backdrop = Image.new("RGB", image.size, "white")
        backdrop.paste(layer, mask=layer)
        return backdrop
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
