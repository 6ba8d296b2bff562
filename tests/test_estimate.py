import warnings
from itertools import islice

import numpy as np
import onnx
import pytest
import torch
from conftest import edgenas
from torch import nn

from edgenas.graph.file import open_onnx
from edgenas.graph.read import read_work
from edgenas.graph.write import network_to_onnx
from edgenas.hardware.profiler import sample_networks
from edgenas.hardware.terms import block_load, combined, load_of


def test_our_files_read_back_as_the_work_of_their_graphs(tmp_path):
    for network in islice(sample_networks(3), 35):
        (tmp_path / "model.onnx").write_bytes(network_to_onnx(network))
        works = read_work(open_onnx(tmp_path / "model.onnx"))
        assert sum(work.macs for work in works) == network.macs
        np.testing.assert_allclose(load_of(works).terms, combined(map(block_load, network.placed)).terms)


class Foreign(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.body = nn.Sequential(
            nn.ZeroPad2d((0, 1, 0, 1)),
            nn.Conv2d(3, 16, 3, 2, bias=False),
            nn.BatchNorm2d(16),
            activation,
            nn.MaxPool2d(2),
            nn.Conv2d(16, 16, (1, 7), padding=(0, 3)),
            nn.ReLU6(),
        )
        self.classifier = nn.Linear(16, 10)

    def forward(self, images):
        pooled = self.body(images).mean((2, 3), keepdim=True)
        return self.classifier(pooled.view(pooled.size(0), -1))


def export(path, activation, opset, dynamo=False, axes=(0,)):
    dynamic = {"dynamic_shapes": ({0: "batch"},)} if dynamo else {"dynamic_axes": {"x": list(axes)}}
    with warnings.catch_warnings(action="ignore"):
        inputs = (torch.zeros(2, 3, 64, 48),)
        torch.onnx.export(
            Foreign(activation).eval(),
            inputs,
            path,
            input_names=["x"],
            opset_version=opset,
            dynamo=dynamo,
            **dynamic,
        )
    return path


@pytest.mark.parametrize(("opset", "dynamo"), [(9, False), (13, False), (17, False), (None, True)])
def test_torchs_exports_read_alike_at_any_opset(tmp_path, opset, dynamo):
    works = read_work(
        open_onnx(export(tmp_path / "model.onnx", nn.Hardswish(), opset, dynamo), with_weights=False)
    )
    assert [work.kind for work in works] == [
        "conv",
        "hard_swish",
        "pool",
        "conv",
        "relu6",
        "global_pool",
        "linear",
    ]
    assert sum(work.macs for work in works) == 27 * 16 * 32 * 24 + 7 * 16 * 16 * 16 * 12 + 160


def test_estimate_keeps_the_order_and_names_its_source(tmp_path, table_path):
    small = export(tmp_path / "small.onnx", nn.SiLU(), 17)
    (tmp_path / "large.onnx").write_bytes(network_to_onnx(next(sample_networks())))
    large, tiny = edgenas("estimate", "large.onnx", small, "--device", "cpu", "--json").json["models"]
    assert (large["path"], large["latency_source"]) == ("large.onnx", "table")
    assert large["latency_ms"] > 3 * tiny["latency_ms"] > 0
    assert large["memory_bytes"] > tiny["memory_bytes"]
    costs = [layer["latency_ms"] for layer in large["costliest_layers"]]
    assert costs == sorted(costs, reverse=True)

    text = edgenas("estimate", small, "--device", "jetson").stdout
    assert "estimated, extrapolated" in text
    assert "Jetson Nano" in text
    assert "mean latency error" not in text


def test_what_cannot_be_priced_is_named(tmp_path):
    def refusal(path):
        return edgenas("estimate", path, "--device", "jetson").refusal

    assert "Elu" in refusal(export(tmp_path / "elu.onnx", nn.ELU(), 17))
    assert "image size" in refusal(export(tmp_path / "open.onnx", nn.ReLU(), 17, axes=(0, 2, 3)))
    for content in (b"", b"just text\n", onnx.TensorProto(name="a").SerializeToString()):
        (tmp_path / "other.onnx").write_bytes(content)
        assert "not an ONNX model" in refusal("other.onnx")
