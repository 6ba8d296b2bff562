"""One solve for every table. A timed block, a timed network and a published figure are each linear in it.

An entry is the per-op costs, which are never negative, plus that block's own residual. Residuals are random
effects: each is expected to be a few percent of its block, and is believed as far as the timings support it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, sparse, stats

from edgenas.arch.network import PlacedBlock
from edgenas.hardware.pricing import Price, Pricer
from edgenas.hardware.table import Costs, Entry, TableError
from edgenas.hardware.terms import MEMORY_TERMS, OP_TERMS, SPILL_TERMS, Load, Vector, block_load

type Matrix = NDArray[np.float64]

# Expected sizes, as shares of a latency.
NETWORK_NOISE = 0.025
_BLOCK_NOISE = 0.10  # alone, a block meets other caches and layouts than inside a network
RESIDUAL_SPREAD = 0.05
SHARED_SPREAD = 0.1
_TERM_SPREAD = 0.02

# Each of these groups of terms also has a cost in common, which a few dozen timings are enough to find.
_WITH_WEIGHTS = "(stem|pointwise|dense|grouped|odd_.*|gate|linear|depthwise.)"
_RELATED_TERMS = [
    r".*\.count",
    r".*\.outputs",
    rf"{_WITH_WEIGHTS}\.count",
    rf"{_WITH_WEIGHTS}\.macs",
    r"(pointwise|dense|stem|grouped|gate)\.macs16",
    r"depthwise.\.macs16",
    r"depthwise.\.border",
    r"(clip|hard_swish|silu|sigmoid|multiply|loose|copy)\.outputs",
    r"int8_.*\.count",
    r"int8_.*\.outputs",
    r"int8_(pointwise|dense)\.macs16",
    r"int8_depthwise.\.macs16",
    r"(multiply|global_pool)\.channels",
    *(rf"weights.*\.over{megabytes}m" for megabytes in (1, 2, 4, 8)),
]

_KINDS = np.array([term.partition(".")[0] for term in OP_TERMS])


@dataclass(frozen=True)
class Observation:
    """`blocks` is empty for a published network, of which only the load is known."""

    load: Load
    latency_ms: float
    blocks: tuple[PlacedBlock, ...] = ()
    isolated: bool = False
    memory_bytes: int | None = None
    noise: float = NETWORK_NOISE


def _design_row(observation: Observation) -> Vector:
    alone = [0.0] * 4
    if observation.isolated:
        # A block on its own also pays for the call, and for converting its input and output.
        block = observation.blocks[0]
        adds = sum(layer.output.elements for layer in block.layers if layer.op.kind == "add")
        alone = [1, sum(shape.elements for shape in block.inputs), block.output.elements, adds]
    whole = [not observation.isolated]
    return np.concatenate([observation.load.terms, observation.load.spill_terms, whole, alone])


def _solve(design: Matrix, target: Vector, spread: Vector) -> Vector:
    """Non-negative least squares on whitened rows, each coefficient expected within its `spread` of 0."""
    rows = np.vstack([design * spread, np.eye(len(spread))])
    solution: Vector = optimize.nnls(rows, np.append(target, np.zeros(len(spread))), maxiter=100_000)[0]
    return solution * spread


def _relative(rows: Matrix, measured: Vector) -> tuple[Matrix, Vector]:
    """Rows as shares of what was measured, and the coefficient at which each term would explain all of it."""
    design = rows / measured[:, None]
    present = np.maximum((design > 0).sum(0), 1)
    size = np.sqrt((design**2).sum(0) / present)
    return design, np.divide(1, size, out=np.zeros_like(size), where=size > 0)


@lru_cache(maxsize=128)
def _tying(groups: tuple[str, ...], width: int) -> tuple[Matrix, Vector]:
    """Maps the coefficients that are solved for onto a design row's, and says how large each is expected to be."""
    terms = [*OP_TERMS, *SPILL_TERMS]
    shared = np.zeros((width, len(groups or _RELATED_TERMS)))
    for index, pattern in enumerate(groups or _RELATED_TERMS):
        shared[: len(terms), index] = [bool(re.fullmatch(pattern, term)) for term in terms]
    alone = np.eye(width)[:, len(terms) if groups else 0 :]
    spread = np.full(alone.shape[1] + shared.shape[1], SHARED_SPREAD)
    spread[: 0 if groups else len(terms)] = _TERM_SPREAD
    return np.hstack([alone, shared]), spread


def fit_costs(observations: Sequence[Observation], groups: Sequence[str] = ()) -> Costs:
    """For thin evidence, `groups` are patterns for the only terms to use. Each pattern gets one coefficient."""
    latencies_ms = np.array([each.latency_ms for each in observations])
    terms = np.array([_design_row(each) for each in observations])
    tying, spread = _tying(tuple(groups), terms.shape[1])
    design, full_cost = _relative(terms @ tying, latencies_ms)
    spread = spread * full_cost
    noise = np.array([_BLOCK_NOISE if each.isolated else each.noise for each in observations])
    usual_noise = noise
    for _ in range(3):
        solution = _solve(design / noise[:, None], 1 / noise, spread)
        # A timing that nothing explains must not drag every cost with it.
        noise = np.hypot(usual_noise, (1 - design @ solution) / 2)

    blocks = {block.key: block for each in observations for block in each.blocks}
    column_of = {key: column for column, key in enumerate(blocks)}
    cells = [(row, column_of[block.key]) for row, each in enumerate(observations) for block in each.blocks]
    rows, columns = np.array(cells, int).reshape(-1, 2).T
    usage = sparse.csr_array((1 / latencies_ms[rows], (rows, columns)), (len(observations), len(blocks)))
    block_terms = np.array([block_load(block).terms for block in blocks.values()]).reshape(-1, len(OP_TERMS))
    variance = (RESIDUAL_SPREAD * block_terms @ (tying @ solution)[: len(OP_TERMS)]) ** 2
    factor = linalg.cholesky(((usage * variance) @ usage.T).toarray() + np.diag(noise**2), lower=True)
    whitened = linalg.solve_triangular(factor, np.column_stack([design, np.ones(len(design))]), lower=True)
    solution = _solve(whitened[:, :-1], whitened[:, -1], spread)
    residuals_ms = variance * (usage.T @ linalg.cho_solve((factor, True), 1 - design @ solution))

    op_ms, spill_ms, (overhead_ms, *_) = np.split(
        tying @ solution, np.cumsum([len(OP_TERMS), len(SPILL_TERMS)])
    )
    known = np.isin(_KINDS, [*_KINDS[terms[:, : len(OP_TERMS)].any(axis=0)], "traffic"])
    timed_alone = {each.blocks[0].key for each in observations if each.isolated}
    entries_ms = np.maximum(block_terms @ op_ms + residuals_ms, 0)
    return Costs(
        overhead_ms=float(overhead_ms),
        op_ms={
            term: float(ms) if seen else None for term, ms, seen in zip(OP_TERMS, op_ms, known, strict=True)
        },
        spill_ms=dict(zip(SPILL_TERMS, spill_ms.tolist(), strict=True)),
        memory_bytes=dict(zip(MEMORY_TERMS, _fit_memory(observations), strict=True)),
        entries={
            key: entry_of(block, round(float(ms), 7), key in timed_alone)
            for (key, block), ms in zip(blocks.items(), entries_ms, strict=True)
        },
    )


def entry_of(block: PlacedBlock, latency_ms: float | None, timed_alone: bool = False) -> Entry:
    load = block_load(block)
    return Entry(
        latency_ms=latency_ms,
        weight_bytes=load.weight_bytes,
        activation_bytes=load.activation_bytes,
        source="failed" if latency_ms is None else "measured" if timed_alone else "fitted",
    )


def _fit_memory(observations: Sequence[Observation]) -> list[float]:
    measured = [each for each in observations if each.memory_bytes]
    if not measured:
        return [float(term in ("weight_bytes", "activation_bytes")) for term in MEMORY_TERMS]
    sizes = np.array([each.memory_bytes for each in measured], float)
    design, full_cost = _relative(np.array([each.load.memory_terms for each in measured]), sizes)
    return list(_solve(design / 0.05, np.full(len(design), 1 / 0.05), full_cost).tolist())


def predict(pricer: Pricer, observation: Observation) -> Price:
    parts_ms = [pricer.block_ms(block) for block in observation.blocks] or [pricer.ops_ms(observation.load)]
    return pricer.total(observation.load, parts_ms)


def error_of(prices: Sequence[Price], observations: Sequence[Observation]) -> TableError:
    predicted_ms = np.array([price.latency_ms for price in prices])
    measured_ms = np.array([each.latency_ms for each in observations])
    errors_pct = 100 * np.abs(predicted_ms / measured_ms - 1)
    memory_pct = [
        100 * abs(price.memory_bytes / each.memory_bytes - 1)
        for price, each in zip(prices, observations, strict=True)
        if each.memory_bytes
    ]
    return TableError(
        networks=len(observations),
        latency_pct=round(float(errors_pct.mean()), 2),
        latency_p95_pct=round(float(np.quantile(errors_pct, 0.95)), 2),
        spearman=round(float(stats.spearmanr(predicted_ms, measured_ms).statistic), 4),
        memory_pct=round(float(np.mean(memory_pct)), 2) if memory_pct else None,
    )


def held_out_error(
    networks: Sequence[Observation], others: Sequence[Observation], folds: int = 5
) -> TableError:
    """Each of `networks` is priced by a fit that left it out."""
    prices: list[Price] = []
    unseen: list[Observation] = []
    for fold in range(folds):
        rest = [each for index, each in enumerate(networks) if index % folds != fold]
        pricer = Pricer(fit_costs([*rest, *others]))
        unseen += networks[fold::folds]
        prices += [predict(pricer, each) for each in networks[fold::folds]]
    return error_of(prices, unseen)
