"""How many whole networks a table prices in a second, beside building and pricing them one by one.

python -m benchmarks.lookups TABLE
"""

from pathlib import Path
from time import perf_counter

import numpy as np
import typer

from edgenas.hardware.gather import Gather
from edgenas.hardware.pricing import Pricer
from edgenas.hardware.table import load_table
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.catalogue import BENCHMARK_SPACES
from edgenas.spaces.mobilenet import V3_LARGE
from edgenas.spaces.space import CodedSpace


def main(table: Path, networks: int = 100_000) -> None:
    pricer, random = Pricer(load_table(table)), np.random.default_rng(0)
    spaces: dict[str, CodedSpace] = {V3_LARGE.name: CarvedSpace(V3_LARGE), **BENCHMARK_SPACES}
    for name, space in spaces.items():
        population = np.array([space.sample(random) for _ in range(networks)])
        gather = Gather(pricer, space, 10)
        rates = []
        for _ in range(2):
            start = perf_counter()
            gather(population)
            rates.append(networks / (perf_counter() - start))
        start = perf_counter()
        for genes in population[:1000]:
            pricer.price(space.build(genes, 10))
        singly = 1000 / (perf_counter() - start)
        print(
            f"{name}: {rates[1]:,.0f} a second, {rates[1] / singly:.0f} times one by one; "
            f"{rates[0]:,.0f} while meeting each block for the first time"
        )


if __name__ == "__main__":
    typer.run(main)
