"""Corrects a table's prices with timings of the very networks that a search is drawn to."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import Ridge

from edgenas.arch.network import Architecture
from edgenas.hardware.fit import NETWORK_NOISE, RESIDUAL_SPREAD, SHARED_SPREAD
from edgenas.hardware.pricing import Pricer
from edgenas.hardware.terms import Vector, block_load, combined


def corrected_ms(
    pricer: Pricer,
    timed: Sequence[Architecture],
    measured_ms: Sequence[float],
    networks: Sequence[Architecture],
) -> Vector:
    """Each block and each per-op cost takes a part of the error, as in the table's own fit.

    A device that is slower all over than its table is believed. One that is faster may not stay so.
    """
    everything = [*timed, *networks]
    table_ms = np.array([pricer.price(each).latency_ms for each in everything])
    shares = DictVectorizer(sparse=False).fit_transform(_spreads_ms(pricer, each) for each in everything)
    shares /= table_ms[:, None]
    errors = np.log(measured_ms / table_ms[: len(timed)])
    fit = Ridge(NETWORK_NOISE**2).fit(shares[: len(timed)], errors)
    factors: Vector = np.exp(fit.predict(shares[len(timed) :]) - min(float(np.median(errors)), 0))
    return table_ms[len(timed) :] * factors


def _spreads_ms(pricer: Pricer, network: Architecture) -> dict[str, float]:
    """How far off each part of its price may be."""
    spreads: dict[str, float] = defaultdict(float)
    for block in network.placed:
        spreads[block.key] += RESIDUAL_SPREAD * pricer.block_ms(block)
    terms_ms = pricer.terms_ms(combined(map(block_load, network.placed)))
    return dict(spreads) | {str(term): SHARED_SPREAD * ms for term, ms in enumerate(terms_ms)}
