"""Named genes, and the limits that a user or a design step puts on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgenas.errors import UserError, unknown_name

type Genes = NDArray[np.int64]
type Value = bool | int | float | str

INPUT_PX = "input_px"
_ENDS = {"min": 0, "max": -1}


class Gene(NamedTuple):
    """A name is any places and then a kind, as in `stage2.width`. Numeric options rise."""

    name: str
    options: tuple[Value, ...]

    @property
    def kind(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_ordered(self) -> bool:
        return not isinstance(self.options[0], str)

    def answers_to(self, key: str) -> bool:
        *places, kind = key.split(".")
        return kind == self.kind and set(places) <= set(self.name.split(".")[:-1])


@dataclass(frozen=True)
class Narrowing:
    """The key that names most places decides a gene. `same` and `rising` name kinds, and bind them across places."""

    allowed: Mapping[str, Sequence[Value]] = field(default_factory=dict)
    same: Sequence[str] = ()
    rising: Sequence[str] = ()

    def without(self, *keys: str) -> Narrowing:
        return replace(self, allowed={key: values for key, values in self.allowed.items() if key not in keys})


def written(value: Value) -> str:
    """As in a space file."""
    return str(value).lower() if isinstance(value, bool) else str(value)


class Allowance:
    """What some narrowings leave of a space's genes. It refuses any that leave nothing."""

    def __init__(self, genes: Sequence[Gene], narrowings: Sequence[Narrowing]) -> None:
        self._genes = genes
        self.options = [list(range(len(gene.options))) for gene in genes]
        for narrowing in narrowings:
            self._restrict(narrowing.allowed)
        self._same = [self._kin(kind) for kind in {kind: 0 for each in narrowings for kind in each.same}]
        self._rising = [self._kin(kind) for kind in {kind: 0 for each in narrowings for kind in each.rising}]
        for kin in self._same:
            common = sorted(set.intersection(*(set(self.options[position]) for position in kin)))
            for position in kin:
                self._leave(
                    position, common, f"'same' needs one {genes[position].kind} that all places allow"
                )
        for kin in self._rising:
            for later, earlier in pairwise(reversed(kin)):
                lower = [option for option in self.options[earlier] if option <= self.options[later][-1]]
                self._leave(earlier, lower, f"'rising' needs it to be at most {genes[later].name}")
        widest = np.arange(max(len(gene.options) for gene in genes))
        self._nearest = np.array(
            [np.take(each, np.abs(widest[:, None] - each).argmin(1)) for each in self.options]
        )

    def _restrict(self, allowed: Mapping[str, Sequence[Value]]) -> None:
        key_of: dict[int, str] = {}
        for key in sorted(allowed, key=lambda key: key.count(".")):
            named = {position: gene for position, gene in enumerate(self._genes) if gene.answers_to(key)}
            if not named:
                raise self._unknown(key)
            known = list(dict.fromkeys(option for gene in named.values() for option in gene.options))
            for value in allowed[key]:
                if value not in [*known, *_ENDS] or (isinstance(value, bool) and not {*known} <= {0, 1}):
                    choices = ", ".join(map(written, sorted(known)))
                    raise UserError(f"'{key}' cannot be {written(value)}. Choose from: {choices}.")
            key_of |= dict.fromkeys(named, key)
        for position, key in key_of.items():
            options = self._genes[position].options
            values = [options[_ENDS[str(each)]] if each in _ENDS else each for each in allowed[key]]
            possible = ", ".join(written(options[option]) for option in self.options[position])
            self._leave(
                position,
                [option for option in self.options[position] if options[option] in values],
                f"it can be {possible}, which '{key}' forbids",
            )

    def _unknown(self, key: str) -> UserError:
        kind = key.rpartition(".")[2]
        if places := {
            place for gene in self._genes if gene.kind == kind for place in gene.name.split(".")[:-1]
        }:
            return unknown_name("key", key, [kind, *(f"{place}.{kind}" for place in places)])
        return unknown_name("key", key, {gene.kind for gene in self._genes})

    def _leave(self, position: int, options: list[int], reason: str) -> None:
        if not options:
            raise UserError(f"No value is left for {self._genes[position].name}: {reason}.")
        self.options[position] = options

    def _kin(self, kind: str) -> list[int]:
        if not (kin := [position for position, gene in enumerate(self._genes) if gene.answers_to(kind)]):
            raise self._unknown(kind)
        if len({self._genes[position].options for position in kin}) > 1:
            raise UserError(f"'{kind}' has other options in each place, so it cannot be 'same' or 'rising'.")
        return kin

    def project(self, genes: Genes) -> Genes:
        """The nearest genes that are allowed."""
        projected: Genes = self._nearest[np.arange(len(genes)), genes]
        for kin in self._same:
            projected[kin] = projected[kin[0]]
        for kin in self._rising:
            for earlier, later in pairwise(kin):
                least = max(projected[earlier], projected[later])
                projected[later] = next(option for option in self.options[later] if option >= least)
        return projected

    def draw(self, quantiles: NDArray[np.float64]) -> Genes:
        """From a number in [0, 1) for each gene."""
        genes = np.array(
            [each[int(len(each) * at)] for each, at in zip(self.options, quantiles, strict=True)]
        )
        for kin in self._rising:
            if kin not in self._same:
                genes[kin] = np.sort(genes[kin])
        return self.project(genes)

    @property
    def combinations(self) -> int:
        """Of genes. Several may give one network, where a gene is inactive."""
        counts = [len(each) for each in self.options]
        for first, *rest in self._same + self._rising:
            if [first, *rest] not in self._same:
                ways = [1] + [0] * len(self._genes[first].options)  # by the last gene's option
                for position in (first, *rest):
                    ways = [(at in self.options[position]) * n for at, n in enumerate(accumulate(ways))]
                counts[first] = sum(ways)
            for position in rest:
                counts[position] = 1
        return prod(counts)
