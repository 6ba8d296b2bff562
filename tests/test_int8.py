"""int8 networks: their files, their training and their prices."""

from collections import Counter
from itertools import islice

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from conftest import REPOSITORY, edgenas
from onnx import numpy_helper

from edgenas.arch import ops
from edgenas.arch.int8 import to_int8
from edgenas.arch.work import work_of
from edgenas.errors import UserError
from edgenas.graph.weights import initial_weights
from edgenas.graph.write import network_to_onnx
from edgenas.hardware import profiler
from edgenas.hardware.pricing import Pricer
from edgenas.hardware.table import load_table
from edgenas.hardware.terms import kind_of
from edgenas.runs.target import DeviceChoice
from edgenas.runs.validate import validate
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.catalogue import PARENTS
from edgenas.training.module import Network, observe_range, run_op

IMAGES = torch.randn(16, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def calibrated(parent, symmetric):
    space = CarvedSpace(parent, [64])
    architecture = to_int8(space.build(space.canonical(space.uncut(64) * 2 // 3), 5), 2, symmetric)
    network = Network(architecture, initial_weights(architecture.weight_shapes))
    tensors = network.tensors()

    def apply(path, op, inputs):
        if isinstance(op, ops.Quantise):
            observe_range(tensors, path, inputs[0], 1)
        return run_op(tensors, path, op, inputs)

    with torch.no_grad():
        architecture.evaluate(IMAGES, apply)
    return network


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("parent", PARENTS, ids=lambda parent: parent.name)
def test_the_file_computes_what_training_did(parent, symmetric):
    network = calibrated(parent, symmetric)
    model = network_to_onnx(network.architecture, network.weights(), precision="int8")
    onnx.checker.check_model(model, full_check=True)
    (actual,) = onnxruntime.InferenceSession(model).run(None, {"image": IMAGES[:1].numpy()})
    with torch.no_grad():
        expected = network(IMAGES[:1]).numpy()
    np.testing.assert_allclose(actual, expected, atol=0.04 * np.abs(expected).max())


@pytest.mark.parametrize("parent", PARENTS, ids=lambda parent: parent.name)
def test_the_cpu_provider_runs_every_int8_convolution_as_one_integer_op(parent):
    network = calibrated(parent, symmetric=False)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = "optimised.onnx", 3
    onnxruntime.InferenceSession(network_to_onnx(network.architecture, network.weights()), options)
    run = Counter(node.op_type for node in onnx.load("optimised.onnx").graph.node)
    written = Counter(layer.op.kind for layer in network.architecture.layers())
    assert run["QLinearConv"] == written["int8_conv"] > 5
    assert run["QuantizeLinear"] == 1 + written["multiply"] - sum(
        layer.op.kind == "multiply" for block in network.architecture.placed[:2] for layer in block.layers
    )


def test_tensorrt_gets_signed_zero_centred_ranges_and_float_weights():
    network = calibrated(PARENTS[0], symmetric=True)
    graph = onnx.load_from_string(network_to_onnx(network.architecture, network.weights())).graph
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    zeros = [constants[node.input[2]] for node in graph.node if node.op_type.endswith("uantizeLinear")]
    assert zeros
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    assert {array.dtype.name for name, array in constants.items() if "zero" not in name} == {"float32"}


def test_a_float_table_refuses_to_price_int8():
    pricer = Pricer(load_table(REPOSITORY / "tests/released/v1/run/table.json"))
    with pytest.raises(UserError, match="int8_pointwise"):
        pricer.price(calibrated(PARENTS[0], symmetric=False).architecture)


def test_int8_is_refused_where_it_cannot_work():
    assert "--data" in edgenas("search", "--precision", "int8").refusal
    float_table = REPOSITORY / "tests/released/v1/run/table.json"
    assert "not int8" in edgenas("search", "--precision", "int8", "--table", float_table).refusal
    assert "does not run int8" in edgenas("profile", "--device", "cuda", "--precision", "int8").refusal


def test_a_strangers_file_is_validated_at_the_precision_that_it_holds(tmp_path):
    network, space = calibrated(PARENTS[1], symmetric=False), CarvedSpace(PARENTS[1])
    plain = space.build(space.smallest(), 5)
    files = {
        tmp_path / "a.onnx": network_to_onnx(network.architecture, network.weights()),
        tmp_path / "b.onnx": network_to_onnx(plain, precision="fp16"),
        tmp_path / "c.onnx": network_to_onnx(plain),
    }
    for path, content in files.items():
        path.write_bytes(content)
    models = validate(list(files), DeviceChoice("cpu", precision="int8"), timing_s=0).models
    assert [model.precision for model in models] == ["int8", "fp16", "fp32"]


def test_the_shortest_int8_profile_meets_every_op_that_a_search_prices():
    def kinds(networks):
        return {kind_of(work) for network in networks for block in network.placed for work in work_of(block)}

    random, spaces = np.random.default_rng(1), [*map(CarvedSpace, PARENTS)]
    uncut = [space.build(space.uncut(96), 5) for space in spaces]
    children = [space.build(space.sample(random), 5) for space in spaces for _ in range(4)]
    needed = kinds([*uncut, *children, *(to_int8(each, 1, False) for each in children)])
    assert not needed - kinds(islice(profiler._mostly_int8(False), profiler.FEWEST_NETWORKS))
