import json
from itertools import islice
from math import inf
from pathlib import Path

import numpy as np
import pytest
from conftest import REPOSITORY, edgenas

from edgenas.clock import Clock
from edgenas.errors import UserError
from edgenas.hardware import profiler
from edgenas.hardware.fit import Observation, fit_costs, held_out_error
from edgenas.hardware.pricing import Pricer
from edgenas.hardware.sensors import Conditions
from edgenas.hardware.table import Coverage, Entry, Identity, Table, TableError, load_table
from edgenas.hardware.terms import block_load, combined
from edgenas.runs.target import DeviceChoice, open_target
from edgenas.spaces.classic import classic_network


def observe(network, latency_ms):
    return Observation(combined(map(block_load, network.placed)), latency_ms, network.placed)


def simulated_ms(network):
    """A device that pays for each op and each MAC, and eight times over for a depthwise one."""
    return 0.05 + sum(
        2e-3 + 1e-7 * layer.macs * (8 if getattr(layer.op, "groups", 1) == layer.output.channels else 1)
        for layer in network.layers()
    )


def test_fit_recovers_a_simulated_device():
    random = np.random.default_rng(0)
    networks = list(islice(profiler.sample_networks(5), 140))
    noisy = [observe(each, simulated_ms(each) * random.normal(1, 0.01)) for each in networks[:100]]
    pricer = Pricer(fit_costs(noisy))
    assert (
        np.mean([abs(pricer.price(each).latency_ms / simulated_ms(each) - 1) for each in networks[100:]])
        < 0.025
    )


def test_stored_error_is_from_unseen_networks():
    """Pure noise can be fitted, but not predicted."""
    random = np.random.default_rng(0)
    noise = [
        observe(each, simulated_ms(each) * random.lognormal(0, 0.3))
        for each in islice(profiler.sample_networks(), 28)
    ]
    pricer = Pricer(fit_costs(noise))
    seen_pct = 100 * np.mean(
        [
            abs(
                pricer.total(each.load, list(map(pricer.block_ms, each.blocks))).latency_ms / each.latency_ms
                - 1
            )
            for each in noise
        ]
    )
    assert held_out_error(noise, []).latency_pct > max(20, 1.5 * seen_pct)


def test_an_op_with_no_evidence_is_never_free():
    mobile = [
        each for each in islice(profiler.sample_networks(), 21) if each.blocks[0].nodes[0].name == "expand"
    ]
    pricer = Pricer(fit_costs([observe(each, simulated_ms(each)) for each in mobile]))
    with pytest.raises(UserError, match="pool"):
        pricer.price(classic_network("plain", np.random.default_rng(0)))


def test_profile_measures_blocks_and_networks(table_path):
    table = load_table(table_path)
    assert table_path.name == table.identity.file_name
    assert (table.source, table.identity.provider, table.identity.threads) == ("measured", "cpu", 1)
    assert {entry.source for entry in table.entries.values()} == {"measured", "fitted"}
    assert table.error.spearman > 0.9
    assert table.memory_bytes["weight_bytes"] + table.memory_bytes["largest_weight_bytes"] > 0.9
    listed = {each["name"]: each["table"] for each in edgenas("devices", "--json").json["devices"]}
    assert (listed["cpu"], listed["jetson"], listed["raspberry-pi-5"]) == ("measured", "estimated", None)


def test_a_block_that_fails_to_build_is_never_fast(monkeypatch):
    real = profiler.block_to_onnx
    broken = []

    def first_is_broken(block, precision):
        broken.append(block)
        return b"not a model" if block.key == broken[0].key else real(block, precision)

    monkeypatch.setattr(profiler, "block_to_onnx", first_is_broken)
    with open_target(DeviceChoice()) as target:
        table = profiler.Profiler(target.bench, "cpu", 12, blocks=True).measure(Clock(2))
    assert list(table.failures) == [broken[0].key]
    assert table.entries[broken[0].key].source == "failed"
    assert Pricer(table).price(next(profiler.sample_networks())).latency_ms == inf


def first_entry(table):
    return next(iter(table["entries"].values()))


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda table: first_entry(table).update(latency_ms=-1), "latency_ms"),
        (lambda table: first_entry(table).update(latency_ms="0.1"), "latency_ms"),
        (lambda table: first_entry(table).update(latency_ms=float("nan")), "latency_ms"),
        (lambda table: first_entry(table).update(latency_ms=None), "latency_ms"),
        (lambda table: first_entry(table).pop("weight_bytes"), "weight_bytes"),
        (lambda table: table["entries"].popitem(), "missing"),
        (lambda table: table["op_ms"].pop("pointwise.macs"), "pointwise.macs"),
        (lambda table: table.update(format_version=99), "Upgrade"),
    ],
)
def test_damaged_table_is_refused(table_path, damage, named):
    table = json.loads(table_path.read_text())
    damage(table)
    table_path.write_text(json.dumps(table))
    with pytest.raises(UserError, match=named):
        load_table(table_path)


def test_profile_keeps_another_devices_table(table_path):
    before = table_path.read_bytes()
    assert "another --out" in edgenas("profile", "--threads", 2, "--out", table_path).refusal
    assert table_path.read_bytes() == before


@pytest.mark.parametrize("path", sorted((REPOSITORY / "latency_tables").glob("*.json")), ids=Path.name.fget)
def test_shipped_table_opens_and_no_jetson_one_claims_a_measurement(path):
    table = load_table(path)
    assert table.source == ("estimated" if "Jetson" in table.identity.hardware else "measured")
    assert Pricer(table).price(next(profiler.sample_networks())).latency_ms > 0


def test_every_table_field_is_documented():
    text = (REPOSITORY / "docs" / "formats.md").read_text()
    fields = {
        name
        for record in (Table, Entry, Identity, TableError, Coverage, Conditions)
        for name in record.model_fields
    }
    assert not {name for name in fields if f"`{name}`" not in text}
