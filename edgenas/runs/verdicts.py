"""A design's steps: compare the spaces, propose constraints for the best, and try those on fresh networks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgenas.predict.populations import (
    Population,
    best_range,
    best_shares,
    compare,
    cost_matcher,
    mean_interval,
    propose_constraints,
)
from edgenas.predict.surrogate import Matrix
from edgenas.runs.design_record import Design, Parameter, Sampled, Trial
from edgenas.spaces.genes import Narrowing
from edgenas.spaces.space import Space
from edgenas.spaces.space_file import SpaceFile

_FEWEST_TO_TRY = 4


@dataclass(frozen=True)
class Entry:
    name: str
    file: SpaceFile
    space: Space
    population: Population


@dataclass(frozen=True)
class Source:
    """`fresh` takes a space and its narrowed form, and gives networks of each that no entry holds."""

    entries: list[Entry]
    fresh: Callable[[Entry, Space], tuple[Population, Population]]
    error_source: str
    cost_source: str


def judge_spaces(source: Source, shrink: float, seed: int) -> tuple[Design, SpaceFile]:
    random, entries = np.random.default_rng(seed), source.entries

    def sampled(name: str, space: Space, population: Population, matched: Matrix) -> Sampled:
        return Sampled(
            name=name,
            combinations=float(space.allowance.combinations),
            costs=[float(f"{each:.5g}") for each in np.exp(population.log_costs)],
            errors_pct=population.errors_pct.round(3).tolist(),
            matched_errors_pct=matched.round(3).tolist(),
            mean_matched_error_pct=mean_interval(matched, random),
        )

    match = cost_matcher(
        np.concatenate([each.population.errors_pct for each in entries]),
        np.concatenate([each.population.log_costs for each in entries]),
    )
    best = min(entries, key=lambda each: match(each.population).mean())
    constraints = propose_constraints(best.space, best.population, shrink)
    narrowed = best.space.narrowed(Narrowing(constraints))
    trial = None
    whole, inside = source.fresh(best, narrowed) if constraints else (None, None)
    if whole and inside and min(len(whole), len(inside)) >= _FEWEST_TO_TRY:
        rematch = cost_matcher(whole.errors_pct, whole.log_costs)
        change, verdict = compare(rematch(inside), rematch(whole), random)
        trial = Trial(
            whole=sampled(best.name, best.space, whole, rematch(whole)),
            narrowed=sampled("narrowed", narrowed, inside, rematch(inside)),
            change_points=change,
            verdict=verdict,
        )
    design = Design(
        format_version=1,
        error_source=source.error_source,
        cost_source=source.cost_source,
        spaces=[sampled(each.name, each.space, each.population, match(each.population)) for each in entries],
        best=best.name,
        parameters=_parameters(best, match(best.population), random),
        constraints=constraints,
        shrink=round(best.space.allowance.combinations / narrowed.allowance.combinations, 1),
        trial=trial,
        space_file="space.toml" if constraints and not (trial and trial.verdict == "worse") else None,
    )
    return design, best.file.model_copy(update={"allowed": best.file.allowed | constraints})


def _parameters(entry: Entry, errors: Matrix, random: np.random.Generator) -> list[Parameter]:
    parameters = []
    space, population = entry.space, entry.population.genes
    for gene, options, active in zip(
        space.genes, population.T, np.transpose([*map(space.active, population)]), strict=True
    ):
        if len(set(options[active])) > 1:
            shares = best_shares(options[active], len(gene.options), errors[active], random)
            best = [gene.options[each] for each in best_range(shares, gene.is_ordered)]
            parameters.append(
                Parameter(
                    name=gene.name, values=[*gene.options], best_shares=shares.tolist(), best_range=best
                )
            )
    return parameters
