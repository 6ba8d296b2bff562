"""Times a search's favourites before they are trained, since a search finds the places where a table flatters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgenas.errors import UserError
from edgenas.graph.write import network_to_onnx
from edgenas.hardware.bench import Bench
from edgenas.hardware.feedback import corrected_ms
from edgenas.runs.budgets import Limits
from edgenas.runs.measure import steady_latencies_ms
from edgenas.runs.rounds import Candidate
from edgenas.runs.session import Session

_SHARE_OF_SEARCH = 0.004


def repriced(
    candidates: Sequence[Candidate],
    favourites: Sequence[Candidate],
    limits: Limits,
    bench: Bench,
    session: Session,
) -> tuple[list[Candidate], float]:
    """Those that still keep the limits, and the typical correction.

    If none would, or the board is away, the table's prices stand.
    """

    def corrected() -> list[float]:
        timed = [each.architecture for each in favourites]
        expected_ms = [
            each.price.latency_ms if limits.lookup.source == "table" else None for each in favourites
        ]
        try:
            names = [bench.load(network_to_onnx(each, precision=bench.settings.precision)) for each in timed]
            measured_ms, _ = steady_latencies_ms(
                bench, names, expected_ms, _SHARE_OF_SEARCH * session.clock.seconds
            )
            bench.unload()
        except UserError:
            return [each.price.latency_ms for each in candidates]
        networks = [each.architecture for each in candidates]
        return list(corrected_ms(limits.lookup.pricer, timed, measured_ms, networks).tolist())

    latencies_ms = np.array(session.checkpoints.once(f"timings of {len(candidates)}", list[float], corrected))
    priced = [
        replace(each, price=each.price._replace(latency_ms=float(latency_ms)))
        for each, latency_ms in zip(candidates, latencies_ms, strict=True)
    ]
    slowdown = float(np.median(latencies_ms / [each.price.latency_ms for each in candidates]))
    kept = [each for each in priced if limits.allow(each.price)]
    return (kept, slowdown) if kept else (list(candidates), 1)
