"""Search, export, validate and train, through the command line."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import REPOSITORY, draw_shapes, edgenas
from PIL import Image

from edgenas.runs.folder import RunFolder

SMALL = ["--space", "mobilenet-v3-small"]
CONTRACT = {
    *("id", "accuracy_pct", "accuracy_source", "latency_ms", "latency_source", "table_latency_ms"),
    *("memory_bytes", "memory_source", "macs", "params", "architecture"),
}


@pytest.fixture(scope="module")
def searched(tmp_path_factory, profiled_home, shapes, small_parent):
    path = tmp_path_factory.mktemp("searched") / "run"
    options = [*SMALL, "--minutes", 0.8, "--max-latency", "1ms", "--out", path, "--json"]
    return path, edgenas(
        "search", "--device", "cpu", "--data", shapes, *options, EDGENAS_HOME=profiled_home
    ).json


@pytest.fixture
def run(searched):
    return shutil.copytree(searched[0], Path("run"))


def front_of(run):
    return json.loads((run / "front.json").read_text())["front"]


def metadata_of(path):
    return {each.key: json.loads(each.value) for each in onnx.load(path).metadata_props}


def accuracy_as_documented(path, folder):
    """With nothing but the file, as a user would."""
    metadata, session = metadata_of(path), onnxruntime.InferenceSession(path)
    side = session.get_inputs()[0].shape[2]
    hits = []
    for file in folder.glob("*/*.png"):
        image = Image.open(file).convert("RGB")
        image = image.resize(
            [round(size * side / min(image.size)) for size in image.size], Image.Resampling.BILINEAR
        )
        left, top = ((size - side) // 2 for size in image.size)
        pixels = (
            np.asarray(image)[top : top + side, left : left + side] / 255 - metadata["mean"]
        ) / metadata["std"]
        (logits,) = session.run(None, {"image": pixels.transpose(2, 0, 1)[None].astype(np.float32)})
        hits.append(metadata["labels"][logits.argmax()] == file.parent.name)
    return 100 * np.mean(hits)


def test_search_returns_a_trained_timed_front(searched):
    path, printed = searched
    front = printed["front"]
    assert front == front_of(path)
    assert 6 <= len(front) <= 12
    assert [model["latency_ms"] for model in front] == sorted(model["latency_ms"] for model in front)
    for model in front:
        assert set(model) >= CONTRACT
        assert model["accuracy_source"] == model["latency_source"] == model["memory_source"] == "measured"
        assert model["latency_ms"] < 1
    assert max(model["accuracy_pct"] for model in front) > 90
    assert printed["stock"]
    assert Image.open(path / "pareto.png").width > 500
    assert (path / "report.html").read_text().count('<table class="confusion">') == len(
        front + printed["stock"]
    )
    assert len((path / "front.csv").read_text().splitlines()) == 1 + len(front)


def test_a_second_search_reuses_the_parents_and_delivers_int8(searched, table_path, shapes):
    options = [
        *SMALL,
        "--precision",
        "int8",
        "--strategy",
        "random",
        "--minutes",
        0.6,
        "--out",
        "run",
        "--json",
    ]
    outcome = edgenas("search", "--data", shapes, *options)
    assert "Reusing the parents" in outcome.stderr
    front = outcome.json["front"]
    assert {model["precision"] for model in front} == {"int8"}
    assert max(model["accuracy_pct"] for model in front) > 85
    validated = edgenas("validate", "run", "--data", shapes, "--json").json
    assert not validated["warnings"]
    for model, checked in zip(front, validated["models"], strict=True):
        assert (checked["accuracy_pct"], checked["precision"]) == (model["accuracy_pct"], "int8")
        assert "QuantizeLinear" in {node.op_type for node in onnx.load(checked["path"]).graph.node}


def test_exports_stand_alone_and_score_what_the_front_says(run, shapes):
    exported = edgenas("export", run, "--json").json["models"]
    for file, model in zip(exported, front_of(run), strict=True):
        assert file["path"] == f"run/models/{model['id']}.onnx"
        loaded = onnx.load(file["path"])
        assert (loaded.ir_version, loaded.opset_import[0].version) == (7, 13)
        assert metadata_of(file["path"])["trained"] is True
        assert accuracy_as_documented(file["path"], shapes / "val") == pytest.approx(
            model["accuracy_pct"], abs=1.2
        )


def test_validate_agrees_and_fails_a_broken_budget(run, shapes):
    models = edgenas("validate", run, "--data", shapes, "--json").json["models"]
    assert [each["accuracy_pct"] for each in models] == [each["accuracy_pct"] for each in front_of(run)]
    assert all(each["latency_ms"] > 0 and each["memory_bytes"] > 0 for each in models)
    broken = edgenas("validate", "run/models/m1.onnx", "--max-latency", "1us", "--threads", 2)
    assert broken.status == 1
    assert "Over budget" in broken.stdout
    assert "threads is 2, not 1" in broken.stdout


def test_validate_never_scores_training_images(run, shapes):
    assert "every one of these images" in edgenas("validate", run, "--data", shapes / "train").refusal
    shutil.copy("run/models/m1.onnx", "alone.onnx")
    assert (
        "every one of these images" in edgenas("validate", "alone.onnx", "--data", shapes / "train").refusal
    )


def test_export_takes_picks_and_spares_other_files(run):
    assert [
        each["id"]
        for each in edgenas("export", run, "--pick", "m2", "m1", "--out", "o", "--json").json["models"]
    ] == ["m2", "m1"]
    Path("o/m3.onnx").write_text("mine")
    assert "not from this run" in edgenas("export", run, "--out", "o").refusal
    assert Path("o/m3.onnx").read_text() == "mine"
    assert "m1" in edgenas("export", run, "--pick", "m99").refusal


def test_a_strangers_run_cannot_write_outside_its_folder(run):
    (run / "front.json").write_text((run / "front.json").read_text().replace('"m1"', '"../../escaped"'))
    assert "malformed" in edgenas("export", run).refusal


def test_train_moves_a_pick_to_new_classes_and_keeps_the_rest(run, tmp_path):
    before = front_of(run)
    pick = before[-2]["id"]
    labels = ["[bold]x", "круг"]
    draw_shapes(tmp_path / "new" / "train", 30, seed=5, labels=labels)
    draw_shapes(tmp_path / "new" / "val", 20, seed=6, labels=labels)
    after = {
        each["id"]: each
        for each in edgenas("train", run, "--data", "new", "--pick", pick, "--minutes", 0.25, "--json").json[
            "front"
        ]
    }
    assert [after[each["id"]] for each in before if each["id"] != pick] == [
        each for each in before if each["id"] != pick
    ]
    path = run / "models" / f"{pick}.onnx"
    assert metadata_of(path)["labels"] == labels
    assert accuracy_as_documented(path, tmp_path / "new" / "val") == after[pick]["accuracy_pct"] > 85
    assert "круг" in (run / "report.html").read_text()
    earlier = RunFolder(run / "history" / "front").read().front[-2]
    assert RunFolder(run).read_network(earlier).architecture.placed[-1].output.channels == 3


@pytest.mark.paced
def test_jetson_figures_are_called_estimates_and_keep_the_budget(shapes, small_parent):
    options = [*SMALL, "--max-latency", "5ms", "--minutes", 0.4, "--evaluations", 9, "--out", "run"]
    text = edgenas("search", "--device", "jetson", "--data", shapes, *options).stdout
    assert "An estimate, not measured on this device, for NVIDIA Jetson Nano GPU" in text
    assert "ms measured" not in text
    assert text.splitlines()[-1] == "Next: edgenas export run"
    assert json.loads(Path("run/front.json").read_text())["evaluations"] <= 9
    for model in front_of(Path("run")):
        assert (model["latency_source"], model["extrapolated"]) == ("estimated", True)
        assert model["latency_ms"] <= 5
    assert "--host" in edgenas("validate", "run").refusal


@pytest.mark.parametrize(
    ("space", "lowest_pct", "highest_pct"), [([], 70, 78), (["--space", "efficientnet"], 35, 69)]
)
def test_search_without_images_predicts_and_downloads_nothing(space, lowest_pct, highest_pct, tmp_path):
    front = edgenas("search", "--device", "jetson", *space, "--json", HF_HOME=tmp_path / "hub").json["front"]
    assert not (tmp_path / "hub").exists()
    accuracies = [model["accuracy_pct"] for model in front]
    assert len(front) == 10
    assert accuracies == sorted(accuracies)
    assert lowest_pct < accuracies[0] < accuracies[-1] - 3 < highest_pct - 3
    assert {(model["accuracy_source"], model["latency_source"]) for model in front} == {
        ("predicted", "estimated")
    }
    assert "UNTRAINED" in edgenas("export", "runs/jetson", "--pick", "m1").stdout
    assert metadata_of("runs/jetson/models/m1.onnx")["trained"] is False


@pytest.mark.paced
def test_train_gives_a_predicted_pick_real_weights(shapes, small_parent):
    edgenas("search", "--device", "jetson", "--evaluations", 64, "--out", "run")
    first, *rest = edgenas("train", "run", "--data", shapes, "--pick", "m1", "--minutes", 0.5, "--json").json[
        "front"
    ]
    assert (first["accuracy_source"], first["latency_source"]) == ("measured", "estimated")
    assert {model["accuracy_source"] for model in rest} == {"predicted"}
    assert metadata_of("run/models/m1.onnx")["trained"] is True
    assert accuracy_as_documented("run/models/m1.onnx", shapes / "val") > 85


def test_the_manuals_example_runs(run, shapes):
    example = (REPOSITORY / "docs" / "formats.md").read_text().split("```python")[1].split("```")[0]
    best = max(front_of(run), key=lambda model: model["accuracy_pct"])["id"]
    edgenas("export", run, "--pick", best)
    arguments = [run / "models" / f"{best}.onnx", shapes / "train" / "disc" / "0-0.png"]
    assert subprocess.check_output([sys.executable, "-c", example, *arguments], text=True).strip() == "disc"
