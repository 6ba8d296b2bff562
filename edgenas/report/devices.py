"""Devices, tables and spaces, as text."""

from collections.abc import Sequence
from pathlib import Path

from edgenas.hardware.table import Table
from edgenas.report.grid import grid
from edgenas.runs.doctor import Checkup
from edgenas.runs.listing import ListedDevice, ListedSpace
from edgenas.spaces.genes import written


def devices_text(devices: Sequence[ListedDevice]) -> str:
    rows = [
        [
            each.name,
            each.description,
            each.identity.settings if each.identity else each.settings,
            f"{each.table} for {each.identity.hardware}" if each.identity else "none: profile it",
            f"{each.error.latency_pct:.1f}%" if each.error else "",
        ]
        for each in devices
    ]
    return grid(["device", "what it is", "runs with", "table", "error"], rows)


def spaces_text(spaces: Sequence[ListedSpace]) -> str:
    rows = [
        [
            each.name,
            "measured on --data" if each.needs_data else "predicted, no images",
            each.genes,
            ", ".join(each.parents) or "none: trained from scratch",
        ]
        for each in spaces
    ]
    return grid(["space", "accuracy", "genes", "pretrained parents"], rows)


def keys_text(space: ListedSpace) -> str:
    rows = [
        [name, ", ".join(map(written, key.values)), ", ".join(key.places)] for name, key in space.keys.items()
    ]
    return grid(["key", "values", "places"], rows)


def profile_text(table: Table, path: Path) -> str:
    error, coverage = table.error, table.coverage
    rows = [
        ["evidence", table.origin],
        [
            "covers",
            f"{coverage.input_px[0]}-{coverage.input_px[1]} px, "
            f"{coverage.latency_ms[0]:.3g}-{coverage.latency_ms[1]:.3g} ms",
        ],
        [
            "latency error",
            f"{error.latency_pct:.1f}% mean, {error.latency_p95_pct:.1f}% at the 95th percentile",
        ],
        ["memory error", "not measured" if error.memory_pct is None else f"{error.memory_pct:.1f}% mean"],
        ["errors are from", f"{error.networks} networks, each left out of the fit that priced it"],
        ["failed to build", str(len(table.failures))],
        ["saved as", str(path)],
    ]
    return grid(["measured on", str(table.identity)], rows)


def checkup_text(checkup: Checkup) -> str:
    machine, conditions = checkup.machine, checkup.conditions
    clocks = ", ".join(f"{name} {low:g}-{high:g} MHz" for name, (low, high) in checkup.clocks_mhz.items())
    facts = {
        "hardware": f"{machine.hardware}, {machine.cores} cores",
        "GPU card": machine.gpu,
        "L4T": machine.l4t,
        "Python": machine.python,
        "ONNX Runtime": machine.runtime_version,
        "providers": ", ".join(machine.providers),
        "runs with": checkup.settings,
        "power mode": machine.power_mode,
        "clocks": clocks or None,
        "temperature": None if conditions.temperature_c is None else f"{conditions.temperature_c:.0f} °C",
        "throttling": {True: "yes", False: "no", None: None}[conditions.throttled],
        "power draw": None if checkup.power_mw is None else f"{checkup.power_mw / 1000:.1f} W",
    }
    table = grid(
        ["device", checkup.device], ([name, value or "not reported"] for name, value in facts.items())
    )
    verdict = [f"Problem: {each}" for each in checkup.problems] or ["A test model runs."]
    return "\n".join([table, "", *verdict, *(f"Advice: {each}" for each in checkup.advice)])
