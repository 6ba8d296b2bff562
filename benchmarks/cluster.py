"""Candidates scored a minute by one single-core Ray node and by two, on the loopback address.

python -m benchmarks.cluster DATA
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import typer

from edgenas.clock import Clock


@contextmanager
def loopback_cluster(nodes: int) -> Iterator[Any]:
    """Each node has one core."""
    os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    from ray import cluster_utils

    utilities: Any = cluster_utils
    options = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 200 << 20, "include_dashboard": False}
    cluster = utilities.Cluster()
    try:
        for _ in range(nodes):
            cluster.add_node(**options)
        yield cluster
    finally:
        cluster.shutdown()


def candidates_a_minute(data: Path, address: str, count: int) -> float:
    from edgenas.data.samples import find_samples
    from edgenas.data.splits import split
    from edgenas.runs.budgets import Limits
    from edgenas.runs.checkpoints import Checkpoints
    from edgenas.runs.images import load_images
    from edgenas.runs.rounds import Scorer
    from edgenas.runs.scratch_family import ScratchFamily, plan_course
    from edgenas.runs.session import open_cluster, open_session
    from edgenas.runs.target import DeviceChoice, open_target
    from edgenas.spaces.phases import Phases

    with open_target(DeviceChoice("jetson")) as target:
        limits = Limits(target.require_lookup(), np.inf, np.inf)
    with TemporaryDirectory() as folder, open_cluster(address) as cluster:
        checkpoints = Checkpoints(Path(folder), Clock(600))
        images = load_images(split(find_samples(data)), checkpoints)
        with open_session("Scoring", checkpoints, 0, cluster) as session:
            course = replace(plan_course(images, 0, session), most_effort=1e7)
            family = ScratchFamily("phases", Phases().for_images_of(32), images, limits, course)
            jobs = [(family, genes) for genes in family.seeds(np.random.default_rng(0), count + 2)]
            scorer = Scorer("benchmark", [family], session)
            scorer(jobs[:2], session.clock)  # each worker first imports torch
            timer = Clock(0)
            scorer(jobs[2:], session.clock)
            return 60 * count / timer.spent_s


def main(data: Path, candidates: int = 28) -> None:
    rates = []
    for nodes in (1, 2):
        with loopback_cluster(nodes) as cluster:
            rates.append(candidates_a_minute(data, cluster.address, candidates))
    print(
        f"One node: {rates[0]:.1f} a minute. Two: {rates[1]:.1f}, or {rates[1] / rates[0]:.2f} times as many."
    )


if __name__ == "__main__":
    typer.run(main)
