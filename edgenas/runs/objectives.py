"""Costs to keep low beside latency."""

from collections.abc import Callable, Mapping, Sequence
from math import inf

from edgenas.arch.network import Architecture
from edgenas.errors import UserError, unknown_name

type Objective = Callable[[Architecture], float]

BUILT_IN: dict[str, Objective] = {
    "size": lambda network: network.params,
    "macs": lambda network: network.macs,
}


def named_objectives(given: Sequence[str | Objective]) -> dict[str, Objective]:
    named = {}
    for each in given:
        if isinstance(each, str) and each not in BUILT_IN:
            raise unknown_name("objective", each, BUILT_IN)
        name = each if isinstance(each, str) else getattr(each, "__name__", type(each).__name__)
        if name in named:
            raise UserError(f"Two objectives are called '{name}'. Give each once, under a name of its own.")
        named[name] = BUILT_IN[each] if isinstance(each, str) else each
    return named


def amounts(objectives: Mapping[str, Objective], architecture: Architecture) -> dict[str, float]:
    values = {name: float(objective(architecture)) for name, objective in objectives.items()}
    for name, value in values.items():
        if not 0 < value < inf:
            raise UserError(f"The objective '{name}' gave {value}. It must give a number above 0.")
    return values
