"""A search's time and peak memory on large sets of images. Each class is copies of one photograph.

python -m benchmarks.large PHOTOS [--minutes 4]
"""

import os
import subprocess
import sys
from io import BytesIO
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from PIL import Image

from edgenas.clock import Clock

# Classes, images of each, and their size.
_CASES = {"many": (200, 90, (320, 240)), "huge": (6, 100, (4000, 3000))}


def _write_copies(folder: Path, photo: Image.Image, count: int) -> None:
    """Bytes after the image's end make each copy a different file."""
    content = BytesIO()
    photo.save(content, "JPEG", quality=90)
    folder.mkdir(parents=True)
    for index in range(count):
        (folder / f"{index}.jpg").write_bytes(content.getvalue() + str(index).encode())


def main(photos: Path, minutes: float = 4, case: list[str] = [*_CASES]) -> None:  # noqa: B006
    for classes, count, size in (_CASES[name] for name in case):
        with TemporaryDirectory() as folder:
            for label, path in zip(range(classes), cycle(sorted(photos.rglob("*.jpg")))):
                _write_copies(
                    Path(folder, "images", str(label)), Image.open(path).convert("RGB").resize(size), count
                )
            options = ["--data", f"{folder}/images", "--minutes", str(minutes), "--out", f"{folder}/run"]
            watch = Clock(0)
            search = subprocess.Popen([sys.executable, "cli.py", "search", *options], stdout=sys.stderr)
            _, status, usage = os.wait4(search.pid, 0)
            print(
                f"{classes * count:,} images of {size[0]}x{size[1]} in {classes} classes: exit {status}, "
                f"{watch.spent_s / 60 / minutes:.2f} of --minutes, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"
            )


if __name__ == "__main__":
    typer.run(main)
