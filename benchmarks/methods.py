"""Each method's front beside a ResNet-18 that is trained from scratch for as long.

    python -m benchmarks.methods DATA OUT [--minutes 15] [--method NAME ...]

What OUT already holds is kept. All files are then timed together, and scored on DATA's test images.
"""

import os
from dataclasses import replace
from math import inf
from pathlib import Path

import typer

import edgenas
from edgenas.arch.network import Architecture, BlockBuilder
from edgenas.arch.ops import Add, Conv, Pool
from edgenas.data.decode import MEAN, STD
from edgenas.data.image_set import load_sets
from edgenas.data.samples import find_samples
from edgenas.files import write_atomically
from edgenas.graph.weights import fresh_weights
from edgenas.graph.write import network_to_onnx
from edgenas.report.grid import grid
from edgenas.spaces.scratch import RELU, activated, classifying
from edgenas.training.fine_tune import fine_tune, scratch_recipe
from edgenas.training.lesson import Lesson, lesson_views
from edgenas.training.machine import prepare_thread
from edgenas.training.pacing import Stint
from edgenas.training.views import Augmentation

RESNET = "resnet18"
SEARCHES = {
    **{space: (space, "train") for space in ("anynet", "regnet", "phases", "cells", "grammar")},
    "supernet": ("phases", "supernet"),
    "darts": ("cells", "darts"),
    "carve": ("all", "carve"),
}
GROWTHS = {
    "grow": edgenas.GrowthPlan(),
    "grow-cells": edgenas.GrowthPlan("cells"),
    "grow-random": edgenas.GrowthPlan(at_random=True),
}


def resnet18(size_px: int, classes: int) -> Architecture:
    """As He et al. (2016) give it for ImageNet."""
    stem = BlockBuilder("stem")
    activated(stem, "conv", Conv(64, 7, 2))
    stem.add("pool", Pool("max", 3, 2))
    blocks = [stem.build()]
    for index in range(8):
        block, channels, stride = BlockBuilder(f"block{index}"), 64 << index // 2, 1 + (index in (2, 4, 6))
        activated(block, "first", Conv(channels, 3, stride))
        branch = block.add("second", Conv(channels, 3))
        block.add("sum", Add(), branch, block.add("shortcut", Conv(channels, 1, 2), 0) if stride > 1 else 0)
        block.add("act", RELU)
        blocks.append(block.build())
    return classifying(size_px, blocks, classes)


def train_resnet(data: Path, minutes: float) -> bytes:
    """With the finalists' own training, at rates that suit its size, on every core."""
    samples = find_samples(data).pool
    labels = sorted({sample.label for sample in samples})
    images, _ = load_sets([samples], labels)
    architecture = resnet18(images.side_px, len(labels))
    prepare_thread(os.process_cpu_count() or 1)
    lesson = Lesson(lesson_views(images, Augmentation(0.9, mirror=False), 0))
    recipe = replace(scratch_recipe(0), adam_rate=3e-3, muon_rate=0.05)
    start = Stint(fresh_weights(architecture.weight_shapes, 0))
    stint = fine_tune(lesson, start, 60 * minutes, inf, architecture, recipe)
    print(f"ResNet-18 got {recipe.epochs_in(stint.steps, lesson.views):.0f} epochs.")
    return network_to_onnx(
        architecture, stint.weights, {"labels": labels, "mean": MEAN, "std": STD, "trained": True}
    )


def main(
    data: Path, out: Path, minutes: float = 15, method: list[str] | None = None, compare: bool = True
) -> None:
    cpu, resnet = edgenas.DeviceChoice("cpu"), out / f"{RESNET}.onnx"
    for name in method or [RESNET, *SEARCHES, *GROWTHS]:
        request = edgenas.Request(data, minutes=minutes, out=out / name)
        if name in SEARCHES:
            edgenas.search(cpu, replace(request, space=SEARCHES[name][0], method=SEARCHES[name][1]))
        elif name in GROWTHS:
            edgenas.grow(cpu, request, GROWTHS[name])
        elif not resnet.exists():
            write_atomically(resnet, train_resnet(data, minutes))
    if not compare:
        return
    files = {
        front.parent.name: [path for _, path in edgenas.export(front.parent)]
        for front in sorted(out.glob("*/front.json"))
    }
    checked = edgenas.validate(
        [resnet, *(path for each in files.values() for path in each)], cpu, data
    ).models
    point_of = {Path(each.path): (each.latency_ms, each.accuracy_pct or 0) for each in checked}
    resnet_ms, resnet_pct = point_of[resnet]
    rows = []
    for name, paths in files.items():
        points = [point_of[path] for path in paths]
        fifth_pct = max((pct for ms, pct in points if ms <= resnet_ms / 5), default=0)
        near_ms = min((ms for ms, pct in points if pct >= resnet_pct - 1), default=inf)
        best_ms, best_pct = max(points, key=lambda point: point[1])
        rows.append(
            [
                name,
                f"{min(points)[1]:.1f}",
                f"{best_pct:.1f} in {best_ms:.3f} ms",
                f"{fifth_pct:.1f}",
                f"{resnet_ms / near_ms:.0f}",
            ]
        )
    print(f"ResNet-18: {resnet_pct:.1f}% in {resnet_ms:.3f} ms")
    print(
        grid(["method", "fastest model's %", "best %", "best % at a fifth", "speed-up within a point"], rows)
    )


if __name__ == "__main__":
    typer.run(main)
