"""Writes a subset of Fashion-MNIST (Xiao et al., 2017) as image folders. Debian has it as `dataset-fashion-mnist`.

python -m benchmarks.fashion OUT
"""

import gzip
from pathlib import Path

import numpy as np
import typer
from PIL import Image

LABELS = ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"]


def main(out: Path, images: int = 2000, source: Path = Path("/usr/share/datasets/fashion-mnist")) -> None:
    for name, folder in (("train", "train"), ("t10k", "val")):
        pixels, labels = (
            np.frombuffer(
                gzip.decompress((source / f"{name}-{kind}-ubyte.gz").read_bytes()), np.uint8, offset=header
            )
            for kind, header in (("images-idx3", 16), ("labels-idx1", 8))
        )
        for index, (image, label) in enumerate(
            zip(pixels.reshape(-1, 28, 28)[:images], labels, strict=False)
        ):
            path = out / folder / LABELS[label] / f"{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)


if __name__ == "__main__":
    typer.run(main)
