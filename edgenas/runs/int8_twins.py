"""The int8 forms of carved children."""

from collections.abc import Sequence
from dataclasses import replace

from edgenas.runs.budgets import Limits
from edgenas.runs.precisions import fastest_int8
from edgenas.runs.rounds import Candidate

_MOST_TWINS = 2
# Below this gain, a smaller float model is the better trade for the accuracy that int8 costs.
_LEAST_GAIN = 1.2


def in_int8(candidates: Sequence[Candidate], limits: Limits) -> list[Candidate]:
    """Those that keep the limits. They are carved with ReLU, so that carving makes up for the change."""
    twins = []
    for candidate in candidates:
        space, genes = candidate.family.space, candidate.genes.copy()
        space.unit_genes(genes)[:, space.ACTIVATION] = 0
        rounded = fastest_int8(space.build(genes, candidate.family.classes), limits.lookup)
        twins.append(replace(candidate, genes=genes, rounded=rounded, price=limits.lookup.price(rounded)))
    return [twin for twin in twins if limits.allow(twin.price)]


def best_twins(candidates: Sequence[Candidate], limits: Limits) -> list[Candidate]:
    """Those that gain most. A busy spell in one profile must not pass for a gain, so both tables must show it."""
    gains = {
        twin: min(candidate.price, limits.lookup.price(candidate.architecture)).latency_ms
        / twin.price.latency_ms
        for candidate in candidates
        for twin in in_int8([candidate], limits)
    }
    worthwhile = [twin for twin, gain in gains.items() if gain >= _LEAST_GAIN]
    return sorted(worthwhile, key=lambda twin: -gains[twin])[:_MOST_TWINS]
