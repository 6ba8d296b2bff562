"""The error of a table fitted to only 40 whole networks, on HELP's published batch-1 GPU timings.

python -m benchmarks.few_networks help_ofa.csv
"""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from edgenas.hardware.fit import Observation, error_of, fit_costs, predict
from edgenas.hardware.pricing import Pricer
from edgenas.hardware.terms import block_load, combined
from edgenas.spaces.once_for_all import OnceForAll

_TIMED, _UNSEEN, _DRAWS = 40, 500, 5


def main(timings: Path) -> None:
    rows = list(csv.DictReader(timings.read_text().splitlines()))[: _UNSEEN + _DRAWS * _TIMED]
    space = OnceForAll()
    networks = [
        replace(space.chain(space.encode(row)), input_px=int(row["input_px"])).lower(1000) for row in rows
    ]
    loads = [combined(map(block_load, network.placed)) for network in networks]
    macs = np.array([network.macs for network in networks])
    for column in (name for name in rows[0] if name.endswith("batch1_ms")):
        measured_ms = np.array([float(row[column]) for row in rows])
        timed = [
            Observation(load, ms, network.placed)
            for load, ms, network in zip(loads, measured_ms, networks, strict=True)
        ]
        table_pct, line_pct = [], []
        for start in range(_UNSEEN, len(rows), _TIMED):
            draw = slice(start, start + _TIMED)
            pricer = Pricer(fit_costs(timed[draw]))
            table_pct.append(
                error_of([predict(pricer, each) for each in timed[:_UNSEEN]], timed[:_UNSEEN]).latency_pct
            )
            line_ms = np.polyval(np.polyfit(macs[draw], measured_ms[draw], 1), macs)
            line_pct.append(100 * np.abs(line_ms / measured_ms - 1)[:_UNSEEN].mean())
        print(f"{column}: table {np.mean(table_pct):.1f}%, line through MACs {np.mean(line_pct):.1f}%")


if __name__ == "__main__":
    typer.run(main)
