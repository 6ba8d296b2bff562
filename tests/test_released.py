"""What a release wrote opens, whole, for ever."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import RELEASED, draw_shapes, edgenas

from edgenas.errors import UserError
from edgenas.hardware.device import load_device
from edgenas.hardware.profiler import Profiler
from edgenas.hardware.table import load_table
from edgenas.runs.claim import Command
from edgenas.runs.design_record import Design
from edgenas.runs.estimate import estimate
from edgenas.runs.export import export
from edgenas.runs.folder import RunFolder
from edgenas.runs.target import DeviceChoice, open_target
from edgenas.runs.validate import validate
from edgenas.spaces.catalogue import choose_space


def holds(new, old):
    """Whether every value of `old` is in `new`, which may have more fields and a later format."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items() if key != "format_version")
    if isinstance(old, list):
        return all(map(holds, new, old, strict=True))
    return new == old


def stored(name):
    return json.loads((RELEASED / name).read_text())


def metadata_of(path):
    return {each.key: json.loads(each.value) for each in onnx.load(path).metadata_props}


def resumed_journal(text):
    with open_target(DeviceChoice()) as target:
        path = Profiler(target.bench, "cpu", 12, blocks=True).journal_path
        path.parent.mkdir(parents=True)
        path.write_text(text)
        return Profiler(target.bench, "cpu", 12, blocks=True).journal


def test_run_opens_whole():
    assert holds(RunFolder(RELEASED / "run").read().model_dump(), stored("run/front.json"))


def test_run_of_format_2_opens_whole_and_exports_its_int8_model(tmp_path):
    path = shutil.copytree(RELEASED.with_name("v2") / "run", tmp_path / "run")
    folder = RunFolder(path)
    assert holds(folder.read().model_dump(), json.loads((path / "front.json").read_text()))
    assert holds(
        folder.read_table(int8=True).model_dump(), json.loads((path / "table-int8.json").read_text())
    )
    images = draw_shapes(tmp_path / "val", 10, seed=1)
    (model,) = validate([path], DeviceChoice(), images, timing_s=0.05).models
    assert model.precision == "int8"
    assert model.accuracy_pct == pytest.approx(model.predicted.accuracy_pct, abs=4)


def test_design_its_command_and_its_space_file_open_whole():
    folder = RELEASED.with_name("v2") / "design"
    for kind, name in ((Design, "design.json"), (Command, "command.json")):
        text = (folder / name).read_text()
        assert holds(kind.model_validate_json(text).model_dump(), json.loads(text))
    (space,) = choose_space(folder / "space.toml", with_images=True).spaces
    assert (
        space.allowance.combinations
        == json.loads((folder / "design.json").read_text())["trial"]["narrowed"]["combinations"]
    )


def test_models_of_format_1_have_their_runs_precision(released_run):
    run = stored("run/front.json")
    run["identity"]["precision"] = "fp16"
    (released_run / "front.json").write_text(json.dumps(run))
    assert [model.precision for model in RunFolder(released_run).read().models] == ["fp16"]


def test_table_opens_whole_and_prices_as_it_did():
    path = RELEASED / "run" / "table.json"
    assert holds(load_table(path).model_dump(), stored("run/table.json"))
    (priced,) = estimate([RELEASED / "model.onnx"], DeviceChoice(table=path)).models
    assert priced.latency_ms == pytest.approx(stored("run/front.json")["front"][0]["table_latency_ms"], 0.02)


def test_unfinished_profile_is_taken_up():
    assert holds(
        resumed_journal((RELEASED / "journal.json").read_text()).model_dump(), stored("journal.json")
    )


def test_device_file_opens():
    device = load_device(RELEASED / "device.toml")
    assert (device.provider, device.precision, device.threads) == ("cuda", "fp32", 1)
    assert device.is_board("NVIDIA Jetson Nano Developer Kit")


def test_run_exports_the_model_that_it_did(released_run):
    ((_, path),) = export(released_run)
    image = np.random.default_rng(0).standard_normal((1, 3, 32, 32), np.float32)
    now, then = (
        onnxruntime.InferenceSession(each).run(None, {"image": image})[0]
        for each in (path, RELEASED / "model.onnx")
    )
    np.testing.assert_allclose(now, then, rtol=1e-4)
    assert holds(metadata_of(path), metadata_of(RELEASED / "model.onnx"))


def test_exported_model_validates(tmp_path):
    images = draw_shapes(tmp_path / "val", 10, seed=1)
    (model,) = validate([RELEASED / "model.onnx"], DeviceChoice(), images, timing_s=0.05).models
    assert model.accuracy_pct == model.predicted.accuracy_pct == 100


# A later format may well have fields that this one lacks, and lack some that it has.
NEWER = {"novelty": 1, "format_version": 99}


def test_newer_run_is_refused(released_run):
    (released_run / "front.json").write_text(json.dumps(NEWER))
    assert "format version 99" in edgenas("export", released_run).refusal


def test_newer_table_is_refused():
    Path("table.json").write_text(json.dumps(stored("run/table.json") | NEWER))
    with pytest.raises(UserError, match=r"format version 99.*Upgrade"):
        load_table(Path("table.json"))


def test_newer_journal_is_refused():
    with pytest.raises(UserError, match=r"format version 99.*Upgrade"):
        resumed_journal(json.dumps(stored("journal.json") | NEWER))


def test_newer_device_file_is_refused():
    Path("board.toml").write_text("novelty = 1\nformat_version = 99\n")
    with pytest.raises(UserError, match=r"format version 99.*Upgrade"):
        load_device("board.toml")


def test_newer_model_is_refused():
    model = onnx.load(RELEASED / "model.onnx")
    next(each for each in model.metadata_props if each.key == "format_version").value = "99"
    onnx.save(model, "model.onnx")
    with pytest.raises(UserError, match=r"format version 99.*Upgrade"):
        validate([Path("model.onnx")], DeviceChoice())
