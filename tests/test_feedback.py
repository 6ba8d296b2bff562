from types import SimpleNamespace

import numpy as np
import pytest
from conftest import REPOSITORY

from edgenas.hardware.feedback import corrected_ms
from edgenas.hardware.pricing import Pricer
from edgenas.hardware.table import load_table
from edgenas.runs.measure import steady_latencies_ms
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.mobilenet import V3_LARGE

TABLE = load_table(next((REPOSITORY / "latency_tables").glob("amd-*.json")))
SPACE = CarvedSpace(V3_LARGE, (64, 96, 128))
NETWORKS = [SPACE.build(SPACE.sample(np.random.default_rng(seed)), 6) for seed in range(56)]


def latencies_ms(table):
    return np.array([Pricer(table).price(each).latency_ms for each in NETWORKS])


def test_timed_networks_mend_the_prices_of_untimed_ones():
    op_ms = {term: ms and ms * (1 + term.startswith("depthwise5")) for term, ms in TABLE.op_ms.items()}
    true_ms = latencies_ms(TABLE.model_copy(update={"op_ms": op_ms, "entries": {}}))
    corrected = corrected_ms(Pricer(TABLE), NETWORKS[:16], true_ms[:16], NETWORKS[16:])
    before, after = (np.abs(each / true_ms[16:] - 1).mean() for each in (latencies_ms(TABLE)[16:], corrected))
    assert after < 0.75 * before


@pytest.mark.parametrize(("speed", "believed"), [(1.3, 1.3), (0.7, 1)])
def test_only_a_slower_device_is_believed(speed, believed):
    table_ms = latencies_ms(TABLE)
    corrected = corrected_ms(Pricer(TABLE), NETWORKS[:16], speed * table_ms[:16], NETWORKS[16:])
    assert corrected == pytest.approx(believed * table_ms[16:])


@pytest.mark.parametrize(
    ("expected_ms", "timings_ms", "result_ms"),
    [
        ([5, 9], [[5.1, 9.2]], [5.1, 9.2]),
        ([5, 9], [[7, 9.9], [5.1, 9.2]], [5.1, 9.2]),  # a busy spell
        ([5, 9], [[5.1, 10.2], [5.3, 9.2]], [5.1, 9.2]),  # one that hit only the model near the limit
        ([5, 9], [[5.1, 10.2]] * 4, [5.1, 10.2]),  # the limit really is broken
        ([5, 11], [[5.1, 11.2]], [5.1, 11.2]),  # as was foreseen
        ([None, None], [[7, 12]], [7, 12]),
    ],
)
def test_only_a_surprising_timing_is_repeated(expected_ms, timings_ms, result_ms):
    waiting = iter(timings_ms)
    bench = SimpleNamespace(latencies_ms=lambda *_: (next(waiting), None))
    assert steady_latencies_ms(bench, ["a", "b"], expected_ms, 1, 10)[0] == result_ms
    assert not list(waiting)
