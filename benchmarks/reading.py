"""Time and peak memory to read large sets of images, the first time and from the cache.

python -m benchmarks.reading PHOTO.jpg
"""

import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from edgenas.clock import Clock
from edgenas.data.image_set import load_sets
from edgenas.data.samples import find_samples
from edgenas.data.splits import split
from edgenas.report.grid import grid

_READING_S = 120
# Images, classes, their size and their format.
_CASES = [
    (25_000, 200, (512, 384), "JPEG"),
    (500, 6, (4000, 3000), "JPEG"),
    (60, 2, (4000, 3000), "PNG"),
]


def _write_copies(folder: Path, photo: Image.Image, count: int, classes: int, form: str) -> None:
    """Bytes after the image's end make each copy a different file."""
    content = BytesIO()
    photo.save(content, form, quality=90, compress_level=1)
    for index in range(count):
        path = folder / str(index % classes) / f"{index}.{form}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.getvalue() + str(index).encode())


def _read(folder: Path) -> list[str]:
    os.environ["EDGENAS_HOME"] = str(folder / "home")
    watch = Clock(0)
    splits = split(find_samples(folder / "images"))
    finding_s = watch.spent_s
    *_, both = load_sets([splits.train, splits.choose], splits.labels, Clock(_READING_S))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return [f"{len(both):,}", f"{finding_s:.1f} s", f"{watch.spent_s - finding_s:.1f} s", f"{peak_gb:.2f} GB"]


def main() -> None:
    rows = []
    for count, classes, size, form in _CASES:
        with TemporaryDirectory() as name, ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
            photo = Image.open(sys.argv[1]).resize(size)
            _write_copies(Path(name, "images"), photo, count, classes, form)
            case = f"{count:,} {form}s of {size[0]}x{size[1]}, {classes} classes"
            rows += [[case, when, *fresh.submit(_read, Path(name)).result()] for when in ("first", "again")]
    print(grid(["images", "time", "used", "finding", "reading", "peak memory"], rows))


if __name__ == "__main__":
    main()
