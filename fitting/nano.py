"""Fits the shipped Jetson Nano tables from Deeplite's published timings of timm's models.

    python -m fitting.nano jetson_nano_timm.csv        (needs `pip install timm`)

The error is nested: each mobile family is priced by a model whose terms were chosen, and whose costs were
fitted, on the other families alone.
"""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, product
from pathlib import Path
from statistics import fmean

import typer

from edgenas.files import shipped_folder
from edgenas.hardware.fit import Observation, error_of, fit_costs, predict
from edgenas.hardware.pricing import Pricer
from edgenas.hardware.sensors import Conditions
from edgenas.hardware.table import Costs, Coverage, Identity, Table, TableError
from edgenas.hardware.terms import Load, load_of
from fitting.trace import timm_work

MOST_GMACS = 2.5
MOBILE = {
    "efficientnet": r"efficientnet_(b|es)|tinynet",
    "efficientnet-lite": r"efficientnet_lite",
    "efficientnetv2": r"efficientnetv2",
    "fbnet": r"fbnet",
    "ghostnet": r"ghostnet",
    "hardcorenas": r"hardcorenas",
    "lcnet": r"lcnet",
    "mixnet": r"mixnet",
    "mnasnet": r"mnasnet|spnasnet",
    "mobilenet": r"mobilenet",
    "rexnet": r"rexnet",
}
_CONVS = ("stem|dense", "pointwise|odd_dense", ".*depthwise.?", ".*grouped")
# Each part is a list of (kinds, quantities). The kinds in one pattern share a coefficient.
_ALWAYS = [
    ([".*"], ["count", "outputs"]),
    (_CONVS, ["macs", "outputs"]),
    (["pad"], ["count", "outputs"]),
    ([".*grouped"], ["groups"]),
    (["depthwise5"], ["wide_channels", "wide_macs"]),
    (["gate|linear"], ["macs"]),
]
_OPTIONAL = [
    [([".*"], ["inputs"])],
    [([".*depthwise.?"], ["channels", "weights"])],
    [(["depthwise5"], ["macs", "outputs", "count"])],
    [(["pointwise|odd_dense"], ["weights"])],
    [(["silu", "hard_swish", "multiply"], ["outputs"]), (["global_pool"], ["inputs", "count"])],
]
# What a published figure is expected to miss by. Other families run other kernels, so may count for less.
_MOBILE_NOISE = 0.05
_OTHER_NOISES = (0.1, 0.4)


@dataclass(frozen=True)
class Published:
    """`family` is None for a network that is not a mobile one."""

    family: str | None
    input_px: int
    load: Load
    latency_ms: dict[str, float]


@dataclass(frozen=True)
class Form:
    """One way to model the board."""

    groups: list[str]
    other_noise: float

    def fit(self, timings: Timings) -> Costs:
        weighted = [
            replace(each, noise=_MOBILE_NOISE if family else self.other_noise) for family, each in timings
        ]
        return fit_costs(weighted, self.groups)


type Timings = list[tuple[str | None, Observation]]


def family_of(name: str) -> str | None:
    return next((family for family, pattern in MOBILE.items() if re.search(pattern, name)), None)


def read_networks(path: Path) -> list[Published]:
    repeats = defaultdict(list)
    for row in csv.DictReader(path.read_text().splitlines()):
        if row["model_type"] == "cnn" and row["suspect"] == "0" and float(row["macs_g"]) < MOST_GMACS:
            repeats[row["architecture"], int(row["input_px"])].append(row)
    networks = []
    for (name, input_px), rows in repeats.items():
        try:
            load = load_of(timm_work(name, input_px))
        except (NotImplementedError, RuntimeError) as error:
            print(f"Left out {name}: {error}")
            continue
        latency_ms = {each: fmean(float(row[f"nano_{each}_ms"]) for row in rows) for each in ("gpu", "cpu")}
        networks.append(Published(family_of(name), input_px, load, latency_ms))
    return networks


def left_out_error(timings: Timings, fit: Callable[[Timings], Costs]) -> TableError:
    prices, unseen = [], []
    for family in sorted({family for family, _ in timings if family}):
        pricer = Pricer(fit([pair for pair in timings if pair[0] != family]))
        members = [each for name, each in timings if name == family]
        prices += [predict(pricer, each) for each in members]
        unseen += members
    return error_of(prices, unseen)


def forms() -> Iterator[Form]:
    for wanted in product([False, True], repeat=len(_OPTIONAL)):
        parts = [*_ALWAYS, *chain.from_iterable(compress(_OPTIONAL, wanted))]
        patterns = [
            rf"({kind})\.{quantity}"
            for kinds, quantities in parts
            for kind in kinds
            for quantity in quantities
        ]
        yield from (Form(patterns, noise) for noise in _OTHER_NOISES)


def choose_and_fit(timings: Timings) -> Costs:
    return min(forms(), key=lambda form: left_out_error(timings, form.fit).latency_pct).fit(timings)


def fit_table(networks: Sequence[Published], processor: str) -> Table:
    timings = [(each.family, Observation(each.load, each.latency_ms[processor])) for each in networks]
    sizes_px = [each.input_px for each in networks]
    latencies_ms = [each.latency_ms[processor] for each in networks]
    on_gpu = processor == "gpu"
    return Table(
        **dict(choose_and_fit(timings)),
        format_version=2,
        device="jetson-nano",
        identity=Identity(
            hardware=f"NVIDIA Jetson Nano {processor.upper()}",
            runtime_version="(version unknown)",
            provider="cuda" if on_gpu else "cpu",
            precision="fp32",
            threads=1 if on_gpu else 4,
            power_mode=None,
        ),
        source="estimated",
        memory_source="estimated",
        origin=(
            f"Fitted to Deeplite's published timings of {len(networks)} timm CNNs (deeplite-torch-zoo, Apache-2.0). "
            "The source does not state its provider, precision or threads; these are the likely ones. "
            "Memory counts only weights and activations."
        ),
        created="",
        conditions=Conditions(),
        coverage=Coverage(
            input_px=[min(sizes_px), max(sizes_px)], latency_ms=[min(latencies_ms), max(latencies_ms)]
        ),
        error=left_out_error(timings, choose_and_fit),
        failures={},
        entry_count=0,
    )


def main(timings: Path) -> None:
    networks = read_networks(timings)
    for processor in ("gpu", "cpu"):
        table = fit_table(networks, processor)
        table.save(shipped_folder("latency_tables") / f"jetson-nano-{processor}.json")
        print(f"{processor}: {table.error}")


if __name__ == "__main__":
    typer.run(main)
