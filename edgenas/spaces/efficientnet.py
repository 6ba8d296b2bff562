"""EfficientNet-B0 (Tan and Le, 2019), and Lite0: the same with ReLU6 and no squeeze-excite."""

from dataclasses import replace

from edgenas.spaces.parent import Parent, assemble, staged_units
from edgenas.spaces.units import Head, Unit

STEM = 32
STAGES = [
    (1, 16, 3, 1, 1),
    (6, 24, 3, 2, 2),
    (6, 40, 5, 2, 2),
    (6, 80, 3, 2, 3),
    (6, 112, 5, 1, 3),
    (6, 192, 5, 2, 4),
    (6, 320, 3, 1, 1),
]


def _gated(units: list[Unit]) -> list[Unit]:
    input_channels = [STEM, *(each.channels for each in units[:-1])]
    return [
        replace(each, squeeze=channels // 4, squeeze_activation="silu", gate="sigmoid")
        for each, channels in zip(units, input_channels, strict=True)
    ]


B0 = Parent(
    "efficientnet-b0",
    "timm/efficientnet_b0.ra_in1k",
    "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    assemble(STEM, "silu", _gated(staged_units(STEM, STAGES, "silu")), Head(1280, "silu")),
)
LITE0 = Parent(
    "efficientnet-lite0",
    "timm/efficientnet_lite0.ra_in1k",
    "29046ba6cc39eacfd5c7e6ffc1ae6188cfaa7609",
    assemble(STEM, "relu6", staged_units(STEM, STAGES, "relu6"), Head(1280, "relu6")),
)
