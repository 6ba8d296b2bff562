"""The spaces with no parent, and the files that narrow any space."""

import csv
import gzip
from itertools import islice, product
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from conftest import REPOSITORY

from edgenas.arch.ops import Conv, Multiply
from edgenas.errors import UserError
from edgenas.graph.weights import initial_weights
from edgenas.graph.write import network_to_onnx
from edgenas.spaces.anynet import RegNet, regnet_stages
from edgenas.spaces.catalogue import SCRATCH_SPACES, SPACES, choose_space
from edgenas.spaces.cells import Cells201
from edgenas.spaces.genes import Allowance, Gene, Narrowing
from edgenas.spaces.nasbench201 import NasBench201
from edgenas.spaces.phases import Phases
from edgenas.spaces.scratch import classifying
from edgenas.spaces.space_file import read_space_file
from edgenas.training.module import Network

BITS = slice(-21, None)


def chosen(text, with_images=True):
    Path("space.toml").write_text(text)
    return choose_space("space.toml", with_images)


def anywhere(space, count, seed=0):
    """Whatever genes a strategy might come up with."""
    random = np.random.default_rng(seed)
    return [space.canonical(random.integers(space.option_counts)) for _ in range(count)]


def test_regnet_generator_rebuilds_the_zoo(shared_data):
    rows = list(csv.DictReader((shared_data / "benchmarks" / "regnet_zoo.csv").read_text().splitlines()))
    assert len(rows) == 24
    for row in rows:
        genes = {key: int(row[key]) for key in ("depth", "w0", "group_width")}
        genes |= {key: float(row[key]) for key in ("wa", "wm")}
        stages = regnet_stages(**genes)
        for field in ("width", "depth", "group_width"):
            assert " ".join(str(getattr(each, field)) for each in stages) == row[f"stage_{field}s"]
        outline = {"stem_width": 32, "stem_stride": 2, "squeeze_excite": row["family"] == "RegNetY"}
        assert classifying(224, RegNet().blocks(genes | outline), 1000).params == int(row["params"])


def test_searched_cells_have_the_benchmarks_parameters(shared_data):
    space, published = Cells201(), NasBench201()
    with gzip.open(shared_data / "benchmarks" / "nasbench201.csv.gz", "rt") as file:
        rows = list(islice(csv.DictReader(file), 0, None, 97))
    column = next(name for name in rows[0] if "params" in name)
    whole = 0
    for row in rows:
        genes = np.array([2, 0, 0, 3, *published.encode(row)])
        if (space.canonical(genes) == genes).all():
            whole += 1
            assert space.build(genes, 10).params == published.build(genes[4:], 10).params
            assert space.build(genes, 10).params == pytest.approx(
                float(row[column]) * (1e6 if "_m" in column else 1), abs=600
            )
    assert whole > 100


@pytest.mark.parametrize("space", SCRATCH_SPACES, ids=lambda space: space.name)
def test_onnx_computes_what_torch_does_at_odd_sizes_too(space):
    space = space.narrowed(Narrowing({"input_px": [9, 14, 20]}))
    for genes in [space.smallest(), *anywhere(space, 4)]:
        assert (space.canonical(genes) == genes).all()
        architecture = space.build(genes, 3)
        weights = initial_weights(architecture.weight_shapes)
        image = torch.randn(2, 3, architecture.input_px, architecture.input_px)
        session = onnxruntime.InferenceSession(network_to_onnx(architecture, weights, any_batch=True))
        expected = Network(architecture, weights)(image).detach()
        np.testing.assert_allclose(
            session.run(None, {"image": image.numpy()})[0], expected, rtol=1e-3, atol=1e-3
        )


def test_phase_crossover_keeps_common_bits_and_complexity_and_mutation_flips_one_bit_at_most():
    space, random = Phases(), np.random.default_rng(0)
    mothers, fathers = random.integers(space.option_counts, size=(2, 300, len(space.genes)))
    children = space.crossed(mothers, fathers, random)
    assert ((children == mothers) | (children == fathers)).all()
    ones = [each[:, BITS].sum(1) for each in (mothers, fathers, children)]
    assert ((np.minimum(*ones[:2]) <= ones[2]) & (ones[2] <= np.maximum(*ones[:2]))).all()
    assert (children != mothers)[:, BITS].any(1).mean() > 0.9
    assert set((space.mutated(mothers, random) != mothers)[:, BITS].sum(1)) == {0, 1}


def test_phases_with_one_graph_are_one_network():
    space, spellings = Phases(), set()
    for links in product((0, 1), repeat=6):
        genes = np.zeros_like(space.option_counts)
        genes[-7:-1] = links
        assert space.build(genes, 2).macs == space.build(space.canonical(genes), 2).macs
        spellings.add(space.canonical(genes).tobytes())
    assert len(spellings) == 31  # the unlabelled acyclic digraphs on four nodes, OEIS A003087


@pytest.mark.parametrize(
    "name", ["all", "ofa-mobilenet-v3", "anynet", "regnet", "phases", "cells", "grammar"]
)
def test_a_file_allows_only_small_kernels(name):
    for space in chosen(f'space = "{name}"\nkernel = 3', name != "ofa-mobilenet-v3").spaces:
        for genes in [space.smallest(), space.sample(np.random.default_rng(0)), *anywhere(space, 6)]:
            layers = space.build(genes, 2).layers()
            assert max(layer.op.kernel for layer in layers if isinstance(layer.op, Conv)) == 3


@pytest.mark.parametrize(("name", "width"), [("mobilenet-v3", '"max"'), ("anynet", 16)])
def test_a_file_fixes_a_stage_forbids_gates_and_sets_sizes(name, width):
    text = f'space = "{name}"\nsqueeze_excite = false\ninput_px = [40, 72]\n[stage1]\nwidth = {width}'
    for space in chosen(text).spaces:
        networks = [space.build(genes, 2) for genes in anywhere(space, 20)]
        assert {each.input_px for each in networks} == {40, 72}
        assert {each.placed[1].output.channels for each in networks} == {16}
        assert not any(isinstance(layer.op, Multiply) for each in networks for layer in each.layers())


def test_a_file_forbids_a_grammars_gates_and_alternatives():
    (space,) = chosen(
        'space = "grammar"\nsqueeze_excite = false\nstep1.alternative = ["#2", "#4", "#5"]'
    ).spaces
    for genes in anywhere(space, 30):
        assert space.values(genes)["stage1.step1.alternative"] == "#2"
        assert not any(isinstance(layer.op, Multiply) for layer in space.build(genes, 2).layers())


def test_the_genes_of_a_stage_that_is_not_there_are_inactive():
    (space,) = chosen('space = "anynet"\nstages = 3').spaces
    idle = [
        gene.name
        for gene, active in zip(space.genes, space.active(space.smallest()), strict=True)
        if not active
    ]
    assert idle == [gene.name for gene in space.genes if gene.name.startswith("stage4")]


def test_the_narrower_key_wins_and_rules_hold():
    (space,) = chosen(
        'space = "anynet-e"\nstages = 4\nkernel = 3\nstage4.kernel = 5\nstage2.width = 48'
    ).spaces
    for values in map(space.values, anywhere(space, 40)):
        kernels, widths, groups = (
            [values[f"stage{stage}.{kind}"] for stage in range(1, 5)]
            for kind in ("kernel", "width", "group_width")
        )
        assert (kernels, widths[1], sorted(widths), len(set(groups))) == ([3, 3, 3, 5], 48, widths, 1)


def test_a_spaces_size_is_its_count_of_allowed_genes():
    genes = [Gene(f"stage{stage}.{kind}", (1, 2, 3)) for stage in (1, 2, 3) for kind in "ab"]
    allowance = Allowance(
        genes, [Narrowing({"stage2.a": [1, 3], "stage3.b": [2, 3]}, same=["b"], rising=["a"])]
    )
    reached = {allowance.project(np.array(each)).tobytes() for each in product(range(3), repeat=6)}
    assert allowance.combinations == len(reached) == 12


def test_a_recursive_grammar_of_ones_own_always_ends():
    (space,) = chosen('space = "grammar"\n[rules]\nstage = ["residual(stage, stage)", "depthwise3"]').spaces
    networks = [space.build(genes, 2) for genes in anywhere(space, 30)]
    stages = [block for each in networks for block in each.blocks if block.name.startswith("stage")]
    assert {
        node.name.rpartition("_")[0] for block in stages for node in block.nodes if "act" not in node.name
    } == {
        "residual",
        "depthwise3",
    }
    assert len({len(block.nodes) for block in stages}) > 3


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('space = "anynet"\nkernal = 3', "Unknown key 'kernal'. Did you mean 'kernel'"),
        ('space = "anynet"\n[stage9]\nwidth = 16', "'stage9.width'"),
        ('space = "anynet"\nkernel = 4', "'kernel' cannot be 4. Choose from: 3, 5"),
        ('space = "anynet"\nkernel = []', "No value is left for stage1.kernel"),
        ('space = "anynet"\ndepth = true', "'depth' cannot be true"),
        ('space = "anynet"\ninput_px = 100000', "input_px"),
        ('space = "anynet-d"\nstage1.width = 64\nstage2.width = 16', "stage1.width: 'rising'"),
        ('space = "anynet"\nsame = "depth"\nstage1.depth = 1\nstage2.depth = 2', "'same' needs one depth"),
        ('space = "regnet-x"\nsqueeze_excite = true', "squeeze_excite"),
        ('space = "mobilenet-v2"\nrising = ["width"]', "only for spaces that are trained from scratch"),
        ('space = "anynet"\n\nkernel 3', "line 3"),
        ("kernel = 3", "space: Field required"),
        ('space = "anynet"\nformat_version = 9', "format version 9"),
        ('space = "anynet"\n[rules]\nstage = "conv3"', "only for the space 'grammar'"),
        (
            'space = "grammar"\n[rules]\nstage = ["conv3", "loop"]\nloop = ["conv1, loop"]',
            "'rules.loop' is endless",
        ),
        ('space = "grammar"\n[rules]\nstage = ["conv9"]', "'rules.stage'.*'conv9'"),
        ('space = "grammar"\n[rules]\nstage = ["conv3 conv1"]', "Cannot read 'conv3 conv1' in 'rules.stage'"),
        (
            'space = "grammar"\n[rules]\nstage = "r0"\nr40 = "conv1"\n'
            + "".join(f'r{each} = "r{each + 1}, r{each + 1}"\n' for each in range(40)),
            "over 64 symbols",
        ),
    ],
)
def test_a_faulty_file_is_refused_by_its_key_or_line(text, named):
    with pytest.raises(UserError, match=rf"space\.toml.*{named}"):
        chosen(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved_and_as_it_is_written(encoding):
    text = 'space = "anynet"  # café\nsame = "kernel"\ndepth = [1, 2]\n[stage1]\nwidth = "max"\n'
    clean = chosen(text).file
    Path("saved.toml").write_text(text, encoding, newline="\r\n")
    Path("written.toml").write_text(clean.toml())
    assert read_space_file(Path("saved.toml")) == read_space_file(Path("written.toml")) == clean


def test_the_manuals_space_files_open():
    examples = (REPOSITORY / "docs" / "spaces.md").read_text().split("```toml\n")[1:]
    assert len(examples) >= 2
    for example in examples:
        assert chosen(example.partition("```")[0]).file.space in SPACES
