"""`edgenas estimate` against real timings, for timm's networks through torch's exporters at unprofiled sizes.

python -m benchmarks.foreign_models OUT        (needs `pip install timm`, and a profile of `cpu`)
"""

import warnings
from itertools import cycle, product
from pathlib import Path

import timm
import torch
import typer

from benchmarks.table_error import error_text
from edgenas.report.grid import grid
from edgenas.runs.estimate import estimate
from edgenas.runs.target import DeviceChoice
from edgenas.runs.validate import validate

_MODELS = [
    *("mobilenetv2_100", "mobilenetv3_large_100", "mobilenetv3_small_100", "mobilenetv4_conv_small"),
    *("efficientnet_b0", "efficientnet_lite0", "resnet18", "mnasnet_100", "regnetx_004"),
]
_SIZES_PX = (144, 208)
_OPSETS = (11, 13, 17, None)  # None is the default exporter, at its own opset


def export(name: str, size_px: int, opset: int | None, path: Path) -> None:
    model = timm.create_model(name).eval()
    for weight in model.parameters():  # so that no exporter can merge equal ones
        weight.data += 1e-3 * torch.randn_like(weight)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            (torch.zeros(2, 3, size_px, size_px),),
            path,
            input_names=["x"],
            opset_version=opset,
            dynamo=opset is None,
            dynamic_axes={"x": {0: "batch"}},
            verbose=False,
        )


def main(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    paths = []
    for (name, size_px), opset in zip(product(_MODELS, _SIZES_PX), cycle(_OPSETS)):
        paths.append(out / f"{name}_{size_px}_{opset or 'dynamo'}.onnx")
        if not paths[-1].exists():
            export(name, size_px, opset, paths[-1])
    table_ms = [each.latency_ms for each in estimate(paths, DeviceChoice("cpu")).models]
    measured_ms = [each.latency_ms for each in validate(paths, DeviceChoice("cpu"), timing_s=20).models]
    rows = zip(paths, table_ms, measured_ms, strict=True)
    print(
        grid(
            ["file", "table ms", "measured ms", "error"],
            ([path.name, a, b, f"{a / b - 1:+.1%}"] for path, a, b in rows),
        )
    )
    print(f"Mean error: {error_text(table_ms, measured_ms)}")


if __name__ == "__main__":
    typer.run(main)
