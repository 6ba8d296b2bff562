"""The int8 grids, for numpy or torch, so that training rounds exactly as the exported file does."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from edgenas.arch.ops import Quantise

# x86 without VNNI adds pairs of products in 16 bits, which full 8-bit weights can overflow.
_WEIGHT_LEVELS = 63
_LEAST_RANGE = 1e-3


class Grid(NamedTuple):
    """A value is `step` times a whole number from `lowest` to `highest`."""

    step: float
    lowest: int
    highest: int


def activation_grid(op: Quantise, path: str, arrays: Mapping[str, Any]) -> Grid:
    below = 0.0 if op.form == "positive" else max(arrays[f"{path}/below"].item(), 0)
    above = max(arrays[f"{path}/above"].item(), _LEAST_RANGE)
    if op.form == "symmetric":
        return Grid(max(below, above) / 127, -128, 127)
    step = (below + above) / 255
    lowest = -round(below / step)
    return Grid(step, lowest, lowest + 255)


def weight_steps(largest: Any) -> Any:
    """From each filter's largest magnitude."""
    return largest / _WEIGHT_LEVELS + 1e-12
