import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from conftest import RELEASED, REPOSITORY
from PIL import Image
from torch.utils.data import TensorDataset

import edgenas
from edgenas.data.samples import find_samples


def output_of(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.paced
def test_the_manuals_examples_run(shapes, small_parent):
    Path("photos").symlink_to(shapes)
    code = "".join(
        re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / "api.md").read_text(), re.DOTALL)
    )
    printed = output_of(re.sub(r"minutes=(\d+)", r"minutes=\1 / 40", code))
    assert float(re.search(r"([\d.]+)% in", printed)[1]) > 50
    assert printed.endswith("ms, estimated\ntorch.Size([4, 3])\nplain largest_map\n")
    assert Path("runs/mine/report.html").exists()
    assert len(find_samples("noise").pool) == 60


def test_import_is_light_and_every_name_is_there_whatever_was_imported_first():
    code = """
import sys, edgenas
assert not {"numpy", "pydantic", "torch"} & set(sys.modules)
from edgenas.search import front
from edgenas import *
assert "torch" not in sys.modules
print(*(getattr(edgenas, name).__name__ for name in edgenas.__all__), callable(edgenas.search))
"""
    assert output_of(code).split() == [*edgenas.__all__, "True"]
    manual = (REPOSITORY / "docs" / "api.md").read_text()
    assert [name for name in edgenas.__all__ if name not in manual] == []


def test_a_loaded_pick_is_the_exported_model_and_can_be_trained():
    module = edgenas.load_module(RELEASED / "run", "m1")
    image = torch.randn(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    (expected,) = onnxruntime.InferenceSession(RELEASED / "model.onnx").run(None, {"image": image.numpy()})
    logits = module(image)
    np.testing.assert_allclose(logits.detach(), expected, rtol=1e-3, atol=1e-4)
    logits.sum().backward()
    assert all(each.grad is not None for each in module.parameters())


def test_an_untrained_pick_is_not_passed_off_as_a_module(released_run):
    front = released_run / "front.json"
    front.write_text(front.read_text().replace('"trained": true', '"trained": false'))
    with pytest.raises(edgenas.UserError, match="untrained"):
        edgenas.load_module(released_run, "m1")


def test_every_form_of_a_data_sets_image_is_saved_without_loss():
    colour = np.random.default_rng(0).integers(0, 256, (9, 7, 3), np.uint8)
    tensor = torch.from_numpy(colour).permute(2, 0, 1)
    forms = [Image.fromarray(colour), colour, tensor, tensor / 255]
    test = TensorDataset(tensor[None, :1], torch.tensor([1]))
    test.classes = ["bag", "T-shirt/top"]
    found = find_samples(edgenas.save_dataset([(each, "bag") for each in forms], Path("saved"), test))
    assert [np.array_equal(each.open(None), colour) for each in found.pool] == [True] * 4
    (grey,) = found.test
    assert grey.label == "T-shirt_top"
    assert (np.asarray(grey.open(None)) == colour[..., :1]).all()
    with pytest.raises(edgenas.UserError, match="already exists"):
        edgenas.save_dataset(test, Path("saved"))


@pytest.mark.parametrize(
    ("item", "named"),
    [
        ((-torch.ones(3, 8, 8), 0), "Normalize"),
        ((torch.ones(8, 8, 8), 0), "shape"),
        ((torch.ones(3, 8, 8), ".."), "cannot be called"),
        ((torch.ones(3, 8, 8), 0.5), "no class's number"),
        (torch.ones(3, 8, 8), "not an image and a label"),
    ],
)
def test_an_odd_item_is_named_and_nothing_is_written(item, named):
    with pytest.raises(edgenas.UserError, match=f"Item 1 .*{named}"):
        edgenas.save_dataset([(torch.ones(3, 8, 8), 0), item], Path("saved"))
    assert not list(Path().iterdir())
