"""Populations for `edgenas design` out of a published table."""

import hashlib
from math import inf

import numpy as np

from edgenas.errors import UserError
from edgenas.predict.populations import Population
from edgenas.runs.bench_table import BenchTable
from edgenas.runs.design import FEWEST_SAMPLES, Study
from edgenas.runs.request import Request
from edgenas.runs.target import Lookup
from edgenas.runs.verdicts import Entry, Source
from edgenas.spaces.cells import Cells201
from edgenas.spaces.nasbench201 import NasBench201
from edgenas.spaces.space import Space
from edgenas.spaces.space_file import SpaceFile
from edgenas.spaces.staged import StagedSpace

# Most rows are kept for the trial, since few of them will lie in the narrowed space.
_SHARE_TO_CHOOSE_FROM = 0.25


class Published:
    def __init__(self, study: Study) -> None:
        assert study.benchmark and study.accuracy
        self._study, self._table = study, (table := BenchTable(study.benchmark))
        if not isinstance(table.space, StagedSpace | NasBench201):
            raise UserError(
                f"`edgenas search` has no space for {table.space.name}, so design cannot narrow it."
            )
        self._space: Space = table.space if isinstance(table.space, StagedSpace) else Cells201()
        self._columns = [table.numbers(column) for column in (study.accuracy, study.cost) if column]
        self.digest = hashlib.sha256(np.array(self._columns).tobytes()).hexdigest()[:12]

    def sampled(self, lookup: Lookup | None, request: Request) -> Source:
        study, table, space = self._study, self._table, self._space
        if not len(rows := table.complete_rows(self._columns)):
            raise UserError(
                f"No row of {table.path} has a whole network and a value in each column asked for."
            )
        networks = table.networks(rows)
        accuracies, *column = (each[networks.rows] for each in self._columns)
        if not (accuracies.min() >= 0 and 1 < accuracies.max() <= 100) or (column and column[0].min() <= 0):
            raise UserError(
                "--accuracy must name a column of percentages, and --cost one of numbers above 0."
            )
        latencies_ms = [lookup.price(each).latency_ms if lookup else 0 for each in networks.architectures]
        costs = (
            column[0]
            if column
            else latencies_ms
            if lookup
            else [each.macs for each in networks.architectures]
        )
        # A cell's table has no outline, which comes first in its space; an input size, which comes last, is no gene.
        own = networks.genes[:, : len(table.space.option_counts)]
        genes = np.pad(own, ((0, 0), (len(space.genes) - own.shape[1], 0)))
        admitted = [
            study.admits(each, latency_ms) and latency_ms <= (request.budgets.max_latency_ms or inf)
            for each, latency_ms in zip(networks.architectures, latencies_ms, strict=True)
        ]
        order = np.random.default_rng(request.seed).permutation(np.flatnonzero(admitted))
        count = request.evaluations or int(_SHARE_TO_CHOOSE_FROM * len(order))
        if not FEWEST_SAMPLES <= count < len(order):
            raise UserError(
                f"{len(order)} networks of {table.path} are in range. Widen it, or take fewer --samples."
            )
        everything = Population(genes, 100 - accuracies, np.log(costs))
        rest = everything[order[count:]]

        def fresh(_: Entry, narrowed: Space) -> tuple[Population, Population]:
            return rest, rest[
                np.array([(narrowed.canonical(each) == space.tidy(each)).all() for each in rest.genes])
            ]

        return Source(
            [Entry(space.name, SpaceFile(space=space.name), space, everything[order[:count]])],
            fresh,
            f"100 less the published {study.accuracy}",
            f"the published {study.cost}" if column else lookup.cost_source if lookup else "MACs",
        )
