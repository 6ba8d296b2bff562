"""What `--precision` asks of a search: which float form to search in, and whether int8 joins it."""

from dataclasses import dataclass, replace

from edgenas.arch.int8 import to_int8
from edgenas.arch.network import Architecture
from edgenas.errors import UserError
from edgenas.graph.write import Precision, network_to_onnx
from edgenas.hardware.device import Provider
from edgenas.hardware.terms import block_load, combined
from edgenas.runs.target import Lookup, Target
from edgenas.spaces.mobilenet import V3_LARGE

ANY = "any"
# A CPU mostly converts fp16 back to fp32. TensorRT at fp16 already takes fp32 for a layer where that is faster.
_FLOATS: dict[Provider, tuple[Precision, ...]] = {
    "cpu": ("fp32",),
    "cuda": ("fp32", "fp16"),
    "tensorrt": ("fp16",),
}


@dataclass(frozen=True)
class Precisions:
    """The search runs on `searched`'s table. An int8 table also prices the float layers that int8 models keep."""

    searched: Target
    int8: Target | None = None
    only_int8: bool = False

    @property
    def float_precision(self) -> Precision:
        settings = self.searched.settings
        return _FLOATS[settings.provider][0] if settings.precision == "int8" else settings.precision


def choose_precisions(target: Target, any_precision: bool, with_images: bool) -> Precisions:
    settings = target.settings
    if not any_precision:
        if settings.precision != "int8":
            return Precisions(target)
        if not with_images:
            raise UserError("int8 models are calibrated on your images. Give --data, or another --precision.")
        return Precisions(target, target, only_int8=True)
    floats = [each for each in map(target.at, _FLOATS[settings.provider]) if each.bench or each.lookup()]
    searched = min(floats, key=_typical_ms) if len(floats) > 1 else (*floats, target)[0]
    int8 = searched.at("int8")
    possible = with_images and target.device.runs_int8(settings.provider)
    return Precisions(searched, int8 if possible and (int8.bench or _same_board(searched, int8)) else None)


def _same_board(searched: Target, int8: Target) -> bool:
    """Tables of another board of the family, or another power mode, must not share a front."""
    wanted = searched.require_lookup().table.identity.model_copy(update={"precision": "int8"})
    return bool((lookup := int8.lookup()) and lookup.table.identity == wanted)


def _typical_ms(target: Target) -> float:
    network = replace(V3_LARGE.chain, input_px=128).lower(10)
    if bench := target.bench:
        name = bench.load(network_to_onnx(network, precision=bench.settings.precision))
        return bench.latencies_ms([name], 0.5)[0][0]
    return target.require_lookup().price(network).latency_ms


def fastest_int8(architecture: Architecture, lookup: Lookup) -> Architecture:
    """The table chooses how many of the first blocks stay in float: on few channels, int8 is the slower."""
    symmetric = lookup.table.identity.symmetric_int8
    forms = [to_int8(architecture, first, symmetric) for first in range(1, len(architecture.blocks) // 2 + 2)]
    # A short profile may not have met every kind of op.
    priced = [
        form for form in forms if not lookup.pricer.unpriced_kinds(combined(map(block_load, form.placed)))
    ]
    return min(priced or forms, key=lookup.price)
