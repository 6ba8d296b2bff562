"""Supernets, DARTS and growth: first their parts, then each from images to an exported model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from conftest import RELEASED, REPOSITORY, draw_shapes

import edgenas
from edgenas.clock import Clock
from edgenas.data.image_set import load_sets
from edgenas.data.samples import find_samples
from edgenas.data.splits import split
from edgenas.graph.weights import fresh_weights
from edgenas.hardware.pricing import Pricer
from edgenas.hardware.table import load_table
from edgenas.runs.folder import RunFolder
from edgenas.spaces.cells import Cells201, DartsCells
from edgenas.spaces.genes import Narrowing
from edgenas.spaces.growth import Shortcut, propose, tiny_seed
from edgenas.spaces.phases import Phases
from edgenas.training.classifier import judge_trained
from edgenas.training.darts import Mixture, train_mixture
from edgenas.training.fine_tune import fine_tune, recalibrate, scratch_recipe
from edgenas.training.lesson import Lesson, lesson_views
from edgenas.training.module import Network, as_tensor
from edgenas.training.pacing import Stint
from edgenas.training.petridish import Dish, incubate
from edgenas.training.supernet import inherited, shared_weights, train_supernet
from edgenas.training.views import Augmentation

JETSON = edgenas.DeviceChoice("jetson", provider="cpu")
FOR_EVER = 1e6
NANO = REPOSITORY / "latency_tables" / "jetson-nano-cpu.json"


@pytest.fixture(scope="module")
def digits():
    splits = split(find_samples("digits"))
    train, test, _ = load_sets([splits.train, splits.test], splits.labels)
    return Lesson(lesson_views(train, Augmentation(0.9, mirror=False), 0)), test


def recipe(epochs):
    return replace(scratch_recipe(0), epochs=epochs, batch_size=32)


def seed_network():
    architecture = tiny_seed(16, 10)
    return Network(architecture, fresh_weights(architecture.weight_shapes, 0))


def test_a_training_that_pauses_after_every_step_ends_as_one_that_does_not(digits):
    network = seed_network()
    start, legs = Stint(network.weights()), 0
    whole = fine_tune(digits[0], start, FOR_EVER, FOR_EVER, network.architecture, recipe(0.15))
    while start.done < 1:
        start, legs = fine_tune(digits[0], start, FOR_EVER, 0, network.architecture, recipe(0.15)), legs + 1
    assert legs >= whole.steps == start.steps > 5
    for name, array in whole.weights.items():
        np.testing.assert_allclose(start.weights[name], array, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("in_cells", [False, True])
def test_candidates_change_neither_the_parents_outputs_nor_its_gradients(in_cells):
    random, images = np.random.default_rng(0), torch.randn(8, 3, 16, 16)
    first = Dish(seed_network(), propose(tiny_seed(16, 10), False, random), 0)
    parent = Network(*first.merged([0, 1], 1)).train()  # one that has grown before
    expected = parent(images)
    gradients = torch.autograd.grad(expected.square().sum(), list(parent.parameters()))
    dish = Dish(parent, propose(parent.architecture, in_cells, random), 0)
    logits = dish.logits(images)
    logits.square().sum().backward()
    torch.testing.assert_close(logits, expected, atol=0, rtol=0)
    for parameter, gradient in zip(parent.parameters(), gradients, strict=True):
        torch.testing.assert_close(parameter.grad, gradient, atol=1e-5, rtol=1e-4)
    assert (dish.strengths.grad != 0).all()
    silent, loud = (Network(*dish.merged([0, 2, 3], loudness)).train()(images) for loudness in (0, 1))
    torch.testing.assert_close(silent, expected)
    assert not torch.allclose(loud, expected, atol=1e-3)


def test_the_penalty_silences_a_candidate_that_is_too_dear(digits):
    dish = Dish(seed_network(), [(Shortcut(0, 1, "conv3"),)] * 2, 0)
    incubate(dish, digits[0], [0.2, 8], recipe(1), Clock(FOR_EVER))
    assert dish.strengths[0].abs() > 0.2 and dish.strengths[1] == 0


def test_a_path_that_was_never_trained_inherits_a_working_network(digits):
    lesson, test = digits
    space = Phases().narrowed(
        Narrowing({"input_px": [8], "stem_stride": [1], "kernel": [3], "width": [16, 32]})
    )
    random = np.random.default_rng(0)
    unseen, *paths = (space.build(space.sample(random), 10) for _ in range(9))
    start = Stint(shared_weights(paths, 0))
    trained = train_supernet(lesson, start, FOR_EVER, FOR_EVER, paths, replace(recipe(6), adam_rate=0.01))
    scores = []
    for stint in (start, trained):
        recalibrate(network := inherited(stint.weights, unseen), lesson.views.images)
        scores.append(judge_trained(network, test).accuracy_pct)
    assert scores[0] < 30 < 55 < scores[1]


@pytest.mark.parametrize("space", [Cells201(), DartsCells()], ids=lambda space: space.name)
def test_the_latency_term_leads_darts_to_a_faster_cell(space, digits):
    space = space.narrowed(Narrowing({"input_px": [8], "stem_stride": [1]}))
    pricer = Pricer(load_table(NANO))
    mixture, latencies_ms = Mixture.of(space, space.smallest(), 10, pricer), []
    for thrift in (1000, -1000):
        start = Stint(mixture.first_weights(0))
        stint = train_mixture(
            digits[0], start, FOR_EVER, FOR_EVER, mixture, thrift, replace(recipe(0.01), batch_size=4)
        )
        cell = space.derived(mixture.shares(stint.weights))
        fixed = space.narrowed(Narrowing({key: [value] for key, value in cell.items()}))
        latencies_ms.append(pricer.price(fixed.build(fixed.smallest(), 10)).latency_ms)
    assert 1.2 * latencies_ms[0] < latencies_ms[1]


def test_darts_weighs_an_edge_with_one_operation_against_none():
    space = Cells201().narrowed(Narrowing({"operation": ["none", "conv3"]}))
    mixture = Mixture.of(space, space.smallest(), 10, Pricer(load_table(NANO)))
    tensors = {name: as_tensor(name, array) for name, array in mixture.first_weights(0).items()}
    shares = {edge: tensors[edge].softmax(0) for edge in mixture.wiring}
    mixture.logits(tensors, shares, torch.randn(4, 3, 16, 16)).square().sum().backward()
    assert all(tensors[edge].grad.abs().sum() > 0 for edge in shares)


def test_a_training_that_is_out_of_time_still_takes_its_least_steps(digits):
    network, hurried = seed_network(), replace(recipe(50), least_steps=7)
    assert (
        fine_tune(digits[0], Stint(network.weights()), 0, FOR_EVER, network.architecture, hurried).steps == 7
    )


def assert_a_useful_front(run, folder, most_ms):
    assert len(run.front) >= 2
    assert all(model.trained and model.latency_ms <= most_ms for model in run.front)
    best = max(run.front, key=lambda model: model.accuracy_pct)
    assert best.accuracy_pct > 30  # chance is 10
    ((_, file),) = edgenas.export(folder, [best.id])
    (checked,) = edgenas.validate([file], edgenas.DeviceChoice("cpu"), "digits", timing_s=0.05).models
    assert checked.accuracy_pct == pytest.approx(best.accuracy_pct, abs=4)
    assert "latency by block" in (folder / "report.html").read_text().lower()
    return onnx.load(file)


@pytest.mark.parametrize(("space", "method"), [("grammar", "supernet"), ("cells-201", "darts")])
def test_a_one_shot_search_keeps_its_file_and_its_budget(space, method):
    Path("small.toml").write_text(f'space = "{space}"\ninput_px = 8\nstem_stride = 1\nwidth = [16, 32]')
    budgets = edgenas.Budgets(max_latency_ms=3)
    request = edgenas.Request("digits", "small.toml", budgets, 0.35, 9, method=method, objectives=["size"])
    run, folder = edgenas.search(JETSON, request)
    assert_a_useful_front(run, folder, 3)
    assert (run.method, run.supernet is not None) == (method, method == "supernet")
    assert all(
        (each.architecture.input_px, each.objectives) == (8, {"size": each.params}) for each in run.front
    )


def test_growth_goes_on_from_a_runs_model_with_new_classes(released_run):
    request = edgenas.Request("digits", minutes=0.45, budgets=edgenas.Budgets(max_latency_ms=20))
    run, folder = edgenas.grow(JETSON, request, edgenas.GrowthPlan(run=released_run, pick="m1"))
    assert_a_useful_front(run, folder, 20)
    origin = RunFolder(RELEASED / "run")
    blocks = [block.name for block in origin.read_network(origin.read().front[0]).architecture.blocks]
    seed, *children = (RunFolder(folder).read_network(model).architecture for model in run.front)
    assert [block.name for block in seed.blocks] == blocks
    assert all(len(child.blocks) > len(blocks) for child in children)
    assert origin.read_seen() < RunFolder(folder).read_seen()


def test_growth_never_tests_on_what_its_origin_learnt(released_run, tmp_path):
    draw_shapes(tmp_path / "images", 6)
    RunFolder(released_run).write_seen({each.digest for each in find_samples("images").pool})
    with pytest.raises(edgenas.UserError, match="already trained on all of these test images"):
        edgenas.grow(JETSON, edgenas.Request("images"), edgenas.GrowthPlan(run=released_run, pick="m1"))
    assert not Path("runs").exists()
