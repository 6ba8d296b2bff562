"""The quantities that a table puts a price on. A term is named `kind.quantity`.

Their names and meanings are part of the table format.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import isqrt

import numpy as np
from numpy.typing import NDArray

from edgenas.arch.network import FLOAT_BYTES, PlacedBlock
from edgenas.arch.work import Work, work_of

type Vector = NDArray[np.float64]
type Amount = float | Vector  # of one network, or of each in a population

_CONV = ("count", "macs", "outputs", "inputs", "weights", "channels")
_SLIDING = (*_CONV, "macs16", "rows", "border")
_SIMPLE = ("count", "outputs")
QUANTITIES: dict[str, tuple[str, ...]] = {
    "stem": _SLIDING,
    "pointwise": (
        *_CONV,
        "macs16",
        "reloads",
        "thin",
        "tiles",
        "revisits",
        "few_pixels",
        "uncached",
        "aliased",
    ),
    "depthwise3": _SLIDING,
    "depthwise5": (*_SLIDING, "wide_channels", "wide_macs"),
    "dense": (*_SLIDING, "reloads", "thin"),
    "grouped": (*_SLIDING, "groups"),
    "odd_dense": (*_CONV, "patches"),
    "odd_depthwise": (*_CONV, "patches"),
    "odd_grouped": (*_CONV, "patches", "groups"),
    "gate": ("count", "macs", "macs16", "odd"),
    "linear": ("count", "macs"),
    "pool": (*_SIMPLE, "inputs", "patches"),
    "global_pool": ("count", "inputs", "channels"),
    "multiply": (*_SIMPLE, "channels"),
    **dict.fromkeys(
        ("relu", "clip", "hard_swish", "silu", "sigmoid", "add", "loose", "copy", "pad"), _SIMPLE
    ),
    "int8_pointwise": (*_CONV, "macs16", "macs64", "few_pixels", "thin", "odd_outputs", "pixels"),
    **dict.fromkeys(
        ("int8_depthwise3", "int8_depthwise5"),
        (*_CONV, "macs16", "odd_macs", "odd_outputs", "pixels", "taps"),
    ),
    "int8_dense": (*_CONV, "macs16", "macs64", "patches", "pixels", "taps"),
    "int8_multiply": (*_SIMPLE, "pixels"),
    "int8_global_pool": ("count", "inputs", "channels"),
    **dict.fromkeys(("int8_add", "int8_quantise"), _SIMPLE),
    # Tensors that outgrow a cache cost more to touch.
    "traffic": ("over32k", "over256k", "over1m", "over4m"),
}
_TRAFFIC_BYTES = (32 << 10, 256 << 10, 1 << 20, 4 << 20)
OP_TERMS = [f"{kind}.{quantity}" for kind, quantities in QUANTITIES.items() for quantity in quantities]
_COLUMNS = {term: column for column, term in enumerate(OP_TERMS)}

# A network stays in a cache between runs only while all of it fits, so this cost belongs to no block.
# Fetching weights hides behind the arithmetic on a large map, but not on a small one.
EXPOSED = ("weights_1px", "weights_16px", "weights", "ops", "outputs")
_SPILL_BYTES = {f"over{megabytes:g}m": megabytes * 2**20 for megabytes in (0.5, 1, 2, 4, 8, 16, 32)}
SPILL_TERMS = [f"{exposed}.{size}" for exposed in EXPOSED for size in _SPILL_BYTES]

MEMORY_TERMS = ["base", "weight_bytes", "largest_weight_bytes", "activation_bytes", "ops"]


def _padded(channels: int, step: int) -> int:
    return -(-channels // step) * step


def kind_of(work: Work) -> str:
    """Ops of one kind run through the same sort of kernel."""
    match work.kind:
        case "conv" if work.int8:
            if work.groups > 1:
                return "int8_depthwise3" if work.taps <= 9 else "int8_depthwise5"
            return "int8_dense" if work.taps > 1 else "int8_pointwise"
        case kind if work.int8:
            return f"int8_{kind}"
        case "conv":
            return _conv_kind(work)
        case "relu" | "add":
            return work.kind if work.after_conv else "loose"
        case "relu6" | "hard_sigmoid":
            return "clip" if work.after_conv else "loose"
        case "batch_norm":
            return "loose"
        case "concat" | "zero":
            return "copy"
        case kind:
            return kind


def _conv_kind(work: Work) -> str:
    inputs, outputs = work.source.channels, work.output.channels
    if work.groups == 1 and inputs <= 4 and work.source.pixels > 1:
        return "stem"
    # Runtimes lay channels out in blocks, and take a slow general path for counts that do not fit them.
    if 1 < work.groups == inputs == outputs:
        return "odd_depthwise" if inputs % 4 else "depthwise3" if work.taps <= 9 else "depthwise5"
    if work.groups > 1:
        return "odd_grouped" if inputs // work.groups % 16 or outputs // work.groups % 16 else "grouped"
    if inputs % 4 and work.source.pixels > 1:
        return "odd_dense"
    if work.taps > 1:
        return "dense"
    return "gate" if work.source.pixels == 1 else "pointwise"


def quantities(work: Work) -> dict[str, float]:
    source, output = work.source, work.output
    fan_in = source.channels // work.groups
    blocks = _padded(output.channels, 16) // 16
    per_output = fan_in * work.taps
    reach = isqrt(work.taps) // 2
    edge_columns = min(output.width, 2 * reach if output.width == source.width else reach)
    return {
        "count": 1,
        "macs": work.macs,
        "macs16": (_padded(fan_in, 16) if fan_in > 4 else fan_in) * work.taps * 16 * blocks * output.pixels,
        "outputs": 16 * blocks * output.pixels,
        "inputs": _padded(source.channels, 16) * source.pixels,
        "macs64": per_output * _padded(output.channels, 64) * output.pixels,
        "odd_macs": (output.channels % 16 > 0) * work.macs,
        "odd_outputs": (output.channels % 16 > 0) * output.elements,
        "pixels": output.pixels,
        "taps": work.taps * output.pixels,
        "weights": work.weights,
        "channels": output.channels,
        "groups": work.groups,
        "wide_channels": (work.taps > 25) * output.channels,
        "wide_macs": (work.taps > 25) * work.macs,
        "odd": fan_in % 4 > 0,
        "rows": blocks * output.height,
        "border": blocks * output.height * edge_columns * per_output,
        "patches": source.channels * work.taps * output.pixels,
        # A kernel makes up to 64 channels from 128 at once; what is left over runs less well.
        "reloads": -(-blocks // 4) * per_output * output.pixels,
        "thin": (blocks % 4 == 1) * per_output * output.pixels,
        "tiles": -(-blocks // 4) * -(-fan_in // 128),
        "revisits": (fan_in - 1) // 128 * output.elements,
        "few_pixels": (output.pixels <= 16) * work.macs,
        "uncached": (FLOAT_BYTES * source.elements > 48_000) * work.macs,
        "aliased": (output.pixels % 64 == 0) * work.macs,  # its channel blocks share cache sets
    }


def _missed_share(size_bytes: Amount, capacity_bytes: Iterable[float]) -> Vector:
    """How much misses each cache: none while it fits, and all at twice its size."""
    shares: Vector = np.multiply.outer(1 / np.fromiter(capacity_bytes, float), size_bytes) - 1
    return shares.clip(0, 1)


def spilt_shares(weight_bytes: Amount, activation_bytes: Amount) -> Vector:
    return _missed_share(weight_bytes + 2 * activation_bytes, _SPILL_BYTES.values())


def _touched_bytes(work: Work) -> int:
    return work.element_bytes * sum(
        _padded(each.channels, 16) * each.pixels for each in (work.source, work.output)
    )


@dataclass(frozen=True)
class Load:
    """All that a table needs to know of some work."""

    terms: Vector
    exposed: Vector
    weight_bytes: int
    largest_weight_bytes: int
    activation_bytes: int
    ops: int

    @property
    def spill_terms(self) -> Vector:
        return np.outer(self.exposed, spilt_shares(self.weight_bytes, self.activation_bytes)).ravel()

    @property
    def memory_terms(self) -> Vector:
        return np.array(
            [1, self.weight_bytes, self.largest_weight_bytes, self.activation_bytes, self.ops], float
        )


def load_of(works: Sequence[Work]) -> Load:
    terms = np.zeros(len(OP_TERMS))
    exposed = np.zeros(len(EXPOSED))
    for work in works:
        exposed[(work.output.pixels > 1) + (work.output.pixels > 16)] += work.weights
        exposed[3:] += 1, work.output.elements
        kind, amounts = kind_of(work), quantities(work)
        for quantity in QUANTITIES[kind]:
            terms[_COLUMNS[f"{kind}.{quantity}"]] += amounts[quantity]
        if not work.after_conv or work.kind == "conv":
            touched = _touched_bytes(work)
            terms[-len(_TRAFFIC_BYTES) :] += touched * _missed_share(touched, _TRAFFIC_BYTES)
    weight_bytes = [work.element_bytes * work.weights for work in works]
    largest_tensors = max(map(_touched_bytes, works), default=0)
    return Load(terms, exposed, sum(weight_bytes), max(weight_bytes, default=0), largest_tensors, len(works))


@lru_cache(maxsize=20_000)
def block_load(placed: PlacedBlock) -> Load:
    return load_of(work_of(placed))


def combined(loads: Iterable[Load]) -> Load:
    """Weights add up; activations take turns in the same memory."""
    parts = list(loads)
    return Load(
        np.sum([part.terms for part in parts], axis=0),
        np.sum([part.exposed for part in parts], axis=0),
        sum(part.weight_bytes for part in parts),
        max(part.largest_weight_bytes for part in parts),
        max(part.activation_bytes for part in parts),
        sum(part.ops for part in parts),
    )
