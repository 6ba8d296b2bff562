"""A table's error on 100 networks that no profile times, beside the error of timing them again.

python -m benchmarks.table_error TABLE ...
"""

from itertools import cycle, islice
from pathlib import Path

import numpy as np
import typer
from numpy.typing import ArrayLike

from edgenas.graph.write import network_to_onnx
from edgenas.hardware.pricing import Pricer
from edgenas.hardware.profiler import scratch_network
from edgenas.hardware.table import load_table
from edgenas.runs.precisions import fastest_int8
from edgenas.runs.target import DeviceChoice, Lookup, open_target
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.catalogue import PARENTS, SCRATCH_SPACES

_MEMORY_NETWORKS = 36  # each needs a new process


def error_text(predicted: ArrayLike, measured: ArrayLike) -> str:
    """A shared machine's whole speed drifts between a profile and a test, so that is also shown apart."""
    ratios = np.asarray(predicted, float) / np.asarray(measured, float)
    level = np.median(ratios)
    raw, levelled = np.abs(ratios - 1).mean(), np.abs(ratios / level - 1).mean()
    return f"{raw:.1%} ({levelled:.1%} apart from a common shift of {level - 1:+.1%})"


def main(tables: list[Path], seed: int = 2027, seconds: float = 25, scratch: bool = False) -> None:
    """The tables must share their precision and threads. `scratch` takes 20 networks of each space with no parent."""
    random, first = np.random.default_rng(seed), load_table(tables[0])
    networks = [
        space.build(space.sample(random), 6) for space in islice(cycle(map(CarvedSpace, PARENTS)), 100)
    ]
    if scratch:
        networks = [scratch_network(space, random) for _ in range(20) for space in SCRATCH_SPACES]
    if first.identity.precision == "int8":
        networks = [fastest_int8(each, Lookup(first, "table")) for each in networks]
    with open_target(DeviceChoice("cpu", **first.identity.settings.model_dump())) as target:
        bench = target.require_bench()
        timings = []
        for _ in range(2):
            bench.unload()
            names = [bench.load(network_to_onnx(network)) for network in networks]
            timings.append(bench.latencies_ms(names, seconds)[0])
        memory_bytes = np.array([bench.memory_bytes(name) for name in names[:_MEMORY_NETWORKS]])
    print(f"{bench.identity}\nTimed again: {error_text(*timings)}")
    measured_ms = np.minimum(*timings)
    macs = [network.macs for network in networks]
    line = np.polyfit(macs, measured_ms, 1, w=1 / measured_ms)
    print(f"Best line through MACs: {error_text(np.polyval(line, macs), measured_ms)}")
    for path in tables:
        latency_ms, predicted_bytes = np.array(list(map(Pricer(load_table(path)).price, networks))).T
        misses = np.abs(predicted_bytes[:_MEMORY_NETWORKS] - memory_bytes)
        within = np.mean(misses <= np.maximum(0.1 * memory_bytes, 1e6))
        print(f"{path}\n  latency {error_text(latency_ms, measured_ms)}")
        for index, space in enumerate(SCRATCH_SPACES if scratch else ()):
            own = slice(index, None, len(SCRATCH_SPACES))
            print(f"    {space.name}: {error_text(latency_ms[own], measured_ms[own])}")
        print(f"  memory {np.mean(misses / memory_bytes):.1%}; {within:.0%} of networks within 10% or 1 MB")


if __name__ == "__main__":
    typer.run(main)
