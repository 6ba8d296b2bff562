"""torch, ONNX Runtime and the cost counts all read one description of a network."""

import csv

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from conftest import require_checkpoint
from torch.utils.flop_counter import FlopCounterMode

from edgenas.arch import ops
from edgenas.arch.network import Architecture, BlockBuilder
from edgenas.data.decode import Preprocessing, centre_crop, open_upright
from edgenas.graph.weights import initial_weights
from edgenas.graph.write import block_to_onnx, network_to_onnx
from edgenas.runs.measure import run_here
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.catalogue import BENCHMARK_SPACES, PARENTS
from edgenas.spaces.classic import STYLES, classic_network
from edgenas.spaces.units import classifier_block
from edgenas.training.module import Network
from edgenas.training.pretrained import load_parent

SPACES = {parent.name: CarvedSpace(parent) for parent in PARENTS} | BENCHMARK_SPACES


def assert_runtimes_agree(architecture, precision="fp32", tolerance=1e-4):
    weights = initial_weights(architecture.weight_shapes)
    image = np.random.default_rng(0).standard_normal((1, *architecture.input_shape), np.float32)
    model = network_to_onnx(architecture, weights, precision=precision)
    onnx.checker.check_model(model, full_check=True)
    (actual,) = onnxruntime.InferenceSession(model).run(None, {"image": image})
    network = Network(architecture, weights)
    with torch.no_grad():
        expected = network(torch.from_numpy(image)).numpy()
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max())
    assert architecture.params == sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize("name", SPACES)
def test_runtimes_agree_on_random_members(name):
    space, random = SPACES[name], np.random.default_rng(1)
    for genes in (space.smallest(), *(space.sample(random) for _ in range(3))):
        assert_runtimes_agree(space.build(genes, 7))


@pytest.mark.parametrize("style", STYLES)
def test_runtimes_agree_on_classic_networks(style):
    assert_runtimes_agree(classic_network(style, np.random.default_rng(2)))


def test_runtimes_agree_at_fp16():
    space = SPACES["mobilenet-v3-small"]
    assert_runtimes_agree(space.build(space.uncut(64), 7), "fp16", tolerance=2e-2)


def cell_network(random):
    """Cells that read the two blocks before them, with random ops on their edges."""
    edges = [
        ops.Conv(8, 3, dilation=2),
        ops.Conv(8, 5, groups=8, bias=True),
        ops.Conv(8, 3, groups=2, norm=False),
        ops.Pool("average", 3),
        ops.Pool("max", 3),
        ops.BatchNorm(),
        ops.Activation("silu"),
        ops.Zero(),
    ]
    blocks = []
    for index in range(4):
        cell = BlockBuilder(f"cell{index}", reads=(2, 1) if index else (1, 1))
        states = [cell.add(f"in{source}", ops.Conv(8), source) for source in (0, 1)]
        for node in range(3):
            picks = [edges[pick] for pick in random.integers(len(edges), size=len(states))]
            terms = [
                cell.add(f"edge{node}{at}", op, state)
                for at, (op, state) in enumerate(zip(picks, states, strict=True))
            ]
            states.append(cell.add(f"node{node}", ops.Add(), *terms))
        cell.add("out", ops.Concat(), *states[1:])
        blocks.append(cell.build())
    head = BlockBuilder("head")
    head.add("pool", ops.GlobalPool())
    return Architecture(12, (*blocks, head.build(), classifier_block(5)))


@pytest.mark.parametrize("seed", range(4))
def test_runtimes_agree_on_cells(seed):
    architecture = cell_network(np.random.default_rng(seed))
    assert_runtimes_agree(architecture)
    for block in architecture.placed:
        onnx.checker.check_model(block_to_onnx(block), full_check=True)


@pytest.mark.parametrize("parent", PARENTS, ids=lambda parent: parent.name)
def test_uncut_parent_is_in_its_space_and_macs_match_torch(parent):
    space = CarvedSpace(parent)
    assert space.chain(space.uncut(224)) == parent.chain
    architecture = parent.chain.lower(1000)
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        Network(architecture, initial_weights(architecture.weight_shapes))(torch.zeros(1, 3, 224, 224))
    assert counter.get_total_flops() == 2 * architecture.macs


@pytest.mark.parametrize("name", SPACES)
def test_canonical_genes_build_the_same_network(name):
    space, random = SPACES[name], np.random.default_rng(3)
    for _ in range(30):
        genes = random.integers(space.option_counts)
        canonical = space.canonical(genes)
        assert space.chain(canonical) == space.chain(genes)
        assert (space.canonical(canonical) == canonical).all()


def test_benchmark_spaces_rebuild_the_published_networks(shared_data):
    def rows(file_name):
        return list(csv.DictReader((shared_data / "benchmarks" / file_name).read_text().splitlines()))[::50]

    space = BENCHMARK_SPACES["ofa-mobilenet-v3"]
    for row in rows("ofa_mbv3_accuracy.csv"):
        network = space.build(space.encode(row), 1000)
        # Ours has a bias on its last hidden layer, as the pretrained parent does.
        assert (network.macs, network.params - 1280) == (int(row["macs"]), int(row["params"]))
    space = BENCHMARK_SPACES["accel-efficientnet"]
    for row in rows("accel_nasbench.csv"):
        assert space.build(space.encode(row), 1000).params / 1e6 == pytest.approx(
            float(row["params_m"]), abs=1e-4
        )


@pytest.mark.parametrize("parent", PARENTS, ids=lambda parent: parent.name)
def test_pretrained_parent_knows_imagenet(parent, shared_data):
    predict = run_here(
        network_to_onnx(parent.chain.lower(1000), load_parent(parent, require_checkpoint(parent)))
    )
    paths = sorted((shared_data / "imagenet-ccby").glob("*/*.jpg"))[::10]
    inputs = np.stack(
        [Preprocessing(224, 224).normalise(centre_crop(open_upright(path), 224, 224)) for path in paths]
    )
    assert np.mean(np.equal(predict(inputs), [int(path.parent.name) for path in paths])) > 0.7
