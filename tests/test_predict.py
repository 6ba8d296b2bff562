"""Graph features, surrogates, proxies, explanations and halving, each on a case with a known answer."""

from math import log

import numpy as np
import pytest
import torch

from edgenas.arch.network import Architecture, Block, Node
from edgenas.arch.ops import Activation, Conv, GlobalPool
from edgenas.predict.encodings import adjacency, one_hot, path_counts
from edgenas.predict.graf import graf, walk_features
from edgenas.predict.shapley import shap_values
from edgenas.predict.surrogate import GaussianProcess
from edgenas.predict.trees import Boosting, Ensemble, Forest
from edgenas.predict.wiring import OUTPUT, Wiring, graph_of, live, paths
from edgenas.predict.zero_cost import zero_cost_scores
from edgenas.runs.explain import choices_of, explain
from edgenas.search.halving import extrapolate, successive_halving
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.catalogue import BENCHMARK_SPACES
from edgenas.spaces.mobilenet import V3_SMALL
from edgenas.spaces.nasbench201 import NasBench201
from edgenas.spaces.nasbench_macro import NasBenchMacro
from edgenas.spaces.units import classifier_block

NONE, SKIP, POOL, CONV1, CONV3 = range(5)


def cell(*genes):
    """Edges in the order 0-1, 0-2, 1-2, 0-3, 1-3, 2-3."""
    return NasBench201().build(np.array(genes), 10)


def test_a_cell_is_read_back_from_its_primitive_ops():
    graph = graph_of(cell(CONV3, CONV1, POOL, SKIP, CONV1, NONE).blocks[1])
    assert (0, 2, "conv1") in graph and (1, 2, "average3") in graph
    assert live(graph) == ((0, 1, "conv3"), (0, OUTPUT, "skip"), (1, OUTPUT, "conv1"))
    assert paths(graph) == [("skip",), ("conv3", "conv1")]


def test_a_gated_residual_unit_has_two_paths():
    unit = next(unit for unit in V3_SMALL.chain.units if unit.squeeze and unit.residual)
    block = next(block for block in V3_SMALL.chain.lower(10).blocks if block.name == unit.name)
    assert set(paths(graph_of(block))) == {("conv1", f"grouped{unit.kernel}", "gate", "conv1"), ("skip",)}


def test_path_lengths_and_degrees():
    matrix = np.zeros((2, 4, 4))
    matrix[0, [0, 1, 2, 1], [1, 2, 3, 3]] = 1
    # Edges, shortest, longest, paths, then degrees. With no path, the shortest is longer than any could be.
    assert walk_features(matrix).tolist() == [[4, 2, 3, 2, 1, 2, 3, 2], [0, 4, 0, 0, 0, 0, 0, 0]]


def test_only_counts_notice_a_dead_branch():
    wiring = Wiring(
        [
            cell(CONV3, other, NONE, SKIP, last, NONE)
            for other, last in ((NONE, CONV1), (CONV3, CONV1), (NONE, POOL))
        ]
    )
    for encoded in (adjacency(wiring), path_counts(wiring)):
        assert (encoded[0] == encoded[1]).all() and (encoded[0] != encoded[2]).any()
    assert np.count_nonzero(graf(wiring)[0] != graf(wiring)[1]) == 1
    assert one_hot(np.array([2, 3]), np.array([[1, 0], [0, 2]])).tolist() == [
        [0, 1, 1, 0, 0],
        [1, 0, 0, 0, 1],
    ]


@pytest.mark.parametrize(
    "space", [NasBench201(), NasBenchMacro(), CarvedSpace(V3_SMALL), *BENCHMARK_SPACES.values()]
)
def test_graf_predicts_the_size_of_networks_in_any_space(space):
    random = np.random.default_rng(0)
    networks = [space.build(space.sample(random), 10) for _ in range(60)]
    features, sizes = graf(Wiring(networks)), np.log([network.macs for network in networks])
    guesses = GaussianProcess(features[:40], sizes[:40]).mean(features[40:])
    assert np.corrcoef(guesses, sizes[40:])[0, 1] > 0.85


@pytest.mark.parametrize("surrogate", [GaussianProcess, Forest, Boosting, Ensemble])
def test_a_surrogate_is_less_sure_where_it_is_more_wrong(surrogate):
    random = np.random.default_rng(0)
    known = np.concatenate([random.uniform(0, 1, (100, 2)), random.uniform(1, 4, (6, 2))])
    model = surrogate(known, np.sin(known.sum(1)))
    near, far = random.uniform(0.1, 0.9, (50, 2)), random.uniform(1.5, 4, (50, 2))
    assert np.abs(model.predict(near).mean - np.sin(near.sum(1))).mean() < 0.05
    assert model.predict(far).deviation.mean() > 2 * model.predict(near).deviation.mean() > 0


def test_shap_values_are_exact_for_pairwise_interactions():
    features = np.random.default_rng(0).normal(size=(20, 4))
    first, second, third, _ = features.T
    values = shap_values(
        lambda rows: 3 * rows[:, 0] + rows[:, 1] * rows[:, 2], features, np.random.default_rng(1)
    )
    assert values[:, 0] == pytest.approx(3 * (first - first.mean()))
    product = second * third
    assert 2 * values[:, 1] == pytest.approx(
        product - product.mean() + second * third.mean() - second.mean() * third
    )
    assert values[:, 3] == pytest.approx(0)


def test_an_explanation_finds_the_choices_that_were_made_to_matter():
    space, random = CarvedSpace(V3_SMALL), np.random.default_rng(0)
    chains = [space.chain(space.sample(random)) for _ in range(60)]
    choices = [choices_of(chain, V3_SMALL) for chain in chains]
    gated = np.array([np.mean([unit.squeeze > 0 for unit in chain.units]) for chain in chains])
    sizes_px = np.array([chain.input_px for chain in chains])
    helped, hurt, *others = explain(choices, 60 + sizes_px / 10 - 8 * gated, sizes_px**2)
    assert all(abs(each.accuracy_points) < 1 for each in others)
    assert (
        helped.choice.startswith("A larger input (")
        and helped.accuracy_points > 8
        and helped.latency_pct > 300
    )
    assert (
        hurt.choice.startswith("Squeeze-excite") and hurt.accuracy_points < -2 and abs(hurt.latency_pct) < 10
    )
    assert explain(choices[:5], [90] * 5, [1] * 5) == explain(choices[:1] * 20, [90] * 20, [1] * 20) == []


def test_proxies_rank_a_rich_cell_above_a_poor_one_and_survive_a_cut_one():
    images = torch.randn(4, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    rich, poor, cut = (
        zero_cost_scores(cell(*genes), images, torch.arange(4))
        for genes in (
            [CONV3, CONV3, CONV3, SKIP, CONV1, CONV3],
            [NONE] * 3 + [SKIP] * 3,
            [CONV1] + [NONE] * 5,
        )
    )
    for name in ("synflow", "nwot", "snip", "grad_norm", "l2_norm", "zen", "params", "macs"):
        assert rich[name] > poor[name], name
    assert len(cut) == 11 and np.isfinite([*cut.values()]).all()
    assert cut["synflow"] < poor["synflow"] and cut["jacov"] < poor["jacov"]


def test_nwot_counts_the_units_on_which_two_images_agree():
    nodes = (
        Node("conv", Conv(8, norm=False), (0,)),
        Node("act", Activation("relu"), (1,)),
        Node("pool", GlobalPool(), (2,)),
    )
    network = Architecture(4, (Block("body", nodes), classifier_block(2)))
    image = torch.randn(1, 3, 4, 4, generator=torch.Generator().manual_seed(0))
    # An image and its negative agree nowhere, and each agrees with itself on all 128 units.
    assert zero_cost_scores(network, torch.cat([image, -image]), torch.arange(2))["nwot"] == pytest.approx(
        2 * log(128)
    )


def curve(floor, gap, effort):
    return floor * np.exp(gap / np.sqrt(effort))


def test_extrapolation_follows_curves_of_its_own_kind():
    curves = curve(np.array([[0.2], [0.4]]), 0.6, np.array([1, 2, 4]))
    assert extrapolate([1, 2, 4], curves, 25) == pytest.approx(curve(np.array([0.2, 0.4]), 0.6, 25))
    assert extrapolate([1], curves[:, :1], 25) == pytest.approx(curves[:, 0])


def test_halving_keeps_a_slow_starter_at_each_cost_and_stops_training_the_rest():
    # At each of two costs: a quick starter, a slow one that overtakes it after the last rung, and two weak ones.
    floors = np.outer([1, 0.7], [0.3, 0.22, 0.6, np.nan]).ravel()
    gaps, efforts, trained = np.tile([0.1, 0.8, 0.3, 0.3], 2), [1, 2, 4], []

    def advance(alive, rung):
        trained.append(len(alive))
        return curve(floors[alive], gaps[alive], efforts[rung])

    assert successive_halving(advance, [0] * 4 + [1] * 4, [0, 1], efforts, 100) == [1, 5]
    assert trained == [8, 8, 4]
    assert curve(floors[0], gaps[0], 4) < curve(floors[1], gaps[1], 4)
