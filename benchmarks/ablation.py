"""Runs the search with one part taken away at a time. `benchmarks.speedup` then compares the runs.

    python -m benchmarks.ablation DATA OUT [--minutes 5] [--variant NAME ...]

Run a longer search on DATA first, so that every variant starts from the same cached parents.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import typer

from edgenas import cache
from edgenas.clock import Clock
from edgenas.hardware.table import Table
from edgenas.runs import image_search
from edgenas.runs.carved_family import CarvedFamily
from edgenas.runs.request import Request
from edgenas.runs.rounds import Candidate, Scorer
from edgenas.runs.search import search
from edgenas.runs.session import Session
from edgenas.runs.target import DeviceChoice, Lookup, open_target
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.genes import Genes
from edgenas.spaces.mobilenet import V3_LARGE

VARIANTS = ["full", "nsga2", "random", "macs", "uniform"]


def macs_table(lookup: Lookup) -> Table:
    """Every multiply-add costs the same, and nothing else costs anything."""
    table, network = lookup.table, replace(V3_LARGE.chain, input_px=128).lower(10)
    each_ms = lookup.price(network).latency_ms / network.macs
    op_ms = {term: each_ms * term.endswith(".macs") for term in table.op_ms}
    nothing = {
        "overhead_ms": 0,
        "spill_ms": dict.fromkeys(table.spill_ms, 0),
        "entries": {},
        "entry_count": 0,
    }
    return table.model_copy(update={"op_ms": op_ms, **nothing})


def scaled(space: CarvedSpace, size_px: int, share: float) -> Genes:
    """The whole parent, with every inner width and the head's nearest to this share of its own."""

    def nearest(widths: Sequence[int]) -> int:
        return int(np.abs(np.log(np.maximum(widths, 1e-3) / (share * widths[-1]))).argmin())

    genes = space.uncut(size_px)
    genes[space.HEAD] = nearest(space.head_widths)
    genes[space.trunk_genes] = [nearest(widths) for widths in space.trunk_widths]
    space.unit_genes(genes)[:, space.WIDTH] = [nearest(widths) for widths in space.unit_widths]
    return space.canonical(genes)


def uniform_children(
    families: Sequence[CarvedFamily],
    _reach: float,
    _request: Request,
    session: Session,
    clock: Clock,
    _inherited: object,
) -> list[Candidate]:
    jobs = [
        (family, scaled(family.space, size_px, share))
        for family in families
        for size_px, share in product(family.space.sizes_px[1:-1], (0.25, 0.35, 0.5, 0.7))
    ]
    scorer = Scorer("uniform widths", families, session)
    scorer([jobs[index] for index in np.random.default_rng(0).permutation(len(jobs))], clock)
    return scorer.candidates


def main(data: Path, out: Path, minutes: float = 5, seed: int = 0, variant: list[str] = VARIANTS) -> None:
    for name in variant:
        choice, request = (
            DeviceChoice("cpu"),
            Request(data, minutes=minutes, seed=seed, out=out / f"{name}-{seed}"),
        )
        for entry in cache.entries("children"):  # or a variant would go on from another's
            entry.unlink()
        with ExitStack() as changes:
            if name == "macs":
                path = Path(changes.enter_context(TemporaryDirectory()), "macs.json")
                with open_target(choice) as target:
                    macs_table(target.require_lookup()).save(path)
                choice = replace(choice, table=path)
                changes.enter_context(patch.object(image_search, "repriced", lambda found, *_: (found, 1)))
            elif name == "uniform":
                changes.enter_context(patch.object(image_search, "search_families", uniform_children))
            elif name != "full":
                request = replace(request, strategy=name)
            print(search(choice, request)[1], flush=True)


if __name__ == "__main__":
    typer.run(main)
