import numpy as np
import pytest
from conftest import REPOSITORY

from edgenas.hardware.gather import Gather
from edgenas.hardware.pricing import Pricer
from edgenas.hardware.table import load_table
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.catalogue import BENCHMARK_SPACES, PARENTS

SPACES = {parent.name: CarvedSpace(parent, (64, 96)) for parent in PARENTS} | BENCHMARK_SPACES


@pytest.mark.parametrize("name", SPACES)
def test_a_population_costs_what_its_networks_cost_one_by_one(name):
    pricer = Pricer(load_table(next((REPOSITORY / "latency_tables").glob("amd-*.json"))))
    space, random = SPACES[name], np.random.default_rng(0)
    gather = Gather(pricer, space, 6)
    for _ in range(2):
        population = np.array([space.sample(random) for _ in range(100)])
        expected = np.array([pricer.price(space.build(genes, 6)) for genes in population])
        assert np.column_stack(gather(population)) == pytest.approx(expected)
