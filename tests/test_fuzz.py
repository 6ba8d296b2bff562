"""Seeded damage to everything that we parse. Each must be read, or refused with a message."""

import json
import os
import random
from math import isfinite
from pathlib import Path

import numpy as np
import pytest
from conftest import RELEASED, draw_shapes
from PIL import Image

from edgenas.data.image_set import load_sets
from edgenas.data.samples import find_samples
from edgenas.errors import UserError
from edgenas.hardware.device import load_device
from edgenas.hardware.table import load_table
from edgenas.report.cards import RunCard
from edgenas.report.models import run_text
from edgenas.report.page import report_html
from edgenas.report.sheet import front_csv
from edgenas.runs.bench_table import BenchTable
from edgenas.runs.budgets import Budgets
from edgenas.runs.estimate import _estimate
from edgenas.runs.export import export
from edgenas.runs.target import Lookup
from edgenas.spaces.catalogue import choose_space

ROUNDS = int(os.environ.get("EDGENAS_FUZZ_ROUNDS", 150))
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    0.5,
    1e-320,
    1e308,
    10**400,
    "",
    "../x",
    "\0",
    "int8",
    [],
    [0],
    {},
    {"a": {}},
]


def damaged(content, chance):
    """One to three bytes changed, lost or repeated."""
    content = bytearray(content)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(content))
        content[at : at + 1] = chance.choice(
            [chance.randbytes(1), chance.randbytes(1), b"", content[at : at + 9]]
        )
    return bytes(content)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def with_an_odd_value(text, chance):
    document = json.loads(text)
    holder, key = chance.choice(list(places(document)))
    holder[key] = chance.choice(ODD_VALUES)
    return json.dumps(document)


def assert_read_or_refused(attempt, rounds=ROUNDS):
    """Both must happen, or the damage is too light or too heavy to test anything."""
    refused = 0
    for seed in range(rounds):
        try:
            attempt(random.Random(seed))
        except UserError:
            refused += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert 0 < refused < rounds


def test_budgets():
    pieces = [*"0129.-+e %,٣²", "1e-320", "1e999", "9" * 5000, "ms", "fps", "MB", "iB", "nan", "\n"]

    def attempt(chance):
        text = "".join(chance.choices(pieces, k=chance.randint(0, 4)))
        budgets = Budgets.parse(**{chance.choice(["latency", "memory", "accuracy"]): text})
        (value,) = budgets.model_dump(exclude_none=True).values()
        assert isfinite(value) and value >= 0

    assert_read_or_refused(attempt, 30 * ROUNDS)


def test_device_files():
    def attempt(chance):
        Path("board.toml").write_bytes(damaged((RELEASED / "device.toml").read_bytes(), chance))
        load_device("board.toml")

    assert_read_or_refused(attempt, 3 * ROUNDS)


def test_space_files():
    text = b"""space = "grammar"
input_px = [16, 24]
rising = "width"
stage2.width = [32, "max"]
[rules]
stage = ["conv3", "residual(stage, body)"]
body = ["add((conv1, max_pool), identity)", "expand(depthwise3)"]
"""

    def attempt(chance):
        Path("space.toml").write_bytes(damaged(text, chance))
        (space,) = choose_space("space.toml", True).spaces
        assert space.build(space.sample(np.random.default_rng(0)), 2).macs > 0

    assert_read_or_refused(attempt, 3 * ROUNDS)


def test_benchmark_tables():
    header = "op_0_1,op_0_2,op_1_2,op_0_3,op_1_3,op_2_3,input_px,accuracy\n"
    text = (header + 3 * "none,skip_connect,nor_conv_3x3,none,none,avg_pool_3x3,32,61.5\n").encode()

    def attempt(chance):
        Path("table.csv").write_bytes(damaged(text, chance))
        table = BenchTable(Path("table.csv"))
        if len(rows := table.complete_rows([table.numbers("accuracy")])):
            assert table.networks(rows).architectures

    assert_read_or_refused(attempt, 2 * ROUNDS)


def test_tables():
    def attempt(chance):
        Path("table.json").write_text(
            with_an_odd_value((RELEASED / "run" / "table.json").read_text(), chance)
        )
        _estimate(RELEASED / "model.onnx", Lookup(load_table(Path("table.json")), "table"))

    assert_read_or_refused(attempt)


def test_runs(released_run):
    run = json.loads((released_run / "front.json").read_text())
    run["front"][0] |= {"confusion": {"cross": {"cross": 9, "disc": 1}}, "balanced_accuracy_pct": 90}

    def attempt(chance):
        (released_run / "front.json").write_text(with_an_odd_value(json.dumps(run), chance))
        card = RunCard.open(0, released_run)
        assert run_text(card.run) and report_html([card]) and front_csv([card])
        export(released_run)

    assert_read_or_refused(attempt)


def test_stored_networks(released_run):
    path = released_run / "networks" / "m1.0.safetensors"
    content = path.read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")

    def attempt(chance):
        header = json.loads(content[8:end])
        header["__metadata__"]["graph"] = with_an_odd_value(header["__metadata__"]["graph"], chance)
        text = json.dumps(header).encode()
        path.write_bytes(len(text).to_bytes(8, "little") + text + content[end:])
        export(released_run)

    assert_read_or_refused(attempt)


def test_onnx_files():
    lookup = Lookup(load_table(RELEASED / "run" / "table.json"), "table")

    def attempt(chance):
        Path("model.onnx").write_bytes(damaged((RELEASED / "model.onnx").read_bytes(), chance))
        _estimate(Path("model.onnx"), lookup)

    assert_read_or_refused(attempt)


@pytest.mark.filterwarnings("ignore:::PIL")
def test_images(tmp_path):
    image = Image.open(draw_shapes(tmp_path, 2) / "disc" / "0-0.png").resize((16, 12))
    chance = random.Random(0)
    for suffix in ("png", "jpg", "gif", "bmp", "tif", "webp", "heic"):
        image.save(path := tmp_path / "disc" / f"whole.{suffix}")
        for number in range(ROUNDS // 5):
            path.with_stem(str(number)).write_bytes(damaged(path.read_bytes(), chance))
    samples = find_samples(tmp_path).pool
    images, _ = load_sets([samples], ["cross", "disc", "square"])
    assert 13 < len(images) < len(samples)
