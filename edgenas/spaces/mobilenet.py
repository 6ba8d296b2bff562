"""MobileNet V2 (Sandler et al., 2018), V3 (Howard et al., 2019) and V4 (Qin et al., 2024)."""

from dataclasses import replace

from edgenas.spaces.parent import Parent, assemble, staged_units, unit
from edgenas.spaces.units import Head, Unit

_V2_STAGES = [
    (1, 16, 3, 1, 1),
    (6, 24, 3, 2, 2),
    (6, 32, 3, 2, 3),
    (6, 64, 3, 2, 4),
    (6, 96, 3, 1, 3),
    (6, 160, 3, 2, 3),
    (6, 320, 3, 1, 1),
]

_V3_LARGE_UNITS = [
    replace(unit(16, 16, 3, 1, "relu"), expand_kernel=0),
    unit(64, 24, 3, 2, "relu"),
    unit(72, 24, 3, 1, "relu"),
    unit(72, 40, 5, 2, "relu", squeeze=24),
    *[unit(120, 40, 5, 1, "relu", squeeze=32)] * 2,
    unit(240, 80, 3, 2, "hard_swish"),
    unit(200, 80, 3, 1, "hard_swish"),
    *[unit(184, 80, 3, 1, "hard_swish")] * 2,
    unit(480, 112, 3, 1, "hard_swish", squeeze=120),
    unit(672, 112, 3, 1, "hard_swish", squeeze=168),
    unit(672, 160, 5, 2, "hard_swish", squeeze=168),
    *[unit(960, 160, 5, 1, "hard_swish", squeeze=240)] * 2,
]

_V3_SMALL_UNITS = [
    replace(unit(16, 16, 3, 2, "relu", squeeze=8), expand_kernel=0),
    unit(72, 24, 3, 2, "relu"),
    unit(88, 24, 3, 1, "relu"),
    unit(96, 40, 5, 2, "hard_swish", squeeze=24),
    *[unit(240, 40, 5, 1, "hard_swish", squeeze=64)] * 2,
    unit(120, 48, 5, 1, "hard_swish", squeeze=32),
    unit(144, 48, 5, 1, "hard_swish", squeeze=40),
    unit(288, 96, 5, 2, "hard_swish", squeeze=72),
    *[unit(576, 96, 5, 1, "hard_swish", squeeze=144)] * 2,
]


def _conv_pair(inner: int, channels: int) -> Unit:
    return replace(unit(inner, channels, 0, 2, "relu"), expand_kernel=3, activate_output=True)


def _universal(inner: int, channels: int, start_kernel: int, kernel: int, stride: int = 1) -> Unit:
    return replace(unit(inner, channels, kernel, stride, "relu"), start_kernel=start_kernel)


_V4_SMALL_UNITS = [
    _conv_pair(32, 32),
    _conv_pair(96, 64),
    _universal(192, 96, 5, 5, stride=2),
    *[_universal(192, 96, 0, 3)] * 4,
    _universal(384, 96, 3, 0),
    _universal(576, 128, 3, 3, stride=2),
    _universal(512, 128, 5, 5),
    _universal(512, 128, 0, 5),
    _universal(384, 128, 0, 5),
    *[_universal(512, 128, 0, 3)] * 2,
]

V2 = Parent(
    "mobilenet-v2",
    "timm/mobilenetv2_100.ra_in1k",
    "5afa12513b048c79b9147a5d210e9bdc50035481",
    assemble(32, "relu6", staged_units(32, _V2_STAGES, "relu6"), Head(1280, "relu6")),
)
V3_LARGE = Parent(
    "mobilenet-v3-large",
    "timm/mobilenetv3_large_100.ra_in1k",
    "96f46a1c52932f27492dff66c72378eb99b443a7",
    assemble(16, "hard_swish", _V3_LARGE_UNITS, Head(960, "hard_swish", hidden=1280)),
)
V3_SMALL = Parent(
    "mobilenet-v3-small",
    "timm/mobilenetv3_small_100.lamb_in1k",
    "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
    assemble(16, "hard_swish", _V3_SMALL_UNITS, Head(576, "hard_swish", hidden=1024)),
)
V4_SMALL = Parent(
    "mobilenet-v4-small",
    "timm/mobilenetv4_conv_small.e2400_r224_in1k",
    "331fb803779522b685cf942e15f914fb6741c1eb",
    assemble(32, "relu", _V4_SMALL_UNITS, Head(960, "relu", hidden=1280, hidden_norm=True)),
)
