import numpy as np
import pytest
from conftest import REPOSITORY

from edgenas.hardware.feedback import corrected_ms
from edgenas.hardware.pricing import Pricer
from edgenas.hardware.table import load_table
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
