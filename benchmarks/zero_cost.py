"""Our zero-cost proxies against NAS-Bench-Suite-Zero's, on rebuilt NAS-Bench-201 cells.

python -m benchmarks.zero_cost nasbench201.csv.gz IMAGES        (a folder of class folders of JPEG files)
"""

from pathlib import Path

import numpy as np
import torch
import typer
from PIL import Image
from scipy.stats import spearmanr

from edgenas.arch.ops import Conv
from edgenas.predict.zero_cost import zero_cost_scores
from edgenas.report.grid import grid
from edgenas.runs.bench_table import BenchTable


def one_batch(folder: Path, size: int, random: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    files = sorted(folder.glob("*/*.jpg"))
    files = [files[index] for index in random.choice(len(files), size, replace=False)]
    pixels = np.array([Image.open(file).convert("RGB").resize((32, 32)) for file in files], np.float32)
    pixels = (pixels - pixels.mean((0, 1, 2))) / pixels.std((0, 1, 2))
    _, labels = np.unique([file.parent.name for file in files], return_inverse=True)
    return torch.from_numpy(pixels).permute(0, 3, 1, 2), torch.from_numpy(labels % 10)


def main(nasbench201: Path, images: Path, cells: int = 200, batch: int = 16) -> None:
    random = np.random.default_rng(0)
    table = BenchTable(nasbench201)
    scored = table.complete_rows([table.numbers("cifar10_zc_synflow")])
    networks = table.networks(random.choice(scored, cells, replace=False))
    batch_and_labels = one_batch(images, batch, random)
    scores = [zero_cost_scores(each, *batch_and_labels) for each in networks.architectures]
    convolutions = [
        sum(isinstance(layer.op, Conv) for layer in each.layers()) for each in networks.architectures
    ]
    accuracies = table.numbers("cifar10_valid_acc_200ep_pct")[networks.rows]
    rows = []
    for name in scores[0]:
        ours = [each[name] for each in scores]
        published = table.numbers(f"cifar10_{name}" if name in ("params", "macs") else f"cifar10_zc_{name}")
        theirs = published[networks.rows]
        pairs = (
            (ours, theirs),
            (ours, convolutions),
            (theirs, convolutions),
            (ours, accuracies),
            (theirs, accuracies),
        )
        rows.append([name, *(f"{spearmanr(*pair, nan_policy='omit').statistic:.2f}" for pair in pairs)])
    print("Spearman correlations")
    print(
        grid(
            ["Proxy", "With published", "With convolutions", "(published)", "With accuracy", "(published)"],
            rows,
        )
    )


if __name__ == "__main__":
    typer.run(main)
